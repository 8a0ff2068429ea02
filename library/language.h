// Language models, beside the rest of the library: #include <tensorf/language.h>. Their short
// names, such as add and linear, stay out of programs that do not ask for them. See
// docs/language.md.
#pragma once

#include "library/engine.h"
#include "library/prologue.h"
// The models, their operations, and their files.
#include "fast/language/decoder.h"
#include "io/language_model.h"
#include "io/named_tensors.h"
#include "io/tokenizer.h"
#include "models/gpt2.h"
#include "models/llama.h"
// The including program's macros come back.
#include "library/epilogue.h"
