// The network's products on Hopper: four warps multiply together, and read the weights once for
// all.
#pragma once

#include "fast/hopper/warpgroup.cuh"
#include "fast/mlp/operand.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

/// Starts on a chunk, for kColumns outputs. The weights' parts lie `apart` lines from each other.
template <Arithmetic kArithmetic, int kColumns>
__device__ void startInGroup(float* sums, const Operand<kArithmetic>& a, std::uint32_t weights,
                             int apart, bool add) {
    const std::uint64_t b = describeTile(weights);
    beforeProducts();
    eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
        for (int step = 0; step < 4; ++step, add = true)
            startF16<kColumns>(sums, a.parts[inputPart][step],
                               b + weightPart * apart * 8 + 2 * step, add);
    });
}

///   weights (parts, kWidth lines)
template <Arithmetic kArithmetic, int kWidth>
__device__ void addInGroup(float* sums, const Operand<kArithmetic>& a, Line* weights) {
    if constexpr (kArithmetic == Arithmetic::Half) {
        pin<kWidth>(sums);
        startInGroup<kArithmetic, kWidth>(sums, a, sharedAddress(weights), kWidth, true);
        awaitProducts();
        pin<kWidth>(sums);
    } else {
        constexpr int kColumns = std::min(kWidth, kChunk);
#pragma unroll
        for (int first = 0; first < kWidth; first += kColumns) {
            float ofChunk[kColumns / 2];
            startInGroup<kArithmetic, kColumns>(ofChunk, a, sharedAddress(weights + first), kWidth,
                                                false);
            awaitProducts();
            pin<kColumns>(ofChunk);
#pragma unroll
            for (int i = 0; i < kColumns / 2; ++i)
                sums[first / 2 + i] += ofChunk[i] * a.scales[i / 2 % 2];
        }
    }
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
