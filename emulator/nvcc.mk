# The Makefile's part for tensorf-nvcc, which needs only the emulator. docs/nvcc.md is the manual.

# All that it needs lies in this folder, which can be moved.
NVCC_HOME := $(BUILD)/nvcc/emulator
NVCC_FILES := $(filter-out %.cpp %.mk emulator/program emulator/include,$(wildcard emulator/*))

# emulator/program/ is what only a program with its own main gets.
EMULATED_BLAS := $(call OBJECTS_OF,$(wildcard emulator/cublas*.cpp))
EMULATOR := $(filter-out $(EMULATED_BLAS),$(call OBJECTS_OF,$(wildcard emulator/*.cpp emulator/program/*.cpp)))
HAS_BLAS := $(shell $(CXX) $(SYSTEM_FLAGS) $(CXXFLAGS) -include cblas.h -E -x c++ /dev/null >/dev/null 2>&1 && echo yes)

.PHONY: nvcc
nvcc: $(NVCC_HOME)/settings ## build build/tensorf-nvcc, which compiles CUDA programs for the emulator

$(NVCC_HOME)/settings: $(NVCC_HOME)/emulator.a $(if $(HAS_BLAS),$(NVCC_HOME)/cublas.a) $(NVCC_FILES) $(shell find emulator/include)
	@rm -rf $(NVCC_HOME)/include && cp -Rp $(NVCC_FILES) emulator/include $(NVCC_HOME)
	@ln -sf nvcc/emulator/nvcc $(BUILD)/tensorf-nvcc
	@echo "compiler='$(lastword $(filter-out -%,$(CXX)))' blas='$(if $(HAS_BLAS),$(SYSTEM_LIBS))'" >$@

# Each holds one object, so a program gets all of it, or none if a shared library has brought it.
$(NVCC_HOME)/emulator.a: $(EMULATOR)
$(NVCC_HOME)/cublas.a: $(EMULATED_BLAS)
$(NVCC_HOME)/emulator.a $(NVCC_HOME)/cublas.a:
	@mkdir -p $(@D) && $(CXX) -r -nostdlib $^ -o $(OBJ)/$(@F:.a=.o)
	@rm -f $@ && $(AR) qcs $@ $(OBJ)/$(@F:.a=.o)

# Reading the standard headers would be half of the work, so it is done once. ccache cannot use that.
ifeq ($(findstring ccache,$(CXX) $(shell command -v $(CXX))),)
STANDARD := $(OBJ)/emulator/standard.h
$(EMULATOR) $(EMULATED_BLAS): private FOLDER_FLAGS += -include $(STANDARD)
$(EMULATOR) $(EMULATED_BLAS): | $(STANDARD).gch
$(STANDARD).gch: $(BUILD)/compile-options
	@mkdir -p $(@D) && printf '#include <%s>\n' algorithm atomic cmath functional map memory optional set span sstream vector >$(STANDARD)
	@$(COMPILE) $(LEVEL) $(FOLDER_FLAGS) -x c++-header $(STANDARD) -o $@
endif
