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
// This file does a block of dense rows, and cpu_mlp.cpp one of sparse rows. Both add the products
// in the same order, so a row's result does not depend on which ran, nor on the rest of the batch.
#pragma once

#include "fast/simd.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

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
        for (Vec& sum : sums) sum = overflowMarked(sum < 0 ? Vec{} : sum);  // a NaN stays a NaN
    }
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) store(y + v * kLanes, sums[v]);
}

// A core can do two multiply-adds in a cycle, but not the four loads that would feed them. A tile
// of sums that stays in registers uses each loaded weight once for every row, and each loaded
// input once for every vector.

/// Three quarters of the registers hold sums; the rest hold inputs and weights.
constexpr int kTileSums = kVectorRegisters * 3 / 4;
constexpr int kTileVectors = 4;
constexpr int kMostTileRows = 6;  // each row also needs an integer register for its address

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void denseTile(const Block& block, Index row, Index vector) {
    const float* x = block.x + row * block.xStride;
    const float* weights = block.weights + vector * kLanes;
    Vec sums[kRows][kVectors] = {};
#pragma GCC unroll 4
    for (Index k = 0; k < block.depth; ++k, weights += block.vectors * kLanes) {
        // The values along the tile's shorter side stay in registers, and the others pass through.
#pragma GCC unroll 24
        for (Index i = 0; i < kRows * kVectors; ++i) {
            const Index r = kRows < kVectors ? i % kRows : i / kVectors;
            const Index v = kRows < kVectors ? i / kRows : i % kVectors;
            sums[r][v] =
                multiplyAdd(x[r * block.xStride + k], load(weights + v * kLanes), sums[r][v]);
        }
    }
#pragma GCC unroll 8
    for (Index r = 0; r < kRows; ++r) finishRow(block, row + r, vector, sums[r]);
}

/// Takes the block by value: the compiler then knows that no store to y changes it.
template <int kVectors>
void denseStrip(const Block block, Index rows, Index vector) {
    constexpr int kRows = std::min(kTileSums / kVectors, kMostTileRows);
    Index row = 0;
    for (; row + kRows <= rows; row += kRows) denseTile<kRows, kVectors>(block, row, vector);
    withConstant<kRows - 1>(rows - row,
                            [&]<int kLeft>() { denseTile<kLeft, kVectors>(block, row, vector); });
}

inline void denseBlock(const Block& block, Index rows) {
    for (Index vector = 0; vector < block.vectors; vector += kTileVectors)
        withConstant<kTileVectors>(
            std::min<Index>(kTileVectors, block.vectors - vector),
            [&]<int kVectors>() { denseStrip<kVectors>(block, rows, vector); });
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
