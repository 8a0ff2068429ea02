// Random operands, the answers in double precision, and how far a float may stray from them.
// Include models/mlp.h or the single header first: the tests use this file with either.
#pragma once

#include <cmath>
#include <random>
#include <vector>

namespace tensorf::detail::checking {

constexpr double kRounding = 0x1p-24;  // the most that one float operation is off, relatively

/// 1, primes, and one either side of each vector width, tile, block and panel.
inline const std::vector<Index> kAwkwardSizes{1,  2,  3,  4,  5,   6,   7,   8,  9,
                                              13, 15, 16, 17, 31,  32,  33,  63, 64,
                                              65, 95, 96, 97, 127, 128, 129, 257};

struct Random {
    std::mt19937 engine;

    explicit Random(unsigned seed) : engine(seed) {}
    Index below(Index count) { return Index(engine() % count); }
    Index size() { return kAwkwardSizes[below(std::ssize(kAwkwardSizes))]; }
    float value() { return float(below(1 << 24)) / (1 << 23) - 1; }  // from -1 to 1

    template <class... Sizes>
    Tensorf<sizeof...(Sizes)> tensor(Sizes... sizes) {
        const Tensorf<sizeof...(Sizes)> result(sizes...);
        std::generate_n(result.data(), result.size(), [&] { return value(); });
        return result;
    }

    /// Over the whole range, -128 included.
    Tensor<Ci8, 3> samples(Index times, Index channels, Index inputs) {
        const Tensor<Ci8, 3> x(times, channels, inputs);
        for (Ci8& sample : std::span(x.data(), x.size()))
            sample = {std::int8_t(below(256) - 128), std::int8_t(below(256) - 128)};
        return x;
    }
};

/// True values, and how far a float computation may stray from each.
struct Expected {
    Tensor<double, 2> value, tolerance;

    Expected(Index rows, Index columns) : value(rows, columns), tolerance(rows, columns) {}

    /// Empty if `found` is right. A NaN is wrong.
    std::string mismatch(const Tensorf<2>& found) const {
        const Tensorf<2> onCpu(found.shape());
        onCpu.copyFrom(found);
        for (Index i = 0; i < value.size(); ++i)
            if (!(std::abs(onCpu.data()[i] - value.data()[i]) <= tolerance.data()[i])) {
                std::ostringstream words;
                words.precision(9);
                words << "(" << i / value.shape(1) << ", " << i % value.shape(1) << ") is "
                      << onCpu.data()[i] << ", not " << value.data()[i] << " +- "
                      << tolerance.data()[i];
                return words.str();
            }
        return "";
    }
};

/// Rounding errors of a sum of `terms` add up like a random walk. Four deviations of the worst
/// such walk, in units of the terms' absolute sum, are still far below what TF32 would lose.
inline double sumTolerance(Index terms) { return kRounding * (4 + 2 * std::sqrt(double(terms))); }

/// For a sum of products whose absolute values add up to `magnitude`. Tensor cores may cut both
/// factors to 10 bits of mantissa, and an F16 has no steps finer than 2⁻²⁴.
inline double productTolerance(Index terms, double magnitude, Precision precision) {
    const double shortCut = 2 * 0x1p-10 * magnitude + 0x1p-24 * double(terms);
    return sumTolerance(terms) * magnitude + (precision == Precision::F32 ? 0 : shortCut);
}

// ---- Each operation's definition, for one output. The checker, the labs and the tests share them
// ----

struct RealSum {
    long double value = 0;
    double magnitude = 0;  // of the terms
};

template <class T>
RealSum productAt(View<T, 2> a, View<T, 2> b, Index i, Index j) {
    RealSum sum;
    for (Index k = 0; k < a.shape[1]; ++k) {
        const double term = double(a(i, k)) * double(b(k, j));
        sum.value += term;
        sum.magnitude += std::abs(term);
    }
    return sum;
}

struct ComplexSum {
    Cf64 value = 0;
    double magnitude = 0, magnitudeOfParts = 0;  // of the terms, and of their real products

