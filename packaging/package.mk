# The Makefile's part for installing. docs/install.md is the manual.

PREFIX ?= /usr/local

# What a program needs beside libtensorf.a. Naming GCC's OpenMP lets clang++ link it too.
CONSUMER_LIBS := $(LIBS) $(if $(CLANG),$(OPENMP),$(OPENMP:-fopenmp=-lgomp)) $(filter -fsanitize=%,$(SANITIZERS))
PACKAGED := $(PRODUCTS)/tensorf $(PRODUCTS)/libtensorf.a $(BUILD)/tensorf.h $(BUILD)/include/tensorf
PACKAGE = packaging/package.sh $(PACKAGED) '$(strip $(CONSUMER_LIBS))'

# The scripts read these from the environment, where a space in a name does no harm.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

.PHONY: install uninstall dist tarball
install: $(PACKAGED) ## install the command, the model and the library in PREFIX (/usr/local)
	@$(PACKAGE) install

uninstall: ## remove them again
	@packaging/install.sh --uninstall

dist: ## pack the same into a tarball for any processor of this kind
	@$(MAKE) ARCH=any PRODUCTS=$(BUILD)/dist tarball

tarball: $(PACKAGED)
	@$(PACKAGE) tarball $(BUILD) $(shell uname -m)$(if $(filter 1,$(CUDA)),-cuda)
