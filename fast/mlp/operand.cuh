// From a chunk of inputs to the left operand of the tensor cores, and from their sums to a chunk of
// outputs. packing.h gives the reasons.
#pragma once

#include "fast/mlp/activations.cuh"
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

/// For a pruned layer, a chunk is multiplied in bands: first the values that its largest leaves all
/// their bits, and then those that are smaller still. Nearly always there is only one.
struct Bands {
    bool wanted;                     // the step is careful
    bool more = false;               // this lane has values for another band
    float ceilings[2] = {NAN, NAN};  // of the lane's two rows; nothing is at or above a NaN
};

/// What was taken out of a chunk's first kInputs columns of weights: a lane's share. F16 has none.
template <class T, int kInputs = kChunk>
struct InputScales {
    uint4 pieces[kPieces<float, kInputs>];

    /// From two neighbours in each lane, which take few registers while they wait.
    __device__ InputScales(float2 own) {
#pragma unroll
        for (int i = 0; sizeof(T) == 4 && i < kPieces<float, kInputs>; ++i) {
            const auto of = [&](float value, int next) {
                return __float_as_uint(
                    __shfl_sync(kAllLanes, value, columnOfPiece<float>(i) / 2 + next));
            };
            pieces[i] = {of(own.x, 0), of(own.y, 0), of(own.x, 1), of(own.y, 1)};
        }
    }

    __device__ InputScales(const float* all) {
#pragma unroll
        for (int i = 0; sizeof(T) == 4 && i < kPieces<float, kInputs>; ++i)
            pieces[i] = *reinterpret_cast<const uint4*>(all + columnOfPiece<float>(i));
    }
};

/// For a careful step in F16: an overflow to infinity becomes a NaN, which no activation can hide.
template <int kColumns = kChunk, class T, int kStrips>
__device__ void markOverflows(Strips<T, kStrips>& strips) {
    const auto mark = [](unsigned& word) {
        const auto pair = sameBits<__half2>(word);
        word = sameBits<unsigned>(__hfma2(pair, sameBits<__half2>(0U), pair));
    };
#pragma unroll
    for (int i = 0; i < 2 * kStrips * kPieces<T, kColumns>; ++i) {
        uint4& piece = strips[i / 2 % kStrips].pieces[i % 2][i / 2 / kStrips];
        mark(piece.x), mark(piece.y), mark(piece.z), mark(piece.w);
    }
}

template <Arithmetic kArithmetic, int kInputs>
__device__ Operand<kArithmetic> operandOf(const Chunk<__half>& chunk,
                                          const InputScales<__half, kInputs>& /*scales*/,
                                          const Bands& /*bands*/, float2 /*leastScales*/) {
    Operand<kArithmetic> operand{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        const uint4& piece = chunk.pieces[i / 8][i % 8 / 4];
        const unsigned words[] = {piece.x, piece.y, piece.z, piece.w};
        operand.put(0, i / 8, i % 8, sameBits<__half2>(words[i % 4]));
    }
    return operand;
}

/// Values are then multiplied by 2¹²⁷, the most there is. That brings even a float's last place,
/// 2⁻¹⁴⁹, above that of a low part.
constexpr float kSmallestScale = 0x1p-127f / (1 << kTop);

/// The power of two at or below the largest among the values of four neighbouring lanes.
template <int kCount>
__device__ float largestPower(const float (&values)[kCount]) {
    float largest = 0;
#pragma unroll
    for (const float value : values) largest = fmaxf(largest, fabsf(value));
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 2));
    return __uint_as_float(__float_as_uint(largest) & 0x7f800000);
}

/// Leaves only the next band among a row's values, and returns its largest power.
template <int kCount>
__device__ float keepBand(float (&values)[kCount], float& ceiling, bool& more) {
    if (__builtin_expect(!isnan(ceiling), 0))
#pragma unroll
        for (float& value : values) value = fabsf(value) >= ceiling ? 0 : value;
    const float largest = largestPower(values);
    ceiling = largest * 0x1p-17f;  // from there down, a low part's last place, 2⁻²⁴, is too coarse

    // Doubling a float's bits drops its sign, and with one less a zero is the largest of all.
    unsigned least = ~0U;
#pragma unroll
    for (const float value : values) least = min(least, 2 * __float_as_uint(value) - 1);
    if (__builtin_expect(least < 2 * __float_as_uint(ceiling), 0))
#pragma unroll
        for (float& value : values)
            if (fabsf(value) < ceiling) more |= value != 0, value = 0;
    return largest;
}

