// Describing a layer to cuBLASLt, which can add the bias and apply the activation (its
// "epilogue") while the product is still in registers.
#pragma once

#include <cublasLt.h>

#include <vector>

#include "fast/blas.h"
#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

inline cublasLtHandle_t cublasLt() {
    auto& lt = perThreadAndDevice<Owned<cublasLtHandle_t, cublasLtDestroy>>();
    if (lt == nullptr) CHECKED(cublasLtCreate(&lt.handle));
    return lt;
}

/// The largest power of two, up to the 256 that cuBLASLt assumes, that divides an address.
inline std::uint32_t alignmentOf(const void* pointer) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 256;
    return std::uint32_t(address & -address);
}

/// nvcc 13.0 crashes on a std::vector of cuBLASLt's own struct, which has no name.
struct LtAlgorithm {
    cublasLtMatmulAlgo_t choice;
};

constexpr int kMostLtAlgorithms = 16;

/// c = activation(a·b + bias), for one shape. As in kernels.cu, cuBLAS is asked for cᵀ = bᵀ·aᵀ.
class LtLayer {
public:
    LtLayer(const Gemm& product, Activation activation, Precision precision) {
        const auto& [a, b, c, m, n, k] = product;
        CHECKED(cublasLtMatmulDescCreate(&operation_.handle, computeType(precision), CUDA_R_32F));
        set(CUBLASLT_MATMUL_DESC_TRANSA, operation(b.transposed));
        set(CUBLASLT_MATMUL_DESC_TRANSB, operation(a.transposed));
        set(CUBLASLT_MATMUL_DESC_EPILOGUE,
            activation == Activation::Relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
        describe(a_, a, m, k);
        describe(b_, b, k, n);
        describe(c_, c, m, n);
    }

    /// Up to `most` algorithms for operands aligned like these, best first by cuBLASLt's guess.
    std::vector<LtAlgorithm> algorithms(const Gemm& product, const float* bias,
                                        std::uint64_t workspaceBytes, int most) {
        Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
        CHECKED(cublasLtMatmulPreferenceCreate(&preference.handle));
        const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
            CHECKED(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
        };
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspaceBytes);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(product.b.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(product.a.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(product.c.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(product.c.data));
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

        cublasLtMatmulHeuristicResult_t results[kMostLtAlgorithms];
        int count = 0;
        const cublasStatus_t heuristic = cublasLtMatmulAlgoGetHeuristic(
            cublasLt(), operation_, b_, a_, c_, c_, preference, most, results, &count);
        if (heuristic == CUBLAS_STATUS_NOT_SUPPORTED) return {};
        check(heuristic, "cublasLtMatmulAlgoGetHeuristic", __FILE__, __LINE__);
        std::vector<LtAlgorithm> found;
        for (const auto& result : std::span(results).first(count))
            if (result.state == CUBLAS_STATUS_SUCCESS) found.push_back({result.algo});
        return found;
    }

    void run(const Gemm& product, const float* bias, const LtAlgorithm& algorithm,
             std::span<std::byte> workspace, Stream stream) {
        const float one = 1, zero = 0;
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
        CHECKED(cublasLtMatmul(cublasLt(), operation_, &one, product.b.data, b_, product.a.data, a_,
                               &zero, product.c.data, c_, product.c.data, c_, &algorithm.choice,
                               workspace.data(), workspace.size(), stream));
    }

private:
    using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    static void describe(Layout& layout, const BlasMatrix& matrix, int rows, int columns) {
        if (!matrix.transposed) std::swap(rows, columns);  // our rows are its columns
        CHECKED(
            cublasLtMatrixLayoutCreate(&layout.handle, CUDA_R_32F, rows, columns, matrix.leading));
    }

    template <class Value>
    void set(cublasLtMatmulDescAttributes_t name, Value value) {
        CHECKED(cublasLtMatmulDescSetAttribute(operation_, name, &value, sizeof value));
    }

    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
    Layout a_, b_, c_;
};

}  // namespace tensorf::inline linked::detail::gpu
