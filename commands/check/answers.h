// Expected values that both the checker and the labs' grader need, beyond those of reference.h.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

template <int N>
struct RadioCase {
    std::array<Index, N> shape;
    RadioOptions options{};

    std::string name() const {
        std::ostringstream words;
        words << text(shape) << ", alpha = " << options.alpha << ", beta = " << options.beta;
        return words.str();
    }
};

inline std::complex<double> valueOf(Ci8 sample) { return {double(sample.re), double(sample.im)}; }

/// The rig works on floats, so it sees one more axis: 0 is real, 1 is imaginary.
using Parts = View<float, 4>;

inline View<Complex<float>, 3> asComplex(Parts z) {
    return {reinterpret_cast<Complex<float>*>(z.data),
            {z.shape[0], z.shape[1], z.shape[2]},
            {z.stride[0] / 2, z.stride[1] / 2, z.stride[2] / 2}};
}

inline Results resultsIn(Parts out, const RadioOptions& options) {
    return {.floats = asComplex(out), .alpha = options.alpha, .beta = options.beta};
}

inline std::complex<double> valueOf(Parts z, Index i, Index j, Index k) {
    return {z(i, j, k, 0), z(i, j, k, 1)};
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

/// The sums are of integers, so they are exact and rounded once.
/// The channels' matrices one below the other, with real and imaginary parts side by side.
inline Expected correlations(Samples<Ci8> x, Parts old, const RadioOptions& options) {
    const auto [times, channels, inputs] = x.shape;
    Expected result(channels * inputs, inputs * 2);
    double *value = result.value.data(), *tolerance = result.tolerance.data();
    for (Index f = 0; f < channels; ++f)
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j < inputs; ++j) {
                std::complex<double> sum = 0;
                for (Index t = 0; t < times; ++t)
                    sum += std::conj(valueOf(x(t, f, i))) * valueOf(x(t, f, j));
                sum = options.alpha * sum + options.beta * valueOf(old, f, i, j);
                for (const double part : {sum.real(), sum.imag()}) {
                    *value++ = i < j ? kLeftAlone : part;
                    *tolerance++ = kRounding * std::abs(part);
                }
            }
    return result;
}

}  // namespace tensorf::inline linked::detail::checking
