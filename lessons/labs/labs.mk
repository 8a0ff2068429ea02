# The Makefile's part for the labs. docs/labs.md is the manual.

# What the grader needs of the engine. It is all of the engine's code that a student's copy has.
# The emulator's cuBLAS would need a BLAS, and its half.cpp would answer an exercise.
LAB_EMULATOR := $(filter-out %/cublas.cpp %/half.cpp,$(wildcard emulator/*.cpp))
LAB_ENGINE := commands/check/rig.cpp fast/registry.cpp io/file.cpp io/quotes.cpp $(LAB_EMULATOR)
LAB_OBJECTS := $(call OBJECTS_OF,$(LAB_EMULATOR))
# The lecturer's grader is that of an untouched copy, which no student has had.
LAB_OWN := $(BUILD)/labs/copy

# Through the environment, a path may hold any character. Not every shell expands the ~ of LAB=~/x.
AS_TYPED = $(if $(filter ~/%,$(firstword $(value $(1)))),$(HOME)$(subst ^~,,^$(value $(1))),$(value $(1)))
unexport LAB JSON
lab grade: export LAB_FOLDER := $(or $(call AS_TYPED,LAB),lab)
grade: export LAB_JSON := $(call AS_TYPED,JSON)
grade: export CXX := $(CXX)

.PHONY: lab grade grader test-labs

lab: ## write a student's copy of the exercises to lab/, or to LAB=folder
	@lessons/labs/write_copy.sh "$$LAB_FOLDER" $(LAB_ENGINE)
	@printf 'wrote %s; its README.md says how to start\n' "$$LAB_FOLDER"

grade: grader ## mark the copy in LAB=folder with SEED=n, and write its grade.json
	@$(LAB_OWN)/kit/build/grader $(LAB_OWN)/kit "$$LAB_FOLDER" "$$SEED" "$$ONLY" "$$LAB_JSON"

grader: $(LAB_OBJECTS)
	$(if $(SANITIZE),$(error the labs use the emulator, so they cannot have SANITIZE))
	@mkdir -p $(BUILD)/labs && exec 9>$(BUILD)/labs/lock && flock 9 && rm -rf $(LAB_OWN).new && \
	    lessons/labs/write_copy.sh $(LAB_OWN).new $(LAB_ENGINE) && \
	    if ! diff -rq -x build $(LAB_OWN).new $(LAB_OWN) >/dev/null 2>&1; then \
	        rm -rf $(LAB_OWN) && mv $(LAB_OWN).new $(LAB_OWN); fi && rm -rf $(LAB_OWN).new && \
	    $(MAKE) -C $(LAB_OWN) grader 'CXX=$(CXX)' 'EMULATOR=$(abspath $^)' 'LDFLAGS=$(LDFLAGS)' \
	        'WARNINGS=$(WARNINGS) -Wno-unused-parameter'

test-labs: grader ## test the labs: the solutions, the untouched copy and wrong answers
	@MAKE='$(MAKE)' CXX='$(CXX)' tests/labs.sh $(LAB_OWN) $(abspath $(LAB_OBJECTS))
