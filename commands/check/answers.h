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

/// The sums are of integers, so they are exact and rounded once.
/// The channels' matrices one below the other, with real and imaginary parts side by side.
inline Expected correlations(Samples<Ci8> x, Parts old, const RadioOptions& options) {
    const auto [times, channels, inputs] = x.shape;
    Expected result(channels * inputs, inputs * 2);
    double *value = result.value.data(), *tolerance = result.tolerance.data();
    for (Index f = 0; f < channels; ++f)
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j < inputs; ++j) {
                const Cf64 sum = options.alpha * correlationAt(x, f, i, j).value +
                                 options.beta * valueOf(old, f, i, j);
                for (const double part : {sum.real(), sum.imag()}) {
                    *value++ = i < j ? kLeftAlone : part;
                    *tolerance++ = kRounding * std::abs(part);
                }
            }
    return result;
}

}  // namespace tensorf::inline linked::detail::checking
