// Random operands in awkward layouts, and the answers in double precision.
// Include the engine first: this serves the linked library and the single header alike.
#pragma once

#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace reference {

using namespace tensorf;

constexpr double kRounding = 0x1p-24;  // the most that one float operation is off, relatively
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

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
};

template <class T, int N>
Tensor<T, N> on(Place place, const Tensor<T, N>& tensor) {
    const Tensor<T, N> copy(tensor.shape(), place);
    copy.copyFrom(tensor);
    return copy;
}

enum class Layout { Rows, Columns, PaddedRows, PaddedColumns, Scattered, Count };

/// A matrix as a view into a larger one, whose other elements must stay as they are. The padded
/// layouts start at an address that is not aligned.
struct Guarded {
    static constexpr float kGuard = 7e30f;  // so large that reading one spoils a result
    Tensorf<1> whole;
    Tensorf<2> view;

    Guarded(const Tensorf<2>& values, Layout layout, Place place) {
        const bool byColumns = layout == Layout::Columns || layout == Layout::PaddedColumns;
        const Index rows = values.shape(byColumns ? 1 : 0),
                    columns = values.shape(byColumns ? 0 : 1);
        const Index pad = layout == Layout::Rows || layout == Layout::Columns ? 0 : 3;
        const Index step = layout == Layout::Scattered ? 2 : 1, margin = 64 + pad;
        const Index size = rows * (columns + pad) * step;
        whole = Tensorf<1>(size + 2 * margin);
        std::fill_n(whole.data(), whole.size(), kGuard);
        whole = on(place, whole);
        const Tensorf<3> cells =
            whole.range(0, margin, margin + size).reshape(rows, columns + pad, step);
        view = cells.transpose(0, 2).slice(0).transpose().range(1, 0, columns);
        if (byColumns) view = view.transpose();
        view.copyFrom(values);
    }

    Guarded(const Tensorf<2>& values, Random& random, Place place)
        : Guarded(values, Layout(random.below(Index(Layout::Count))), place) {}

    bool guardsIntact() const {
        const Tensorf<1> all = on(Place::Cpu, whole);
        return std::count(all.data(), all.data() + all.size(), kGuard) == all.size() - view.size();
    }
};

inline Tensorf<2> poisoned(Index rows, Index columns) {
    const Tensorf<2> result(rows, columns);
    std::fill_n(result.data(), result.size(), kNan);
    return result;
}

/// True values, and how far a float computation may stray from each.
struct Expected {
    Tensor<double, 2> value, tolerance;

    Expected(Index rows, Index columns) : value(rows, columns), tolerance(rows, columns) {}

    /// Empty if `found` is right. A NaN is wrong.
    std::string mismatch(const Tensorf<2>& found) const {
        const Tensorf<2> onCpu = on(Place::Cpu, found);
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

inline Expected product(const Tensorf<2>& a, const Tensorf<2>& b, const Tensorf<2>& c, double alpha,
                        double beta) {
    Expected result(a.shape(0), b.shape(1));
    const auto left = detail::view(a), right = detail::view(b);
    for (Index i = 0; i < a.shape(0); ++i)
        for (Index j = 0; j < b.shape(1); ++j) {
            double sum = beta == 0 ? 0 : beta * c(i, j), magnitude = std::abs(sum);
            for (Index k = 0; k < left.shape[1]; ++k) {
                const double term = alpha * left(i, k) * right(k, j);
                sum += term;
                magnitude += std::abs(term);
            }
            result.value(i, j) = sum;
            result.tolerance(i, j) = sumTolerance(a.shape(1)) * magnitude;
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
inline Expected network(const std::vector<Layer>& layers, const Tensorf<2>& x) {
    Expected in(x.shape(0), x.shape(1));
    for (Index row = 0; row < x.shape(0); ++row)
        for (Index i = 0; i < x.shape(1); ++i) in.value(row, i) = x(row, i);
    for (const Layer& layer : layers) {
        const auto [outputs, inputs] = layer.weight.shape();
        const auto weight = detail::view(layer.weight);
        const auto value = detail::view(in.value), tolerance = detail::view(in.tolerance);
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
                out.tolerance(row, j) = sumTolerance(inputs) * magnitude + std::sqrt(inherited);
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

// The two properties below return what went wrong, or nothing.

/// matmul on a random shape, with random layouts, alpha and beta.
inline std::string tryMatmul(unsigned seed, Place place) {
    Random random(seed);
    const Index m = seed % 40 == 0 ? 515 : random.size(), n = random.size(), k = random.size();
    const double alpha = random.below(2) == 0 ? 1 : -0.75, beta = 0.5 * double(random.below(3));
    const Tensorf<2> a = random.tensor(m, k), b = random.tensor(k, n);
    const Tensorf<2> c = beta == 0 ? poisoned(m, n) : random.tensor(m, n);
    const Guarded left(a, random, place), right(b, random, place), out(c, random, place);
    matmul(left.view, right.view, out.view, {.alpha = alpha, .beta = beta});
    if (!out.guardsIntact()) return "matmul wrote outside c";
    return product(a, b, c, alpha, beta).mismatch(out.view);
}

/// A network's forward pass on inputs of which a random share is zero, in random layouts.
inline std::string tryForward(const std::vector<Index>& widths, Index batch, Kernel kernel,
                              Random& random, Place place) {
    const std::vector<Layer> layers = randomLayers(widths, random);
    const Tensorf<2> x = random.tensor(batch, widths.front());
    const Index zerosInFour = random.below(4);
    for (float& value : std::span(x.data(), x.size()))
        if (random.below(4) < zerosInFour) value = 0;
    Mlp net(layers);
    if (place == Place::Device) net.copyToDevice();
    const Guarded in(x, random, place), out(poisoned(batch, widths.back()), random, place);
    net.forward(in.view, out.view, {.kernel = kernel});
    if (!out.guardsIntact()) return "forward wrote outside y";
    return network(layers, x).mismatch(out.view);
}

inline std::string tryForward(unsigned seed, Kernel kernel, Place place) {
    Random random(seed);
    std::vector<Index> widths(2 + random.below(4));
    for (Index& width : widths) width = random.size();
    return tryForward(widths, random.size(), kernel, random, place);
}

}  // namespace reference
