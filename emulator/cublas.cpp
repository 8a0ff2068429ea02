// cuBLAS's products, done by the host's BLAS in the precision of the operands or better.
#include <cblas.h>

#include <vector>

#include "emulator/include/cublas_v2.h"
#include "emulator/include/cuda_fp16.h"
#include "emulator/runtime.h"

struct cublasContext {
    cudaStream_t stream = nullptr;
};

namespace {

using namespace tensorf::detail::emulator;

/// A matrix as it is stored: by columns, each `leading` elements after the one before.
template <class T>
struct Matrix {
    T* data;
    int rows, columns, leading;

    T& operator()(std::size_t row, std::size_t column) const {
        return data[column * leading + row];
    }

    bool isOnDevice() const {
        if (rows == 0 || columns == 0) return true;
        const Address bytes = Address(&(*this)(rows - 1, columns - 1) + 1) - Address(data);
        return allocationNear(Address(data)).holds(Address(data), bytes);
    }

    /// With no gaps between the columns.
    std::vector<float> asFloats() const {
        std::vector<float> values;
        values.reserve(std::size_t(rows) * columns);
        for (int column = 0; column < columns; ++column)
            for (int row = 0; row < rows; ++row) values.push_back((*this)(row, column));
        return values;
    }
};

/// What all the products of a call have in common.
struct Product {
    cublasOperation_t opA, opB;
    int m, n, k, lda, ldb, ldc;
    cudaDataType type, typeOfC;
    double alpha, beta;

    template <class T, class Out>
    void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<Out> c) const {
        const auto flag = [](auto op) { return op == CUBLAS_OP_T ? CblasTrans : CblasNoTrans; };
        if constexpr (std::is_same_v<T, double>) {
            cblas_dgemm(CblasColMajor, flag(opA), flag(opB), m, n, k, alpha, a.data, lda, b.data,
                        ldb, beta, c.data, ldc);
        } else if constexpr (std::is_same_v<T, float>) {
            cblas_sgemm(CblasColMajor, flag(opA), flag(opB), m, n, k, float(alpha), a.data, lda,
                        b.data, ldb, float(beta), c.data, ldc);
        } else {  // BLAS has no 16-bit types
            std::vector<float> sums = c.asFloats();
            cblas_sgemm(CblasColMajor, flag(opA), flag(opB), m, n, k, float(alpha),
                        a.asFloats().data(), max(a.rows, 1), b.asFloats().data(), max(b.rows, 1),
                        float(beta), sums.data(), max(m, 1));
            for (std::size_t i = 0; i < sums.size(); ++i) c(i % m, i / m) = sums[i];
        }
    }

    template <class T, class Out = T>
    cudaError_t runAs(const void* left, const void* right, void* out) const {
        Matrix<const T> a{static_cast<const T*>(left), m, k, lda};
        Matrix<const T> b{static_cast<const T*>(right), k, n, ldb};
        const Matrix<Out> c{static_cast<Out*>(out), m, n, ldc};
        if (opA == CUBLAS_OP_T) std::swap(a.rows, a.columns);
        if (opB == CUBLAS_OP_T) std::swap(b.rows, b.columns);
        if (lda < a.rows || ldb < b.rows || ldc < c.rows)
            return refuse(cudaErrorInvalidValue, "a leading dimension is shorter than a column");
        if (!a.isOnDevice() || !b.isOnDevice() || !c.isOnDevice())
            return refuse(cudaErrorInvalidValue, "a matrix is not wholly in one device allocation");
        multiply(a, b, c);
        return cudaSuccess;
    }

    cudaError_t run(const void* a, const void* b, void* c) const {
        if (type == CUDA_R_16F && typeOfC == CUDA_R_32F) return runAs<__half, float>(a, b, c);
        if (type == CUDA_R_16BF && typeOfC == CUDA_R_32F)
            return runAs<__nv_bfloat16, float>(a, b, c);
        if (type != typeOfC)
            return refuse(cudaErrorInvalidValue, "c must be of the factors' type, or float");
        if (type == CUDA_R_64F) return runAs<double>(a, b, c);
        if (type == CUDA_R_16F) return runAs<__half>(a, b, c);
        return type == CUDA_R_16BF ? runAs<__nv_bfloat16>(a, b, c) : runAs<float>(a, b, c);
    }
};

double valueOf(const void* scalar, cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_64F) return *static_cast<const double*>(scalar);
    if (compute == CUBLAS_COMPUTE_16F) return *static_cast<const __half*>(scalar);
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
                                          cudaDataType typeOfC, int ldc, long long stepC, int count,
                                          cublasComputeType_t compute, cublasGemmAlgo_t) {
    const Product product{opA,
                          opB,
                          m,
                          n,
                          k,
                          lda,
                          ldb,
                          ldc,
                          type,
                          typeOfC,
                          valueOf(alpha, compute),
                          valueOf(beta, compute)};
    const auto sizeOf = [](cudaDataType one) {
        return one == CUDA_R_64F ? 8 : one == CUDA_R_32F ? 4 : 2;
    };
    const long long size = sizeOf(type), sizeOfC = sizeOf(typeOfC);
    return enqueueEach(handle, count, [=](int i) {
        return product.run(static_cast<const char*>(a) + i * stepA * size,
                           static_cast<const char*>(b) + i * stepB * size,
                           static_cast<char*>(c) + i * stepC * sizeOfC);
    });
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t opA,
                                   cublasOperation_t opB, int m, int n, int k, const void* alpha,
                                   const void* const* a, cudaDataType type, int lda,
                                   const void* const* b, cudaDataType, int ldb, const void* beta,
                                   void* const* c, cudaDataType typeOfC, int ldc, int count,
                                   cublasComputeType_t compute, cublasGemmAlgo_t) {
    const Product product{opA,
                          opB,
                          m,
                          n,
                          k,
                          lda,
                          ldb,
                          ldc,
                          type,
                          typeOfC,
                          valueOf(alpha, compute),
                          valueOf(beta, compute)};
    return enqueueEach(handle, count, [=](int i) { return product.run(a[i], b[i], c[i]); });
}
