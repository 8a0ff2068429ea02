# `make help` lists the targets. docs/building.md explains the options.

BUILD := build
PRODUCTS := $(BUILD)
ARCH := $(if $(filter arm64 aarch64,$(shell uname -m)),-mcpu=native,-march=native)
OPTIMISE := $(if $(SANITIZE),-O1,-O3)
BLAS := openblas
PYTHON := python3
WARNINGS := -Wall -Wextra -Wshadow $(if $(WERROR),-Werror)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell getconf _NPROCESSORS_ONLN))

# `make setup run` must install the packages before anything looks for them, `make clean all` must
# not do both at once, and dist starts a make that shares our objects. So beside these, every goal
# gets a make of its own, in order.
ifneq ($(and $(filter setup clean dist,$(MAKECMDGOALS)),$(word 2,$(MAKECMDGOALS))),)

.PHONY: $(MAKECMDGOALS) each-goal
$(MAKECMDGOALS): each-goal ; @:
each-goal:
	@for goal in $(MAKECMDGOALS); do $(MAKE) $$goal || exit; done

else

# ---- What this machine has ----

# C++20 needs CUDA 12 or later.
NVCC := $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA := $(if $(and $(NVCC),$(shell $(NVCC) --version | grep -E 'release (1[2-9]|[2-9][0-9])')),1,0)
CUDA_ARCHS ?= 75 80 90

OPENMP := $(shell $(CXX) -fopenmp -include omp.h -fsyntax-only -x c++ /dev/null 2>/dev/null && echo -fopenmp)

ifeq ($(BLAS),openblas)
BLAS_INCLUDES := $(patsubst -I%,-isystem %,$(addprefix -I,$(wildcard /usr/include/openblas)) \
    $(shell pkg-config --cflags-only-I openblas 2>/dev/null))
BLAS_LIBS := $(or $(shell pkg-config --libs openblas 2>/dev/null),-lopenblas)
else ifeq ($(BLAS),mkl)
# MKL's threads must come from the same OpenMP as ours, so its layers are named one by one.
MKLROOT ?= $(or $(CONDA_PREFIX),/usr)
MKL_HEADER := $(firstword $(wildcard $(MKLROOT)/include/mkl_cblas.h $(MKLROOT)/include/mkl/mkl_cblas.h))
$(if $(MKL_HEADER),,$(error BLAS=mkl: there is no MKL in $(MKLROOT); set MKLROOT to its prefix))
BLAS_INCLUDES := -DTENSORF_MKL -isystem $(dir $(MKL_HEADER))
BLAS_LIBS := -L$(MKLROOT)/lib -Wl,-rpath,$(MKLROOT)/lib,--push-state,--no-as-needed \
    -lmkl_intel_lp64 -lmkl_$(if $(OPENMP),gnu_thread,sequential) -lmkl_core -Wl,--pop-state -ldl
else
$(error BLAS must be openblas or mkl, not '$(BLAS)')
endif

INCLUDES := -I. $(addprefix -isystem ,$(wildcard /usr/include/stb))
LIBS := $(BLAS_LIBS) -lz -lexif -licuuc -pthread

# ---- Sources. A file whose name starts with no_ stands in for a library that is absent ----

SOURCES_IN = $(foreach folder,$(1),$(filter-out $(folder)/no_% bench/onnxruntime.cpp, \
    $(wildcard $(folder)/*.cpp $(if $(filter 0,$(CUDA)),,$(folder)/*.cu))))
LIBRARY := $(call SOURCES_IN,fast fast/mlp fast/radio io io/digit)
CHECKER := $(call SOURCES_IN,commands/check)
LESSON_FOLDERS := lessons $(filter-out lessons/labs,$(patsubst %/,%,$(wildcard lessons/*/)))
LESSONS := $(call SOURCES_IN,$(LESSON_FOLDERS))
PROGRAM := $(call SOURCES_IN,commands) main.cpp $(call SOURCES_IN,bench) $(CHECKER) $(LESSONS)
DEMO := main.cpp \
    $(patsubst %,commands/%.cpp,imaging no_command_line read_digit settings simulation sky_text terminal timing)
TESTS := $(call SOURCES_IN,tests)

