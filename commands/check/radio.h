// What the checks of the correlator and the beamformer share.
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

}  // namespace tensorf::inline linked::detail::checking
