// The check of a softmax kernel.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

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

inline void tryCases(SoftmaxFunction kernel, Rig& rig) {
    // A float's exp overflows at 100, and is 0 at -200.
    constexpr float kLevels[]{0, 100, -200};
    const std::array<Index, 2> shapes[]{{32, 64},  {13, 37},  {9, 31}, {7, 33}, {3, 129},
                                        {259, 10}, {3, 1031}, {17, 1}, {1, 1}};
    for (const auto& shape : shapes) {
        const auto [batch, classes] = shape;
        const Tensorf<2> x(shape);
        for (Index row = 0; row < batch; ++row)
            for (Index i = 0; i < classes; ++i)
                x(row, i) = kLevels[row % 3] + 4 * rig.random.value();
        const Matrix in = rig.input("x", x), out = rig.output("y", Tensorf<2>(shape));
        if (!rig.passes("(batch, classes) = " + text(shape), probabilities(x),
                        [&] { kernel(in, out); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
