// Cutting a block out of a matrix, to be packed into the order that a kernel wants.
#pragma once

#include "fast/simd.h"

namespace tensorf::inline linked::detail {

/// Up to `rows` by `columns` of a matrix, from the given corner.
template <class T>
View<T, 2> part(View<T, 2> all, Index row, Index column, Index rows, Index columns) {
    return {&all(row, column),
            {std::min(rows, all.shape[0] - row), std::min(columns, all.shape[1] - column)},
            all.stride};
}

}  // namespace tensorf::inline linked::detail
