# The Makefile's part for tensorf-nvcc, which needs only the emulator. docs/emulator.md is the manual.

# emulator/program/ is what only a program with its own main gets.
EMULATOR := $(call OBJECTS_OF,$(wildcard emulator/*.cpp emulator/program/*.cpp))

.PHONY: nvcc
nvcc: $(BUILD)/libtensorf-cuda.a ## build build/tensorf-nvcc, which compiles CUDA programs for the emulator
	@ln -sf $(CURDIR)/emulator/nvcc $(BUILD)/tensorf-nvcc

$(BUILD)/libtensorf-cuda.a: $(EMULATOR)
	@rm -f $@ && $(AR) qcs $@ $^
