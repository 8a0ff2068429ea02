// A few rows times a matrix, as when a language model writes its next word. The time goes into
// reading the matrix, so it is read once, where it lies, and 16-bit values are widened in
// registers.
#pragma once

#include "fast/cpu_copy.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

constexpr Index kFewRows = 3;

/// So many of the matrix's rows or columns are read side by side. Each is a stream that the
/// processor fetches ahead, and one alone would not keep the memory busy.
constexpr Index kStreams = 8;

/// At each new line of the cache, asks for a later one of every stream: near a stream's end, for
/// the start of the one that will take its place.
template <class T>
[[gnu::always_inline]] inline void fetchAhead(const T* first, Index stride, Index at,
                                              Index length) {
    constexpr Index kAhead = 256 / sizeof(T), kLine = 64 / sizeof(T);
    if ((at & (kLine - 1)) != 0) return;
    first += at + kAhead < length ? at + kAhead : at + kAhead - length + kStreams * stride;
#pragma GCC unroll 8
    for (Index i = 0; i < kStreams; ++i) __builtin_prefetch(first + i * stride);
}

/// y += Σ x[i]·b[i], over kCount contiguous rows of b.
template <Index kCount, class T>
void addScaledRows(const float* x, const View<T, 2> b, float* y) {
    const Index n = b.shape[1];
    Vec factors[kCount];
    for (Index i = 0; i < kCount; ++i) factors[i] = x[i] - Vec{};
    Index column = 0;
    for (; column + kLanes <= n; column += kLanes) {
        Vec sum{};
        if (kCount == kStreams) fetchAhead(b.data, b.stride[0], column, n);
#pragma GCC unroll 8
        for (Index i = 0; i < kCount; ++i)
            sum = multiplyAdd(factors[i], loadFloats(&b(i, 0) + column), sum);
        store(y + column, load(y + column) + sum);
    }
    for (; column < n; ++column)
        for (Index i = 0; i < kCount; ++i) y[column] += x[i] * b(i, column);
}

/// y[j] += x·(column j of b), for up to kStreams contiguous columns. The last stands in for others.
template <class T>
void addDotProducts(const float* x, const View<T, 2> b, float* y) {
    const auto [k, n] = b.shape;
    const T* columns[kStreams];
    for (Index j = 0; j < kStreams; ++j) columns[j] = &b(0, std::min(j, n - 1));
    Vec sums[kStreams] = {};
    Index i = 0;
    for (; i + kLanes <= k; i += kLanes) {
        const Vec values = loadOnce(x + i);
        fetchAhead(b.data, b.stride[1], i, k);
#pragma GCC unroll 8
        for (Index j = 0; j < kStreams; ++j)
            sums[j] = multiplyAdd(values, loadFloats(columns[j] + i), sums[j]);
    }
#pragma GCC unroll 4
    for (Index j = 0; j < kStreams; j += 2) {
        const auto pair = sumLanes(sums[j], sums[j + 1]);
        y[j] += pair[0], y[j + 1] += pair[1];
    }
    for (; i < k; ++i)
        for (Index j = 0; j < n; ++j) y[j] += x[i] * columns[j][i];
}

/// y += x·b, for a b with contiguous rows or columns. y's rows have room for a multiple of
/// kStreams.
template <class T>
void addFewRows(Matrix x, View<T, 2> b, Matrix y) {
    const auto [k, n] = b.shape;
    if (b.stride[0] == 1) {
        for (Index j = 0; j < n; j += kStreams)
            for (Index row = 0; row < x.shape[0]; ++row)
                addDotProducts(&x(row, 0), part(b, 0, j, k, kStreams), &y(row, j));
        return;
    }
    for (Index i = 0, count = 0; i < k; i += count) {
        count = k - i < kStreams ? 1 : kStreams;
        for (Index row = 0; row < x.shape[0]; ++row)
            (count == 1 ? addScaledRows<1, T> : addScaledRows<kStreams, T>)(&x(row, i),
                                                                            part(b, i, 0, count, n),
                                                                            &y(row, 0));
    }
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
