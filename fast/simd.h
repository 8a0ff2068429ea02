// One vector type for every processor. GCC and Clang turn arithmetic on `Vec` into AVX-512, AVX2
// or NEON instructions, whichever the build allows.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "tensor.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// A program's files may be compiled for different processors, and the linker keeps one function of
// each name. So whatever depends on the instructions lies in a namespace that is named for them.
#define TENSORF_JOINED(a, b, c, d, e, f, g, h, i, j) vectors_##a##b##c##d##e##f##g##h##i##j
#define TENSORF_NAMED(...) TENSORF_JOINED(__VA_ARGS__)
#define TENSORF_VECTORS                                                                 \
    TENSORF_NAMED(TENSORF_LANES, __AVX__, __AVX2__, __FMA__, __AVX512F__, __AVX512BW__, \
                  __AVX512VNNI__, __AVXVNNI__, __F16C__, __ARM_FEATURE_DOTPROD)

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

#if defined(TENSORF_LANES)  // lets any machine test any width
constexpr int kLanes = TENSORF_LANES;
#elif defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

#if defined(__aarch64__)
constexpr int kVectorRegisters = 32;
#else
constexpr int kVectorRegisters = kLanes == 16 ? 32 : 16;
#endif

template <class T, int kCount>
struct LanesOf {
    using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};

/// A vector of any type and length; by default, one that fills a register.
template <class T, int kCount = kLanes * sizeof(float) / sizeof(T)>
using Lanes = typename LanesOf<T, kCount>::Type;

using Vec = Lanes<float>;

// memcpy compiles to one unaligned move: a slice may start anywhere.
template <class V = Vec>
V load(const void* from) {
    V value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

/// A load that happens once. g++ would rather repeat it in each instruction that uses the value,
/// and a tile would then wait for its loads.
template <class V = Vec>
V loadOnce(const void* from) {
    V value = load<V>(from);
#if defined(__SSE2__) && !defined(TENSORF_LANES)
    asm("" : "+v"(value));
#endif
    return value;
}

inline void store(float* to, Vec value) { std::memcpy(to, &value, sizeof value); }

/// kLanes numbers, each turned into a float.
inline Vec loadAsFloats(const float* from) { return load(from); }

inline Vec loadAsFloats(const std::int16_t* from) {
    using Integers = Lanes<std::int32_t>;
    return __builtin_convertvector(
        __builtin_convertvector(load<Lanes<std::int16_t, kLanes>>(from), Integers), Vec);
}

inline Vec loadAsFloats(const std::int8_t* from) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    const auto integers = _mm512_maskz_cvtepi8_epi32(0xffff, load<__m128i>(from));
#elif defined(__AVX2__) && !defined(TENSORF_LANES)
    const auto integers = _mm256_cvtepi8_epi32(_mm_loadu_si64(from));
#else  // g++ widens by one step at a time, or else lane by lane
    const auto integers =
        __builtin_convertvector(__builtin_convertvector(load<Lanes<std::int8_t, kLanes>>(from),
                                                        Lanes<std::int16_t, kLanes>),
                                Lanes<std::int32_t>);
#endif
    return __builtin_convertvector(Lanes<std::int32_t>(integers), Vec);
}

/// Twice as many bytes, each widened to 16 bits.
inline Lanes<std::int16_t> loadAsShorts(const std::int8_t* from) {
#if defined(__AVX512BW__) && !defined(TENSORF_LANES)
    return Lanes<std::int16_t>(_mm512_cvtepi8_epi16(load<__m256i>(from)));
#elif defined(__AVX2__) && !defined(__AVX512F__) && !defined(TENSORF_LANES)
    return Lanes<std::int16_t>(_mm256_cvtepi8_epi16(load<__m128i>(from)));
#else
    return __builtin_convertvector(load<Lanes<std::int8_t, 2 * kLanes>>(from), Lanes<std::int16_t>);
#endif
}

