// What a transformer's tuned kernels share. A token is about 90 kernels of two microseconds, so
// each starts early, and sends for its weights while the one before it is still at work.
#pragma once

#include "fast/language/plain.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Whether a kernel that calls awaitEarlierKernel may start early, in a graph too.
bool canStartEarly();

inline Grid earlyGrid(dim3 blocks, unsigned threads, Stream stream) {
    return {.blocks = blocks, .threads = threads, .stream = stream, .startsEarly = canStartEarly()};
}

/// Whether four floats can be loaded at once, from any multiple of four in any row.
inline bool isInQuads(const float* data, std::initializer_list<Index> rowStrides) {
    return reinterpret_cast<std::uintptr_t>(data) % sizeof(float4) == 0 &&
           std::ranges::all_of(rowStrides, [](Index stride) { return stride % 4 == 0; });
}

__device__ inline float4 quadAt(const float* first) {
    return *reinterpret_cast<const float4*>(first);
}

__device__ inline float sumOfWarp(float own) { return WholeWarp::total(own); }

/// Combines one value from each thread of a block of whole warps, and gives all the result.
template <class Join>
__device__ float acrossBlock(float own, float neutral, float (&shared)[kWarpSize], Join join) {
    own = acrossWarp(own, join);
    if (laneOfThread() == 0) shared[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    return acrossWarp(
        laneOfThread() < int(blockDim.x) / kWarpSize ? shared[laneOfThread()] : neutral, join);
}

bool tunedLinear(const language::Linear& step, Stream stream);
bool tunedAttention(const language::Attend& step, Stream stream);

}  // namespace tensorf::inline linked::detail::gpu