ifeq ($(CUDA),1)
CUDA_ROOT := $(abspath $(dir $(realpath $(NVCC)))..)
CUDA_LIBDIR := $(firstword $(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib))
LIBRARY += kernels.cu $(call SOURCES_IN,fast/hopper) emulator/no_emulator.cpp
LIBS += -L$(CUDA_LIBDIR) -Wl,-rpath,$(CUDA_LIBDIR) -lcublasLt -lcublas -lcudart_static -ldl -lrt
else ifeq ($(CUDA),emulated)
$(if $(SANITIZE),$(error CUDA=emulated brings a sanitizer of its own, so it cannot have SANITIZE))
LIBRARY := $(filter-out fast/gpu_affine.cu,$(LIBRARY)) kernels.cu $(call SOURCES_IN,emulator)
PROGRAM := $(filter-out bench/%.cu,$(PROGRAM)) bench/no_cuda.cpp
else ifeq ($(CUDA),0)
LIBRARY += no_cuda.cpp emulator/no_emulator.cpp
PROGRAM += bench/no_cuda.cpp
else
$(error CUDA must be 0, 1 or emulated, not '$(CUDA)')
endif

$(if $(filter-out $(wildcard $(FILE)),$(FILE)),$(error FILE=$(FILE): there is no such file))
$(if $(and $(filter 0,$(CUDA)),$(filter %.cu,$(FILE))),$(error $(FILE) needs CUDA; without it, add CUDA=emulated))

ifdef ONNXRUNTIME
PROGRAM += bench/onnxruntime.cpp
PEER_INCLUDES := $(addprefix -isystem $(ONNXRUNTIME)/include,/ /onnxruntime /onnxruntime/core/session)
PEER_LIBS := $(ONNXRUNTIME)/lib/libonnxruntime.so -Wl,-rpath,$(ONNXRUNTIME)/lib,--allow-shlib-undefined
else
PROGRAM += bench/no_onnxruntime.cpp
endif

