// The linked library, with the GPU: #include <tensorf/engine.h>. See docs/library.md.
#pragma once

#define TENSORF_INCLUDED  // so that a header from `tensorf embed` does not look for tensorf.h

#include "library/prologue.h"
// The library itself.
#include "fast/debug.h"
#include "fast/exact_sums.h"
#include "fast/matmul.h"
#include "fast/overlap.h"
#include "fast/transfer.h"
#include "io/model.h"
#include "io/npy.h"

#if __has_include(<dlpack/dlpack.h>)
#include "io/dlpack.h"
#endif

namespace tensorf::inline linked::detail {

/// Plugs BLAS, the GPU and the tuned kernels into the tables. A linker takes from an archive only
/// what is called, so they cannot do that themselves.
bool addEngine();
inline const bool kEngineAdded = addEngine();

}  // namespace tensorf::inline linked::detail

#include "library/epilogue.h"
