// The primitives of CUDA's pipeline, which are cp.async: a copy arrives only when it is awaited.
#pragma once

#include "cuda_runtime.h"

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
    tensorf::detail::gpu::startCopy(to, from, int(bytes), int(bytes - zeros));
}
inline void __pipeline_commit() { tensorf::detail::gpu::commitCopies(); }
inline void __pipeline_wait_prior(size_t pending) {
    tensorf::detail::gpu::finishCopies(int(pending));
}
