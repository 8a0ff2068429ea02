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

/// Up to `rows` by `columns` of a matrix, from the given corner.
inline Matrix part(Matrix all, Index row, Index column, Index rows, Index columns) {
    return {&all(row, column),
            {std::min(rows, all.shape[0] - row), std::min(columns, all.shape[1] - column)},
            all.stride};
}

inline void copyMatrix(Matrix to, Matrix from) {
    const auto [rows, columns] = to.shape;
    if (to.stride[1] == 1 && from.stride[1] == 1) {
        for (Index row = 0; row < rows; ++row) std::copy_n(&from(row, 0), columns, &to(row, 0));
        return;
    }
    for (Index i = 0; i < columns; ++i)  // down the columns: `from` is most likely transposed
        for (Index row = 0; row < rows; ++row) to(row, i) = from(row, i);
}

/// Adds one row's finished sums to its outputs, from the given vector on.
template <int kVectors>
[[gnu::always_inline]] inline void finishRow(const Block& block, Index row, Index firstVector,
                                             const Vec (&sums)[kVectors]) {
    const float* start = block.start + row * block.startStride + firstVector * kLanes;
    float* y = block.y + row * block.yStride + firstVector * kLanes;
    const Vec floor = Vec{} + (block.relu ? 0.0f : -__builtin_inff());
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) {
        const Vec value = load(start + v * kLanes) + sums[v];
        store(y + v * kLanes, floor > value ? floor : value);  // a NaN stays a NaN
    }
}

}  // namespace tensorf::inline linked::detail