/// As loadAsFloats, for signed numbers of 4 bits, a byte's high one first. Each lane takes the word
/// that holds its number, and shifts the rest out.
inline Vec loadNibblesAsFloats(const std::uint8_t* from) {
    std::int32_t words[ceilDiv(kLanes, 8)] = {};
    std::memcpy(words, from, kLanes / 2);
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        const Lanes<std::int32_t> all{words[kLane / 8]...}, before{(28 - (kLane % 8 ^ 1) * 4)...};
        return __builtin_convertvector(all << before >> 28, Vec);
    }
    (std::make_integer_sequence<int, kLanes>{});
}

/// x·w + sum, rounded once where the processor can. Left to itself, a compiler fuses the two in
/// some loops and not in others, and results would differ in their last bit.
inline Vec multiplyAdd(Vec x, Vec w, Vec sum) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    return _mm512_fmadd_ps(x, w, sum);
#elif defined(__FMA__) && !defined(TENSORF_LANES)
    return _mm256_fmadd_ps(x, w, sum);
#else
    return x * w + sum;
#endif
}

inline Vec multiplyAdd(float x, Vec w, Vec sum) {
    return multiplyAdd(x - Vec{}, w, sum);  // x in every lane
}

/// An infinity becomes a NaN, as in a strict Activation.
inline Vec overflowMarked(Vec x) { return multiplyAdd(0.0f, x, x); }

/// A NaN stays a NaN: x86's maximum gives its second operand if either is one.
inline Vec reluOf(Vec x) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    return _mm512_maskz_max_ps(0xffff, Vec{}, x);
#elif defined(__AVX__) && !defined(TENSORF_LANES)
    return _mm256_max_ps(Vec{}, x);
#else
    return x < 0 ? Vec{} : x;
#endif
}

/// sum - x·w
inline Vec multiplySubtract(float x, Vec w, Vec sum) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    return _mm512_fnmadd_ps(x - Vec{}, w, sum);
#elif defined(__FMA__) && !defined(TENSORF_LANES)
    return _mm256_fnmadd_ps(x - Vec{}, w, sum);
#else
    return sum - x * w;
#endif
}

inline Lanes<double> multiplyAdd(Lanes<double> x, Lanes<double> w, Lanes<double> sum) {
    return x * w + sum;
}

/// Adds two of the products x[i]·w[i] to each lane of the sum: twice as many as with floats. Which
/// two depends on the processor, so only the sum of all lanes has a meaning.
inline Lanes<std::int32_t> multiplyAdd(Lanes<std::int16_t> x, Lanes<std::int16_t> w,
                                       Lanes<std::int32_t> sum) {
    using Sums [[maybe_unused]] = Lanes<std::int32_t>;
#if defined(__AVX512VNNI__) && !defined(TENSORF_LANES)
    return Sums(_mm512_dpwssd_epi32(__m512i(sum), __m512i(x), __m512i(w)));
#elif defined(__AVX512BW__) && !defined(TENSORF_LANES)
    return sum + Sums(_mm512_madd_epi16(__m512i(x), __m512i(w)));
#elif defined(__AVX2__) && !defined(__AVX512F__) && !defined(TENSORF_LANES)
    return sum + Sums(_mm256_madd_epi16(__m256i(x), __m256i(w)));
#elif defined(__SSE2__) && !defined(__AVX__) && !defined(TENSORF_LANES)
    return sum + Sums(_mm_madd_epi16(__m128i(x), __m128i(w)));
#elif defined(__aarch64__) && !defined(TENSORF_LANES)
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(x), vget_low_s16(w)), x, w);
#else
    const Sums a = Sums(x), b = Sums(w);
    return sum + (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
}

/// A vector of the given lanes, where b's are numbered on from a's.
template <int... kLane, class V>
[[gnu::always_inline]] inline auto pickLanes(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, kLane...);
#else  // g++ 11's shuffle keeps the length
    const V picked = __builtin_shuffle(a, b, decltype(a < b){kLane...});
    return load<Lanes<std::decay_t<decltype(a[0])>, sizeof...(kLane)>>(&picked);
#endif
}

