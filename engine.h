// The linked library, with the GPU: #include <tensorf/engine.h>. See docs/library.md.
#pragma once

#include "io/model.h"
#include "models/mlp.h"
#include "ops.h"
#include "tensor.h"
