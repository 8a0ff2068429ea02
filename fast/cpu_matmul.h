// The matrix product of the single header, which links no BLAS: from the register tiles of
// cpu_dense.h.
#pragma once

#include <numeric>

#include "fast/cpu_dense.h"
#include "fast/cpu_pack.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

inline namespace TENSORF_VECTORS {

/// Rows of a that share one packing of b. Their 64 columns, 128 kB, stay in the second-level cache.
constexpr Index kSharedRows = 512;

/// Below this many rows, packing b takes longer than multiplying by it.
constexpr Index kFewRows = 5;

template <class T>
View<T, 2> asMatrix(const BlasMatrix<T>& a, Index rows, Index columns) {
    if (a.transposed) return {a.data, {rows, columns}, {1, a.leading}};
    return {a.data, {rows, columns}, {a.leading, 1}};
}

template <class T>
void scaleRows(View<T, 2> c, T beta) {
    for (Index i = 0; i < c.shape[0]; ++i)
        for (T& out : std::span(&c(i, 0), c.shape[1])) out = beta == 0 ? 0 : beta * out;
}

inline double dotProduct(const double* a, const double* b, Index count) {
    return std::inner_product(a, a + count, b, 0.0);
}

inline float dotProduct(const float* a, const float* b, Index count) {
    constexpr Index kSums = 4;  // independent, so that one need not wait for another
    Vec sums[kSums] = {};
    Index i = 0;
    for (; i + kSums * kLanes <= count; i += kSums * kLanes)
        for (Index v = 0; v < kSums; ++v)
            sums[v] += load(a + i + v * kLanes) * load(b + i + v * kLanes);
    for (; i + kLanes <= count; i += kLanes) sums[0] += load(a + i) * load(b + i);
    const Vec lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float sum = 0;
    for (Index lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
    for (; i < count; ++i) sum += a[i] * b[i];
    return sum;
}

/// c += alpha·a·b, reading b where it lies.
template <class T>
void addProductUnpacked(View<T, 2> a, View<T, 2> b, View<T, 2> c, T alpha) {
    const Index depth = a.shape[1], columns = c.shape[1];
    for (Index i = 0; i < c.shape[0]; ++i) {
        T* out = &c(i, 0);
        if (a.stride[1] == 1 && b.stride[0] == 1) {
            for (Index j = 0; j < columns; ++j)
                out[j] += alpha * dotProduct(&a(i, 0), &b(0, j), depth);
            continue;
        }
        for (Index k = 0; k < depth; ++k) {
            const T factor = alpha * a(i, k), *row = &b(k, 0);
            for (Index j = 0; j < columns; ++j) out[j] += factor * row[j * b.stride[1]];
        }
    }
}

/// c += alpha·a·b for one block of b. The kernel writes whole vectors, so a c whose rows end
/// in a part of one goes through `spare`.
inline void addBlock(Matrix a, Matrix b, Matrix c, float alpha, float* spare) {
    const auto [rows, columns] = c.shape;
    const Index depth = a.shape[1], width = roundUp(columns, kLanes);
    alignas(64) float packed[kBlockDepth * kPanelWidth];
    if (width != columns) std::fill_n(packed, depth * width, 0.0f);
    copyMatrix({packed, b.shape, {width, 1}}, b);
    if (alpha != 1)
        for (Index i = 0; i < depth * width; ++i) packed[i] *= alpha;

    const Matrix y = width == columns ? c : Matrix{spare, c.shape, {width, 1}};
    if (width != columns) copyMatrix(y, c);
    denseBlock({a.data, a.stride[0], packed, depth, width / kLanes, y.data, y.stride[0], y.data,
                y.stride[0], false},
               rows);
    if (width != columns) copyMatrix(c, y);
}

}  // namespace TENSORF_VECTORS

/// The tiles are for floats, so doubles get only the loops.
inline void cpuGemm(const Gemm<double>& product, double alpha, double beta) {
    const auto& [a, b, c, m, n, k] = product;
    scaleRows(asMatrix(c, m, n), beta);
    addProductUnpacked(asMatrix(a, m, k), asMatrix(b, k, n), asMatrix(c, m, n), alpha);
}

inline void cpuGemm(const Gemm<float>& product, float alpha, float beta) {
    const Index m = product.m, n = product.n, k = product.k;
    const Matrix a = asMatrix(product.a, m, k), b = asMatrix(product.b, k, n),
                 c = asMatrix(product.c, m, n);
    scaleRows(c, beta);
    if (m < kFewRows && a.stride[1] == 1) return addProductUnpacked(a, b, c, alpha);

    const Index mostRows = std::min(m, kSharedRows);
    struct Kept : Tensorf<1> {};
    Tensorf<1>& memory = perThread<Kept>(0);
    if (const Index size = mostRows * (kBlockDepth + kPanelWidth); memory.size() < size)
        memory = Tensorf<1>(size);
    float *gathered = memory.data(), *spare = gathered + mostRows * kBlockDepth;
    for (Index i = 0; i < m; i += kSharedRows)
        for (Index inner = 0; inner < k; inner += kBlockDepth) {
            const Matrix source = part(a, i, inner, kSharedRows, kBlockDepth);
            const Matrix left{gathered, source.shape, {kBlockDepth, 1}};
            copyMatrix(left, source);
            for (Index j = 0; j < n; j += kPanelWidth)
                addBlock(left, part(b, inner, j, kBlockDepth, kPanelWidth),
                         part(c, i, j, kSharedRows, kPanelWidth), alpha, spare);
        }
}

}  // namespace tensorf::inline linked::detail
