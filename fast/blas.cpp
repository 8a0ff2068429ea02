// The CPU's matrix product, through plain CBLAS, so that any BLAS can stand in for OpenBLAS.
#include "fast/blas.h"

#include "fast/blas_header.h"

namespace tensorf::inline linked::detail {

namespace {

CBLAS_TRANSPOSE flag(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

template <class T, class Gemv, class MatrixGemm>
void callBlas(const Gemm<T>& product, T alpha, T beta, Gemv gemv, MatrixGemm gemm) {
    const auto& [a, b, c, m, n, k] = product;
    if (m == 1) {  // gemm would first repack b, which takes longer than using it once
        const int rows = b.transposed ? n : k, columns = b.transposed ? k : n;
        gemv(CblasRowMajor, flag(!b.transposed), rows, columns, alpha, b.data, b.leading, a.data,
             a.transposed ? a.leading : 1, beta, c.data, 1);
    } else {
        gemm(CblasRowMajor, flag(a.transposed), flag(b.transposed), m, n, k, alpha, a.data,
             a.leading, b.data, b.leading, beta, c.data, c.leading);
    }
}

}  // namespace

void cpuGemm(const Gemm<float>& product, float alpha, float beta) {
    callBlas(product, alpha, beta, cblas_sgemv, cblas_sgemm);
}

void cpuGemm(const Gemm<double>& product, double alpha, double beta) {
    callBlas(product, alpha, beta, cblas_dgemv, cblas_dgemm);
}

#ifdef OPENBLAS_VERSION
std::string blasName() { return openblas_get_config(); }
void setBlasThreads(int count) { openblas_set_num_threads(count); }
#elif defined(TENSORF_MKL)
std::string blasName() {
    std::array<char, 256> name{};
    mkl_get_version_string(name.data(), int(name.size()) - 1);
    return name.data();
}
void setBlasThreads(int count) { mkl_set_num_threads(count); }
#else
std::string blasName() { return "CBLAS"; }
void setBlasThreads(int /*count*/) {}  // CBLAS has no call for it
#endif

}  // namespace tensorf::inline linked::detail
