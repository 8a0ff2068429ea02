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

/// alpha·a·b + beta·c
inline Expected product(const Tensorf<2>& a, const Tensorf<2>& b, const Tensorf<2>& c, double alpha,
                        double beta, Precision precision = Precision::F32) {
    Expected result(a.shape(0), b.shape(1));
    const auto left = view(a), right = view(b);
    for (Index i = 0; i < a.shape(0); ++i)
        for (Index j = 0; j < b.shape(1); ++j) {
            double sum = beta == 0 ? 0 : beta * c(i, j), magnitude = std::abs(sum);
            for (Index k = 0; k < left.shape[1]; ++k) {
                const double term = alpha * left(i, k) * right(k, j);
                sum += term;
                magnitude += std::abs(term);
            }
            result.value(i, j) = sum;
            result.tolerance(i, j) = productTolerance(a.shape(1), magnitude, precision);
        }
    return result;
}

inline double activated(Activation activation, double x) {
    if (activation == Activation::Relu) return std::max(x, 0.0);
    if (activation == Activation::None) return x;
    // GELU's tanh form, written with the logistic function: (1 + tanh u) / 2 = 1 / (1 + e^-2u).
    return x /
           (1 + std::exp(-2 * std::sqrt(2 / std::acos(-1.0)) * (x + 0.044715 * std::pow(x, 3))));
}

/// The errors that a layer inherits are independent, so they add in squares.
inline Expected network(const std::vector<Layer>& layers, const Tensorf<2>& x,
                        Precision precision = Precision::F32) {
    Expected in(x.shape(0), x.shape(1));
    for (Index row = 0; row < x.shape(0); ++row)
        for (Index i = 0; i < x.shape(1); ++i) in.value(row, i) = x(row, i);
    for (const Layer& layer : layers) {
        const auto [outputs, inputs] = layer.weight.shape();
        const auto weight = view(layer.weight);
        const auto value = view(in.value), tolerance = view(in.tolerance);
        Expected out(x.shape(0), outputs);
        for (Index row = 0; row < x.shape(0); ++row)
            for (Index j = 0; j < outputs; ++j) {
                double sum = layer.bias[j], magnitude = std::abs(sum), inherited = 0;
                for (Index k = 0; k < inputs; ++k) {
                    const double term = value(row, k) * weight(j, k),
                                 error = tolerance(row, k) * weight(j, k);
                    sum += term;
                    magnitude += std::abs(term);
                    inherited += error * error;
                }
                out.value(row, j) = activated(layer.activation, sum);
                out.tolerance(row, j) =
                    productTolerance(inputs, magnitude, precision) + std::sqrt(inherited);
                // cuBLASLt's GELU uses the GPU's approximate tanh.
                if (layer.activation == Activation::GeluTanh)
                    out.tolerance(row, j) += 0x1p-16 * std::abs(sum);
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
