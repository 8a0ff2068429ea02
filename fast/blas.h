// From views to BLAS. A BLAS takes a matrix whose rows or whose columns are contiguous, with a
// "leading dimension" from one to the next; the strides of a view tell which it is.
#pragma once

#include <climits>
#include <optional>

#include "options.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

template <class T>
struct BlasMatrix {
    T* data;
    int leading;
    bool transposed;  // its columns are contiguous, not its rows
};

/// c (m, n) = a (m, k) · b (k, n), in row-major terms. c is never transposed.
template <class T>
struct Gemm {
    BlasMatrix<T> a, b, c;
    int m, n, k;
};

template <class T>
View<T, 2> transposed(View<T, 2> a) {
    return {a.data, {a.shape[1], a.shape[0]}, {a.stride[1], a.stride[0]}};
}

/// The left factor of a product. As in BLAS, the factors are not read if alpha is 0.
template <class T>
View<T, 2> leftFactor(View<T, 2> a, double alpha) {
    if (alpha == 0) a.shape[1] = 0;
    return a;
}

/// The leading dimension of a matrix whose rows are contiguous and in order, else 0.
/// The stride of an axis of one entry is never used, so it may be anything.
template <class T>
int leadingDimension(View<T, 2> a) {
    const auto [rows, columns] = a.shape;
    const Index leading = rows == 1 ? columns : a.stride[0];
    const bool fits = columns <= leading && leading <= INT_MAX;
    return fits && (columns == 1 || a.stride[1] == 1) ? static_cast<int>(leading) : 0;
}

template <class T>
std::optional<BlasMatrix<T>> asBlasMatrix(View<T, 2> a) {
    if (const int leading = leadingDimension(a)) return BlasMatrix<T>{a.data, leading, false};
    if (const int leading = leadingDimension(transposed(a)))
        return BlasMatrix<T>{a.data, leading, true};
    return std::nullopt;
}

/// The product as one BLAS call, if its views allow that. For a c whose rows are not contiguous,
/// it is cᵀ = bᵀ·aᵀ, in which a and b have changed places.
template <class T>
std::optional<Gemm<T>> asGemm(View<T, 2> a, View<T, 2> b, View<T, 2> c) {
    if (a.shape[1] == 0) return std::nullopt;  // libraries disagree about an empty sum
    if (leadingDimension(c) == 0) {
        std::swap(a, b);
        a = transposed(a), b = transposed(b), c = transposed(c);
    }
    const auto left = asBlasMatrix(a), right = asBlasMatrix(b), out = asBlasMatrix(c);
    if (!left || !right || !out) return std::nullopt;
    return Gemm<T>{*left, *right, *out, int(c.shape[0]), int(c.shape[1]), int(a.shape[1])};
}

/// The CPU's product: fast/blas.cpp, or fast/no_blas.cpp in the single header.
void cpuGemm(const Gemm<float>& product, float alpha, float beta);
void cpuGemm(const Gemm<double>& product, double alpha, double beta);

/// The library that cpuGemm calls, and the kernels that it chose for this processor.
std::string blasName();
void setBlasThreads(int count);

}  // namespace tensorf::inline linked::detail