/// Half of a's lanes and half of b's, in turns: a0 b0 a1 b1 ... for the first half.
template <int kHalf, class V>
V interleave(V a, V b) {
    constexpr int kCount = sizeof a / sizeof a[0];
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        return pickLanes<((kHalf * kCount + kLane) / 2 + kLane % 2 * kCount)...>(a, b);
    }
    (std::make_integer_sequence<int, kCount>{});
}

/// Transposes a square of as many vectors as each has lanes. A perfect shuffle moves the top bit of
/// every value's position to the bottom: do that for each bit of the vector's number.
template <class V, std::size_t kCount>
[[gnu::always_inline]] inline void transposeVectors(V (&rows)[kCount]) {
    constexpr auto kSide = Index{kCount};
    V mixed[kSide];
#pragma GCC unroll 4
    for (Index bit = 1; bit < kSide; bit *= 2) {
#pragma GCC unroll 8
        for (Index i = 0; i < kSide / 2; ++i) {
            mixed[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2]);
            mixed[2 * i + 1] = interleave<1>(rows[i], rows[i + kSide / 2]);
        }
#pragma GCC unroll 16
        for (Index i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
}

/// The even lanes of a and then of b, or the odd ones.
template <int kFirst>
Vec everyOtherLane(Vec a, Vec b) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        return pickLanes<(2 * kLane + kFirst)...>(a, b);
    }
    (std::make_integer_sequence<int, kLanes>{});
}

/// x0 x1 x0 x1 ...
inline Vec pairInEveryLane(const float* x) {
    return Vec(load<std::int64_t>(x) + Lanes<std::int64_t>{});
}

/// x1 x0 x3 x2 ...
inline Vec swapPairs(Vec x) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        return pickLanes<(kLane ^ 1)...>(x, x);
    }
    (std::make_integer_sequence<int, kLanes>{});
}

/// The first half of the lanes plus the second.
template <class V>
auto addHalves(V x) {
    constexpr int kHalf = sizeof x / sizeof x[0] / 2;
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        return pickLanes<kLane...>(x, x) + pickLanes<(kHalf + kLane)...>(x, x);
    }
    (std::make_integer_sequence<int, kHalf>{});
}

/// Two lanes: the sum of all of a's, and of all of b's. Two share the last steps of the work.
template <class V>
auto sumLanes(V a, V b) {
    if constexpr (sizeof a > 16)
        return sumLanes(addHalves(a), addHalves(b));
    else if constexpr (sizeof a[0] == 4)
        return addHalves(interleave<0>(a, b) + interleave<1>(a, b));
    else
        return interleave<0>(a, b) + interleave<1>(a, b);
}

/// Bit i is set if lane i is not zero; a NaN is not zero. Vector types have no operator for it.
inline std::uint64_t nonZeroLanes(Vec x) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    return _mm512_cmp_ps_mask(x, Vec{}, _CMP_NEQ_UQ);
#elif defined(__AVX__) && !defined(TENSORF_LANES)
    return unsigned(_mm256_movemask_ps(_mm256_cmp_ps(x, Vec{}, _CMP_NEQ_UQ)));
#elif defined(__SSE2__) && !defined(TENSORF_LANES)
    return unsigned(_mm_movemask_ps(_mm_cmpneq_ps(x, Vec{})));
#elif defined(__aarch64__) && !defined(TENSORF_LANES)
    return vaddvq_u32(vbicq_u32(uint32x4_t{1, 2, 4, 8}, vceqzq_f32(x)));
#else
    std::uint64_t bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits |= std::uint64_t{x[lane] != 0} << lane;
    return bits;
#endif
}

/// Calls action.operator()<count>(), for a count from 1 to kMost. Arrays of vectors stay in
/// registers only if their size is known at compile time.
template <int kMost, class Action>
[[gnu::always_inline]] inline void withConstant(Index count, const Action& action) {
    if (count == kMost) return action.template operator()<kMost>();
    if constexpr (kMost > 1) withConstant<kMost - 1>(count, action);
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
