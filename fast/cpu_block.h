// The unit of work of the CPU's kernels: some rows of inputs times one block of weights.
//
//                        a panel: up to 8 vectors of outputs
//                       ┌──────────┐
//                       │ weights  │ up to 64 inputs; contiguous, so
//                       │          │ they stay in the first-level cache
//          ┌──────────┐ ├──────────┤
//     rows │    x     │ │    y     │  y = start + x · weights
//          └──────────┘ └──────────┘
//
// cpu_dense.h and cpu_sparse.h are two ways to do it. Both add a block's products in the same
// order, so a row's result does not depend on which one ran, nor on the rest of the batch.
#pragma once

#include "fast/simd.h"

namespace tensorf::inline linked::detail {

/// Two multiply-add units, four cycles each: eight independent sums keep them busy.
constexpr int kPanelVectors = 8;
constexpr Index kPanelWidth = Index{kPanelVectors} * kLanes;

/// One bit for each input fits a 64-bit mask. Summing 64 products at a time also rounds less
/// than one long sum would.
constexpr Index kBlockDepth = 64;

struct Block {
    const float* x;
    Index xStride;
    const float* weights;  // (depth, vectors · kLanes)
    Index depth, vectors;
    const float* start;  // y itself, or the bias with a stride of 0
    Index startStride;
    float* y;
    Index yStride;
    bool relu;
};

/// Adds one row's finished sums to its outputs, from the given vector on.
template <int kVectors>
[[gnu::always_inline]] inline void finishRow(const Block& block, Index row, Index firstVector,
                                             Vec (&sums)[kVectors]) {
    const float* start = block.start + row * block.startStride + firstVector * kLanes;
    float* y = block.y + row * block.yStride + firstVector * kLanes;
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) sums[v] += load(start + v * kLanes);
    if (block.relu) {
#pragma GCC unroll 8
        for (Vec& sum : sums) sum = sum < 0 ? Vec{} : sum;  // a NaN stays a NaN
    }
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) store(y + v * kLanes, sums[v]);
}

}  // namespace tensorf::inline linked::detail
