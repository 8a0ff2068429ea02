// Cutting blocks out of a matrix, and copying them into the order that a kernel wants.
#pragma once

#include <cstring>

#include "fast/simd.h"

namespace tensorf::inline linked::detail {

/// Up to `rows` by `columns` of a matrix, from the given corner.
inline Matrix part(Matrix all, Index row, Index column, Index rows, Index columns) {
    return {&all(row, column),
            {std::min(rows, all.shape[0] - row), std::min(columns, all.shape[1] - column)},
            all.stride};
}

/// to[j][i] = from[i][j] for a square of 4 by 4, through registers.
inline void transposeSquare(float* to, Index toStride, const float* from, Index fromStride) {
    using Four = float __attribute__((vector_size(16)));
    Four rows[4];
    for (Index i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * fromStride, sizeof(Four));
    for (int round = 0; round < 2; ++round) {  // two perfect shuffles make a transpose
        const Four a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = pickLanes<0, 4, 1, 5>(a, c);
        rows[1] = pickLanes<2, 6, 3, 7>(a, c);
        rows[2] = pickLanes<0, 4, 1, 5>(b, d);
        rows[3] = pickLanes<2, 6, 3, 7>(b, d);
    }
    for (Index j = 0; j < 4; ++j) std::memcpy(to + j * toStride, &rows[j], sizeof(Four));
}

inline void copyMatrix(Matrix to, Matrix from) {
    const auto [rows, columns] = to.shape;
    if (to.stride[1] == 1 && from.stride[1] == 1) {
        for (Index row = 0; row < rows; ++row) std::copy_n(&from(row, 0), columns, &to(row, 0));
    } else if (to.stride[1] == 1 && from.stride[0] == 1 && rows % 4 == 0 && columns % 4 == 0) {
        for (Index i = 0; i < columns; i += 4)
            for (Index row = 0; row < rows; row += 4)
                transposeSquare(&to(row, i), to.stride[0], &from(row, i), from.stride[1]);
    } else {
        for (Index i = 0; i < columns; ++i)
            for (Index row = 0; row < rows; ++row) to(row, i) = from(row, i);
    }
}

}  // namespace tensorf::inline linked::detail
