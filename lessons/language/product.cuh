// What steps 3 and 4 share: a warp has one output, and a block a few outputs of one row.
#pragma once

#include "fast/cuda.cuh"
#include "lessons/language/text.h"

namespace tensorf::inline linked::detail::lessons {

constexpr int kOutputsInBlock = 8;  // so x is read an eighth as often as by each warp for itself

/// The whole block copies its row of x to shared memory, and zeros up to the weights' pitch.
__device__ inline const float4* sharedRow(const Linear& step) {
    extern __shared__ float4 inputs[];
    for (int i = int(threadIdx.x); i < step.w.pitch; i += int(blockDim.x))
        reinterpret_cast<float*>(inputs)[i] = i < step.w.inputs ? step.x(blockIdx.y, i) : 0;
    __syncthreads();
    return inputs;
}

inline void launchWarpAnOutput(void (*kernel)(Linear), const Linear& step, Stream stream) {
    const dim3 blocks(ceilDiv(step.w.outputs, kOutputsInBlock), step.x.shape[0]);
    const std::size_t sharedBytes = step.w.pitch * sizeof(float);
    const gpu::Grid grid{blocks, kOutputsInBlock * gpu::kWarpSize, stream, sharedBytes};
    CHECKED(gpu::launch(kernel, grid, step));
}

}  // namespace tensorf::inline linked::detail::lessons
