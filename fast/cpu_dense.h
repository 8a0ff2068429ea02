// A block of dense rows, by register tiles.
//
// A core can do two multiply-adds in a cycle, but not the four loads that would feed them. A tile
// of sums that stays in registers uses each loaded weight once for every row, and each loaded
// input once for every vector.
#pragma once

#include "fast/cpu_block.h"

namespace tensorf::inline linked::detail {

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

}  // namespace tensorf::inline linked::detail
