// What the steps from 3 on share: each block computes one tile of c.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::lessons {

struct Corner {
    Index top, left;
};

/// Where this block's tile starts in c (m, n). The tiles are numbered along the grid's x, row by
/// row, because its other axes end at 65,535.
__device__ inline Corner cornerOfTile(Index n, int tileRows, int tileColumns,
                                      unsigned tile = blockIdx.x) {
    const auto across = unsigned(ceilDiv(n, tileColumns));
    return {Index{tile / across} * tileRows, Index{tile % across} * tileColumns};
}

/// A thread beyond an edge cannot leave, because the others wait for it at the barriers. It loads
/// zeros, which add nothing to a sum.
__device__ inline float valueOrZero(const float* matrix, Index rows, Index columns, Index row,
                                    Index column) {
    return row < rows && column < columns ? matrix[row * columns + column] : 0;
}

/// A float4 must start at a multiple of 16 bytes.
__device__ inline bool rowsAreAligned(const float* matrix, Index columns) {
    return reinterpret_cast<std::uintptr_t>(matrix) % 16 == 0 && columns % 4 == 0;
}

/// Stores those of four neighbours that lie inside c (m, n). The column is a multiple of four.
__device__ inline void storeFour(float* c, Index m, Index n, Index row, Index column, float4 four) {
    if (row >= m || column >= n) return;
    float* to = c + row * n + column;
    if (rowsAreAligned(c, n)) {
        __stcs(reinterpret_cast<float4*>(to), four);  // "streaming": the cache need not keep it
        return;
    }
    const float values[]{four.x, four.y, four.z, four.w};
    for (int i = 0; i < 4; ++i)
        if (column + i < n) to[i] = values[i];
}

/// For each step along k, a block loads a column of a and a row of b, and multiplies every pair.
constexpr double flopsPerByteOf(int tileRows, int tileColumns) {
    return 2.0 * tileRows * tileColumns / (4 * (tileRows + tileColumns));
}

}  // namespace tensorf::inline linked::detail::lessons
