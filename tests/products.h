// Seeded properties of the matmul family: types × transposes × strides × broadcasts.
// Include the engine first: this serves the linked library and the single header alike.
#pragma once

#include <numeric>

#include "tests/reference.h"

namespace reference {

/// The most that storing a value as T, or a short cut that a precision allows, is off, relatively.
template <class T>
constexpr double kRoundingOf = std::is_same_v<T, double> ? 0x1p-53
                               : std::is_same_v<T, F16>  ? 0x1p-11
                               : std::is_same_v<T, Bf16> ? 0x1p-8
                                                         : kRounding;

template <class T>
double toleranceOf(Precision precision, Index terms, double magnitude, double result) {
    double sums = std::min(kRoundingOf<T>, kRounding), factors = 0;
    if (std::is_same_v<T, F16> && precision == Precision::F16Sums) sums = kRoundingOf<F16>;
    if (std::is_same_v<T, float> && precision != Precision::F32) factors = 0x1p-9;  // two, cut off
    if (sizeof(T) == 2 || factors > 0) sums *= 2;  // tensor cores cut off where others round
    const double leastStep = std::is_same_v<T, F16> ? 0x1p-24 : 0;
    return (factors + sumTolerance(terms) / kRounding * sums) * magnitude +
           kRoundingOf<T> * std::abs(result) + leastStep;
}

/// What cuBLAS adds to that. Some of its kernels round to a 16-bit type after the product, and
/// again after adding beta·c, before they go on. And its GELU uses the GPU's approximate tanh.
template <class T>
double cublasShortCuts(const AffineOptions& options, bool hasBias, double product, double old,
                       double sum) {
    double steps = options.beta != 0 ? std::abs(product) : 0;
    if (hasBias) steps += std::abs(product + old);
    const bool roughTanh = options.activation == Activation::GeluTanh && sizeof(T) == 2;
    return (sizeof(T) == 2 ? kRoundingOf<T> * steps : 0) +
           (roughTanh ? 0x1p-16 * std::abs(sum) : 0);
}

/// Random values in a view with its axes in any order, padded, offset, spread out or reversed,
/// inside memory that is otherwise all guards. `host` is the same view of a copy on the CPU.
template <class T, int N>
struct Strewn {
    static constexpr double kGuard = 16384;  // exact in every type
    Tensor<T, 1> hostMemory, memory;
    Tensor<T, N> host, view;

    Strewn(const std::array<Index, N>& shape, Random& random, Place place, bool poison = false) {
        std::array<int, N> order{};
        std::iota(order.rbegin(), order.rend(), 0);  // the fastest axis first
        const Index style = random.below(10);
        if (N > 1 && random.below(2) == 0) std::swap(order[0], order[N > 1]);
        if (style == 0) std::shuffle(order.begin(), order.end(), random.engine);
        if (style == 1) std::shuffle(order.begin() + 1, order.end(), random.engine);
        std::array<Index, N> strides{};
        Index size = style == 2 ? 2 : 1, start = style == 3 || style == 4 ? 65 : 64;
        for (const int axis : order) {
            strides[axis] = size;
            size *=
                std::max<Index>(shape[axis], 1) + (style == 4 || style == 5 ? random.below(4) : 0);
        }
        if (style == 6 && shape[0] > 0) start += (shape[0] - 1) * strides[0], strides[0] *= -1;

        hostMemory = Tensor<T, 1>(size + 192);
        hostMemory.fill(T(kGuard));
        host = Tensor<T, N>::wrap(hostMemory.data() + start, shape, strides);
        const Tensor<T, N> values(shape);
        std::generate_n(values.data(), values.size(),
                        [&] { return T(poison ? kNan : random.value() / 3.0); });
        host.copyFrom(values);
        memory = on(place, hostMemory);
        view = Tensor<T, N>::wrap(memory.data() + start, shape, strides, place);
    }

