// The unit of work of matmul, affine and the fused network: some rows of inputs times one block of
// weights, which is packed so that a cache holds it.
//
//                         a panel of outputs
//                       ┌──────────┐
//                       │ weights  │ depth
//                       │          │
//          ┌──────────┐ ├──────────┤
//     rows │    x     │ │    y     │  y = start + scale · x · weights
//          └──────────┘ └──────────┘
//
// cpu_dense.cpp does it in register tiles. Read cpu_product.cpp or cpu_mlp.cpp next.
#pragma once

#include "fast/simd.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

/// Three quarters of the registers hold a tile's sums. The rest hold a row of weights and an input.
constexpr int kTileRows = 6, kTileVectors = kVectorRegisters / 8;
constexpr Index kTileWidth = Index{kTileVectors} * kLanes;

/// Lines of the cache that a tile asks for as it goes, one in so many steps of its depth. Asked for
/// all at once, the processor would wait.
constexpr Index kStepsPerLine = 4;
struct Lines {
    const char* first;
    Index stride, count;
};

/// That gains up to a tenth with AVX2, and nothing with AVX-512.
constexpr bool kFetchesAhead = kLanes == 8;

struct Block {
    const float* x;
    Index xStride;
    const float* weights;  // (depth, vectors · kLanes)
    Index weightStride, depth, vectors;
    const float* start;  // y itself, the bias with a stride of 0, or null
    Index startStride;
    float* y;
    Index yStride;
    bool relu = false;  // a strict one
    float scale = 1;
    Lines ahead{};
};

/// Adds finished sums to their outputs, from the given row and vector on.
template <int kRows, int kVectors>
[[gnu::always_inline]] inline void finishTile(const Block& block, Index row, Index vector,
                                              Vec (&sums)[kRows][kVectors]) {
    constexpr Index kSums = Index{kRows} * kVectors;
    const auto each = [&](const auto& step) __attribute__((always_inline)) {
#pragma GCC unroll 24
        for (Index i = 0; i < kSums; ++i)
            step(sums[i / kVectors][i % kVectors], row + i / kVectors,
                 (vector + i % kVectors) * kLanes);
    };
    if (block.scale != 1) each([&](Vec& sum, Index, Index) { sum *= block.scale; });
    if (block.start != nullptr)
        each([&](Vec& sum, Index r, Index i) {
            sum += load(block.start + r * block.startStride + i);
        });
    if (block.relu) each([](Vec& sum, Index, Index) { sum = reluOf(overflowMarked(sum)); });
    each([&](Vec& sum, Index r, Index i) { store(block.y + r * block.yStride + i, sum); });
}

/// Does the rows from `begin` up to `end`.
void denseBlock(const Block& block, Index begin, Index end);

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
