// The operations. Each checks its shapes, then runs where its inputs are.
//
// The first half of this file is the mathematics: for each operation, the plain loop that
// defines it. The second half is what users call. Read models/mlp.h next, then kernels.cu.
#pragma once

#include <cmath>

#include "fast/blas.h"
#include "fast/gpu.h"
#include "fast/operands.h"
#include "fast/products.h"
#include "fast/radio.h"
#include "options.h"
#include "samples.h"
#include "tensor.h"

namespace tensorf::inline linked {

// A constexpr function below computes one output. The CPU calls it from loops, and the GPU
// (kernels.cu) from one thread for each output, so the two share one definition.
namespace detail::plain {

constexpr void matmulAt(Matrix a, Matrix b, Matrix c, const MatmulOptions& options, Index i,
                        Index j) {
    // lab: layer
    float sum = 0;
    for (Index k = 0; k < a.shape[1]; ++k) sum += a(i, k) * b(k, j);
    // With beta = 0, c is not read: 0·NaN would be NaN.
    c(i, j) = float(options.alpha) * sum + (options.beta == 0 ? 0 : float(options.beta) * c(i, j));
    // lab: end
}

inline void matmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    for (Index i = 0; i < c.shape[0]; ++i)
        for (Index j = 0; j < c.shape[1]; ++j) matmulAt(a, b, c, options, i, j);
}

/// y = activation(x + bias). An empty bias adds nothing.
constexpr void biasAndActivateAt(Matrix x, Vector bias, Matrix y, Activation activation, Index row,
                                 Index i) {
    // lab: layer
    y(row, i) = activate(activation, bias.shape[0] == 0 ? x(row, i) : x(row, i) + bias(i));
    // lab: end
}

inline void biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation) {
    for (Index row = 0; row < x.shape[0]; ++row)
        for (Index i = 0; i < x.shape[1]; ++i) biasAndActivateAt(x, bias, y, activation, row, i);
}

inline void softmax(Matrix x, Matrix y) {
    // lab: softmax
    // exp overflows a float from 89 up. Subtracting the row's largest value changes no ratio, and
    // leaves every exp between 0 and 1.
    for (Index row = 0; row < x.shape[0]; ++row) {
        float largest = -INFINITY;
        double sum = 0;
        for (Index i = 0; i < x.shape[1]; ++i) largest = std::max(largest, x(row, i));
        for (Index i = 0; i < x.shape[1]; ++i) sum += y(row, i) = std::exp(x(row, i) - largest);
        for (Index i = 0; i < x.shape[1]; ++i) y(row, i) /= float(sum);
    }
    // lab: end
}

constexpr Index argmaxOf(Matrix x, Index row) {
    Index best = 0;
    for (Index i = 0; i < x.shape[1]; ++i) {
        // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
        if (x(row, i) != x(row, i)) return i;
        if (x(row, i) > x(row, best)) best = i;
    }
    return best;
}

/// How alike inputs i and j are in one channel. For integers the sum is exact.
template <class T>
constexpr void correlateAt(Samples<T> x, const Results& c, Index channel, Index i, Index j) {
    decltype(widened(T{})) sum{};
    for (Index time = 0; time < x.shape[0]; ++time) {
        const auto a = widened(x(time, channel, i)), b = widened(x(time, channel, j));
        sum.re += a.re * b.re + a.im * b.im;  // conj(a)·b
        sum.im += a.re * b.im - a.im * b.re;
    }
    c.put(channel, i, j, sum);
}

template <class T>
void correlate(Samples<T> x, const Results& c) {
    for (Index channel = 0; channel < x.shape[1]; ++channel)
        for (Index i = 0; i < x.shape[2]; ++i)
            for (Index j = 0; j <= i; ++j) correlateAt(x, c, channel, i, j);
}

/// One sample of one beam: the weights turn each input's phase, so that a wave from the beam's
/// direction adds up, and waves from elsewhere cancel.
template <class T>
constexpr void beamformAt(const Weights& w, Samples<T> x, const Results& y, Index channel,
                          Index beam, Index time) {
    Complex<float> sum{};
    for (Index input = 0; input < x.shape[2]; ++input) {
        const Complex<float> weight = w(beam, channel, input);
        const auto sample = widened(x(time, channel, input));
        sum.re += weight.re * float(sample.re) - weight.im * float(sample.im);
        sum.im += weight.re * float(sample.im) + weight.im * float(sample.re);
    }
    y.put(channel, beam, time, sum);
}

