// Cutting blocks out of a matrix, and copying them into the order that a kernel wants.
#pragma once

#include <cstring>

#include "tensor.h"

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
        rows[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
        rows[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
        rows[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
        rows[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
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
