# The Makefile's part for fuzzing. It needs clang++ and its sanitizers, so it has a build of its own.

FUZZ_SECONDS := 10

.PHONY: fuzz
fuzz: ## fuzz every reader, or those of FUZZ='csv npy', for FUZZ_SECONDS each
	@$(MAKE) BUILD=$(BUILD)/sanitized CXX=clang++ CUDA=0 SANITIZE=address,undefined $(BUILD)/sanitized/fuzzer
	@tests/fuzz/run.sh $(BUILD)/sanitized/fuzzer $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

# The readers tell the fuzzer which branches they take. Other sanitized programs ignore that, so
# the tests can share these objects.
ifneq ($(and $(CLANG),$(SANITIZE)),)
$(call OBJECTS_OF,$(filter-out io/picture.cpp,$(wildcard io/*.cpp))): ALL_CXXFLAGS += \
    -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
endif

$(BUILD)/fuzzer: $(call OBJECTS_OF,tests/fuzz/fuzzer.cpp) $(BUILD)/libtensorf.a
	@echo "link $@"
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@
