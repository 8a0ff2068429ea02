// The CPU's matrix product, through plain CBLAS, so that any BLAS can stand in for OpenBLAS.
#include "fast/blas.h"

#include <cblas.h>

namespace tensorf::inline linked::detail {

namespace {

CBLAS_TRANSPOSE flag(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

}  // namespace

void cpuGemm(const Gemm& product, float alpha, float beta) {
    const auto& [a, b, c, m, n, k] = product;
    if (m == 1) {  // gemm would first repack b, which takes longer than using it once
        const int rows = b.transposed ? n : k, columns = b.transposed ? k : n;
        cblas_sgemv(CblasRowMajor, flag(!b.transposed), rows, columns, alpha, b.data, b.leading,
                    a.data, a.transposed ? a.leading : 1, beta, c.data, 1);
    } else {
        cblas_sgemm(CblasRowMajor, flag(a.transposed), flag(b.transposed), m, n, k, alpha, a.data,
                    a.leading, b.data, b.leading, beta, c.data, c.leading);
    }
}

#ifdef OPENBLAS_VERSION
std::string blasName() { return openblas_get_config(); }
void setBlasThreads(int count) { openblas_set_num_threads(count); }
#else
std::string blasName() { return "CBLAS"; }
void setBlasThreads(int /*count*/) {}  // CBLAS has no call for it
#endif

}  // namespace tensorf::inline linked::detail
