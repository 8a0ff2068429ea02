// The everyday calls of cuBLAS. Each one describes its operands, and hands them to one of the five
// functions that do the work (cublas.cpp).
#pragma once

#include "cuComplex.h"
#include "cuda_fp16.h"

using cublasHandle_t = struct cublasContext*;
#define CUBLAS_API_H_  // programs such as NVIDIA's samples test for it

enum cublasStatus_t {
    CUBLAS_STATUS_SUCCESS = 0,
    CUBLAS_STATUS_NOT_INITIALIZED = 1,
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_STATUS_INVALID_VALUE = 7,
    CUBLAS_STATUS_ARCH_MISMATCH = 8,
    CUBLAS_STATUS_MAPPING_ERROR = 11,
    CUBLAS_STATUS_EXECUTION_FAILED = 13,
    CUBLAS_STATUS_INTERNAL_ERROR = 14,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_STATUS_LICENSE_ERROR = 16,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasSideMode_t { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT };
enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER };
enum cublasDiagType_t { CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cudaDataType {
    CUDA_R_32F,
    CUDA_R_64F,
    CUDA_R_16F,
    CUDA_R_8I,
    CUDA_R_32I = 10,
    CUDA_R_16BF = 14
};
using cudaDataType_t = cudaDataType;

// Here these choose only the type of alpha and beta. No product takes a short cut in precision.
enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F = 64,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC = 69,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32I = 72,
    CUBLAS_COMPUTE_32F_FAST_16F = 74,
    CUBLAS_COMPUTE_32F_FAST_16BF = 75,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
};
enum cublasGemmAlgo_t {
    CUBLAS_GEMM_DEFAULT = -1,
    CUBLAS_GEMM_DFALT = -1,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99,
    CUBLAS_GEMM_DFALT_TENSOR_OP = 99
};
enum cublasMath_t {
    CUBLAS_DEFAULT_MATH,
    CUBLAS_TENSOR_OP_MATH,
    CUBLAS_PEDANTIC_MATH,
    CUBLAS_TF32_TENSOR_OP_MATH,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
};

const char* cublasGetStatusName(cublasStatus_t status);
const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream);
cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode);
cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode);
inline cublasStatus_t cublasSetWorkspace(cublasHandle_t, void*, std::size_t) { return {}; }

namespace tensorf::inline linked::detail::emulator::blas {

/// A matrix as a product sees it. It is stored by columns, or with CUBLAS_OP_T by rows, each
/// `leading` elements after the one before. A vector is one row, and its increment is `leading`.
struct Matrix {
    const void* data;
    cudaDataType type;
    int rows, columns, leading;
    cublasOperation_t op = CUBLAS_OP_N;
    long long step = 0;   // in elements, to the next matrix of a batch
    bool listed = false;  // `data` points to a list of the batch's addresses instead
    bool isVector = false;
};

inline Matrix vector(const void* data, cudaDataType type, int n, int increment) {
    return {data, type, 1, n, increment, CUBLAS_OP_N, 0, false, true};
}

inline Matrix transposed(Matrix x) {
    std::swap(x.rows, x.columns);
    return x.op = x.op == CUBLAS_OP_N ? CUBLAS_OP_T : CUBLAS_OP_N, x;
}

/// alpha or beta: the caller's, or if there is no address, a constant.
struct Scalar {
    const void* address;
    cudaDataType type;
    double constant = NAN;
};
constexpr Scalar kZero{nullptr, CUDA_R_64F, 0}, kOne{nullptr, CUDA_R_64F, 1};

/// Old programs give a type of data where new ones give a type of computation.
struct ScalarType {
    cudaDataType type;
    ScalarType(cudaDataType given) : type(given) {}
    ScalarType(cublasComputeType_t compute);
};

enum class Reduction { Dot, Length, SumOfSizes, PlaceOfLargest, PlaceOfSmallest };

struct Call {
    cublasHandle_t handle;
    const char* name;

    /// c = alpha·a·b + beta·c, for each of a batch. `start` takes the place of the last c.
    cublasStatus_t multiply(Scalar alpha, Matrix a, Matrix b, Scalar beta, Matrix c, int count = 1,
                            const Matrix* start = nullptr) const;
    /// c = alpha·a + beta·b
    cublasStatus_t add(Scalar alpha, Matrix a, Scalar beta, Matrix b, Matrix c) const;
    /// b becomes the x of a·x = alpha·b, or of x·a, where a is triangular.
    cublasStatus_t solve(cublasSideMode_t side, cublasFillMode_t fill, cublasDiagType_t diagonal,
                         Scalar alpha, Matrix a, Matrix b) const;
    cublasStatus_t reduce(Reduction how, Matrix x, Matrix y, void* result) const;
    cublasStatus_t swap(Matrix x, Matrix y) const;
};

}  // namespace tensorf::inline linked::detail::emulator::blas

// ---- Copies. "Set" is to the device, and "Get" from it ----

