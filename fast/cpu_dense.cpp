// The register tile. A core can do two multiply-adds in a cycle, but not the four loads that would
// feed them. A tile of sums that stays in registers uses each loaded weight once for every row, and
// each loaded input once for every vector. See cpu_dense.h.
#include "fast/cpu_dense.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

namespace {

template <int kRows, int kVectors>
[[gnu::noinline]] void denseTile(const Block& given, Index row, Index vector) {
    const float* x = given.x + row * given.xStride;
    const float* weights = given.weights + vector * kLanes;
    const Index xStride = given.xStride, weightStride = given.weightStride;
    Vec sums[kRows][kVectors] = {};
    const auto step = [&]() __attribute__((always_inline)) {
        Vec w[kVectors];
#pragma GCC unroll 4
        for (Index v = 0; v < kVectors; ++v) w[v] = loadOnce(weights + v * kLanes);
#pragma GCC unroll 6
        for (Index r = 0; r < kRows; ++r)
#pragma GCC unroll 4
            for (Index v = 0; v < kVectors; ++v)
                sums[r][v] = multiplyAdd(x[r * xStride], w[v], sums[r][v]);
        ++x, weights += weightStride;
    };
    const Lines ahead = kFetchesAhead ? given.ahead : Lines{};
    for (Index line = 0; line < ahead.count; ++line) {
        __builtin_prefetch(ahead.first + line * ahead.stride, 0, 2);
#pragma GCC unroll 4
        for (Index i = 0; i < kStepsPerLine; ++i) step();
    }
#pragma GCC unroll 4
    for (Index left = given.depth - ahead.count * kStepsPerLine; left > 0; --left) step();
    const Block block = given;  // the compiler then knows that no store to y changes it
    finishTile(block, row, vector, sums);
}

}  // namespace

/*inline*/ void denseBlock(const Block& block, Index begin, Index end) {
    for (Index row = begin, taken = 0; row < end; row += taken) {
        // A tile of few rows would wait for its own sums, so the last two share what is left.
        const Index left = end - row;
        taken = left <= kTileRows ? left : std::min<Index>(kTileRows, left / 2);
        withConstant<kTileRows>(taken, [&]<int kRows>() {
            for (Index vector = 0; vector < block.vectors; vector += kTileVectors)
                withConstant<kTileVectors>(
                    std::min<Index>(kTileVectors, block.vectors - vector),
                    [&]<int kVectors>() { denseTile<kRows, kVectors>(block, row, vector); });
        });
    }
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