///   leastScales: the operand's own scales will be no smaller
template <Arithmetic kArithmetic, int kInputs>
__device__ Operand<kArithmetic> operandOf(const Chunk<float>& chunk,
                                          const InputScales<float, kInputs>& inputScales,
                                          Bands& bands, float2 leastScales) {
    float values[2][kInputs / 4];
#pragma unroll
    for (int piece = 0; piece < kPieces<float, kInputs>; ++piece) {
        const auto scales = sameBits<Piece<float>>(inputScales.pieces[piece]);
#pragma unroll
        for (int i = 0; i < 8; ++i)
            values[i / 4][4 * piece + i % 4] =
                sameBits<Piece<float>>(chunk.pieces[i / 4][piece]).values[i % 4] *
                scales.values[i % 4];
    }
    float2 largest{};
    bands.more = false;
    if (kArithmetic == Arithmetic::Split && bands.wanted)
        largest = {keepBand(values[0], bands.ceilings[0], bands.more),
                   keepBand(values[1], bands.ceilings[1], bands.more)};
    else
        largest = {largestPower(values[0]), largestPower(values[1])};
    Operand<kArithmetic> operand{};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        constexpr unsigned kOneUp = 1 << 23;  // added to a float's bits, it doubles the float
        const unsigned exponent =
            __float_as_uint(fmaxf(half == 0 ? largest.x : largest.y,
                                  (half == 0 ? leastScales.x : leastScales.y) * (1 << 2 * kTop)));
        const float toTop = __uint_as_float((2 * 127 + kTop) * kOneUp - exponent);
        operand.scales[half] = __uint_as_float(exponent) / (1 << 2 * kTop);  // the weights' too
#pragma unroll
        for (int pair = 0; pair < kInputs / 8; ++pair) {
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

/// A row's sums get their outputs' scales only at the end, so they could overflow where plain
/// floats do not. From an input of 2¹⁰⁴ on, they count in a larger unit, whose last place is 2⁻¹²⁸.
struct Units {
    static constexpr float kLarge = 2 * kMostWidth, kHugeScale = 0x1p76f;  // an operand's, at 2¹⁰⁴
    float2 ofRows{1, 1};
    bool anyLarge = false;  // in the warp, so that no branch splits it

    /// For operandOf: the smallest scales that these units can express.
    __device__ float2 leastScales() const {
        return {kSmallestScale * ofRows.x, kSmallestScale * ofRows.y};
    }

    /// Before an operand's products are added to the sums: turns its scales into these units.
    template <int kCount>
    __device__ void admit(float* sums, float (&scales)[2]) {
        anyLarge =
            __any_sync(kAllLanes, anyLarge || fmaxf(scales[0], scales[1]) >= kHugeScale) != 0;
        if (__builtin_expect(!anyLarge, 1)) return;
        change<kCount>(sums, {scales[0] >= kHugeScale ? kLarge : ofRows.x,
                              scales[1] >= kHugeScale ? kLarge : ofRows.y});
        scales[0] *= ratio(1, ofRows.x), scales[1] *= ratio(1, ofRows.y);
    }

    template <int kCount>
    __device__ void change(float* sums, float2 to) {
        const float factors[] = {ratio(ofRows.x, to.x), ratio(ofRows.y, to.y)};
#pragma unroll
        for (int i = 0; i < kCount; ++i) sums[i] *= factors[i / 2 % 2];
        ofRows = to, anyLarge = true;
    }

    /// Of two units, without a division.
    __device__ static float ratio(float unit, float noSmaller) {
        return unit == noSmaller ? 1 : 1 / kLarge;
    }
};

/// Calls multiply(part of the inputs, part of the weights) for each product of a chunk. Tensor
/// cores round a sum towards zero at every step, so the small products come first, and a float's
/// sum starts anew with each chunk.
template <Arithmetic kArithmetic, class Multiply>
__device__ void eachProduct(const Multiply& multiply) {
    if constexpr (kArithmetic == Arithmetic::Split) multiply(0, 1), multiply(1, 0);
    multiply(0, 0);
}

/// Even so, that rounding leaves a sum too near to zero, and layer after layer it would add up.
/// This gives back what it takes on average, unless trailing zeros show that the sum is exact.
template <Arithmetic kArithmetic>
__device__ float unbiased(float sum, float shortfall) {
    const bool exact = kArithmetic != Arithmetic::Split || (__float_as_uint(sum) & 0xff) == 0;
    return exact ? sum : fmaf(sum, shortfall, sum);
}

/// What the sums of kWidth outputs start as. `bias` is the step's, from the first of them on.
template <Arithmetic kArithmetic, int kWidth>
__device__ void startSums(float* sums, const float* bias) {
    // Backwards, or the compiler shares the first load among the widths' copies of the code.
    // It would then move that register while a wgmma runs, and so has to wait for each.
#pragma unroll
    for (int i = kWidth / 2 - 4; i >= 0; i -= 4) {
        const float4 four = kArithmetic == Arithmetic::Half
                                ? reinterpret_cast<const float4*>(bias)[i + laneOfThread() % 4]
                                : float4{};
        sums[i] = four.x, sums[i + 1] = four.y, sums[i + 2] = four.z, sums[i + 3] = four.w;
    }
}

/// The first kCount pieces of a chunk of outputs, and zeros for the others. The plain case is a
/// ReLU and, but for Rounded, units of 1.
///   sums (32): as mma leaves them    bias, scales (64)    units: of the two rows' sums
template <Arithmetic kArithmetic, int kCount, bool kPlainRelu, class T = Stored<kArithmetic>>
__device__ Chunk<T> outputsIn(const Step& step, const float* sums, const float* bias,
                              const float* scales, float2 units) {
    const float floor = kPlainRelu || step.activation.kind == Activation::Relu ? 0 : -INFINITY;
    // The compiler keeps a product in a register. A parameter it would fetch for every sum.
    const float shortfall = step.shortfall * 0x1p-24f;
    unsigned words[2][kPieces<T>][4] = {};
#pragma unroll
    for (int piece = 0; piece < kCount; ++piece) {
        const auto four = [&](const float* from) {
            return kArithmetic == Arithmetic::Half
                       ? float4{}
                       : *reinterpret_cast<const float4*>(from + columnOfPiece<T>(piece));
        };
        const float4 b = four(bias), s = four(scales);
        const float add[] = {b.x, b.y, b.z, b.w}, scale[] = {s.x, s.y, s.z, s.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const int half = i / 4, word = i % 4;
            const auto sum = [&](int j) {
                return sums[(piece * kInPiece<T> + j) / 2 * 4 + 2 * half + j % 2];
            };
            if constexpr (kArithmetic == Arithmetic::Half) {
                const float low = sum(2 * word), high = sum(2 * word + 1);
                words[half][piece][word] = kPlainRelu
                                               ? reluToHalves(low, high)
                                               : sameBits<unsigned>(__floats2half2_rn(low, high));
            } else {
                const float whole = unbiased<kArithmetic>(sum(word), shortfall);
                const float y =
                    kPlainRelu && kArithmetic == Arithmetic::Split
                        ? fmaf(whole, scale[word], add[word])
                        : fmaf(whole * scale[word], half == 0 ? units.x : units.y, add[word]);
                words[half][piece][word] = __float_as_uint(largerOrNan(overflowMarked(y), floor));
            }
        }
    }
    return sameBits<Chunk<T>>(words);
}

template <Arithmetic kArithmetic>
__device__ bool isPlainRelu(const Step& step, const Units& units) {
    return step.activation.kind == Activation::Relu &&
           (kArithmetic != Arithmetic::Split || !units.anyLarge);
}

/// With the step's ReLU, if it has one. Other activations are left to activatePiece.
template <Arithmetic kArithmetic, int kCount>
__device__ auto outputsOf(bool plainRelu, const Step& step, const float* sums, const float* bias,
                          const float* scales, const Units& units) {
    return plainRelu
               ? outputsIn<kArithmetic, kCount, true>(step, sums, bias, scales, units.ofRows)
               : outputsIn<kArithmetic, kCount, false>(step, sums, bias, scales, units.ofRows);
}

template <class T>
__device__ uint4 activatePiece(Activation activation, uint4 bits) {
    auto piece = sameBits<Piece<T>>(bits);
#pragma unroll
    for (int i = 0; i < kInPiece<T>; i += 4) {
        T* x = piece.values + i;
        const float4 y = activateFour(activation, {x[0], x[1], x[2], x[3]});
        x[0] = y.x, x[1] = y.y, x[2] = y.z, x[3] = y.w;
    }
    return sameBits<uint4>(piece);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
