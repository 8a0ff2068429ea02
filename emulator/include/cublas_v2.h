// The calls of cuBLAS that the engine makes. The host's BLAS does their work (cublas.cpp).
#pragma once

#include "cuda_runtime.h"

using cublasHandle_t = struct cublasContext*;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cudaDataType { CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF };
enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F,
    CUBLAS_COMPUTE_32F,
    CUBLAS_COMPUTE_32F_FAST_16F,
    CUBLAS_COMPUTE_32F_FAST_TF32,
    CUBLAS_COMPUTE_64F,
};
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT };
enum cublasMath_t { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION };

const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
inline cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return {}; }
inline cublasStatus_t cublasSetWorkspace(cublasHandle_t, void*, std::size_t) { return {}; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t opA,
                                          cublasOperation_t opB, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType type,
                                          int lda, long long stepA, const void* b, cudaDataType,
                                          int ldb, long long stepB, const void* beta, void* c,
                                          cudaDataType, int ldc, long long stepC, int count,
                                          cublasComputeType_t compute, cublasGemmAlgo_t);

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t opA,
                                   cublasOperation_t opB, int m, int n, int k, const void* alpha,
                                   const void* const* a, cudaDataType type, int lda,
                                   const void* const* b, cudaDataType, int ldb, const void* beta,
                                   void* const* c, cudaDataType, int ldc, int count,
                                   cublasComputeType_t compute, cublasGemmAlgo_t);

inline cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t opA,
                                   cublasOperation_t opB, int m, int n, int k, const void* alpha,
                                   const void* a, cudaDataType typeA, int lda, const void* b,
                                   cudaDataType typeB, int ldb, const void* beta, void* c,
                                   cudaDataType typeC, int ldc, cublasComputeType_t compute,
                                   cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, opA, opB, m, n, k, alpha, a, typeA, lda, 0, b, typeB,
                                      ldb, 0, beta, c, typeC, ldc, 0, 1, compute, algorithm);
}