    void add(double ar, double ai, double br, double bi) {
        value += Cf64(ar * br - ai * bi, ar * bi + ai * br);
        magnitude += std::sqrt((ar * ar + ai * ai) * (br * br + bi * bi));
        magnitudeOfParts += (std::abs(ar) + std::abs(ai)) * (std::abs(br) + std::abs(bi));
    }
};

template <class T>
ComplexSum correlationAt(Samples<T> x, Index channel, Index i, Index j) {
    ComplexSum sum;
    const T *a = &x(0, channel, i), *b = &x(0, channel, j);
    for (Index time = 0, step = x.stride[0], times = x.shape[0]; time < times; ++time)
        sum.add(a[time * step].re, -a[time * step].im, b[time * step].re, b[time * step].im);
    return sum;
}

/// The inputs of w and of x lie side by side.
template <class W, class T>
ComplexSum beamAt(View<W, 3> w, Samples<T> x, Index channel, Index beam, Index time) {
    ComplexSum sum;
    const W* a = &w(beam, channel, 0);
    const T* b = &x(time, channel, 0);
    for (Index n = 0, inputs = x.shape[2]; n < inputs; ++n)
        sum.add(a[n].re, a[n].im, b[n].re, b[n].im);
    return sum;
}

// ---- Whole outputs ----

/// alpha·a·b + beta·c
inline Expected product(const Tensorf<2>& a, const Tensorf<2>& b, const Tensorf<2>& c, double alpha,
                        double beta, Precision precision = Precision::F32) {
    Expected result(a.shape(0), b.shape(1));
    for (Index i = 0; i < a.shape(0); ++i)
        for (Index j = 0; j < b.shape(1); ++j) {
            const RealSum sum = productAt(view(a), view(b), i, j);
            const double old = beta == 0 ? 0 : beta * c(i, j);
            result.value(i, j) = alpha * double(sum.value) + old;
            result.tolerance(i, j) = productTolerance(
                a.shape(1), std::abs(alpha) * sum.magnitude + std::abs(old), precision);
        }
    return result;
}

/// A double holds the exp of every score here, so this needs no shift by the largest.
inline Expected probabilities(const Tensorf<2>& x) {
    constexpr double kExpError = 64 * kRounding;  // enough for a GPU's quick __expf
    const auto [batch, classes] = x.shape();
    Expected result(batch, classes);
    for (Index row = 0; row < batch; ++row) {
        double sum = 0;
        for (Index i = 0; i < classes; ++i) sum += std::exp(double(x(row, i)));
        for (Index i = 0; i < classes; ++i) {
            result.value(row, i) = std::exp(double(x(row, i))) / sum;
            result.tolerance(row, i) = (kExpError + sumTolerance(classes)) * result.value(row, i);
        }
    }
    return result;
}

/// Each is written another way than in ops.h.
inline double activated(Activation activation, double x) {
    const auto logistic = [](double u) { return (1 + std::tanh(u / 2)) / 2; };
    const double positive = std::max(x, 0.0), negative = std::min(x, 0.0);
    switch (activation.kind) {
        case Activation::Relu: return positive;
        case Activation::LeakyRelu: return positive + activation.alpha * negative;
        case Activation::Elu: return positive + activation.alpha * (std::exp(negative) - 1);
        case Activation::Gelu: return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
        case Activation::GeluTanh:
            return x * logistic(2 * std::sqrt(2 / std::acos(-1.0)) * (x + 0.044715 * x * x * x));
        case Activation::Silu: return x * logistic(x);
        case Activation::Tanh:
            return std::abs(x) > 20 ? std::copysign(1, x) : std::sinh(x) / std::cosh(x);
        case Activation::Sigmoid: return logistic(x);
        default: return activate(activation, x);  // None, or one that you have added
    }
}

/// x·weightᵀ + bias for one row. The errors that it inherits are independent, so add in squares.
inline void linearRow(const Layer& layer, const Expected& in, const Expected& out, Index row,
                      Precision precision) {
    const auto [outputs, inputs] = layer.weight.shape();
    const auto weight = view(layer.weight);
    const auto value = view(in.value), tolerance = view(in.tolerance);
    for (Index j = 0; j < outputs; ++j) {
        double sum = layer.bias[j], magnitude = std::abs(sum), inherited = 0;
        for (Index k = 0; k < inputs; ++k) {
            const double term = value(row, k) * weight(j, k),
                         error = tolerance(row, k) * weight(j, k);
            sum += term;
            magnitude += std::abs(term);
            inherited += error * error;
        }
        out.value(row, j) = sum;
        out.tolerance(row, j) =
            productTolerance(inputs, magnitude, precision) + std::sqrt(inherited);
    }
}

/// g(x)·weight + bias for one row. An error in any input reaches every output through g.
inline void otherRow(const Layer& layer, const Expected& in, const Expected& out, Index row) {
    const Index width = layer.bias.size();
    const std::span x(&in.value(row, 0), width), errors(&in.tolerance(row, 0), width);
    const double top = std::ranges::max(x), rounding = sumTolerance(width);
    const double worst = std::ranges::max(errors);
    double mean = 0, size = 0, variance = 0, exponentials = 0;
    for (const double value : x) mean += value / double(width);
    for (const double value : x) {
        size += std::abs(value) / double(width);
        variance += (value - mean) * (value - mean) / double(width);
        exponentials += std::exp(value - top);
    }
    for (Index i = 0; i < width; ++i) {
        double g = x[i], error = errors[i];
        if (layer.type == LayerType::LayerNorm) {
            const double deviation = std::sqrt(variance + layer.epsilon);
            g = (g - mean) / deviation;
            error = (worst + rounding * size) * (2 + std::abs(g)) / deviation;
        } else if (layer.type != LayerType::Scale) {
            g = g - top - std::log(exponentials);
            error = 2 * worst + rounding + 2 * kRounding * std::abs(g);
        }
        if (layer.type == LayerType::Softmax)
            error = std::min(std::exp(g + error), 1 + rounding) - std::exp(g) + 1e-37,
            g = std::exp(g);
        const double product = g * layer.weight(0, i);
        out.value(row, i) = product + layer.bias[i];
        out.tolerance(row, i) = error * std::abs(layer.weight(0, i)) +
                                rounding * (std::abs(product) + std::abs(layer.bias[i]));
    }
}

/// No layer may leave out its weight or its bias. `stored` is the relative rounding of a type
/// narrower than float that holds the biases, and the values before and after each activation.
inline Expected network(const std::vector<Layer>& layers, const Tensorf<2>& x,
                        Precision precision = Precision::F32, double stored = 0) {
    Expected in(x.shape(0), x.shape(1));
    for (Index row = 0; row < x.shape(0); ++row)
        for (Index i = 0; i < x.shape(1); ++i) in.value(row, i) = x(row, i);
    for (const Layer& layer : layers) {
        const Expected out(x.shape(0), layer.bias.size());
        for (Index row = 0; row < x.shape(0); ++row)
            layer.type == LayerType::Linear ? linearRow(layer, in, out, row, precision)
                                            : otherRow(layer, in, out, row);
        const Activation activation = layer.activation;
        const bool exact = activation == Activation::None || activation == Activation::Relu;
        for (Index i = 0; i < out.value.size(); ++i) {
            double &value = out.value.data()[i], &tolerance = out.tolerance.data()[i];
            const auto storing = [&](double size) { return stored * (std::abs(size) + 0x1p-14); };
            tolerance += storing(value) + 2 * storing(layer.bias[i % layer.bias.size()]);
            if (!exact)  // no activation is steeper than 1.13, or than its alpha
                tolerance = tolerance * std::max(1.13f, std::abs(activation.alpha)) +
                            4 * kRounding * std::max(1.0, std::abs(value));
            value = activated(activation, value);
            tolerance += storing(value);
        }
        in = out;
    }
    return in;
}

inline std::vector<Layer> randomLayers(const std::vector<Index>& widths, Random& random) {
    std::vector<Layer> layers;
    for (std::size_t i = 1; i < widths.size(); ++i)
        layers.push_back({random.tensor(widths[i], widths[i - 1]), random.tensor(widths[i]),
                          random.below(4) == 0 ? Activation::None : Activation::Relu});
    return layers;
}

}  // namespace tensorf::detail::checking