template <class T>
void beamform(const Weights& w, Samples<T> x, const Results& y) {
    for (Index channel = 0; channel < x.shape[1]; ++channel)
        for (Index beam = 0; beam < w.beams; ++beam)
            for (Index time = 0; time < x.shape[0]; ++time)
                beamformAt(w, x, y, channel, beam, time);
}

}  // namespace detail::plain

// Inputs are references to const. An output is a view passed by value, so `y.slice(0)` can be
// one. An output that is wholly overwritten and covers its storage moves to its inputs' side.

/// c = alpha·a·b + beta·c.
///   a (m, k)   b (k, n)   c (m, n)
/// For a transposed operand pass `a.transpose()`: BLAS is told by the view, and nothing is copied.
/// matmul.h adds batches and other element types.
inline void matmul(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> c,
                   const MatmulOptions& options = {}) {
    using namespace detail;
    if (a.shape(1) != b.shape(0))
        fail("matmul: a is ", text(a.shape()), " and b is ", text(b.shape()),
             ", so the inner sizes differ (", a.shape(1), " and ", b.shape(0), ").",
             a.shape(1) == b.shape(1) ? " Did you mean to transpose b?" : "");
    requireShape("matmul", "c", c, {a.shape(0), b.shape(1)});
    requireBlasSizes("matmul", a.shape(), b.shape());
    const bool onGpu =
        prepareOperands("matmul", {{"a", a}, {"b", b}}, {"c", c}, outputUse(options.beta));
    if (c.size() == 0) return;

    // BLAS wants contiguous rows or columns. The plain loop takes any strides.
    const Matrix left = leftFactor(view(a), options.alpha);
    const std::optional<Gemm<float>> gemm = asGemm(left, view(b), view(c));
    if (gemm && onGpu) return gpu::gemm(*gemm, options);
    if (gemm) return cpuGemm(*gemm, float(options.alpha), float(options.beta));
    if (onGpu) return gpu::matmul(left, view(b), view(c), options);
    plain::matmul(left, view(b), view(c), options);
}

/// y = activation(x·wᵀ + bias): one layer of a network. alpha and beta act as in matmul.
///   x (batch, inputs)   w (outputs, inputs)   bias (outputs)   y (batch, outputs)
inline void affine(const Tensorf<2>& x, const Tensorf<2>& w, const Tensorf<1>& bias, Tensorf<2> y,
                   const AffineOptions& options = {}) {
    using namespace detail;
    const bool onGpu = prepareAffine(x, w, bias, y, options);
    if (y.size() == 0) return;
    const Products<float> layer{leftFactor(view(x), options.alpha), transposed(view(w)), view(y),
                                view(bias), options.activation};
    if (onGpu && gpu::fusedAffine(layer, productOptions(options))) return;  // both steps in one

    matmul(x, w.transpose(), y, productOptions(options));
    if (onGpu)
        return gpu::biasAndActivate(view(y), view(bias), view(y), options.activation,
                                    options.stream);
    plain::biasAndActivate(view(y), view(bias), view(y), options.activation);
}

/// y = max(x, 0). y may be x.
inline void relu(const Tensorf<2>& x, Tensorf<2> y, Stream stream = nullptr) {
    using namespace detail;
    requireShape("relu", "y", y, x.shape());
    if (prepareOperands("relu", {{"x", x}}, {"y", y}, Output::InPlace))
        return gpu::biasAndActivate(view(x), {}, view(y), Activation::Relu, stream);
    plain::biasAndActivate(view(x), {}, view(y), Activation::Relu);
}

/// Turns each row of scores into probabilities: exp(x) / Σ exp(x). y may be x.
///   x (batch, classes)   y (batch, classes)
inline void softmax(const Tensorf<2>& x, Tensorf<2> y, Stream stream = nullptr) {
    using namespace detail;
    requireShape("softmax", "y", y, x.shape());
    if (prepareOperands("softmax", {{"x", x}}, {"y", y}, Output::InPlace))
        return gpu::softmax(view(x), view(y), stream);
    plain::softmax(view(x), view(y));
}

