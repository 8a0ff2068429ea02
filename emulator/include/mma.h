// nvcuda::wmma: a warp holds small matrices in its registers, and multiplies them
// (program/wmma.cpp).
#pragma once

#include "cuda_fp16.h"

namespace tensorf::inline linked::detail::emulator {

/// How a fragment is spread over a warp: in tiles of 8 rows, where each lane has `run` neighbours
/// of one row, as in instructions.cpp. Both factors have k along their rows.
struct Spread {
    int rows, columns, run, elementBytes;
};

/// Moves the calling lane's elements from or to a matrix in memory.
void moveFragment(Spread spread, void* elements, const void* matrix, unsigned leading, bool byRows,
                  bool stores);

/// sums += a·b. The factors are of type T, and float stands for tf32.
template <class T, class Sum>
void multiplyFragments(Spread ofA, const T* a, Spread ofB, const T* b, Sum* sums);

}  // namespace tensorf::inline linked::detail::emulator

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int kM, int kN, int kK, class T, class Layout = void>
struct fragment {
    static constexpr bool kIsB = std::is_same_v<Use, matrix_b>,
                          kIsSum = std::is_same_v<Use, accumulator>;
    static_assert(kK == 16 ? kM * kN == 256 && kM >= 8 && kN >= 8 : kK == 8 && kM == 16 && kN == 16,
                  "the emulator's shapes are 16x16x16, 32x8x16, 8x32x16, and for tf32 16x16x8");
    static_assert(kIsSum == std::is_void_v<Layout>, "only a factor has a layout, and it must");

    using element_type = T;
    using storage_element_type = std::conditional_t<std::is_same_v<T, precision::tf32>, float, T>;
    static constexpr int kBytes = sizeof(storage_element_type);
    static constexpr tensorf::detail::emulator::Spread kSpread{kIsB ? kN : kM, kIsSum ? kN : kK,
                                                               kIsSum ? 2 : 4 / kBytes, kBytes};
    static constexpr int num_elements = kSpread.rows * kSpread.columns / warpSize;
    static constexpr int num_storage_elements = num_elements;

    storage_element_type x[num_elements];
};

template <class Fragment>
void fill_fragment(Fragment& to, const typename Fragment::storage_element_type& value) {
    for (auto& element : to.x) element = value;
}

template <class Use, int kM, int kN, int kK, class T, class Layout>
requires(!std::is_void_v<Layout>) void load_matrix_sync(
    fragment<Use, kM, kN, kK, T, Layout>& to, const std::remove_extent_t<decltype(to.x)>* from,
    unsigned leading) {
    moveFragment(to.kSpread, to.x, from, leading, std::is_same_v<Layout, row_major> != to.kIsB,
                 false);
}

template <int kM, int kN, int kK, class T>
void load_matrix_sync(fragment<accumulator, kM, kN, kK, T>& to, const T* from, unsigned leading,
                      layout_t layout) {
    moveFragment(to.kSpread, to.x, from, leading, layout == mem_row_major, false);
}

template <int kM, int kN, int kK, class T>
void store_matrix_sync(T* to, fragment<accumulator, kM, kN, kK, T> from, unsigned leading,
                       layout_t layout) {
    moveFragment(from.kSpread, from.x, to, leading, layout == mem_row_major, true);
}

/// d = a·b + c
template <int kM, int kN, int kK, class D, class T, class LayoutA, class LayoutB, class C>
void mma_sync(fragment<accumulator, kM, kN, kK, D>& d,
              const fragment<matrix_a, kM, kN, kK, T, LayoutA>& a,
              const fragment<matrix_b, kM, kN, kK, T, LayoutB>& b,
              const fragment<accumulator, kM, kN, kK, C>& c) {
    std::conditional_t<std::is_same_v<C, int>, int, float> sums[kM * kN / warpSize];
    for (int i = 0; i < c.num_elements; ++i) sums[i] = c.x[i];
    multiplyFragments(a.kSpread, a.x, b.kSpread, b.x, sums);
    for (int i = 0; i < d.num_elements; ++i) d.x[i] = sums[i];
}

/// To the nearest value with 10 bits of mantissa, or in a tie, away from zero.
inline float __float_to_tf32(float x) {
    return isfinite(x) ? __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffU) : x;
}

}  // namespace nvcuda::wmma
