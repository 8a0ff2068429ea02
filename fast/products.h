// A batch of matrix products, as the back ends of fast/matmul.h see it.
#pragma once

#include <climits>
#include <optional>
#include <variant>

#include "fast/half.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

/// The type in which products of T are summed.
template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

using PerOperand = std::array<Index, 3>;  // for a, b and c

/// Along a leading axis, product i takes entry i mod length of each operand. That one rule covers
/// an operand that is as long as c, one that is broadcast (length 1), and the cyclic form.
struct BatchAxis {
    PerOperand length, stride;
};

constexpr int kMostBatchAxes = 8;

struct Batch {
    std::array<BatchAxis, kMostBatchAxes> axes;  // the fastest first
    int rank = 0;
    Index count = 1;

    /// Where product i's matrices start, in elements.
    constexpr PerOperand offsets(Index i) const {
        PerOperand result{};
        for (int axis = 0; axis < rank; ++axis) {
            const BatchAxis& along = axes[axis];
            for (int o = 0; o < 3; ++o)
                result[o] += i % along.length[2] % along.length[o] * along.stride[o];
            i /= along.length[2];
        }
        return result;
    }

    /// The step from each product's matrices to the next one's, if it is always the same.
    std::optional<PerOperand> evenSteps() const {
        const PerOperand step = offsets(count > 1 ? 1 : 0);
        Index products = 1;
        for (const auto& [length, stride] : std::span(axes).first(rank)) {
            for (int o = 0; o < 3; ++o) {
                const bool cycles = length[o] != length[2] && stride[o] != 0;
                if (cycles || step[o] < 0 || stride[o] != step[o] * products) return std::nullopt;
            }
            products *= length[2];
        }
        return step;
    }
};

/// c = activation(alpha·a·b + beta·c + bias), for each product of the batch.
template <class T>
struct Products {
    View<T, 2> a, b, c;  // the first product's
    View<T, 1> bias{};   // added to each row; empty for none
    Activation activation = Activation::None;
    Batch batch{};

    bool hasEpilogue() const { return bias.shape[0] > 0 || activation != Activation::None; }

    /// What becomes of an element of c in the given column, once alpha and beta have been applied.
    constexpr T finish(SumOf<T> value, Index column) const {
        return activate<SumOf<T>>(activation, bias.shape[0] == 0 ? value : value + bias(column));
    }
};

using AnyProducts = std::variant<Products<float>, Products<double>, Products<F16>, Products<Bf16>>;

/// Checks that the shapes make a batch of products, and describes it.
Batch batchOf(const Strided& a, const Strided& b, const Strided& c, bool cyclic);

void cpuProducts(const AnyProducts& products, const MatmulOptions& options);

}  // namespace tensorf::inline linked::detail
