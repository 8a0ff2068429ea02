// The check of a correlator. Its sums are of integers, so the answer is exact and rounded once.
#pragma once

#include "commands/check/radio.h"

namespace tensorf::inline linked::detail::checking {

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

inline void tryCases(CorrelateFunction kernel, Rig& rig) {
    std::vector<RadioCase<3>> cases{
        {{32, 1, 32}},  {{37, 2, 13}}, {{17, 3, 15}, {.alpha = 0.5, .beta = 2}},
        {{7, 1, 33}},   {{1, 1, 131}}, {{3, 67, 3}},
        {{4099, 1, 2}},  // sums beyond 2²⁴, which a float cannot keep exact
        {{200, 1, 40}},  // several stages of a pipeline
        {{1, 1, 1}}};
    if (!rig.emulated()) cases.push_back({{262'147, 1, 2}});  // and beyond an int

    for (const RadioCase<3>& one : cases) {
        const auto [times, channels, inputs] = one.shape;
        const Tensor<Ci8, 3> x = rig.random.samples(times, channels, inputs);
        const Tensorf<4> c = rig.random.tensor(channels, inputs, inputs, 2);
        const Samples<Ci8> in = rig.input("x", x);
        const Parts out = rig.output("c", c, one.options.beta != 0);
        if (!rig.passes("(times, channels, inputs) = " + one.name(),
                        correlations(view(x), view(c), one.options),
                        [&] { kernel(in, resultsIn(out, one.options)); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
