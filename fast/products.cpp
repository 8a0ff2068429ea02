// From the shapes of three tensors to a batch of products.
#include "fast/products.h"

#include <cstdlib>

#include "fast/operands.h"

namespace tensorf::inline linked::detail {

namespace {

/// An axis, counted from the last. One that a tensor lacks has a single entry, as in NumPy.
Index lengthFromEnd(const Strided& tensor, std::size_t axis) {
    return axis < tensor.shape.size() ? tensor.shape.rbegin()[Index(axis)] : 1;
}

Index strideFromEnd(const Strided& tensor, std::size_t axis) {
    return lengthFromEnd(tensor, axis) == 1 ? 0 : tensor.strides.rbegin()[Index(axis)];
}

}  // namespace

void requireBlasSizes(const char* operation, Sizes a, Sizes b) {
    if (std::max({a.rbegin()[1], a.back(), b.rbegin()[1], b.back()}) > INT_MAX)
        fail(operation, ": the operands are ", text(a), " and ", text(b),
             ", but BLAS takes no size above ", INT_MAX, "; split them with range()");
}

Batch batchOf(const Strided& a, const Strided& b, const Strided& c, bool cyclic) {
    const auto refuse = [&](const auto&... cause) {
        fail("matmul: a is ", text(a.shape), " and b is ", text(b.shape), ", so ", cause...);
    };
    if (lengthFromEnd(a, 0) != lengthFromEnd(b, 1))
        refuse("the inner sizes differ (", lengthFromEnd(a, 0), " and ", lengthFromEnd(b, 1), ").");
    requireBlasSizes("matmul", a.shape, b.shape);

    Batch batch{};
    std::array<Index, kMostBatchAxes + 2> shape{};
    const auto expected = std::span(shape).first(std::max(a.shape.size(), b.shape.size()));
    expected.rbegin()[0] = lengthFromEnd(b, 0);
    expected.rbegin()[1] = lengthFromEnd(a, 1);
    for (std::size_t axis = 2; axis < expected.size(); ++axis) {
        const Index left = lengthFromEnd(a, axis), right = lengthFromEnd(b, axis);
        if (left != right && left != 1 && right != 1 && !(cyclic && left > 0 && right > 0))
            refuse("their leading axes do not broadcast (", left, " and ", right, ").");
        const Index length = left == 1 ? right : right == 1 ? left : std::max(left, right);
        expected.rbegin()[Index(axis)] = length;
        if (length == 1) continue;
        const BatchAxis along{
            {left, right, length},
            {strideFromEnd(a, axis), strideFromEnd(b, axis), strideFromEnd(c, axis)}};
        // In the order of c's memory, more batches turn out to have even steps.
        int place = batch.rank++;
        for (; place > 0 && std::abs(batch.axes[place - 1].stride[2]) > std::abs(along.stride[2]);
             --place)
            batch.axes[place] = batch.axes[place - 1];
        batch.axes[place] = along;
    }
    if (!std::equal(expected.begin(), expected.end(), c.shape.begin(), c.shape.end()))
        refuse("c must be ", text(expected), ", not ", text(c.shape), ".");
    batch.count = elementCount(c.shape.first(c.shape.size() - 2));
    if (batch.count > INT_MAX)
        refuse("there are more than the ", INT_MAX, " products that BLAS takes.");
    return batch;
}

}  // namespace tensorf::inline linked::detail
