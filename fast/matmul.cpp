// From the shapes of three tensors to a batch of products, and that batch on the CPU: one BLAS call
// each, with the small ones spread over threads. A matrix of a 16-bit type, or with strides that
// BLAS cannot take, goes through a copy.
#include "fast/blas.h"
#include "fast/products.h"

namespace tensorf::inline linked::detail {

namespace {

/// An axis, counted from the last. One that a tensor lacks has a single entry, as in NumPy.
Index lengthFromEnd(const Strided& tensor, std::size_t axis) {
    return axis < tensor.shape.size() ? tensor.shape.rbegin()[Index(axis)] : 1;
}

Index strideFromEnd(const Strided& tensor, std::size_t axis) {
    return lengthFromEnd(tensor, axis) == 1 ? 0 : tensor.strides.rbegin()[Index(axis)];
}

/// In multiply-adds. Threads share out products up to this size, and cut up the larger ones.
constexpr Index kSmallProduct = Index{64} * 64 * 64;

/// What BLAS is given for a matrix: the matrix itself if possible, else a copy.
template <class T>
class Readable {
public:
    using Sum = SumOf<T>;
    View<Sum, 2> matrix{};

    Readable(View<T, 2> source, bool needsValues) {
        if constexpr (std::is_same_v<T, Sum>) {
            matrix = source;
            if (asBlasMatrix(source)) return;
        }
        // The copy keeps the order of the source's memory, which BLAS can take either way.
        const bool byColumns = std::abs(source.stride[0]) < std::abs(source.stride[1]);
        if (byColumns) source = transposed(source);
        const auto [rows, columns] = source.shape;
        copy_.reset(new Sum[rows * columns]);
        matrix = {copy_.get(), source.shape, {columns, 1}};
        for (Index row = 0; row < rows && needsValues; ++row)
            for (Index i = 0; i < columns; ++i) copy_[row * columns + i] = source(row, i);
        if (byColumns) matrix = transposed(matrix);
    }

    bool isCopy() const { return copy_ != nullptr; }

private:
    std::unique_ptr<Sum[]> copy_;
};

template <class T>
void multiplyOne(const Products<T>& all, Index i, const MatmulOptions& options, int threads) {
    using Sum = SumOf<T>;
    const PerOperand offset = all.batch.offsets(i);
    const auto at = [](View<T, 2> first, Index start) {
        return View<T, 2>{first.data + start, first.shape, first.stride};
    };
    const View<T, 2> c = at(all.c, offset[2]);
    const Readable<T> out(c, options.beta != 0);
    const auto eachOfC = [&](const auto& action) {
        for (Index row = 0; row < c.shape[0]; ++row)
            for (Index column = 0; column < c.shape[1]; ++column)
                action(out.matrix(row, column), row, column);
    };

    const auto alpha = Sum(options.alpha), beta = Sum(options.beta);
    if (all.a.shape[1] == 0) {
        eachOfC([&](Sum& sum, Index, Index) { sum = beta == 0 ? 0 : beta * sum; });
    } else {
        const Readable<T> a(at(all.a, offset[0]), true), b(at(all.b, offset[1]), true);
        gemmOnThreads(asGemm(a.matrix, b.matrix, out.matrix).value(), alpha, beta, threads);
    }
    if (out.isCopy() || all.hasEpilogue())
        eachOfC(
            [&](Sum& sum, Index row, Index column) { c(row, column) = all.finish(sum, column); });
}

template <class T>
void multiplyAll(const Products<T>& all, const MatmulOptions& options) {
    constexpr double kWorkPerJob = 200'000;  // some microseconds: enough to be worth handing out
    constexpr double kCostOfCall = 2'000;
    const BlasAlone blas;
    const double work = double(all.c.shape[0] * all.c.shape[1]) * double(all.a.shape[1]);
    const Index count = all.batch.count, perJob = 1 + Index(kWorkPerJob / (work + kCostOfCall));
    const Index jobs = ceilDiv(count, perJob);
    const Index threads = jobs == 1 || work > kSmallProduct
                              ? 1
                              : std::min<Index>({jobs, threadCount(), kMostBlasCallers});
    parallelFor(jobs, int(threads), [&](Index job, int) {
        for (Index i = job * perJob; i < std::min(count, (job + 1) * perJob); ++i)
            multiplyOne(all, i, options, threads == 1 ? blas.threads : 1);
    });
}

}  // namespace

/*inline*/ Batch batchOf(const Strided& a, const Strided& b, const Strided& c, bool cyclic) {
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

/*inline*/ void cpuProducts(const AnyProducts& products, const MatmulOptions& options) {
    std::visit([&](const auto& all) { multiplyAll(all, options); }, products);
}

}  // namespace tensorf::inline linked::detail
