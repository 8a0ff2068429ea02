// The linked library, with the GPU: #include <tensorf/engine.h>. See docs/library.md.
#pragma once

#define TENSORF_INCLUDED  // so that a header from `tensorf embed` does not look for tensorf.h

#include "debug.h"
#include "io/model.h"
#include "io/npy.h"
#include "matmul.h"
#include "models/mlp.h"
#include "models/transfer.h"
#include "ops.h"
#include "tensor.h"

#if __has_include(<dlpack/dlpack.h>)
#include "io/dlpack.h"
#endif