/// Where each row has its largest value. As in NumPy, the first of equals wins, and so does a NaN.
///   x (batch, classes)   labels (batch)
inline void argmax(const Tensorf<2>& x, Tensor<Index, 1> labels, Stream stream = nullptr) {
    using namespace detail;
    if (x.shape(1) == 0) fail("argmax: x is ", text(x.shape()), ", so a row has no largest value");
    requireShape("argmax", "labels", labels, {x.shape(0)});
    if (prepareOperands("argmax", {{"x", x}}, {"labels", labels}, Output::Overwritten))
        return gpu::argmax(view(x), view(labels), stream);
    for (Index row = 0; row < x.shape(0); ++row) labels[row] = plain::argmaxOf(view(x), row);
}

/// c[f][i][j] = alpha·Σt conj(x[t][f][i])·x[t][f][j] + beta·c[f][i][j], for i ≥ j.
///   x (times, channels, inputs)   c (channels, inputs, inputs)
/// The upper triangle would be the conjugate of the lower one, and is left alone. Integers are
/// summed exactly and rounded once; a c of Ci64 is not rounded, and with beta = 1 adds up calls.
template <detail::OneOf<Ci4, Ci8, Ci16, Cf32> T, detail::OneOf<Cf32, Cf64, Ci64> Out>
void correlate(const Tensor<T, 3>& x, Tensor<Out, 3> c, const RadioOptions& options = {}) {
    using namespace detail;
    static_assert(!OneOf<T, Cf32> || !OneOf<Out, Ci64>, "floats have no exact sums: use Cf64");
    requireShape("correlate", "c", c, {x.shape(1), x.shape(2), x.shape(2)});
    const bool onGpu = prepareOperands("correlate", {{"x", x}}, {"c", c}, Output::Updated);
    const auto samples = complexView(x);
    const Results results = resultsIn(c, options);
    requireExactSums(samples, results);
    if (c.size() == 0) return;

    if (onGpu && !gpu::tunedCorrelate(samples, results, options.stream))
        gpu::correlate(samples, results, options.stream);
    if (!onGpu)
        isTinyCorrelation(x.shape(0)) ? plain::correlate(samples, results)
                                      : tunedCorrelate(samples, results);
    // With a stream we may not wait to see an overflow. It stays marked, and roundSums throws.
    if (OneOf<Out, Ci64> && options.beta != 0 && (!onGpu || options.stream == nullptr))
        finishSums("correlate", results.exact, nullptr, onGpu, nullptr);
}

/// c = alpha·sums + beta·c in the lower triangles: the one rounding of an exact correlation.
template <detail::OneOf<Cf32, Cf64> Out>
void roundSums(const Tensor<Ci64, 3>& sums, Tensor<Out, 3> c, const RadioOptions& options = {}) {
    using namespace detail;
    requireShape("roundSums", "sums", sums, {sums.shape(0), sums.shape(1), sums.shape(1)});
    requireShape("roundSums", "c", c, sums.shape());
    const bool onGpu = prepareOperands("roundSums", {{"sums", sums}}, {"c", c}, Output::Updated);
    const Results results = resultsIn(c, options);
    finishSums("roundSums", view(sums), &results, onGpu, options.stream);
}

/// y[f][b][t] = alpha·Σn w[b][f][n]·x[t][f][n] + beta·y[f][b][t], with no conjugation.
///   w (beams, channels, inputs)   x (times, channels, inputs)   y (channels, beams, times)
template <detail::OneOf<Ci16, Cf32> W, detail::OneOf<Ci4, Ci8, Ci16, Cf32> T>
void beamform(const Tensor<W, 3>& w, const Tensor<T, 3>& x, Tensor<Cf32, 3> y,
              const RadioOptions& options = {}) {
    using namespace detail;
    requireShape("beamform", "w", w, {w.shape(0), x.shape(1), x.shape(2)});
    requireShape("beamform", "y", y, {x.shape(1), w.shape(0), x.shape(0)});
    const bool onGpu =
        prepareOperands("beamform", {{"x", x}, {"w", w}}, {"y", y}, outputUse(options.beta));
    if (y.size() == 0) return;
    const Weights weights = complexView(w);
    const auto samples = complexView(x);
    const Results beams = resultsIn(y, options);
    if (onGpu && !gpu::tunedBeamform(weights, samples, beams, options.stream))
        gpu::beamform(weights, samples, beams, options.stream);
    if (!onGpu)
        areTinyBeams(x.shape(0), x.shape(2)) ? plain::beamform(weights, samples, beams)
                                             : tunedBeamform(weights, samples, beams);
}

}  // namespace tensorf::inline linked
