# The Makefile's part for the lessons' tables and plots. docs/lessons.md is the manual.

# Another folder first gets copies of the pages that it lacks.
PAGES := docs/lessons
lessons: export PAGES := $(PAGES)

# The times come from this build, and the counts from an emulated one, which is made once the
# machine need no longer be quiet.
COUNTING := $(if $(filter emulated,$(CUDA)),$(BUILD),$(BUILD)/emulated)

.PHONY: lessons
lessons: $(BUILD)/tensorf ## time every lesson here, and rewrite the tables and plots in PAGES (docs/lessons)
	@mkdir -p "$$PAGES" && for page in docs/lessons/*; do \
	    test -e "$$PAGES/$${page##*/}" || cp "$$page" "$$PAGES" || exit; done
	@$< bench lessons --pages "$$PAGES" $(if $(filter emulated,$(CUDA)),--device cpu) $(ARGS)
	@$(MAKE) CUDA=emulated BUILD=$(COUNTING) $(COUNTING)/tensorf
	@$(COUNTING)/tensorf bench lessons --pages "$$PAGES"
