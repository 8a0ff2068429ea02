# The Makefile's part for the tests and the linters. docs/building.md is the manual.

PYTHON := python3

.PHONY: test test-export lint

test: all examples $(BUILD)/tests $(BUILD)/tensorf.h ## run the tests; ARGS='-tc=*slice*' picks some
	@TENSORF_BUILD='$(abspath $(BUILD))' TENSORF_CXX='$(CXX)' \
	    TENSORF_LINK='$(OPENMP) $(SANITIZERS) $(LIBS)' $(BUILD)/tests $(value ARGS)

test-export: all ## run the exporter's tests, which need Python and NumPy
	@TENSORF_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/export/run.py $(value ARGS)

lint: $(BUILD)/tensorf.h $(BUILD)/include/tensorf ## run clang-format, clang-tidy, ruff and mypy
	@CUDA_ROOT=$(CUDA_ROOT) ONNXRUNTIME=$(ONNXRUNTIME) \
	    scripts/lint.sh $(INCLUDES) $(PEER_FLAGS) -isystem $(BUILD) -isystem $(BUILD)/include

# Of the copies of an inline function the linker keeps the first, so optimised objects lead.
$(BUILD)/tests: $(call OBJECTS_OF,$(KERNELS) $(TESTS)) $(BUILD)/libtensorf.a
