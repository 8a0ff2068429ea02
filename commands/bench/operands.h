// What the matmul benchmarks share: operands, and the error of a result.
#pragma once

#include <random>

#include "commands/bench/bench.h"
#include "fast/matmul.h"

namespace tensorf::inline linked::detail {

/// From -1 to 1, in the nearest values of T. The same seed gives every type the same numbers.
template <class T, int N>
Tensor<T, N> randomOperand(const std::array<Index, N>& shape, Place place, unsigned seed) {
    const Tensor<T, N> values(shape), result(shape, place);
    std::minstd_rand random(seed);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::generate_n(values.data(), values.size(), [&] { return T(uniform(random)); });
    result.copyFrom(values);
    return result;
}

/// ‖found - exact‖ / ‖exact‖
template <class T, class U, int N>
double relativeError(const Tensor<T, N>& found, const Tensor<U, N>& exact) {
    const Tensor<T, N> ours(found.shape());
    const Tensor<U, N> theirs(found.shape());
    ours.copyFrom(found);
    theirs.copyFrom(exact);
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
