// The CPU's product at the seams of its tiles and blocks, which depend on the vector width.
// The values are small integers, so the results must be exact.
#pragma once

#include "tests/reference.h"

namespace reference {

struct ProductShape {
    Index m, n, k;
};

/// Few rows or columns, a small batch, a small b, and more than a piece, a block and a job.
constexpr ProductShape kProductSeams[]{{1, 4133, 19}, {3, 37, 4107}, {70, 2, 35},    {13, 75, 520},
                                       {12, 32, 40},  {67, 272, 9},  {107, 67, 515}, {1031, 17, 5}};

/// A view within a larger tensor, by rows or by columns.
template <class T>
Tensor<T, 2> smallIntegers(Index rows, Index columns, bool turned, Random& random) {
    if (turned) return smallIntegers<T>(columns, rows, false, random).transpose();
    const Tensor<T, 2> all(rows, columns + 3);
    for (T& value : std::span(all.data(), all.size())) value = float(random.below(9) - 4);
    return all.range(1, 1, columns + 1);
}

/// Bits 0 to 2 of the variant transpose x, w and y. Bit 3 adds alpha, beta, a bias and a ReLU.
template <class T>
std::string tryExactProduct(const ProductShape& shape, unsigned variant) {
    const auto [m, n, k] = shape;
    Random random(variant);
    const auto x = smallIntegers<T>(m, k, variant & 1, random),
               w = smallIntegers<T>(n, k, variant & 2, random),
               y = smallIntegers<T>(m, n, variant & 4, random), before = y.clone();
    const Tensor<T, 1> bias = smallIntegers<T>(1, n, false, random).slice(0);
    const T* const beside = y.data() + (variant & 4 ? m : n);
    const float guard = *beside;
    const bool layer = variant & 8;
    layer ? affine(x, w, bias, y, {Activation::Relu, 0.5, -2}) : matmul(x, w.transpose(), y);

    const auto left = detail::view(x), right = detail::view(w);
    for (Index i = 0; i < m; ++i)
        for (Index j = 0; j < n; ++j) {
            float sum = 0;
            for (Index inner = 0; inner < k; ++inner) sum += left(i, inner) * right(j, inner);
            if (layer) sum = std::max(sum / 2 - 2 * before(i, j) + bias(j), 0.0f);
            if (float(y(i, j)) != float(T(sum)))
                return detail::text(std::array{m, n, k}) + ", variant " + std::to_string(variant) +
                       ": wrong at " + detail::text(std::array{i, j});
        }
    return float(*beside) == guard ? "" : "it wrote beside its output";
}

/// Every value, times 1 + 2⁻⁷, which makes ties, overflows and subnormals.
template <class T>
std::string tryEveryValue() {
    const Tensor<T, 2> factor(1, 1), all(1, 1 << 16), products(all.shape());
    factor(0, 0) = 1 + 0x1p-7;
    for (Index i = 0; i < all.size(); ++i) all(0, i).bits = std::uint16_t(i);
    matmul(factor, all, products);
    for (Index i = 0; i < all.size(); ++i) {
        const float expected = T(float(all(0, i)) * (1 + 0x1p-7f)), found = products(0, i);
        if (found != expected && !(std::isnan(found) && std::isnan(expected)))
            return "wrong for the bits " + std::to_string(i);
    }
    return "";
}

}  // namespace reference
