// A warp's strip of 16 rows: its products by mma, and its activations.
#pragma once

#include "fast/mlp/operand.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

/// The outputs that make one piece for each lane.
template <Arithmetic kArithmetic>
constexpr int kLeastWidth = 4 * kInPiece<Stored<kArithmetic>>;

/// Adds a times a chunk of weights (parts, kWidth lines) to the sums (kWidth / 2). An mma waits for
/// the one before it with the same sums, so several take turns.
template <Arithmetic kArithmetic, int kWidth>
__device__ void addByWarp(float* sums, const Operand<kArithmetic>& a, Line* weights) {
    constexpr bool kScaled = kArithmetic != Arithmetic::Half;
    constexpr int kTogether = std::min(kWidth / 8, 4);
#pragma unroll
    for (int first = 0; first < kWidth / 8; first += kTogether) {
        float ofChunk[kTogether][4] = {};
        auto* to = kScaled ? ofChunk : reinterpret_cast<float(*)[4]>(sums) + first;
        unsigned b[2][kTogether][2][2];
        int loaded = -1;
        eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
            for (int pair = 0; pair < 2; ++pair) {
#pragma unroll
                for (int i = 0; weightPart != loaded && i < kTogether; ++i)
                    loadTwoSteps(b[pair][i], weights + weightPart * kWidth + 8 * (first + i), pair);
#pragma unroll
                for (int i = 0; i < 2 * kTogether; ++i) {
                    const int tile = i % kTogether, step = i / kTogether;
                    mmaF16(to[tile], a.parts[inputPart][2 * pair + step], b[pair][tile][step]);
                }
            }
            loaded = weightPart;
        });
#pragma unroll
        for (int i = 0; kScaled && i < 4 * kTogether; ++i)
            sums[4 * first + i] += ofChunk[i / 4][i % 4] * a.scales[i / 2 % 2];
    }
}

/// The step's outputs from their sums, but for a costly activation. Constants start at the first.
template <Arithmetic kArithmetic, int kWidth>
__device__ void finishSums(Chunk<Stored<kArithmetic>>* outputs, const Step& step, const float* sums,
                           const float* bias, const float* scales, const Units& units) {
#pragma unroll
    for (int tile = 0; tile < chunksIn(kWidth); ++tile)
        outputs[tile] = outputsOf<kArithmetic, std::min(kWidth, kChunk) / kLeastWidth<kArithmetic>>(
            step, sums + 32 * tile, bias + tile * kChunk, scales + tile * kChunk, units);
}

/// Of the first `count` outputs. It is a loop, so that the long code stands only once: the pieces
/// move past it, and round again.
template <int kWidth, class T>
__device__ void activateOutputs(Chunk<T>* outputs, Activation activation, int count) {
    constexpr int kInChunk = 2 * kPieces<T>, kCount = kWidth / kInPiece<T> / 2;
    const auto piece = [&](int i) -> uint4& {
        return outputs[i / kInChunk].pieces[i % 2][i % kInChunk / 2];
    };
#pragma unroll 1
    for (int turn = 0; turn < kCount; ++turn) {
        const uint4 done =
            turn / 2 * 4 * kInPiece<T> < count ? activatePiece<T>(activation, piece(0)) : piece(0);
#pragma unroll
        for (int i = 0; i + 1 < kCount; ++i) piece(i) = piece(i + 1);
        piece(kCount - 1) = done;
    }
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
