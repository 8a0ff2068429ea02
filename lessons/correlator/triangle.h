// The entries of a lower triangle, numbered row by row:     0
//                                                           1 2
//                                                           3 4 5
#pragma once

#include <cmath>

#include "tensor.h"

namespace tensorf::inline linked::detail::lessons {

/// How many entries the first `rows` rows have.
constexpr Index triangle(Index rows) { return rows * (rows + 1) / 2; }

struct Pair {
    Index i, j;  // i ≥ j
};

/// Solves triangle(i) = number for i. A float's root would be wrong from about row 4,600 on.
constexpr Pair pairNumbered(Index number) {
    const auto i = Index((std::sqrt(double(8 * number + 1)) - 1) / 2);
    return {i, number - triangle(i)};
}

}  // namespace tensorf::inline linked::detail::lessons