    /// Brings the results back to `host`. Returns whether all the guards are still there.
    bool fetch() const {
        hostMemory.copyFrom(memory);
        return std::count(hostMemory.data(), hostMemory.data() + hostMemory.size(), kGuard) ==
               hostMemory.size() - host.size();
    }
};

/// Sizes for which cuBLAS takes its aligned kernels, as often as awkward ones; sometimes none.
inline Index productSize(Random& random) {
    if (random.below(30) == 0) return 0;
    return random.below(2) == 0 ? 8 * (1 + random.below(4)) : kAwkwardSizes[random.below(19)];
}

/// Compares one product of a batch, or one layer, with its definition.
template <class T>
std::string checkProduct(const Tensor<T, 2>& a, const Tensor<T, 2>& b, const Tensor<T, 2>& before,
                         const Tensor<T, 2>& c, const AffineOptions& options, Place place,
                         const Tensor<T, 1>* bias = nullptr) {
    const auto left = detail::view(a), right = detail::view(b);
    for (Index i = 0; i < c.shape(0); ++i)
        for (Index j = 0; j < c.shape(1); ++j) {
            const double old = options.beta == 0 ? 0 : options.beta * before(i, j),
                         shift = bias ? double((*bias)[j]) : 0;
            const RealSum terms = productAt(left, right, i, j);
            const long double sum = options.alpha * terms.value + old + shift;
            const double magnitude =
                std::abs(options.alpha) * terms.magnitude + std::abs(old) + std::abs(shift);
            const double expected = activated(options.activation, double(sum));
            double tolerance = toleranceOf<T>(options.precision, a.shape(1), magnitude, expected);
            if (place == Place::Device)
                tolerance += cublasShortCuts<T>(options, bias != nullptr, double(sum - old - shift),
                                                old, double(sum));
            if (std::abs(c(i, j) - expected) <= tolerance) continue;
            std::ostringstream words;
            words.precision(12);
            words << "(" << i << ", " << j << ") is " << c(i, j) << ", not " << expected << " +- "
                  << tolerance << ", with k " << a.shape(1) << ", beta " << options.beta
                  << ", activation " << int(options.activation.kind) << "\n";
            return words.str();
        }
    return "";
}

inline AffineOptions randomOptions(Random& random, Place place) {
    return {.alpha = random.below(2) == 0 ? 1 : -0.75,
            .beta = 0.5 * double(random.below(3)),
            .precision = place == Place::Device && random.below(2) == 0 ? Precision(random.below(4))
                                                                        : Precision::F32};
}

/// a (p, q, m, k) · b (r, s, k, n), with each leading axis equal, broadcast or cyclic.
template <class T>
std::string tryBatch(unsigned seed, Place place) {
    Random random(seed);
    const Index m = productSize(random), n = productSize(random), k = productSize(random);
    const Index outer = 1 + random.below(3), inner = 1 + random.below(5);
    const bool cyclic = random.below(4) == 0;
    const auto shorter = [&](Index full) {
        return random.below(2) == 0 ? full : cyclic ? 1 + random.below(full) : 1;
    };
    const Index p = shorter(outer), q = shorter(inner), r = shorter(outer), s = shorter(inner);
    const AffineOptions options = randomOptions(random, place);
    const Strewn<T, 4> a({p, q, m, k}, random, place), b({r, s, k, n}, random, place);
    const Strewn<T, 4> c({std::max(p, r), std::max(q, s), m, n}, random, place, options.beta == 0);
    const Tensor<T, 4> before = c.host.clone();

    const MatmulOptions call{options.alpha, options.beta, options.precision, nullptr, {}, cyclic};
    r == 1 ? matmul(a.view, b.view.slice(0), c.view, call) : matmul(a.view, b.view, c.view, call);
    if (!c.fetch()) return "matmul wrote outside c";
    std::string problem;
    for (Index i = 0; i < c.host.shape(0); ++i)
        for (Index j = 0; j < c.host.shape(1); ++j)
            problem +=
                checkProduct(a.host.slice(i % p).slice(j % q), b.host.slice(i % r).slice(j % s),
                             before.slice(i).slice(j), c.host.slice(i).slice(j), options, place);
    return problem;
}

template <class T>
std::string tryAffine(unsigned seed, Place place) {
    Random random(seed);
    const Index batch = productSize(random), outputs = productSize(random);
    const Index inputs = seed % 20 == 0 ? 4096 : productSize(random);  // a sum that cuBLASLt splits
    AffineOptions options = randomOptions(random, place);
    options.activation = std::array{Activation::None, Activation::Relu, Activation::GeluTanh,
                                    Activation::Tanh}[random.below(4)];
    const Tensor<std::byte, 1> memory({seed % 2 == 0 && place == Place::Device ? 1 << 20 : 1},
                                      place);
    options.workspace = std::span(memory.data(), memory.size()).subspan(1);
    const Strewn<T, 2> x({batch, inputs}, random, place), w({outputs, inputs}, random, place);
    const Strewn<T, 1> bias({outputs}, random, place);
    const Strewn<T, 2> y({batch, outputs}, random, place, options.beta == 0);
    const Tensor<T, 2> before = y.host.clone();
    affine(x.view, w.view, bias.view, y.view, options);
    if (!y.fetch()) return "affine wrote outside y";
    return checkProduct(x.host, w.host.transpose(), before, y.host, options, place, &bias.host);
}

}  // namespace reference