# Only code that gains from vector instructions is compiled with ARCH. The rest is the same for
# every processor, so the package of `make dist` shares it.
VECTOR_USERS := \
    $(shell grep -l '"fast/simd.h"' $(wildcard bench/*.cpp commands/*.cpp io/*.cpp tests/*.cpp))
PORTABLE := $(filter-out $(VECTOR_USERS),$(patsubst %,fast/%.cpp,blas operands products storage) \
    $(wildcard *.cpp $(addsuffix /*.cpp,bench commands commands/* emulator io tests tests/fuzz)))
# ARCH=any leaves the choice to run time. Every 64-bit Arm has the one width that we use.
ANY := $(and $(filter any,$(ARCH)),$(findstring x86_64,$(shell $(CXX) -dumpmachine)),any)
ARCH_FLAGS := $(filter-out any,$(ARCH))

# A quick build matters more than quick code for what runs once, or is mostly others' headers.
RUN_ONCE := main.cpp $(wildcard examples/*.cpp) \
    $(filter-out lessons/% commands/eval.cpp commands/run.cpp bench/machine% bench/mlp% bench/matmul% bench/radio% bench/onnx%,$(PROGRAM))
# These tests work out large references. Without optimisation, and with sanitizers, that takes minutes.
BUSY_TESTS := $(filter $(patsubst %,tests/%_test.cpp,cpu_radio digit fused layers matmul mlp mlp_half ops radio transfer),$(TESTS))
OTHER_TESTS := $(filter-out $(BUSY_TESTS),$(TESTS))
AT_O0 := commands/command_line.cpp commands/results.cpp $(OTHER_TESTS) $(wildcard tests/fuzz/*.cpp)
AT_O1 := $(RUN_ONCE) $(BUSY_TESTS)
ifdef SANITIZE
AT_O0 += $(filter-out $(CHECKER) $(LESSONS) commands/imaging.cpp commands/canvas.cpp,$(RUN_ONCE) $(PROGRAM)) \
    $(filter-out io/picture.cpp io/byte_stream.cpp,$(wildcard io/*.cpp))
else
AT_O2 := $(wildcard io/*.cpp) bench/photo.cpp bench/matmul_cpu.cpp commands/eval.cpp commands/run.cpp
endif
LEVEL_OF = $(firstword $(foreach level,O0 O2 O1,$(if $(filter $(1),$(AT_$(level))),-$(level))))

# Much of a compiler's time goes into what all files share: headers, and the templates in them. So
# of the files that match JOIN, those of one folder that are compiled alike are compiled as one.
# That leaves out the stand-ins, the files with a main, macros or options of their own, the CPU's
# lessons, which call each other, and what the labs take or leave out singly.
JOIN ?= emulator/% tests/%.cpp
BLAS_USERS := fast/blas.cpp bench/mlp_cpu.cpp bench/matmul_cpu.cpp bench/radio_cpu.cpp
NEVER_JOINED := %/main.cpp $(BLAS_USERS) $(wildcard */no_*.cpp) bench/onnxruntime.cpp bench/photo.cpp \
    emulator/absent.cpp emulator/cublas.cpp commands/settings.cpp io/byte_stream.cpp io/png.cpp io/picture.cpp \
    $(if $(SANITIZE),,$(patsubst %,fast/%.cpp,cpu_correlate operands storage strided) io/file.cpp io/quotes.cpp) \
    lessons/%.cpp $(if $(filter 1,$(CUDA)),fast/radio/%,%.cu)
JOINED := $(filter $(JOIN),$(filter-out $(NEVER_JOINED), \
    $(sort $(wildcard emulator/*.cpp tests/fuzz/*.cpp) $(filter $(wildcard */* */*/*),$(LIBRARY) $(PROGRAM) $(TESTS)))))

# Each way to compile a file has an object of its own.
KIND_OF = $(if $(filter %.cu,$(1)),$(filter emulated,$(CUDA)),$(if $(filter $(1),$(PORTABLE)),,$(or $(ANY),arch)))
FOLDER_OF = $(if $(filter lessons/%,$(1)),lessons,$(subst /,-,$(patsubst %/,%,$(dir $(1)))))
GROUP_OF = joined/$(call FOLDER_OF,$(1))$(call LEVEL_OF,$(1))$(addprefix -,$(call KIND_OF,$(1)))$(suffix $(1))
UNIT_OF = $(if $(filter $(1),$(JOINED)),$(call GROUP_OF,$(1)),$(1))
OBJECTS_OF = $(foreach file,$(1),$(BUILD)/objects/$(call UNIT_OF,$(file))$(addprefix .,$(call KIND_OF,$(file))).o)

# ---- Flags ----

SANITIZERS := $(if $(SANITIZE),-g1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
# Position-independent, so that the library can go into a shared one, such as a Python module.
ALL_CXXFLAGS = -std=c++20 -fPIC -fno-semantic-interposition $(OPENMP) $(WARNINGS) $(SANITIZERS) $(INCLUDES) $(CXXFLAGS)
# Machine code for each listed GPU, and for later ones PTX, which their driver compiles.
# 177 warns of unused functions, and a Hopper kernel's are unused on the other GPUs.
MACHINE_CODE = $(CUDA_ARCHS)
READ_FOR = $(arch)
NVCCFLAGS = -std=c++20 $(or $(NVCC_OPTIMISE),$(OPTIMISE)) --expt-relaxed-constexpr -lineinfo -diag-suppress 177 $(INCLUDES) \
    $(foreach arch,$(MACHINE_CODE),-gencode arch=compute_$(READ_FOR),code=sm_$(arch)) \
    $(foreach arch,$(lastword $(CUDA_ARCHS)),-gencode arch=compute_$(READ_FOR),code=compute_$(READ_FOR)) \
    -Xcompiler -fPIC,-Wall,-Wextra $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror)
LINK = $(CXX) $(OPENMP) $(SANITIZERS) $(LDFLAGS)

# Most of a file's compile time goes into the standard headers, so they are precompiled: for -O0,
# and with and without ARCH for the other levels, among which only g++ can share the result.
# A sanitized build has one other level.
STANDARD_HEADERS := algorithm array atomic chrono cmath complex filesystem functional iostream map \
    memory optional span sstream string variant vector
CLANG := $(findstring clang,$(shell $(CXX) --version))
PRECOMPILED := $(BUILD)/standard-O0.h $(if $(if $(SANITIZE),,$(CLANG)),,$(BUILD)/standard.h)
PRECOMPILED_ARCH := $(patsubst %.h,%-arch.h,$(filter %/standard.h,$(PRECOMPILED)))
PRECOMPILED_ANY := $(if $(CLANG),,$(PRECOMPILED_ARCH:-arch.h=-any.h))
PRECOMPILED_EMULATED := $(PRECOMPILED_ARCH:-arch.h=-emulated.h)
USE_PRECOMPILED = $(addprefix -include ,$(filter %/standard$(filter -O0,$(OPTIMISE))$(1).h,$(PRECOMPILED) $(PRECOMPILED_ARCH)))

$(foreach file,$(AT_O0) $(AT_O1) $(AT_O2),$(eval $(call OBJECTS_OF,$(file)): OPTIMISE = $(call LEVEL_OF,$(file))))
# nvcc reads a file once more for each GPU, and these hold no kernel.
$(patsubst %,$(BUILD)/objects/%.cu.o,fast/gpu_affine fast/gpu_stream fast/mlp/choice fast/mlp/network \
    bench/matmul_gpu bench/mlp_sweep tests/stream_test): \
    override CUDA_ARCHS := $(firstword $(CUDA_ARCHS))
# A lesson that names none of the later GPUs' instructions is read once for all of them.
GREP_LESSONS = $(shell grep -iE $(1) /dev/null $(filter %.cu,$(LESSONS)))
LATER_GPUS := tensorcores|mma|async|loadmatrices|halves|asm|fragments|warpgroup|cuda_arch|compilingfor
$(patsubst %,$(BUILD)/objects/%.o,$(call GREP_LESSONS,-L '$(LATER_GPUS)')): READ_FOR = $(firstword $(CUDA_ARCHS))
# 90a is 90 with the instructions that Hopper alone has, such as wgmma. The PTX goes without them.
$(call OBJECTS_OF,$(wildcard fast/hopper/*.cu) $(call GREP_LESSONS,-l 'include.*warpgroup') $(filter %.cu,$(FILE))): \
    MACHINE_CODE = $(patsubst 90,90a,$(CUDA_ARCHS))
$(call OBJECTS_OF,$(BLAS_USERS)): ALL_CXXFLAGS += $(BLAS_INCLUDES)
$(call OBJECTS_OF,bench/onnxruntime.cpp): ALL_CXXFLAGS += $(PEER_INCLUDES)
# The emulator finds a kernel's line by walking up the stack.
$(call OBJECTS_OF,$(wildcard emulator/*.cpp)): ALL_CXXFLAGS += -fno-omit-frame-pointer
$(call OBJECTS_OF,commands/settings.cpp): ALL_CXXFLAGS += -DTENSORF_SOURCE_DIR='"$(CURDIR)"'

# Each *-options file records some options, and is rewritten only when they change. What depends on
# the file is then rebuilt.
PLAIN_CXXFLAGS := $(ALL_CXXFLAGS)
COMPILE_OPTIONS := $(CXX) $(OPTIMISE) $(PLAIN_CXXFLAGS)
CUDA_OPTIONS := $(CUDA_ARCHS) $(NVCC_OPTIMISE)
LINK_OPTIONS := $(CUDA) $(ARCH) $(LIBS) $(PEER_LIBS) $(LDFLAGS)
RECORD = mkdir -p $(@D); printf '%b\n' '$(1)' | cmp -s - $@ || printf '%b\n' '$(1)' >$@

# ---- Targets ----

.PHONY: all setup run test test-export check examples single mnist bench lint clean help always
.DELETE_ON_ERROR:

all: $(BUILD)/tensorf $(BUILD)/include/tensorf ## build build/tensorf and build/libtensorf.a

setup: ## install the missing system packages
	@scripts/setup.sh

run: $(BUILD)/demo ## run the demo as soon as it can be linked, then build the rest
	@$(BUILD)/demo
	@echo; echo "Finishing $(BUILD)/tensorf, which has the commands..."; $(MAKE) all >/dev/null

test: all examples $(BUILD)/tests $(BUILD)/tensorf.h ## run the tests; ARGS='-tc=*slice*' picks some
	@TENSORF_BUILD='$(abspath $(BUILD))' TENSORF_CXX='$(CXX)' \
	    TENSORF_LINK='$(OPENMP) $(SANITIZERS) $(LIBS)' $(BUILD)/tests $(value ARGS)

test-export: all ## run the exporter's tests, which need Python and NumPy
	@TENSORF_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/export/run.py $(value ARGS)

check: $(BUILD)/$(if $(FILE),check,tensorf) ## check every kernel, or those of FILE=my_kernel.cu
	@$< check $(FILE) $(ARGS)

examples: $(BUILD)/rnn $(BUILD)/libexchange.so ## build the programs in examples/

single: $(BUILD)/tensorf.h ## write build/tensorf.h, the CPU engine in one header

mnist: ## download MNIST to data/mnist and check its sums
	@scripts/mnist.sh

bench: all ## time the engine beside its peers
	@$(BUILD)/tensorf bench $(ARGS)

lint: $(BUILD)/tensorf.h $(BUILD)/include/tensorf ## run clang-format, clang-tidy, ruff and mypy
	@CUDA_ROOT=$(CUDA_ROOT) ONNXRUNTIME=$(ONNXRUNTIME) STANDARD_HEADERS='$(STANDARD_HEADERS)' \
	    scripts/lint.sh $(INCLUDES) $(BLAS_INCLUDES) $(PEER_INCLUDES) -isystem $(BUILD) -isystem $(BUILD)/include

clean: ## remove build/
	rm -rf $(BUILD)

help: ## print this list
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1|\2/p' Makefile */*.mk tests/fuzz/fuzz.mk | awk -F'|' '{printf "make %-13s%s\n", $$1, $$2}'

$(PRODUCTS)/tensorf: $(call OBJECTS_OF,$(PROGRAM)) $(PRODUCTS)/libtensorf.a
	@echo "link $@"
	@$(LINK) $^ $(LIBS) $(PEER_LIBS) -o $@

# The command with one more file in it, which may be another each time.
$(BUILD)/check: $(call OBJECTS_OF,$(PROGRAM) $(filter-out $(PROGRAM),$(FILE))) $(BUILD)/libtensorf.a always
	@$(LINK) $(filter-out always,$^) $(LIBS) $(PEER_LIBS) -o $@

# Of the copies of an inline function the linker keeps the first, so optimised objects lead.
$(BUILD)/tests: $(call OBJECTS_OF,$(LESSONS) $(CHECKER) $(BUSY_TESTS) $(OTHER_TESTS)) $(BUILD)/libtensorf.a
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/demo: $(call OBJECTS_OF,$(DEMO)) $(BUILD)/libtensorf.a
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/rnn: $(call OBJECTS_OF,examples/rnn.cpp) $(BUILD)/libtensorf.a
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/libexchange.so: $(call OBJECTS_OF,examples/exchange.cpp) $(BUILD)/libtensorf.a
	@echo "link $@"
	@$(LINK) -shared $^ $(LIBS) -o $@

$(PRODUCTS)/libtensorf.a: $(call OBJECTS_OF,$(LIBRARY)) $(PRODUCTS)/link-options
	@rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

LIST_HEADERS = printf '\#include <%s>\n' $(STANDARD_HEADERS) >$@

# g++ 12 can crash on a header that was precompiled at -O1 and is used at a higher level.
$(BUILD)/standard.h: LEVEL := $(OPTIMISE)
$(BUILD)/standard-arch.h: LEVEL := $(OPTIMISE) $(ARCH_FLAGS)
$(BUILD)/standard-O0.h: LEVEL := -O0
$(PRECOMPILED_ARCH): $(BUILD)/arch-options
$(PRECOMPILED) $(PRECOMPILED_ARCH): $(BUILD)/compile-options
	@$(LIST_HEADERS)
	@$(CXX) $(LEVEL) $(PLAIN_CXXFLAGS) $(if $(CLANG),-fpch-instantiate-templates) -x c++-header $@ -o $@.gch

$(PRECOMPILED_ANY): $(BUILD)/compile-options packaging/compile_any
	@$(LIST_HEADERS) && packaging/compile_any $@ $@.gch $(CXX) -O3 $(PLAIN_CXXFLAGS)

$(PRECOMPILED_EMULATED): $(BUILD)/compile-options emulator/compile
	@$(LIST_HEADERS) && emulator/compile $@ $@.gch $(CXX) $(WARNINGS) $(INCLUDES) $(CXXFLAGS)

$(addprefix $(BUILD)/objects/,$(sort $(foreach file,$(JOINED),$(call GROUP_OF,$(file))))): $(BUILD)/objects/%: always
	@mkdir -p $(@D) && scripts/join.sh $(foreach file,$(JOINED),$(if $(filter $*,$(call GROUP_OF,$(file))),$(file))) >$@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.SECONDEXPANSION:
SOURCE = $(if $(filter joined/%,$*),$(BUILD)/objects/)$*

$(BUILD)/objects/%.cpp.o: $$(SOURCE).cpp $(BUILD)/compile-options $(PRECOMPILED)
	@mkdir -p $(@D) && echo "compile $<"
	@$(CXX) $(OPTIMISE) $(ALL_CXXFLAGS) $(call USE_PRECOMPILED,) -MMD -MP -c $< -o $@

$(BUILD)/objects/%.cpp.arch.o: $$(SOURCE).cpp $(BUILD)/compile-options $(BUILD)/arch-options $(PRECOMPILED_ARCH)
	@mkdir -p $(@D) && echo "compile $<"
	@$(CXX) $(OPTIMISE) $(ARCH_FLAGS) $(ALL_CXXFLAGS) $(call USE_PRECOMPILED,-arch) -MMD -MP -c $< -o $@

$(BUILD)/objects/%.cpp.any.o: $$(SOURCE).cpp $(BUILD)/compile-options packaging/compile_any $(PRECOMPILED_ANY)
	@mkdir -p $(@D) && echo "compile $< for any processor"
	@PRECOMPILED=$(if $(filter -O0,$(OPTIMISE)),,$(PRECOMPILED_ANY:.h=)) packaging/compile_any $< $@ $(CXX) $(OPTIMISE) $(ALL_CXXFLAGS)

$(BUILD)/objects/%.cu.o: $$(SOURCE).cu $(BUILD)/compile-options $(BUILD)/cuda-options
	@mkdir -p $(@D) && echo "compile $<"
	@$(NVCC) $(NVCCFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/objects/%.cu.emulated.o: $$(SOURCE).cu $(BUILD)/compile-options emulator/compile $(PRECOMPILED_EMULATED)
	@mkdir -p $(@D) && echo "compile $< for the emulator"
	@emulator/compile $< $@ $(CXX) $(WARNINGS) $(INCLUDES) $(CXXFLAGS) $(addprefix -include ,$(PRECOMPILED_EMULATED))

$(call OBJECTS_OF,$(BLAS_USERS)): $(BUILD)/blas-options
$(call OBJECTS_OF,commands/settings.cpp): $(BUILD)/folder-options

$(BUILD)/arch-options: always ; @$(call RECORD,$(ARCH_FLAGS))
$(BUILD)/blas-options: always ; @$(call RECORD,$(BLAS_INCLUDES))
$(BUILD)/compile-options: always ; @$(call RECORD,$(COMPILE_OPTIONS))
$(BUILD)/cuda-options: always ; @$(call RECORD,$(CUDA_OPTIONS))
$(BUILD)/folder-options: always ; @$(call RECORD,$(CURDIR))
$(PRODUCTS)/link-options: always ; @$(call RECORD,$(LINK_OPTIONS))

ENGINE_FILES := $(wildcard *.h *.cpp fast/*.h fast/*.cpp fast/mlp/*.h fast/mlp/*.cpp io/*.h io/*.cpp models/*.h)

$(BUILD)/tensorf.h: scripts/single.sh $(ENGINE_FILES)
	@mkdir -p $(@D) && echo "write $@"
	@scripts/single.sh >$@.tmp && mv $@.tmp $@

# The headers as a program sees them: <tensorf/engine.h> and what it includes, starting from there.
$(BUILD)/include/tensorf: $(filter %.h,$(ENGINE_FILES))
	@rm -rf $@ && for file in $$($(CXX) -std=c++20 -I. -MM -MT '' -x c++ engine.h | tr -d ':\\'); do \
	    mkdir -p $$(dirname $@/$$file); sed 's|^#include "\(.*\)"|#include <tensorf/\1>|' $$file >$@/$$file; done

include lessons/lessons.mk
include packaging/package.mk tests/fuzz/fuzz.mk lessons/labs/labs.mk

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)

endif
