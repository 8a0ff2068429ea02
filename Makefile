# `make help` lists the targets. docs/building.md explains the options.

BUILD := build
ARCH := $(if $(filter arm64 aarch64,$(shell uname -m)),-mcpu=native,-march=native)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell getconf _NPROCESSORS_ONLN))

# `make setup run` must install before it compiles, so beside these every goal gets a make of its own.
ifneq ($(and $(filter setup clean dist,$(MAKECMDGOALS)),$(word 2,$(MAKECMDGOALS))),)
.PHONY: $(MAKECMDGOALS) each-goal
$(MAKECMDGOALS): each-goal ; @:
each-goal: ; @for goal in $(MAKECMDGOALS); do $(MAKE) $$goal || exit; done
else

include scripts/machine.mk  # finds OPENMP, SYSTEM_FLAGS, SYSTEM_LIBS, NVCC, CUDA_LIBS and this machine's GPUS

# ---- CUDA: by default only if there is a GPU, and only for that one ----

CUDA := $(if $(ARCHS_HERE),1,0)
CUDA_ARCHS ?= $(if $(filter file,$(origin CUDA)),$(ARCHS_HERE),75 80 90)
$(if $(filter-out 0 1 emulated,$(CUDA)),$(error CUDA must be 0, 1 or emulated, not '$(CUDA)'))
$(if $(and $(SANITIZE),$(filter emulated,$(CUDA))),$(error CUDA=emulated brings a sanitizer of its own, so it cannot have SANITIZE))
$(if $(filter-out $(wildcard $(FILE)),$(FILE)),$(error FILE=$(FILE): there is no such file))
$(if $(and $(filter 0,$(CUDA)),$(filter %.cu,$(FILE))),$(error $(FILE) needs CUDA; without it, add CUDA=emulated))

# ---- Sources ----