#define BLAS_COPIES(way)                                                                          \
    cublasStatus_t cublas##way##Matrix(int rows, int columns, int size, const void* from,         \
                                       int ldFrom, void* to, int ldTo);                           \
    cublasStatus_t cublas##way##MatrixAsync(int rows, int columns, int size, const void* from,    \
                                            int ldFrom, void* to, int ldTo, cudaStream_t stream); \
    inline cublasStatus_t cublas##way##Vector(int n, int size, const void* x, int incx, void* y,  \
                                              int incy) {                                         \
        return cublas##way##Matrix(1, n, size, x, incx, y, incy);                                 \
    }                                                                                             \
    inline cublasStatus_t cublas##way##VectorAsync(int n, int size, const void* x, int incx,      \
                                                   void* y, int incy, cudaStream_t stream) {      \
        return cublas##way##MatrixAsync(1, n, size, x, incx, y, incy, stream);                    \
    }
BLAS_COPIES(Set)
BLAS_COPIES(Get)
#undef BLAS_COPIES

// ---- Arithmetic, with S for float, D for double and H for __half ----

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BLAS_CALL(name, parameters, ...)                  \
    inline cublasStatus_t name parameters {               \
        namespace blas = tensorf::detail::emulator::blas; \
        return blas::Call{handle, #name}.__VA_ARGS__;     \
    }
#define BLAS_SHAPE cublasHandle_t handle, cublasOperation_t opA, cublasOperation_t opB, int m, int n
#define BLAS_X(type) blas::vector(x, type, n, incx)
#define BLAS_Y(type) blas::vector(y, type, n, incy)

// clang-format off
#define BLAS_VECTORS(S, s, T, type)                                                                \
    BLAS_CALL(cublas##S##axpy,                                                                     \
         (cublasHandle_t handle, int n, const T* alpha, const T* x, int incx, T* y, int incy),     \
         add({alpha, type}, BLAS_X(type), blas::kOne, BLAS_Y(type), BLAS_Y(type)))                 \
    BLAS_CALL(cublas##S##scal, (cublasHandle_t handle, int n, const T* alpha, T* x, int incx),     \
         add({alpha, type}, BLAS_X(type), blas::kZero, BLAS_X(type), BLAS_X(type)))                \
    BLAS_CALL(cublas##S##copy,                                                                     \
         (cublasHandle_t handle, int n, const T* x, int incx, T* y, int incy),                     \
         add(blas::kOne, BLAS_X(type), blas::kZero, BLAS_Y(type), BLAS_Y(type)))                   \
    BLAS_CALL(cublas##S##swap, (cublasHandle_t handle, int n, T* x, int incx, T* y, int incy),     \
         swap(BLAS_X(type), BLAS_Y(type)))                                                         \
    BLAS_CALL(cublas##S##dot,                                                                      \
         (cublasHandle_t handle, int n, const T* x, int incx, const T* y, int incy, T* result),    \
         reduce(blas::Reduction::Dot, BLAS_X(type), BLAS_Y(type), result))                         \
    BLAS_CALL(cublas##S##nrm2, (cublasHandle_t handle, int n, const T* x, int incx, T* result),    \
         reduce(blas::Reduction::Length, BLAS_X(type), BLAS_X(type), result))                      \
    BLAS_CALL(cublas##S##asum, (cublasHandle_t handle, int n, const T* x, int incx, T* result),    \
         reduce(blas::Reduction::SumOfSizes, BLAS_X(type), BLAS_X(type), result))                  \
    BLAS_CALL(cublasI##s##amax, (cublasHandle_t handle, int n, const T* x, int incx, int* result), \
         reduce(blas::Reduction::PlaceOfLargest, BLAS_X(type), BLAS_X(type), result))              \
    BLAS_CALL(cublasI##s##amin, (cublasHandle_t handle, int n, const T* x, int incx, int* result), \
         reduce(blas::Reduction::PlaceOfSmallest, BLAS_X(type), BLAS_X(type), result))             \
    BLAS_CALL(cublas##S##gemv,                                                                     \
         (cublasHandle_t handle, cublasOperation_t op, int m, int n, const T* alpha, const T* a,   \
          int lda, const T* x, int incx, const T* beta, T* y, int incy),                           \
         multiply({alpha, type}, blas::vector(x, type, op ? m : n, incx),                          \
                  blas::transposed({a, type, op ? n : m, op ? m : n, lda, op}), {beta, type},      \
                  blas::vector(y, type, op ? n : m, incy)))                                        \
    BLAS_CALL(cublas##S##ger,                                                                      \
         (cublasHandle_t handle, int m, int n, const T* alpha, const T* x, int incx, const T* y,   \
          int incy, T* a, int lda),                                                                \
         multiply({alpha, type}, blas::transposed(blas::vector(x, type, m, incx)), BLAS_Y(type),   \
                  blas::kOne, {a, type, m, n, lda}))                                               \
    BLAS_CALL(cublas##S##trsm,                                                                     \
         (cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,                     \
          cublasOperation_t op, cublasDiagType_t diagonal, int m, int n, const T* alpha,           \
          const T* a, int lda, T* b, int ldb),                                                     \
         solve(side, fill, diagonal, {alpha, type},                                                \
               {a, type, side ? n : m, side ? n : m, lda, op}, {b, type, m, n, ldb}))              \
    BLAS_CALL(cublas##S##geam,                                                                     \
         (BLAS_SHAPE, const T* alpha, const T* a, int lda, const T* beta, const T* b, int ldb,     \
          T* c, int ldc),                                                                          \
         add({alpha, type}, {a, type, m, n, lda, opA}, {beta, type}, {b, type, m, n, ldb, opB},    \
             {c, type, m, n, ldc}))

#define BLAS_PRODUCTS(S, T, type)                                                                  \
    BLAS_CALL(cublas##S##gemm,                                                                     \
         (BLAS_SHAPE, int k, const T* alpha, const T* a, int lda, const T* b, int ldb,             \
          const T* beta, T* c, int ldc),                                                           \
         multiply({alpha, type}, {a, type, m, k, lda, opA}, {b, type, k, n, ldb, opB},             \
                  {beta, type}, {c, type, m, n, ldc}))                                             \
    BLAS_CALL(cublas##S##gemmStridedBatched,                                                       \
         (BLAS_SHAPE, int k, const T* alpha, const T* a, int lda, long long stepA, const T* b,     \
          int ldb, long long stepB, const T* beta, T* c, int ldc, long long stepC, int count),     \
         multiply({alpha, type}, {a, type, m, k, lda, opA, stepA},                                 \
                  {b, type, k, n, ldb, opB, stepB}, {beta, type},                                  \
                  {c, type, m, n, ldc, CUBLAS_OP_N, stepC}, count))                                \
    BLAS_CALL(cublas##S##gemmBatched,                                                              \
         (BLAS_SHAPE, int k, const T* alpha, const T* const* a, int lda, const T* const* b,        \
          int ldb, const T* beta, T* const* c, int ldc, int count),                                \
         multiply({alpha, type}, {a, type, m, k, lda, opA, 0, true},                               \
                  {b, type, k, n, ldb, opB, 0, true}, {beta, type},                                \
                  {c, type, m, n, ldc, CUBLAS_OP_N, 0, true}, count))

BLAS_VECTORS(S, s, float, CUDA_R_32F)
BLAS_VECTORS(D, d, double, CUDA_R_64F)
BLAS_PRODUCTS(S, float, CUDA_R_32F)
BLAS_PRODUCTS(D, double, CUDA_R_64F)
BLAS_PRODUCTS(H, __half, CUDA_R_16F)

BLAS_CALL(cublasSgemmEx,
     (BLAS_SHAPE, int k, const float* alpha, const void* a, cudaDataType typeA, int lda,
      const void* b, cudaDataType typeB, int ldb, const float* beta, void* c, cudaDataType typeC,
      int ldc),
     multiply({alpha, CUDA_R_32F}, {a, typeA, m, k, lda, opA}, {b, typeB, k, n, ldb, opB},
              {beta, CUDA_R_32F}, {c, typeC, m, n, ldc}))
BLAS_CALL(cublasGemmEx,
     (BLAS_SHAPE, int k, const void* alpha, const void* a, cudaDataType typeA, int lda,
      const void* b, cudaDataType typeB, int ldb, const void* beta, void* c, cudaDataType typeC,
      int ldc, tensorf::detail::emulator::blas::ScalarType compute, cublasGemmAlgo_t),
     multiply({alpha, compute.type}, {a, typeA, m, k, lda, opA}, {b, typeB, k, n, ldb, opB},
              {beta, compute.type}, {c, typeC, m, n, ldc}))
BLAS_CALL(cublasGemmStridedBatchedEx,
     (BLAS_SHAPE, int k, const void* alpha, const void* a, cudaDataType typeA, int lda,
      long long stepA, const void* b, cudaDataType typeB, int ldb, long long stepB, const void* beta,
      void* c, cudaDataType typeC, int ldc, long long stepC, int count,
      tensorf::detail::emulator::blas::ScalarType compute, cublasGemmAlgo_t),
     multiply({alpha, compute.type}, {a, typeA, m, k, lda, opA, stepA},
              {b, typeB, k, n, ldb, opB, stepB}, {beta, compute.type},
              {c, typeC, m, n, ldc, CUBLAS_OP_N, stepC}, count))
BLAS_CALL(cublasGemmBatchedEx,
     (BLAS_SHAPE, int k, const void* alpha, const void* const* a, cudaDataType typeA, int lda,
      const void* const* b, cudaDataType typeB, int ldb, const void* beta, void* const* c,
      cudaDataType typeC, int ldc, int count,
      tensorf::detail::emulator::blas::ScalarType compute, cublasGemmAlgo_t),
     multiply({alpha, compute.type}, {a, typeA, m, k, lda, opA, 0, true},
              {b, typeB, k, n, ldb, opB, 0, true}, {beta, compute.type},
              {c, typeC, m, n, ldc, CUBLAS_OP_N, 0, true}, count))
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

#undef BLAS_PRODUCTS
#undef BLAS_VECTORS
#undef BLAS_Y
#undef BLAS_X
#undef BLAS_SHAPE
#undef BLAS_CALL
