// A warp's rows between two layers, and their way through a narrow one.
//
// Outputs come out of mma in the lanes that the next layer wants them in, so they never leave the
// registers.
#pragma once

#include "fast/mlp/product.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

/// A row has up to kMost values.
template <Arithmetic kArithmetic, int kMost, int kStrips = 1, bool kInFours = false>
struct Values {
    using T = Stored<kArithmetic>;
    static constexpr int kChunks = chunksIn(kMost), kInChunk = std::min(kMost, kChunk);

    Strips<T, kStrips> chunks[kChunks];

    __device__ void load(const Outside<T>& x, const Place<T>& place) {
#pragma unroll
        for (int i = 0; i < kChunks; ++i) x.template load<kInChunk>(chunks[i], place, i);
    }

    /// They belong from column `first` on.
    __device__ void store(const Outside<T>& y, const Place<T>& place, int first = 0) const {
        const int end = min(y.columns, first + kMost);
#pragma unroll
        for (int i = 0; i < kChunks; ++i, first += kChunk)
            if (i == 0 || first < end) y.template store<kInChunk>(chunks[i], place, first, end);
    }

    /// They become the step's outputs, but for a costly activation.
    ///   bias, and kWidest further on the output scales
    template <int kWidth, int kInputs>
    __device__ void finish(const Product<kArithmetic, kWidth, kStrips, kInputs, kInFours>& product,
                           const Step& step, const float* bias) {
        constexpr int kCount = std::min(kWidth, kChunk) / kLeastWidth<kArithmetic>;
        const auto finishAll = [&](bool plainRelu) {
#pragma unroll
            for (int i = 0; i < chunksIn(kWidth) * kStrips; ++i) {
                const int first = i / kStrips * kChunk;
                chunks[i / kStrips][i % kStrips] = outputsOf<kArithmetic, kCount>(
                    plainRelu, step, product.sums[i % kStrips] + first / 2, bias + first,
                    bias + kWidest + first, product.units);
            }
        };
        // Two copies of the code, so that neither asks again.
        isPlainRelu<kArithmetic>(step, product.units) ? finishAll(true) : finishAll(false);
    }

    /// `layer` is the step's compact form (packing.h). Returns where that ends.
    template <int kWidth = kMost>
    __device__ Line* through(const Step& step, Line* layer) {
        if constexpr (kWidth > widthFor(1))
            if (step.outputs <= kWidth / 2) return through<kWidth / 2>(step, layer);
        const auto* bias = reinterpret_cast<const float*>(layer);
        Line* weights = layer + compactConstants(kArithmetic) / 32;
        Product<kArithmetic, kWidth, kStrips, kInChunk, kInFours> product{{step.careful}};
        product.start(bias);
#pragma unroll
        for (int i = 0; i < kChunks; ++i, weights += partsOf(kArithmetic) * kWidth) {
            if (i > 0 && step.inputs <= kChunk) break;
#pragma unroll 1
            for (bool again = true; again; product.add(weights))
                again = product.take(chunks[i], {bias + 2 * kWidest + i * kChunk});
        }
        finish(product, step, bias);
        return weights;
    }

    /// Of the first `count` columns. It is a loop, so that the long code stands only once: the
    /// pieces move past it, and round again.
    __device__ void activate(Activation activation, int count) {
        constexpr int kOwn = 2 * kStrips, kCount = kOwn * kMost / kLeastWidth<kArithmetic>;
        const auto piece = [&](int i) -> uint4& {
            const int row = i % kOwn, across = i / kOwn;
            return chunks[across / kPieces<T>][row / 2].pieces[row % 2][across % kPieces<T>];
        };
#pragma unroll 1
        for (int turn = 0; turn < kCount; ++turn) {
            const bool wanted = turn / kOwn * kLeastWidth<kArithmetic> < count;
            const uint4 done = wanted ? activatePiece<T>(activation, piece(0)) : piece(0);
#pragma unroll
            for (int i = 0; i + 1 < kCount; ++i) piece(i) = piece(i + 1);
            piece(kCount - 1) = done;
        }
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
