// cuBLASXt's products, whose matrices may be anywhere. Here they are copied to the one device.
#pragma once

#include "cublas_v2.h"

using cublasXtHandle_t = cublasHandle_t;

inline cublasStatus_t cublasXtCreate(cublasXtHandle_t* handle) { return cublasCreate(handle); }
inline cublasStatus_t cublasXtDestroy(cublasXtHandle_t handle) { return cublasDestroy(handle); }
inline cublasStatus_t cublasXtSetBlockDim(cublasXtHandle_t, int) { return CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t cublasXtDeviceSelect(cublasXtHandle_t, int count, const int* devices) {
    return count == 1 && *devices == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

namespace tensorf::inline linked::detail::emulator::blas {

template <class T>
struct Uploaded {
    T* data = nullptr;

    Uploaded(const T* from, cublasOperation_t op, size_t rows, size_t columns, size_t leading) {
        if (op != CUBLAS_OP_N) std::swap(rows, columns);
        const size_t pitch = leading * sizeof(T);
        cudaMalloc(&data, columns * pitch);
        cudaMemcpy2D(data, pitch, from, pitch, rows * sizeof(T), columns, cudaMemcpyDefault);
    }
    Uploaded(const Uploaded&) = delete;
    ~Uploaded() { cudaFree(data); }
};

}  // namespace tensorf::inline linked::detail::emulator::blas

// NOLINTBEGIN(bugprone-macro-parentheses)
#define XT_GEMM(S, T)                                                                              \
    inline cublasStatus_t cublasXt##S##gemm(cublasXtHandle_t handle, cublasOperation_t opA,        \
                                            cublasOperation_t opB, size_t m, size_t n, size_t k,   \
                                            const T* alpha, const T* a, size_t lda, const T* b,    \
                                            size_t ldb, const T* beta, T* c, size_t ldc) {         \
        const tensorf::detail::emulator::blas::Uploaded<T> left(a, opA, m, k, lda),                \
            right(b, opB, k, n, ldb), sums(c, CUBLAS_OP_N, m, n, ldc);                             \
        const cublasStatus_t status = cublas##S##gemm(handle, opA, opB, m, n, k, alpha, left.data, \
                                                      lda, right.data, ldb, beta, sums.data, ldc); \
        cudaMemcpy2D(c, ldc * sizeof(T), sums.data, ldc * sizeof(T), m * sizeof(T), n,             \
                     cudaMemcpyDefault);                                                           \
        return status;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)
XT_GEMM(S, float)
XT_GEMM(D, double)
#undef XT_GEMM
