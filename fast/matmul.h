// The rest of the matmul family: other element types, and batches. ops.h has the plain case, one
// product of floats, and is the place to start. docs/library.md has examples.
#pragma once

#include "fast/gpu.h"
#include "fast/half.h"
#include "fast/products.h"
#include "ops.h"

namespace tensorf::inline linked {

namespace detail {

template <class T>
concept Multipliable = OneOf<T, float, double, F16, Bf16>;

template <class T, int N>
View<T, 2> firstMatrix(const Tensor<T, N>& t) {
    static_assert(N >= 2 && N <= kMostBatchAxes + 2, "matmul takes 2 to 10 axes; reshape a vector");
    return {t.data(), {t.shape(N - 2), t.shape(N - 1)}, {t.stride(N - 2), t.stride(N - 1)}};
}

}  // namespace detail

/// c = alpha·a·b + beta·c, for the matrices in the last two axes.
///   a (..., m, k)   b (..., k, n)   c (..., m, n)
/// The leading axes broadcast as in NumPy, and nothing is copied for that.
template <detail::Multipliable T, int NA, int NB, int NC>
void matmul(const Tensor<T, NA>& a, const Tensor<T, NB>& b, Tensor<T, NC> c,
            const MatmulOptions& options = {}) {
    using namespace detail;
    const Batch batch = batchOf(strided(a), strided(b), strided(c), options.cyclic);
    const bool onGpu =
        prepareOperands("matmul", {{"a", a}, {"b", b}}, {"c", c}, outputUse(options.beta));
    if (c.size() == 0) return;
    const Products<T> products{leftFactor(firstMatrix(a), options.alpha),
                               firstMatrix(b),
                               firstMatrix(c),
                               {},
                               Activation::None,
                               batch};
    onGpu ? gpu::entries().products(products, options) : cpuProducts(products, options);
}

/// y = activation(alpha·x·wᵀ + beta·y + bias).
///   x (batch, inputs)   w (outputs, inputs)   bias (outputs)   y (batch, outputs)
template <detail::Multipliable T>
void affine(const Tensor<T, 2>& x, const Tensor<T, 2>& w, const Tensor<T, 1>& bias, Tensor<T, 2> y,
            const AffineOptions& options = {}) {
    using namespace detail;
    const bool onGpu = prepareAffine(x, w, bias, y, options);
    if (y.size() == 0) return;
    const Products<T> layer{leftFactor(view(x), options.alpha), transposed(view(w)), view(y),
                            view(bias), options.activation};
    onGpu ? gpu::entries().products(layer, productOptions(options))
          : cpuProducts(layer, productOptions(options));
}

}  // namespace tensorf::inline linked
