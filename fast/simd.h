// One vector type for every processor. GCC and Clang turn arithmetic on `Vec` into AVX-512, AVX2
// or NEON instructions, whichever the build allows.
#pragma once

#include <cstdint>
#include <cstring>

#include "tensor.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tensorf::inline linked::detail {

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

using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));

// memcpy compiles to one unaligned move: a slice may start anywhere.
inline Vec load(const float* from) {
    Vec value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

inline void store(float* to, Vec value) { std::memcpy(to, &value, sizeof value); }

/// x·w + sum, rounded once where the processor can. Left to itself, a compiler fuses the two in
/// some loops and not in others, and results would differ in their last bit.
inline Vec multiplyAdd(float x, Vec w, Vec sum) {
    const Vec all = x - Vec{};  // x in every lane
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    return _mm512_fmadd_ps(all, w, sum);
#elif defined(__FMA__) && !defined(TENSORF_LANES)
    return _mm256_fmadd_ps(all, w, sum);
#else
    return all * w + sum;
#endif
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

}  // namespace tensorf::inline linked::detail
