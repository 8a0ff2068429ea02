# The Makefile's part for installing. docs/install.md is the manual.

PREFIX ?= /usr/local

# What a program needs beside libtensorf.a. Naming GCC's OpenMP lets clang++ link it too.
CONSUMER_LIBS := $(LIBS) $(if $(CLANG),$(OPENMP),$(OPENMP:-fopenmp=-lgomp)) $(filter -fsanitize=%,$(SANITIZERS))
PACKAGED := $(BUILD)/tensorf $(BUILD)/libtensorf.a $(BUILD)/tensorf.h $(BUILD)/include/tensorf
PACKAGE = library/package.sh $(PACKAGED) '$(strip $(CONSUMER_LIBS))'

# The scripts read these from the environment, where a space in a name does no harm.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

.PHONY: install uninstall dist tarball
install: $(PACKAGED) ## install the command, the model and the library in PREFIX (/usr/local)
	@$(PACKAGE) install

uninstall: ## remove them again
	@library/install.sh --uninstall

dist: ## pack the same into a tarball for any processor of this kind
	@$(MAKE) ARCH=any PRODUCTS=$(BUILD)/dist tarball

tarball: $(PACKAGED)
	@$(PACKAGE) tarball $(BUILD) $(shell uname -m)$(if $(filter 1,$(CUDA)),-cuda)

.PHONY: single
single: $(BUILD)/tensorf.h ## write build/tensorf.h, the CPU engine in one header

ENGINE_FILES := $(wildcard *.h fast/*.h fast/*.cpp io/*.h io/*.cpp library/*.h models/*.h)

$(BUILD)/tensorf.h: scripts/single.sh $(ENGINE_FILES)
	@mkdir -p $(@D) && $(SAY) "write $@"
	@scripts/single.sh >$@.tmp && mv $@.tmp $@

# The headers as a program sees them: <tensorf/engine.h>, and what it includes. The library has the
# call of BLAS already, so a program needs no <cblas.h>.
$(BUILD)/include/tensorf: $(filter %.h,$(ENGINE_FILES))
	@rm -rf $@ && for file in $$($(CXX) -std=c++20 $(INCLUDES) -MM -MT '' -x c++ library/engine.h | tr -d ':\\'); do \
	    mkdir -p $$(dirname $@/$${file#library/}); \
	    sed 's|^#include "\(.*\)"|#include <tensorf/\1>|; s|^#define TENSORF_INCLUDED|#define TENSORF_NO_BLAS\n&|' $$file >$@/$${file#library/}; done
