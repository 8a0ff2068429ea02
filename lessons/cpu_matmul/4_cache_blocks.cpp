// Step 4: cache blocks and packing.
// In step 3 a tile takes a few floats from each row of b, a whole row apart, and by the time that
// the tile below wants them again they have left the cache. So cut b into blocks that fit the
// second-level cache, and copy each block into the order in which the tiles will read it.
// Read 5_threads.cpp next.
//
//      a block of b, where it lies          packed: strip after strip
//      ┌────┬────┬────┐
//      │ 0  │ 3  │ 6  │ . . . . .
//      │ 1  │ 4  │ 7  │ . . . . .    ──►    0 1 2 3 4 5 6 7 8
//      │ 2  │ 5  │ 8  │ . . . . .
//      └────┴────┴────┘
//        └ a strip is as wide as a tile
#include "lessons/cpu_matmul/steps.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

// lab: blocks
namespace {

/// c (m, n) += a (m, k) · b (k, n), where b is one block.
void addBlock(Matrix a, Matrix b, Matrix c, float* packed) {
    const Index m = c.shape[0], n = c.shape[1], k = a.shape[1], whole = n - n % kTileColumns;
    for (Index left = 0; left < whole; left += kTileColumns)
        for (Index inner = 0; inner < k; ++inner)
            std::memcpy(packed + left * k + inner * kTileColumns, &b(inner, left),
                        kTileColumns * sizeof(float));

    // A tile's rows of a stay in the first-level cache while all the strips pass by.
    for (Index top = 0; top < m; top += kTileRows)
        for (Index left = 0; left < whole; left += kTileColumns)
            addByTiles(part(a, top, 0, kTileRows, k),
                       contiguous(packed + left * k, k, kTileColumns),
                       part(c, top, left, kTileRows, kTileColumns));
    if (whole < n) addByVectors(a, part(b, 0, whole, k, n), part(c, 0, whole, m, n));
}

}  // namespace

/// c (m, n) += a (m, k) · b (k, n). `part` cuts a block short at its matrix's edge.
void lessons::addByBlocks(Matrix a, Matrix b, Matrix c) {
    const Index m = c.shape[0], n = c.shape[1], k = a.shape[1];
    const Tensorf<2> packed(std::min(k, kBlockRows), std::min(n, kBlockColumns));
    for (Index column = 0; column < n; column += kBlockColumns)
        for (Index inner = 0; inner < k; inner += kBlockRows)
            addBlock(part(a, 0, inner, m, kBlockRows),
                     part(b, inner, column, kBlockRows, kBlockColumns),
                     part(c, 0, column, m, kBlockColumns), packed.data());
}
// lab: end

namespace {

// The loads ask for what they did in step 3, but a nearer cache answers them.
const Registered kEntry("matmul-cpu-packed", Side::Cpu, fromZero<addByBlocks>,
                        {.flopsPerByte = kTileFlopsPerByte});

}  // namespace
