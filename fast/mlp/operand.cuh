// From a chunk of inputs to the left operand of the tensor cores. packing.h gives the reasons.
#pragma once

#include "fast/mlp/rows.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

template <Arithmetic kArithmetic>
struct Operand {
    unsigned parts[partsOf(kArithmetic)][4][4];  // (high and low, mma's steps, registers)
    float scales[2];  // for the lane's two rows: what its sums must be multiplied by

    /// Pair number `pair` of the lane's 16 values in a row.
    __device__ void put(int part, int half, int pair, const __half2& values) {
        parts[part][pair / 2][pair % 2 * 2 + half] = sameBits<unsigned>(values);
    }
};

/// An overflow to infinity becomes a NaN here, which no later activation can hide.
template <Arithmetic kArithmetic>
__device__ Operand<kArithmetic> operandOf(const Chunk<__half>& chunk, const float* /*inputScales*/,
                                          float2 /*leastScales*/ = {}) {
    Operand<kArithmetic> operand{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        const uint4& piece = chunk.pieces[i / 8][i % 8 / 4];
        const unsigned words[] = {piece.x, piece.y, piece.z, piece.w};
        const auto pair = sameBits<__half2>(words[i % 4]);
        operand.put(0, i / 8, i % 8, __hfma2(pair, sameBits<__half2>(0U), pair));
    }
    return operand;
}

constexpr float kSmallestScale = 0x1p-126f;  // the smallest normal float

/// The exponent of the largest among the values of four neighbouring lanes, as a float stores it.
__device__ inline unsigned largestExponent(const float (&values)[16], float largest) {
#pragma unroll
    for (const float value : values) largest = fmaxf(largest, fabsf(value));
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 2));
    return __float_as_uint(largest) & 0x7f800000;
}

///   inputScales (64): what was taken out of the chunk's columns of weights
///   leastScales: the operand's own scales will be no smaller
template <Arithmetic kArithmetic>
__device__ Operand<kArithmetic> operandOf(const Chunk<float>& chunk, const float* inputScales,
                                          float2 leastScales = {kSmallestScale, kSmallestScale}) {
    float values[2][16];
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
        const uint4 bits =
            *reinterpret_cast<const uint4*>(inputScales + columnOfPiece<float>(piece));
        const auto scales = sameBits<Piece<float>>(bits);
#pragma unroll
        for (int i = 0; i < 8; ++i)
            values[i / 4][4 * piece + i % 4] =
                sameBits<Piece<float>>(chunk.pieces[i / 4][piece]).values[i % 4] *
                scales.values[i % 4];
    }
    Operand<kArithmetic> operand;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        constexpr unsigned kOneUp = 1 << 23;  // added to a float's bits, it doubles the float
        const unsigned exponent = largestExponent(
            values[half], (half == 0 ? leastScales.x : leastScales.y) * (1 << 2 * kTop));
        const float toTop = __uint_as_float((2 * 127 + kTop) * kOneUp - exponent);
        operand.scales[half] = __uint_as_float(exponent - 2 * kTop * kOneUp);  // the weights' too
#pragma unroll
        for (int pair = 0; pair < 8; ++pair) {
            const float a = values[half][2 * pair] * toTop, b = values[half][2 * pair + 1] * toTop;
            const __half2 high = __floats2half2_rn(a, b);
            // An infinity must become a NaN. The low part of a split one does so by itself.
            const bool split = kArithmetic == Arithmetic::Split;
            operand.put(0, half, pair, split ? high : __hfma2(high, sameBits<__half2>(0U), high));
            if constexpr (kArithmetic == Arithmetic::Split)
                operand.put(1, half, pair,
                            __floats2half2_rn(a - __low2float(high), b - __high2float(high)));
        }
    }
    return operand;
}

/// Calls multiply(part of the inputs, part of the weights) for each product of a chunk. Tensor
/// cores round a sum towards zero at every step, so the small products come first, and a float's
/// sum starts anew with each chunk.
template <Arithmetic kArithmetic, class Multiply>
__device__ void eachProduct(const Multiply& multiply) {
    if constexpr (kArithmetic == Arithmetic::Split) multiply(1, 0), multiply(0, 1);
    multiply(0, 0);
}

/// Even so, that rounding leaves a sum one step too near to zero on average, and layer after layer
/// it would add up. This gives the step back, unless trailing zeros show that the sum is exact, or
/// it had so few inputs that it was rounded only once.
template <Arithmetic kArithmetic>
__device__ float unbiased(float sum, int inputs) {
    const unsigned lastBits = kArithmetic == Arithmetic::Split && inputs > 16 ? 0xff : 0;
    constexpr float kOneStep = 0x1.6p-24f;  // between a half and one and a half of any float's
    return (__float_as_uint(sum) & lastBits) == 0 ? sum : fmaf(sum, kOneStep, sum);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
