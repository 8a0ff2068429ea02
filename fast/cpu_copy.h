// Copies of a matrix into another order, and between floats and the two 16-bit types.
#pragma once

#include "fast/cpu_pack.h"
#include "fast/half.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

// ---- Vectors of floats, from and to any of the three types ----

/// kCount is 4 or kLanes.
template <int kCount = kLanes, class T>
[[gnu::always_inline]] inline Lanes<float, kCount> loadFloats(const T* from) {
    using Floats = Lanes<float, kCount>;
    using Words = Lanes<std::uint32_t, kCount>;
    [[maybe_unused]] constexpr bool kIsF16 = std::is_same_v<T, F16>;
    if constexpr (std::is_same_v<T, float>) return load<Floats>(from);
#if defined(__AVX2__) && defined(__F16C__) && !defined(TENSORF_LANES)
#ifdef __AVX512F__
    else if constexpr (kCount == 16)
        return kIsF16
                   ? _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from))
                   : Floats(Words(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from))) << 16);
#endif
    else if constexpr (kCount == 8)
        return kIsF16 ? _mm256_cvtph_ps(load<__m128i>(from))
                      : Floats(Words(_mm256_cvtepu16_epi32(load<__m128i>(from))) << 16);
    else if constexpr (kIsF16)
        return _mm_cvtph_ps(_mm_loadu_si64(from));
#elif defined(__aarch64__) && !defined(TENSORF_LANES)
    else if constexpr (kIsF16)
        return vcvt_f32_f16(load<float16x4_t>(from));
#endif
    else if constexpr (!kIsF16)
        return Floats(__builtin_convertvector(load<Lanes<std::uint16_t, kCount>>(from), Words)
                      << 16);
    else {
        Floats values;
        for (int lane = 0; lane < kCount; ++lane) values[lane] = from[lane];
        return values;
    }
}

inline void storeFloats(float* to, Vec values) { store(to, values); }

/// Rounds as half.h does: to the nearest, and a tie to the even one.
inline void storeFloats(Bf16* to, Vec values) {
    const auto bits = Lanes<std::uint32_t>(values);
    const auto rounded = bits << 1 > 0xff000000 ? bits | 0x7fff0000  // a NaN
                                                : bits + 0x7fff + (bits >> 16 & 1);
    const auto halves = __builtin_convertvector(rounded >> 16, Lanes<std::uint16_t, kLanes>);
    std::memcpy(&to->bits, &halves, sizeof halves);
}

inline void storeFloats(F16* to, Vec values) {
#if defined(__AVX512F__) && !defined(TENSORF_LANES)
    const auto halves = _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__) && !defined(TENSORF_LANES)
    const auto halves = _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__) && !defined(TENSORF_LANES)
    const auto halves = vcvt_f16_f32(values);
#else
    F16 halves[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) halves[lane] = values[lane];
#endif
    std::memcpy(&to->bits, &halves, sizeof halves);
}

// ---- Matrices ----

/// to[j][i] = from[i][j] for a square of 4 by 4, through registers.
template <class T>
[[gnu::always_inline]] inline void transposeSquare(float* to, Index toStride, const T* from,
                                                   Index fromStride) {
    Lanes<float, 4> rows[4];
    for (Index i = 0; i < 4; ++i) rows[i] = loadFloats<4>(from + i * fromStride);
    transposeVectors(rows);
    for (Index j = 0; j < 4; ++j) std::memcpy(to + j * toStride, &rows[j], sizeof rows[j]);
}

/// By vectors or by squares as far as the strides allow, and the edges value by value.
template <class To, class From>
void copyMatrix(const View<To, 2> to, const View<From, 2> from) {
    const auto [rows, columns] = to.shape;
    Index doneRows = 0, doneColumns = 0;
    if (to.stride[1] == 1 && from.stride[1] == 1) {
        doneRows = rows, doneColumns = columns - columns % kLanes;
        for (Index row = 0; row < rows; ++row)
            for (Index i = 0; i < doneColumns; i += kLanes)
                storeFloats(&to(row, 0) + i, loadFloats(&from(row, 0) + i));
    } else if constexpr (std::is_same_v<To, float>) {
        if (to.stride[1] == 1 && from.stride[0] == 1)
            doneRows = rows - rows % 4, doneColumns = columns - columns % 4;
        constexpr Index kLine = 16;  // of the cache: each is written whole, once it is fetched
        for (Index first = 0; first < doneColumns; first += kLine)
            for (Index row = 0; row < doneRows; row += 4)
                for (Index i = first; i < std::min(first + kLine, doneColumns); i += 4)
                    transposeSquare(&to(row, 0) + i, to.stride[0], &from(0, i) + row,
                                    from.stride[1]);
    }
    for (Index row = doneColumns == columns ? doneRows : 0; row < rows; ++row)
        for (Index i = row < doneRows ? doneColumns : 0; i < columns; ++i)
            to(row, i) = float(from(row, i));
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
