# The Makefile's part for the tests and the linters. docs/building.md is the manual.

PYTHON := python3
FUZZ_SECONDS := 10

.PHONY: test test-export test-language test-nvcc lint fuzz

test: all examples $(BUILD)/tests $(BUILD)/tensorf.h ## run the tests; ARGS='-tc=*slice*' picks some
	@TENSORF_BUILD='$(abspath $(BUILD))' TENSORF_CXX='$(CXX)' \
	    TENSORF_LINK='$(OPENMP) $(SANITIZERS) $(LIBS) $(READER_LIBS)' $(BUILD)/tests $(value ARGS)

test-export: all ## run the exporter's tests, which need Python and NumPy
test-language: all ## hold tiny language models against NumPy, and try generate and score
test-nvcc: nvcc ## try tensorf-nvcc on right programs, and on mistakes
test-export test-language test-nvcc:
	@TENSORF_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/run.py $(@:test-%=%) $(value ARGS)

lint: $(BUILD)/tensorf.h $(BUILD)/include/tensorf ## run clang-format, clang-tidy, ruff and mypy
	@CUDA_ROOT=$(CUDA_ROOT) ONNXRUNTIME=$(ONNXRUNTIME) ONEDNN=$(ONEDNN) \
	    scripts/lint.sh $(INCLUDES) $(PEER_FLAGS) -isystem $(BUILD) -isystem $(BUILD)/include

# Of the copies of an inline function the linker keeps the first, so optimised objects lead.
$(BUILD)/tests: $(call OBJECTS_OF,$(KERNELS) $(TESTS)) $(BUILD)/libtensorf.a

# Fuzzing needs clang++ and its sanitizers, so it has a build of its own.
fuzz: ## fuzz every reader, or those of FUZZ='csv npy', for FUZZ_SECONDS each
	@$(MAKE) BUILD=$(BUILD)/sanitized CXX=clang++ CUDA=0 SANITIZE=address,undefined $(BUILD)/sanitized/fuzzer
	@tests/fuzz/run.sh $(BUILD)/sanitized/fuzzer $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

$(BUILD)/fuzzer: $(OBJ)/tests/fuzz/fuzzer.cpp.o $(BUILD)/libtensorf.a
$(BUILD)/fuzzer: MORE = -fsanitize=fuzzer

# The readers tell the fuzzer which branches they take. Other sanitized programs ignore that, so
# the tests can share these objects.
ifneq ($(and $(CLANG),$(SANITIZE)),)
$(OBJ)/io/%: FOLDER_FLAGS = -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
$(OBJ)/io/digit/%: FOLDER_FLAGS =
endif
