# The Makefile's part for other people's programs: the headers, the installation and the package.
# docs/building.md is the manual.

.PHONY: single install uninstall dist tarball

# ---- Headers ----

single: $(BUILD)/tensorf.h ## write build/tensorf.h, the CPU engine in one header

ENGINE_FILES := $(wildcard *.h fast/*.h fast/*.cpp fast/language/*.h io/*.h io/*.cpp library/*.h models/*.h)

$(BUILD)/tensorf.h: library/single.sh $(ENGINE_FILES)
	@mkdir -p $(@D) && $(SAY) "write $@"
	@library/single.sh >$@.tmp && mv $@.tmp $@

# <tensorf/engine.h>, <tensorf/language.h> and what they include. The library has the call of
# BLAS already, so a program needs no <cblas.h>.
$(BUILD)/include/tensorf: $(filter %.h,$(ENGINE_FILES))
	@rm -rf $@ && for file in $$($(CXX) -std=c++20 $(INCLUDES) -MM -MT '' -x c++ library/language.h | tr -d ':\\'); do \
	    copy=$@/$${file#library/} && mkdir -p $$(dirname $$copy) && sed -e 's|^#include "\(library/\)*\(.*\)"|#include <tensorf/\2>|' \
	        -e 's|^#define TENSORF_INCLUDED|#define TENSORF_NO_BLAS\n&|' $$file >$$copy || exit; done

# ---- ARCH=any. Every 64-bit Arm has the one width of vector that we use ----

ifeq ($(ARCH)$(findstring x86_64,$(shell $(CXX) -dumpmachine)),anyx86_64)
$(if $(CLANG),$(error ARCH=any and make dist need g++, for its -fwhole-program))
withAvx2 := -mavx2 -mfma -mf16c -mbmi -mbmi2
withAvx512 := $(withAvx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl
withVnni := $(withAvx512) -mavx512vnni
SETS := $(patsubst %,$(OBJ)/library/any/%.o,withAvx2 withAvx512 withVnni)
$(BUILD)/libtensorf.a: $(SETS)
$(OBJ)/library/engine.cpp.o: FOLDER_FLAGS += -DTENSORF_ANY

$(SETS): $(OBJ)/library/any/%.o: library/any/kernels.cpp $(BUILD)/compile-options
	@mkdir -p $(@D) && $(SAY) "compile $< $*"
	@$(COMPILE) $(OPTIMISE) $($*) -fwhole-program -DTENSORF_SET=$* -MMD -MP -c $< -o $@
endif

# ---- Installing ----

PREFIX ?= /usr/local

# What a program needs beside libtensorf.a. Naming GCC's OpenMP lets clang++ link it too.
CONSUMER_LIBS := $(LIBS) $(if $(CLANG),$(OPENMP),$(OPENMP:-fopenmp=-lgomp)) $(filter -fsanitize=%,$(SANITIZERS))
PACKAGED := $(BUILD)/tensorf $(BUILD)/libtensorf.a $(BUILD)/tensorf.h $(BUILD)/include/tensorf
PACKAGE = library/package.sh $(PACKAGED) $(NVCC_HOME) '$(strip $(CONSUMER_LIBS))'

# The scripts read these from the environment, where a space in a name does no harm.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: $(PACKAGED) nvcc ## install the commands, the model and the library in PREFIX (/usr/local)
	@$(PACKAGE) install

uninstall: ## remove them again
	@library/install.sh --uninstall

# A package is for other machines, so it has CUDA if there is a toolkit, with a GPU or without.
dist: ## pack the same into a tarball for any processor of this kind
	@$(MAKE) ARCH=any BUILD=$(BUILD)/dist CUDA=$(if $(filter file,$(origin CUDA)),$(if $(NVCC),1,0),$(CUDA)) tarball

tarball: $(PACKAGED) nvcc
	@$(PACKAGE) tarball $(dir $(BUILD)) $(shell uname -m)$(if $(filter 1,$(CUDA)),-cuda)
