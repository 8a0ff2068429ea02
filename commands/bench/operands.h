// What the benchmarks share: random operands, and the error of a result.
#pragma once

#include <random>

#include "commands/bench/bench.h"
#include "fast/matmul.h"

namespace tensorf::inline linked::detail {

/// From -1 to 1, in the nearest values of T. The same seed gives every type the same numbers.
template <class T, int N>
Tensor<T, N> randomOperand(const std::array<Index, N>& shape, Place place, unsigned seed) {
    const Tensor<T, N> values(shape);
    std::minstd_rand random(seed);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::generate_n(values.data(), values.size(), [&] { return T(uniform(random)); });
    return copyTo(place, values);
}

/// Noise over the whole range of a byte.
inline Tensor<Ci8, 3> randomSamples(Index times, Index channels, Index inputs) {
    const Tensor<Ci8, 3> x(times, channels, inputs);
    std::minstd_rand random(1);
    for (Ci8& sample : std::span(x.data(), x.size()))
        sample = {std::int8_t(random() >> 8), std::int8_t(random() >> 8)};
    return x;
}

/// ‖found - exact‖ / ‖exact‖
template <class T, class U, int N>
double relativeError(const Tensor<T, N>& found, const Tensor<U, N>& exact) {
    const Tensor<T, N> ours = copyTo(Place::Cpu, found);
    const Tensor<U, N> theirs = copyTo(Place::Cpu, exact);
    double wrong = 0, total = 0;
    for (Index i = 0; i < ours.size(); ++i) {
        const double value = theirs.data()[i], gap = ours.data()[i] - value;
        wrong += gap * gap, total += value * value;
    }
    return std::sqrt(wrong / total);
}

/// Throws unless the two contestants computed the same thing, to the rounding of 16-bit sums.
template <class T, class U, int N>
void requireAgreement(const std::string& name, const Tensor<T, N>& ours,
                      const Tensor<U, N>& peers) {
    const double tolerance = sizeof(T) == 2 ? 1e-2 : 1e-5, error = relativeError(ours, peers);
    if (!(error <= tolerance)) fail("bench: on ", name, " the peer's result differs by ", error);
}

/// The product of operands 1 and 2 before they were rounded to any narrower type.
inline Tensor<double, 2> exactProduct(Index side, Place place) {
    const Tensor<double, 2> c(side, side);
    matmul(randomOperand<double, 2>({side, side}, place, 1),
           randomOperand<double, 2>({side, side}, place, 2), c);
    c.copyToCpu();
    return c;
}

inline std::string cubed(Index side) { return std::to_string(side) + "^3"; }

}  // namespace tensorf::inline linked::detail
