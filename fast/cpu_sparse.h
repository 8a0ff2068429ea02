// A block (cpu_dense.h) whose rows are mostly zeros, as a digit's pixels and a ReLU's outputs are.
//
// A zero input adds nothing, so its weights need not even be loaded. A mask has a bit for each
// input that is not zero, and the loop jumps from one set bit to the next.
#pragma once

#include <bit>
#include <numeric>

#include "fast/cpu.h"
#include "fast/cpu_dense.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

/// Two multiply-add units, four cycles each: eight independent sums keep them busy with one row.
constexpr int kPanelVectors = 8;
constexpr Index kPanelWidth = Index{kPanelVectors} * kLanes;

/// One bit for each input fits a 64-bit mask, and such a block fits the first-level cache.
constexpr Index kBlockDepth = 64;

/// Enough rows to repay fetching the weights, and few enough for their values to stay in cache.
constexpr Index kGroupRows = 192;

using Mask = std::uint64_t;

inline Mask nonZeroMask(const float* x, Index depth) {
    Mask mask = 0;
    if (depth == kBlockDepth) {
#pragma GCC unroll 16
        for (Index k = 0; k < kBlockDepth; k += kLanes) mask |= nonZeroLanes(load(x + k)) << k;
        return mask;
    }
    Index k = 0;
    for (; k + kLanes <= depth; k += kLanes) mask |= nonZeroLanes(load(x + k)) << k;
    for (; k < depth; ++k) mask |= Mask{x[k] != 0} << k;
    return mask;
}

/// This kernel loads a weight for every multiply-add, so it wins only if enough inputs are zero,
/// which some of the rows tell. On a narrow layer it waits for its few sums, and needs more zeros.
/// A single row has no tile to share weights in.
inline bool sparseIsFaster(const Matrix x, Index width) {
    constexpr double kMostShare = 0.65;
    constexpr Index kEvery = 12;
    const auto [rows, depth] = x.shape;
    if (rows == 1) return true;
    Index nonZeros = 0, seen = 0;
    for (Index row = 0; row < rows; row += kEvery, seen += depth)
        nonZeros += std::popcount(nonZeroMask(&x(row, 0), depth));
    return double(nonZeros) <
           kMostShare * std::min(double(width) / kPanelWidth, 1.0) * double(seen);
}

/// Inputs further along each row, which a later block will need.
struct Ahead {
    Index begin, end;

    [[gnu::always_inline]] void fetch(const float* row) const {
        for (Index k = begin; k < end; k += kLineFloats) __builtin_prefetch(row + k);
    }
};

/// What one block's inputs are like, which serves all of its panels.
class SparseRows {
public:
    /// Sorts the rows by their numbers of inputs. The processor guesses where a row's loop ends,
    /// and a wrong guess costs as much as four inputs do; it guesses right if the row before had as
    /// many.
    void find(const Matrix x) {
        constexpr Index kLeastSorted = 32;  // of fewer rows, too few would be alike
        const auto [rows, depth] = x.shape;
        for (Index row = 0; row < rows; ++row) masks_[row] = nonZeroMask(&x(row, 0), depth);
        if (rows < kLeastSorted) return std::iota(order_, order_ + rows, 0);
        std::uint8_t places[kBlockDepth + 2] = {};
        for (Index row = 0; row < rows; ++row) ++places[std::popcount(masks_[row]) + 1];
        std::partial_sum(places, std::end(places), places);
        for (Index row = 0; row < rows; ++row)
            order_[places[std::popcount(masks_[row])]++] = std::uint8_t(row);
    }

    [[gnu::always_inline]] void multiply(const Block& block, Index rows, Ahead ahead) const {
        withConstant<kPanelVectors>(
            block.vectors, [&]<int kVectors>() __attribute__((always_inline)) {
                multiply<kVectors>(block, rows, ahead);
            });
    }

private:
    template <int kVectors>
    [[gnu::always_inline]] void multiply(const Block block, Index rows, const Ahead ahead) const {
        const bool onlyAdds = block.start == block.y && !block.relu;
        for (const Index row : std::span(order_, rows)) {
            const float* x = block.x + row * block.xStride;
            ahead.fetch(x);
            if (masks_[row] == 0 && onlyAdds) continue;  // such as the blank top of a picture
            Vec sums[1][kVectors] = {};
            for (Mask left = masks_[row]; left != 0;
                 left &= left - 1) {  // clears the lowest set bit
                const Index k = std::countr_zero(left);
                const float* weights = block.weights + k * kVectors * kLanes;
                asm("" : "+r"(weights));  // or each load would add k again, as a step of its own
#pragma GCC unroll 16
                for (Index v = 0; v < kVectors; ++v)
                    sums[0][v] = multiplyAdd(x[k], load(weights + v * kLanes), sums[0][v]);
            }
            finishTile(block, row, 0, sums);
        }
    }

    Mask masks_[kGroupRows];
    std::uint8_t order_[kGroupRows];
};

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