SOURCES_IN = $(wildcard $(1:=/*.cpp) $(if $(filter 0,$(CUDA)),,$(1:=/*.cu)))
LIBRARY := $(call SOURCES_IN,fast fast/language fast/mlp fast/radio io io/digit library)
KERNELS := $(call SOURCES_IN,commands/check lessons $(filter-out lessons/labs,$(wildcard lessons/*)))
PEERS := $(filter-out $(ABSENT_PEERS) $(if $(filter 1,$(CUDA)),,%.cu),$(call SOURCES_IN,commands/bench/peers))
# Of the copies of an inline function the linker keeps the first, so PEERS lead, and CLI comes last.
PROGRAM := $(PEERS) main.cpp $(KERNELS) $(call SOURCES_IN,commands commands/bench commands/sky)
CLI := $(call SOURCES_IN,commands/cli)
DEMO := main.cpp commands/demo.cpp $(wildcard fast/cpu*.cpp io/digit/*.cpp) $(patsubst %,io/%.cpp,file picture)
TESTS := $(call SOURCES_IN,tests)
LIBS := $(SYSTEM_LIBS) -pthread

ifeq ($(CUDA),1)
LIBRARY += kernels.cu $(call SOURCES_IN,fast/hopper)
LIBS += $(CUDA_LIBS)
else ifeq ($(CUDA),emulated)
LIBRARY := $(filter-out fast/gpu_affine.cu,$(LIBRARY)) kernels.cu $(call SOURCES_IN,emulator)
endif

OBJ := $(BUILD)/objects
OBJECTS_OF = $(patsubst %,$(OBJ)/%.o,$(patsubst %.cu,%.cu$(if $(filter emulated,$(CUDA)),.emulated),$(1)))

# ---- Flags. Kernels are worth the optimiser's time; what runs once is not ----

OPTIMISE := $(if $(SANITIZE),-O1,-O3)
LEVEL = $(OPTIMISE)
$(OBJ)/main.% $(OBJ)/commands/% $(OBJ)/examples/%: LEVEL = -O1
$(OBJ)/io/% $(OBJ)/emulator/%: LEVEL = $(OPTIMISE:-O3=-O2)
$(OBJ)/io/digit/%: LEVEL = $(OPTIMISE)
$(OBJ)/commands/bench/peers/%: LEVEL = $(OPTIMISE)
$(OBJ)/commands/cli/% $(OBJ)/tests/%: LEVEL = -O0
$(OBJ)/commands/%: FOLDER_FLAGS = -DTENSORF_SOURCE_DIR='"$(CURDIR)"'
$(OBJ)/commands/bench/peers/%: FOLDER_FLAGS = $(PEER_FLAGS)
$(OBJ)/library/%: FOLDER_FLAGS = $(if $(filter 0,$(CUDA)),,-DTENSORF_CUDA)
$(OBJ)/emulator/%: FOLDER_FLAGS = -fno-omit-frame-pointer  # it finds a kernel's line on the stack

WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
INCLUDES := -I. $(SYSTEM_FLAGS)
SANITIZERS := $(if $(SANITIZE),-g1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
# Position-independent, so that the library can go into a shared one, such as a Python module.
COMPILE := $(CXX) -std=c++20 $(filter-out any,$(ARCH)) -fPIC -fno-semantic-interposition $(OPENMP) $(WARNINGS) $(SANITIZERS) $(INCLUDES) $(CXXFLAGS)
LINK := $(CXX) $(OPENMP) $(SANITIZERS) $(LDFLAGS)

# Machine code for each listed GPU, and for later ones PTX, which their driver compiles. 90a is 90
# with the instructions that Hopper alone has. 177 warns of functions that the others do not use.
MACHINE_CODE = $(CUDA_ARCHS)
$(OBJ)/fast/hopper/% $(OBJ)/fast/mlp/% $(OBJ)/lessons/% $(call OBJECTS_OF,$(FILE)): MACHINE_CODE = $(CUDA_ARCHS:90=90a)
NVCCFLAGS = -std=c++20 $(or $(NVCC_OPTIMISE),$(OPTIMISE)) --expt-relaxed-constexpr -lineinfo -diag-suppress 177 $(INCLUDES) \
    $(foreach arch,$(MACHINE_CODE),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    $(foreach arch,$(filter-out $(GPUS),$(lastword $(CUDA_ARCHS))),-gencode arch=compute_$(arch),code=compute_$(arch)) \
    -Xcompiler -fPIC,-Wall,-Wextra $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror)

# ---- Targets ----

.PHONY: all setup run check examples mnist gpt2 bench clean help always
.DELETE_ON_ERROR:

all: $(BUILD)/tensorf $(BUILD)/include/tensorf ## build build/tensorf and build/libtensorf.a
	$(if $(and $(NVCC),$(filter file0,$(origin CUDA)$(CUDA))),@echo "This machine has a CUDA toolkit but no GPU that it supports: add CUDA=1 to compile for one anyway.")

setup: ## install the missing system packages
	@scripts/setup.sh

run: $(BUILD)/demo ## run the demo as soon as it can be linked, then build the rest
	@$(BUILD)/demo
	@echo; echo "Finishing $(BUILD)/tensorf, which has the commands..."; $(MAKE) -s all SAY=:

check: $(BUILD)/$(if $(FILE),check,tensorf) ## check every kernel, or those of FILE=my_kernel.cu
	@$< check $(FILE) $(ARGS)

examples: $(BUILD)/rnn $(BUILD)/libexchange.so ## build the programs in examples/

mnist: ## download MNIST to data/mnist and check its sums
	@scripts/mnist.sh

gpt2: ## download GPT-2 to data/gpt2 and check its sums
	@scripts/gpt2.sh

bench: all ## time the engine beside its peers
	@$(BUILD)/tensorf bench $(ARGS)

clean: ## remove build/
	rm -rf $(BUILD)

help: ## print this list
	@sed -n 's/^\([a-z0-9-]*\):.* ## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | awk -F'|' '{printf "make %-15s%s\n", $$1, $$2}'

# ---- Linking ----

SAY := echo
READER_LIBS := -lz -lexif -licuuc -lpcre2-8  # for tables, pictures, recordings and text, which only our programs read
$(BUILD)/demo: $(call OBJECTS_OF,$(DEMO))
$(BUILD)/tensorf: $(call OBJECTS_OF,$(PROGRAM)) $(BUILD)/libtensorf.a $(call OBJECTS_OF,$(CLI))
$(BUILD)/check: $(call OBJECTS_OF,$(PROGRAM) $(FILE)) $(BUILD)/libtensorf.a $(call OBJECTS_OF,$(CLI)) always
$(BUILD)/tensorf $(BUILD)/check: MORE = -lcairo $(PEER_LIBS)
$(BUILD)/rnn: $(OBJ)/examples/rnn.cpp.o $(BUILD)/libtensorf.a
$(BUILD)/libexchange.so: $(OBJ)/examples/exchange.cpp.o $(BUILD)/libtensorf.a
$(BUILD)/libexchange.so: MORE = -shared

$(addprefix $(BUILD)/,demo tensorf check rnn libexchange.so tests fuzzer):
	@$(SAY) "link $@"
	@$(LINK) $(filter %.o %.a,$^) $(LIBS) $(READER_LIBS) $(MORE) -o $@

$(BUILD)/libtensorf.a: $(call OBJECTS_OF,$(LIBRARY)) $(BUILD)/source-options
	@rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

# ---- Compiling. -MMD notes which headers a file includes, and the last line reads those notes ----

$(OBJ)/%.cpp.o: %.cpp $(BUILD)/compile-options
	@mkdir -p $(@D) && $(SAY) "compile $<"
	@$(COMPILE) $(LEVEL) $(FOLDER_FLAGS) -MMD -MP -c $< -o $@

$(OBJ)/%.cu.o: %.cu $(BUILD)/compile-options $(BUILD)/cuda-options
	@mkdir -p $(@D) && $(SAY) "compile $<"
	@$(NVCC) $(NVCCFLAGS) -MMD -MP -c $< -o $@

$(OBJ)/%.cu.emulated.o: %.cu $(BUILD)/compile-options emulator/compile emulator/rewrite emulator/ptx.awk
	@mkdir -p $(@D) && $(SAY) "compile $< for the emulator"
	@emulator/compile $< $@ $(CXX) $(WARNINGS) $(INCLUDES) $(CXXFLAGS)

# Each of these files is rewritten only when its options change, and so rebuilds what they affect.
RECORD = mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' >$@
$(BUILD)/compile-options: always ; @$(call RECORD,$(COMPILE) $(OPTIMISE))
$(BUILD)/cuda-options: always ; @$(call RECORD,$(CUDA_ARCHS) $(NVCC_OPTIMISE))
$(BUILD)/source-options: always ; @$(call RECORD,$(LIBRARY) $(PROGRAM) $(TESTS))  # a deleted one must go
$(BUILD)/link-options: always ; @$(call RECORD,$(CUDA) $(LINK) $(LIBS) $(PEER_LIBS))
$(OBJ)/library/engine.cpp.o $(OBJ)/commands/bench/peers/onnxruntime.cpp.o $(OBJ)/commands/bench/peers/onednn.cpp.o: $(BUILD)/link-options

include emulator/nvcc.mk library/library.mk tests/tests.mk lessons/lessons.mk lessons/labs/labs.mk
-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)

endif
