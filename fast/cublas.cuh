// Our types and options in cuBLAS's terms.
#pragma once

#include <cstring>

#include "fast/half.h"
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

template <class T>
constexpr cudaDataType dataType() {
    if (std::is_same_v<T, double>) return CUDA_R_64F;
    if (std::is_same_v<T, F16>) return CUDA_R_16F;
    return std::is_same_v<T, Bf16> ? CUDA_R_16BF : CUDA_R_32F;
}

/// Precision travels with each call, so no call leaves a mode behind for the next.
template <class T>
constexpr cublasComputeType_t computeType(Precision precision) {
    if (std::is_same_v<T, double>) return CUBLAS_COMPUTE_64F;
    if (std::is_same_v<T, F16> && precision == Precision::F16Sums) return CUBLAS_COMPUTE_16F;
    if (!std::is_same_v<T, float> || precision == Precision::F32) return CUBLAS_COMPUTE_32F;
    return precision == Precision::TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                        : CUBLAS_COMPUTE_32F_FAST_16F;
}

inline cublasOperation_t operation(bool transposed) {
    return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// alpha or beta, in the type that goes with the compute type.
struct Scalar {
    alignas(double) std::byte bytes[sizeof(double)] = {};
    cudaDataType type;

    Scalar(double value, cublasComputeType_t compute) {
        compute == CUBLAS_COMPUTE_64F   ? set(value)
        : compute == CUBLAS_COMPUTE_16F ? set(F16(value))
                                        : set(float(value));
    }

    template <class T>
    void set(T value) {
        std::memcpy(bytes, &value, sizeof value);
        type = dataType<T>();
    }
};

/// kernels.cu has the calling thread's handle.
cublasHandle_t cublasOn(Stream stream, std::span<std::byte> workspace);

}  // namespace tensorf::inline linked::detail::gpu
