// cuBLAS's products, done by the host's BLAS in the precision of the operands or better.
#include "emulator/include/cublas_v2.h"
#include "emulator/memory.h"
#include "fast/products.h"

struct cublasContext {
    cudaStream_t stream = nullptr;
};

namespace {

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::emulator;

/// What all the products of a call have in common. cuBLAS stores matrices by columns.
struct Product {
    cublasOperation_t opA, opB;
    int m, n, k, lda, ldb, ldc;
    cudaDataType type;
    double alpha, beta;

    template <class T>
    cudaError_t runAs(const void* a, const void* b, void* c) const {
        bool onDevice = true;
        const auto matrix = [&](const void* data, int rows, int columns, int leading, bool turned) {
            const View<T, 2> view{static_cast<T*>(const_cast<void*>(data)),
                                  {rows, columns},
                                  {turned ? leading : 1, turned ? 1 : leading}};
            const Address bytes = Address(&view(rows - 1, columns - 1) + 1) - Address(data);
            onDevice = onDevice && allocationNear(Address(data)).holds(Address(data), bytes);
            return view;
        };
        const Products<T> product{matrix(a, m, k, lda, opA == CUBLAS_OP_T),
                                  matrix(b, k, n, ldb, opB == CUBLAS_OP_T),
                                  matrix(c, m, n, ldc, false)};
        if (!onDevice)
            return refuse(cudaErrorInvalidValue, "a matrix is not wholly in one device allocation");
        cpuProducts(product, {.alpha = alpha, .beta = beta});
        return cudaSuccess;
    }

    cudaError_t run(const void* a, const void* b, void* c) const {
        if (type == CUDA_R_64F) return runAs<double>(a, b, c);
        if (type == CUDA_R_16F) return runAs<F16>(a, b, c);
        return type == CUDA_R_16BF ? runAs<Bf16>(a, b, c) : runAs<float>(a, b, c);
    }
};

double valueOf(const void* scalar, cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_64F) return *static_cast<const double*>(scalar);
    if (compute == CUBLAS_COMPUTE_16F) return *static_cast<const F16*>(scalar);
    return *static_cast<const float*>(scalar);
}

cublasStatus_t enqueueEach(cublasHandle_t handle, int count,
                           const std::function<cudaError_t(int)>& run) {
    const cudaError_t status = enqueue(handle->stream, cudaGraphNodeTypeKernel, [=] {
        for (int i = 0; i < count; ++i)
            if (const cudaError_t error = run(i)) return error;
        return cudaSuccess;
    });
    return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
    return cudaGetErrorString(status == CUBLAS_STATUS_SUCCESS ? cudaSuccess
                                                              : cudaErrorInvalidValue);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { return delete handle, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    return handle->stream = stream, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t opA,
                                          cublasOperation_t opB, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType type,
                                          int lda, long long stepA, const void* b, cudaDataType,
                                          int ldb, long long stepB, const void* beta, void* c,
                                          cudaDataType, int ldc, long long stepC, int count,
                                          cublasComputeType_t compute, cublasGemmAlgo_t) {
    const Product product{
        opA, opB, m, n, k, lda, ldb, ldc, type, valueOf(alpha, compute), valueOf(beta, compute)};
    const long long size = type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
    return enqueueEach(handle, count, [=](int i) {
        return product.run(static_cast<const char*>(a) + i * stepA * size,
                           static_cast<const char*>(b) + i * stepB * size,
                           static_cast<char*>(c) + i * stepC * size);
    });
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t opA,
                                   cublasOperation_t opB, int m, int n, int k, const void* alpha,
                                   const void* const* a, cudaDataType type, int lda,
                                   const void* const* b, cudaDataType, int ldb, const void* beta,
                                   void* const* c, cudaDataType, int ldc, int count,
                                   cublasComputeType_t compute, cublasGemmAlgo_t) {
    const Product product{
        opA, opB, m, n, k, lda, ldb, ldc, type, valueOf(alpha, compute), valueOf(beta, compute)};
    return enqueueEach(handle, count, [=](int i) { return product.run(a[i], b[i], c[i]); });
}
