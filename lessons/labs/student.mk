# make grade                 marks every exercise
# make grade ONLY=1          one week's
# make grade ONLY=softmax    one exercise
# make grade SEED=7          with other shapes and values
# make clean                 removes what was compiled, and none of your work

MAKEFLAGS += --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),-j$(shell getconf _NPROCESSORS_ONLN))
export CXX SEED ONLY JSON

OBJECTS_IN = $(patsubst kit/%,kit/build/objects/%.o,$(wildcard $(1:%=kit/%/*.cpp)))
GRADER := $(call OBJECTS_IN,lessons/labs/grader commands/check fast io)
# A lecturer's build has these objects already, and passes them in.
EMULATOR := $(call OBJECTS_IN,emulator)
DEFINES := -DTENSORF_NO_BLAS -DTENSORF_LANES=4
# With its headers precompiled, an answer is marked three times as fast. clang++ takes no such header
# through emulator/compile.
HEADERS := $(if $(findstring clang,$(shell $(CXX) --version)),,kit/build/standard.h.gch kit/build/emulated.h.gch)

.PHONY: grade grader clean always
.DELETE_ON_ERROR:

grade: grader
	@kit/build/grader kit . "$$SEED" "$$ONLY" "$$JSON" --speed

grader: kit/build/grader ; @:

clean:
	rm -rf kit/build

kit/build/grader: $(GRADER) $(EMULATOR) $(HEADERS)
	@rm -rf kit/build/answers
	@$(CXX) -rdynamic $(filter %.o,$^) $(LDFLAGS) -ldl -pthread -o $@

# The emulator and the counter run for every access. The rest is quicker to compile without -O.
LEVEL = -include kit/build/standard.h
$(EMULATOR) kit/build/objects/lessons/labs/grader/counter.cpp.o: LEVEL = -O2 -fno-omit-frame-pointer

kit/build/objects/%.cpp.o: kit/%.cpp kit/build/standard.h $(firstword $(HEADERS))
	@mkdir -p $(@D) && echo "compile $<"
	@$(CXX) -std=c++20 -fPIC $(LEVEL) $(DEFINES) -Ikit $(WARNINGS) -c $< -o $@

kit/build/standard.h: kit/build/compiler
	@printf '#include <%s>\n' algorithm array atomic chrono cmath complex filesystem functional \
	    iomanip iostream map memory optional random span sstream variant vector >$@

kit/build/emulated.h: kit/build/compiler
	@printf '#include <%s>\n' cuda_runtime.h fast/cuda.cuh fast/registry.h >$@
	@printf '#ifdef __SSE2__\n#include <immintrin.h>\n#endif\n' >>$@

kit/build/standard.h.gch: kit/build/standard.h
	@$(CXX) -std=c++20 -fPIC -x c++-header $< -o $@

kit/build/emulated.h.gch: kit/build/emulated.h
	@kit/emulator/compile $< $@ $(CXX) -w $(DEFINES) -Ikit/emulator/include -Ikit

kit/build/compiler: always
	@mkdir -p $(@D); $(CXX) --version | cmp -s - $@ || { rm -f $(@D)/*.gch; $(CXX) --version >$@; }
