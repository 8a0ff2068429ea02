// A batch of products on the CPU: one BLAS call each, with the small ones spread over threads.
// A matrix of a 16-bit type, or with strides that BLAS cannot take, goes through a copy.
#include <cstdlib>
#include <vector>

#include "fast/products.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

/// In multiply-adds. OpenBLAS puts its own threads on a product above this size, and none below.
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
void multiplyOne(const Products<T>& all, Index i, const MatmulOptions& options) {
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
        cpuGemm(asGemm(a.matrix, b.matrix, out.matrix).value(), alpha, beta);
    }
    if (out.isCopy() || all.hasEpilogue())
        eachOfC(
            [&](Sum& sum, Index row, Index column) { c(row, column) = all.finish(sum, column); });
}

template <class T>
void multiplyAll(const Products<T>& all, const MatmulOptions& options) {
    constexpr double kWorkPerJob = 200'000;  // some microseconds: enough to be worth handing out
    constexpr double kCostOfCall = 2'000;
    constexpr int kMostCallers = 64;  // OpenBLAS has buffers for only so many
    const double work = double(all.c.shape[0] * all.c.shape[1]) * double(all.a.shape[1]);
    const Index count = all.batch.count, perJob = 1 + Index(kWorkPerJob / (work + kCostOfCall));
    const Index jobs = ceilDiv(count, perJob);
    const Index threads = jobs == 1 || work > kSmallProduct
                              ? 1
                              : std::min<Index>({jobs, threadCount(), kMostCallers});
    parallelFor(jobs, int(threads), [&](Index job, int) {
        for (Index i = job * perJob; i < std::min(count, (job + 1) * perJob); ++i)
            multiplyOne(all, i, options);
    });
}

}  // namespace

void cpuProducts(const AnyProducts& products, const MatmulOptions& options) {
    std::visit([&](const auto& all) { multiplyAll(all, options); }, products);
}

}  // namespace tensorf::inline linked::detail
