// BLAS on our threads (threads.h), and what else plain CBLAS has no call for.
#pragma once

#include "fast/threads.h"
#include "ops.h"

#ifdef TENSORF_MKL
#include <mkl_service.h>
#endif

namespace tensorf::inline linked::detail {

#ifndef TENSORF_NO_BLAS
/// As ops.h has it for floats.
inline void cpuGemm(const Gemm<double>& product, double alpha, double beta) {
    const auto& [a, b, c, m, n, k] = product;
    if (m == 1)
        cblas_dgemv(CblasRowMajor, flag(!b.transposed), b.transposed ? n : k, b.transposed ? k : n,
                    alpha, b.data, b.leading, a.data, a.transposed ? a.leading : 1, beta, c.data,
                    1);
    else
        cblas_dgemm(CblasRowMajor, flag(a.transposed), flag(b.transposed), m, n, k, alpha, a.data,
                    a.leading, b.data, b.leading, beta, c.data, c.leading);
}
#else
/// Our tiles are for floats, so without BLAS doubles get only a loop.
inline void cpuGemm(const Gemm<double>& product, double alpha, double beta) {
    const auto& [a, b, c, m, n, k] = product;
    const auto at = [](const BlasMatrix<double>& x, Index i, Index j) {
        return x.data[x.transposed ? j * x.leading + i : i * x.leading + j];
    };
    for (Index i = 0; i < m; ++i) {
        double* const out = c.data + i * c.leading;
        for (Index j = 0; j < n; ++j) out[j] = beta == 0 ? 0 : beta * out[j];
        for (Index j = 0; j < n && b.transposed; ++j) {
            double sum = 0;
            for (Index inner = 0; inner < k; ++inner) sum += at(a, i, inner) * at(b, inner, j);
            out[j] += alpha * sum;
        }
        for (Index inner = 0; inner < k && !b.transposed; ++inner) {
            const double factor = alpha * at(a, i, inner);
            for (Index j = 0; j < n; ++j) out[j] += factor * at(b, inner, j);
        }
    }
}
#endif

#if defined(TENSORF_MKL) && !defined(TENSORF_NO_BLAS)
inline std::string blasName() {
    std::array<char, 256> name{};
    mkl_get_version_string(name.data(), int(name.size()) - 1);
    return name.data();
}
inline int blasThreads() { return mkl_get_max_threads(); }
inline void setBlasThreads(int count) { mkl_set_num_threads(count); }
#elif defined(OPENBLAS_VERSION) && !defined(TENSORF_NO_BLAS)
inline std::string blasName() { return openblas_get_config(); }  // with the kernels that it chose
inline int blasThreads() { return openblas_get_num_threads(); }
inline void setBlasThreads(int count) { openblas_set_num_threads(count); }
#else
inline std::string blasName() { return "CBLAS"; }
inline int blasThreads() { return 1; }  // as far as we can tell, so its products are not cut up
inline void setBlasThreads(int /*count*/) {}
#endif

/// While it lives, BLAS uses no thread of its own. Those wait for each other as OpenMP's do, and
/// must not be started from several of ours.
class BlasAlone {
public:
    const int threads = blasThreads();  // that it would have used

    BlasAlone() {
        if (threads > 1) setBlasThreads(1);
    }
    BlasAlone(const BlasAlone&) = delete;
    ~BlasAlone() {
        if (threads > 1) setBlasThreads(threads);
    }
};

constexpr int kMostBlasCallers = 64;  // OpenBLAS has buffers for only so many

/// Cuts c into a block for each of up to `threads` threads. Each packs its own rows of a and
/// columns of b, so the blocks are as near to square as may be.
template <class T>
void gemmOnThreads(const Gemm<T>& whole, T alpha, T beta, int threads) {
    const Index m = whole.m, n = whole.n;
    // Some tens of microseconds. One row is bound by memory, and takes longer for each
    // multiply-add.
    const double shares = double(m) * double(n) * whole.k / (m == 1 ? 1 << 17 : 1 << 20);
    if (shares < 2 || threads == 1) return cpuGemm(whole, alpha, beta);
    threads = int(std::min<double>(shares, std::min({threads, threadCount(), kMostBlasCallers})));

    Index down = 1;
    for (Index count = 2; count <= std::min<Index>(threads, m); ++count)
        if (threads % count == 0 && m / count + n * count / threads < m / down + n * down / threads)
            down = count;
    const Index rows = ceilDiv(m, down), columns = roundUp(ceilDiv(n, threads / down), 16),
                across = ceilDiv(n, columns);
    parallelFor(ceilDiv(m, rows) * across, threads, [&](Index job, int /*thread*/) {
        const Index row = job / across * rows, column = job % across * columns;
        Gemm<T> block = whole;
        block.a.data += row * (whole.a.transposed ? 1 : whole.a.leading);
        block.b.data += column * (whole.b.transposed ? whole.b.leading : 1);
        block.c.data += row * whole.c.leading + column;
        block.m = int(std::min(rows, m - row)), block.n = int(std::min(columns, n - column));
        cpuGemm(block, alpha, beta);
    });
}

}  // namespace tensorf::inline linked::detail
