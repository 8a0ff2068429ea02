// What each step of this ladder hands on to the next. Read 1_loop_order.cpp first.
//
// The functions add a product to c, so that a caller can cut one into parts. A Matrix is a raw
// pointer with sizes and strides, and checks nothing. Here the values of a row lie side by side.
#pragma once

#include "fast/cpu_pack.h"
#include "fast/registry.h"
#include "fast/simd.h"

namespace tensorf::inline linked::detail::lessons {

void addByVectors(Matrix a, Matrix b, Matrix c);  // 2_simd.cpp
void addByTiles(Matrix a, Matrix b, Matrix c);    // 3_register_tile.cpp
void addByBlocks(Matrix a, Matrix b, Matrix c);   // 4_cache_blocks.cpp

/// A tile's sums take three quarters of the registers: 12 of 16, or 24 of 32. The rest hold a row
/// of b and a value of a.
constexpr int kTileRows = 6, kTileVectors = kVectorRegisters / 8;
constexpr Index kTileColumns = Index{kTileVectors} * kLanes;

/// For each k, a tile loads a column of a and a row of b, and multiplies each pair of them.
constexpr double kTileFlopsPerByte =
    2.0 * kTileRows * kTileColumns / (sizeof(float) * (kTileRows + kTileColumns));

/// A block of b takes 256 kB, half of a small second-level cache. It is deep rather than wide,
/// because a tile adds its sums to c once for each block.
constexpr Index kBlockRows = 512, kBlockColumns = 128;

/// c (m, n) = a (m, k) · b (k, n), as the registry wants it, from one of the functions above.
template <void (*kAdd)(Matrix, Matrix, Matrix)>
void fromZero(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    std::fill_n(c, m * n, 0.0f);
    kAdd(contiguous(a, m, k), contiguous(b, k, n), contiguous(c, m, n));
}

}  // namespace tensorf::inline linked::detail::lessons
