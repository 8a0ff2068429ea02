// The check of a beamformer.
#pragma once

#include "commands/check/radio.h"

namespace tensorf::inline linked::detail::checking {

/// A row for each channel and beam, with real and imaginary parts side by side.
inline Expected beamsOf(Parts w, Samples<Ci8> x, Parts old, const RadioOptions& options,
                        Precision precision) {
    const auto [times, channels, inputs] = x.shape;
    const Index beams = w.shape[0];
    Expected result(channels * beams, times * 2);
    double *value = result.value.data(), *tolerance = result.tolerance.data();
    for (Index f = 0; f < channels; ++f)
        for (Index b = 0; b < beams; ++b)
            for (Index t = 0; t < times; ++t) {
                std::complex<double> sum = options.beta * valueOf(old, f, b, t);
                double magnitude = std::abs(sum);
                for (Index n = 0; n < inputs; ++n) {
                    const auto term = options.alpha * valueOf(w, b, f, n) * valueOf(x(t, f, n));
                    sum += term;
                    magnitude += std::abs(term);
                }
                for (const double part : {sum.real(), sum.imag()}) {
                    *value++ = part;
                    *tolerance++ = productTolerance(2 * inputs, magnitude, precision);
                }
            }
    return result;
}

inline void tryCases(BeamformFunction kernel, Rig& rig) {
    const RadioCase<4> cases[]{
        {{32, 1, 32, 16}}, {{13, 2, 37, 5}}, {{15, 3, 7, 17}, {.alpha = 0.5, .beta = 2}},
        {{131, 1, 15, 1}}, {{3, 1, 257, 2}}, {{2, 67, 3, 3}},
        {{33, 1, 1, 33}},  {{1, 1, 1, 1}}};
    for (const RadioCase<4>& one : cases) {
        const auto [times, channels, inputs, beams] = one.shape;
        const Tensor<Ci8, 3> x = rig.random.samples(times, channels, inputs);
        const Tensorf<4> w = rig.random.tensor(beams, channels, inputs, 2),
                         y = rig.random.tensor(channels, beams, times, 2);
        const Samples<Ci8> in = rig.input("x", x);
        const Parts weights = rig.input("w", w), out = rig.output("y", y, one.options.beta != 0);
        if (!rig.passes("(times, channels, inputs, beams) = " + one.name(),
                        beamsOf(view(w), view(x), view(y), one.options, rig.precision()),
                        [&] { kernel(asComplex(weights), in, resultsIn(out, one.options)); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
