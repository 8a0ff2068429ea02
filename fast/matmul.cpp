// From the shapes of three tensors to a batch of products, and that batch on the CPU, with the
// small products spread over threads. Doubles go to BLAS, and the other types to cpu_product.cpp.
#include "fast/blas.h"
#include "fast/cpu.h"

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
    View<T, 2> matrix;

    Readable(View<T, 2> source, bool needsValues) : matrix(source) {
        if (asBlasMatrix(source)) return;
        const auto [rows, columns] = source.shape;
        copy_.reset(new T[rows * columns]);
        matrix = {copy_.get(), source.shape, {columns, 1}};
        for (Index row = 0; row < rows && needsValues; ++row)
            for (Index i = 0; i < columns; ++i) matrix(row, i) = source(row, i);
    }

private:
    std::unique_ptr<T[]> copy_;
};

/// c = finish(sums), element by element.
template <class T, class Sums>
void finishEach(const Products<T>& one, const Sums& sums) {
    for (Index row = 0; row < one.c.shape[0]; ++row)
        for (Index i = 0; i < one.c.shape[1]; ++i) one.c(row, i) = one.finish(sums(row, i), i);
}

template <class T>
void multiplyByBlas(const Products<T>& one, const MatmulOptions& options, int threads) {
    const Readable<T> a(one.a, true), b(one.b, true), out(one.c, options.beta != 0);
    gemmOnThreads(asGemm(a.matrix, b.matrix, out.matrix).value(), T(options.alpha), T(options.beta),
                  threads);
    if (out.matrix.data != one.c.data || one.hasEpilogue()) finishEach(one, out.matrix);
}

template <class T>
void multiplyOne(Products<T> one, Index i, const MatmulOptions& options, int threads) {
    const PerOperand offset = one.batch.offsets(i);
    one.a.data += offset[0], one.b.data += offset[1], one.c.data += offset[2];
    if (one.a.shape[1] == 0)
        finishEach(one, [&, beta = SumOf<T>(options.beta)](Index row, Index column) {
            return beta == 0 ? 0 : beta * one.c(row, column);
        });
    else if constexpr (std::is_same_v<T, double>)
        multiplyByBlas(one, options, threads);
#ifdef TENSORF_NO_BLAS  // the single header, which has one set of kernels
    else if constexpr (std::is_same_v<T, float>)
        floatProduct(one, options, threads);
    else
        halfProduct(one, options, threads);
#else
    else if constexpr (std::is_same_v<T, float>)
        (blasIsFaster() ? multiplyByBlas<float> : cpuKernels.product)(one, options, threads);
    else
        cpuKernels.productOfHalves(one, options, threads);
#endif
}

template <class T>
void multiplyAll(const Products<T>& all, const MatmulOptions& options) {
    constexpr double kWorkPerJob = 200'000;  // some microseconds: enough to be worth handing out
    constexpr double kCostOfCall = 2'000;
    const BlasAlone blas;
    const int forOne = std::is_same_v<T, double> ? blas.threads : threadCount();
    const double work = double(all.c.shape[0] * all.c.shape[1]) * double(all.a.shape[1]);
    const Index count = all.batch.count, perJob = 1 + Index(kWorkPerJob / (work + kCostOfCall));
    const Index jobs = ceilDiv(count, perJob);
    const Index threads = jobs == 1 || work > kSmallProduct
                              ? 1
                              : std::min<Index>({jobs, threadCount(), kMostBlasCallers});
    parallelFor(jobs, int(threads), [&](Index job, int) {
        for (Index i = job * perJob; i < std::min(count, (job + 1) * perJob); ++i)
            multiplyOne(all, i, options, threads == 1 ? forOne : 1);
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
