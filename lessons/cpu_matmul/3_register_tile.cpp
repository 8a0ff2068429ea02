// Step 3: keep a tile of sums in registers.
// In step 2 every multiply-add needs two loads and a store, and the core waits for those. A tile of
// c can stay in registers until its sums are complete. Then each vector of b that is loaded serves
// all of the tile's rows, and each value of a all of its columns.
#include "lessons/cpu_matmul/steps.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

/// c (kRows, kTileColumns) += a (kRows, k) · b (k, kTileColumns). The loops over the tile have
/// fixed lengths, so the compiler unrolls them and gives each sum a register.
template <int kRows>
void addTile(const float* a, Index aStride, const float* b, Index bStride, float* c, Index cStride,
             Index k) {
    Vec sums[kRows][kTileVectors] = {};
    for (Index row = 0; row < kRows; ++row) __builtin_prefetch(c + row * cStride);  // for the end
#pragma GCC unroll 4
    for (Index inner = 0; inner < k; ++inner)
        for (Index row = 0; row < kRows; ++row)
            for (Index v = 0; v < kTileVectors; ++v)
                sums[row][v] = multiplyAdd(a[row * aStride + inner],
                                           load(b + inner * bStride + v * kLanes), sums[row][v]);
    for (Index row = 0; row < kRows; ++row)
        for (Index v = 0; v < kTileVectors; ++v) {
            float* out = c + row * cStride + v * kLanes;
            store(out, load(out) + sums[row][v]);
        }
}

}  // namespace

/// c (m, n) += a (m, k) · b (k, n). Rows that are left over get tiles of one row, and columns that
/// are left over go to step 2.
void lessons::addByTiles(Matrix a, Matrix b, Matrix c) {
    const Index m = c.shape[0], n = c.shape[1], k = a.shape[1];
    const Index whole = n - n % kTileColumns;
    for (Index row = 0; row < m;) {
        const Index rows = m - row >= kTileRows ? kTileRows : 1;
        const auto tile = rows == kTileRows ? addTile<kTileRows> : addTile<1>;
        for (Index column = 0; column < whole; column += kTileColumns)
            tile(&a(row, 0), a.stride[0], &b(0, column), b.stride[0], &c(row, column), c.stride[0],
                 k);
        row += rows;
    }
    if (whole < n) addByVectors(a, part(b, 0, whole, k, n), part(c, 0, whole, m, n));
}

namespace {

const Registered kEntry("matmul-cpu-registers", Side::Cpu, fromZero<addByTiles>,
                        {.flopsPerByte = kTileFlopsPerByte});

}  // namespace
