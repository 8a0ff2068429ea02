// A block of rows that are mostly zeros, as a digit's pixels and a ReLU's outputs are.
//
// A zero input adds nothing, so its weights need not even be loaded. A mask has a bit for each
// input that is not zero, and the loop jumps from one set bit to the next.
#pragma once

#include <bit>

#include "fast/cpu_block.h"

namespace tensorf::inline linked::detail {

using Mask = std::uint64_t;

inline Mask nonZeroMask(const float* x, Index depth) {
    Mask mask = 0;
    Index k = 0;
#pragma GCC unroll 8
    for (; k + kLanes <= depth; k += kLanes) mask |= nonZeroLanes(load(x + k)) << k;
    for (; k < depth; ++k) mask |= Mask{x[k] != 0} << k;
    return mask;
}

template <int kVectors>
void sparseRows(const Block block, Index rows, const Mask* masks) {
    const bool onlyAdds = block.start == block.y && !block.relu;
    for (Index row = 0; row < rows; ++row) {
        if (masks[row] == 0 && onlyAdds) continue;  // such as the blank top of a picture
        const float* x = block.x + row * block.xStride;
        Vec sums[kVectors] = {};
        for (Mask left = masks[row]; left != 0; left &= left - 1) {  // clears the lowest set bit
            const Index k = std::countr_zero(left);
            const float* weights = block.weights + k * kVectors * kLanes;
#pragma GCC unroll 8
            for (Index v = 0; v < kVectors; ++v)
                sums[v] = multiplyAdd(x[k], load(weights + v * kLanes), sums[v]);
        }
        finishRow(block, row, 0, sums);
    }
}

inline void sparseBlock(const Block& block, Index rows, const Mask* masks) {
    withConstant<kPanelVectors>(block.vectors,
                                [&]<int kVectors>() { sparseRows<kVectors>(block, rows, masks); });
}

}  // namespace tensorf::inline linked::detail
