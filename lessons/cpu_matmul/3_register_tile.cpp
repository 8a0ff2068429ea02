// Step 3: keep a tile of sums in registers.
// In step 2 every multiply-add needs two loads and a store, and the core waits for those. A tile of
// c can stay in registers until its sums are complete. Then each vector of b that is loaded serves
// all of the tile's rows, and each value of a all of its columns.
// Read 4_cache_blocks.cpp next.
#include "lessons/cpu_matmul/steps.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

// lab: cpu-tile
namespace {

/// The tile of c whose corner is (top, left). Its loops have fixed lengths, so the compiler can
/// unroll them and give each sum a register.
template <int kRows>
void addTile(const Matrix& a, const Matrix& b, const Matrix& c, Index top, Index left) {
    Vec sums[kRows][kTileVectors] = {};
    for (Index row = 0; row < kRows; ++row) __builtin_prefetch(&c(top + row, left));  // for the end
    const Index k = a.shape[1];
    const float *x = &a(top, 0), *w = &b(0, left);
#pragma GCC unroll 4
    for (Index inner = 0; inner < k; ++inner, w += b.stride[0])
        for (Index row = 0; row < kRows; ++row)
            for (Index v = 0; v < kTileVectors; ++v)
                sums[row][v] =
                    multiplyAdd(x[row * a.stride[0] + inner], load(w + v * kLanes), sums[row][v]);
#pragma GCC unroll 8
    for (Index row = 0; row < kRows; ++row) {
        float* out = &c(top + row, left);
#pragma GCC unroll 8
        for (Index v = 0; v < kTileVectors; ++v)
            store(out + v * kLanes, load(out + v * kLanes) + sums[row][v]);
    }
}

}  // namespace

/// c (m, n) += a (m, k) · b (k, n). The last tiles may have fewer rows, and withConstant makes a
/// constant of their number. Columns that fill no tile go to step 2.
void lessons::addByTiles(Matrix a, Matrix b, Matrix c) {
    const Index m = c.shape[0], n = c.shape[1], k = a.shape[1], whole = n - n % kTileColumns;
    for (Index top = 0; top < m; top += kTileRows)
        for (Index left = 0; left < whole; left += kTileColumns)
            withConstant<kTileRows>(std::min<Index>(kTileRows, m - top),
                                    [&]<int kRows>() { addTile<kRows>(a, b, c, top, left); });
    if (whole < n) addByVectors(a, part(b, 0, whole, k, n), part(c, 0, whole, m, n));
}
// lab: end

namespace {

const Registered kEntry("matmul-cpu-registers", Side::Cpu, fromZero<addByTiles>,
                        {.flopsPerByte = kTileFlopsPerByte});

}  // namespace
