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

inline std::complex<double> valueOf(ComplexView z, Index i, Index j, Index k) {
    return {z(i, j, k, 0), z(i, j, k, 1)};
}

}  // namespace tensorf::inline linked::detail::checking
