// The check of an argmax kernel.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

/// Each row gets its winner planted, so the answer is known without a search. Every score is
/// negative; some winners have an equal further on, and some are NaN.
inline void tryCases(ArgmaxFunction kernel, Rig& rig) {
    const std::array<Index, 2> shapes[]{{64, 32},  {37, 13},  {9, 31}, {7, 33}, {5, 129},
                                        {259, 10}, {3, 1031}, {17, 1}, {1, 1}};
    for (const auto& shape : shapes) {
        const auto [batch, classes] = shape;
        const Tensorf<2> x(shape);
        Expected expected(1, batch);
        for (Index row = 0; row < batch; ++row) {
            for (Index i = 0; i < classes; ++i) x(row, i) = rig.random.value() - 3;
            const Index winner = row == 0 ? classes - 1 : rig.random.below(classes);
            x(row, winner) = row % 8 == 7 ? NAN : -1;
            if (row % 2 == 1) x(row, winner + rig.random.below(classes - winner)) = x(row, winner);
            expected.value(0, row) = double(winner);
        }
        const Matrix in = rig.input("x", x);
        const View<Index, 1> labels = rig.output("labels", Tensor<Index, 1>(batch));
        if (!rig.passes("(batch, classes) = " + text(shape), expected, [&] { kernel(in, labels); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
