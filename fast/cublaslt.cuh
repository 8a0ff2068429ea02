// Describing a layer to cuBLASLt, which can add the bias and apply the activation (its
// "epilogue") while the product is still in registers.
#pragma once

#include <cublasLt.h>

#include <vector>

#include "fast/cublas.cuh"
#include "ops.h"

namespace tensorf::inline linked::detail::gpu {

inline cublasLtHandle_t cublasLt() {
    auto& lt = perThreadAndDevice<Owned<cublasLtHandle_t, cublasLtDestroy>>();
    if (lt == nullptr) CHECKED(cublasLtCreate(&lt.handle));
    return lt;
}

/// nvcc 13.0 crashes on a std::vector of cuBLASLt's own struct, which has no name.
struct LtAlgorithm {
    cublasLtMatmulAlgo_t choice;
};

constexpr int kMostLtAlgorithms = 16;

/// Nothing for an activation that cuBLASLt lacks, such as one that you have added.
inline std::optional<cublasLtEpilogue_t> epilogueOf(Activation activation) {
    if (activation == Activation::None) return CUBLASLT_EPILOGUE_BIAS;
    if (activation == Activation::Relu) return CUBLASLT_EPILOGUE_RELU_BIAS;
    if (activation == Activation::GeluTanh) return CUBLASLT_EPILOGUE_GELU_BIAS;
    return std::nullopt;
}

/// c = activation(alpha·a·b + beta·c + bias), for one shape. As in kernels.cu, cuBLAS is asked
/// for cᵀ = bᵀ·aᵀ.
template <class T>
class LtLayer {
public:
    LtLayer(const Gemm<T>& product, Activation activation, Precision precision)
        : compute_(computeType<T>(precision)) {
        const auto& [a, b, c, m, n, k] = product;
        CHECKED(cublasLtMatmulDescCreate(&operation_.handle, compute_, Scalar(0, compute_).type));
        set(CUBLASLT_MATMUL_DESC_TRANSA, operation(b.transposed));
        set(CUBLASLT_MATMUL_DESC_TRANSB, operation(a.transposed));
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(activation).value());
        describe(a_, a, m, k);
        describe(b_, b, k, n);
        describe(c_, c, m, n);
    }

    /// Up to `most` algorithms for operands aligned like these, best first by cuBLASLt's guess.
    std::vector<LtAlgorithm> algorithms(const Gemm<T>& product, const T* bias,
                                        std::uint64_t workspaceBytes, int most) {
        Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
        CHECKED(cublasLtMatmulPreferenceCreate(&preference.handle));
        const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
            CHECKED(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value));
        };
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspaceBytes);
        if (sizeof(T) == 2)  // the other schemes would round partial sums to 16 bits
            prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                   std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(product.b.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(product.a.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(product.c.data));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(product.c.data));
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

        cublasLtMatmulHeuristicResult_t results[kMostLtAlgorithms];
        int count = 0;
        const cublasStatus_t heuristic = cublasLtMatmulAlgoGetHeuristic(
            lt_, operation_, b_, a_, c_, c_, preference, most, results, &count);
        if (heuristic == CUBLAS_STATUS_NOT_SUPPORTED) return {};
        check(heuristic, "cublasLtMatmulAlgoGetHeuristic", __FILE__, __LINE__);
        std::vector<LtAlgorithm> found;
        for (const auto& result : std::span(results).first(count))
            if (result.state == CUBLAS_STATUS_SUCCESS) found.push_back({result.algo});
        return found;
    }

    void run(const Gemm<T>& product, const T* bias, const LtAlgorithm& algorithm,
             const MatmulOptions& options) {
        const Scalar alpha(options.alpha, compute_), beta(options.beta, compute_);
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
        CHECKED(cublasLtMatmul(lt_, operation_, alpha.bytes, product.b.data, b_, product.a.data, a_,
                               beta.bytes, product.c.data, c_, product.c.data, c_,
                               &algorithm.choice, options.workspace.data(),
                               options.workspace.size(), options.stream));
    }

private:
    using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    static void describe(Layout& layout, const BlasMatrix<T>& matrix, int rows, int columns) {
        if (!matrix.transposed) std::swap(rows, columns);  // our rows are its columns
        CHECKED(cublasLtMatrixLayoutCreate(&layout.handle, dataType<T>(), rows, columns,
                                           matrix.leading));
    }

    template <class Value>
    void set(cublasLtMatmulDescAttributes_t name, Value value) {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): the bias attribute is itself a pointer
        CHECKED(cublasLtMatmulDescSetAttribute(operation_, name, &value, sizeof value));
    }

    cublasLtHandle_t lt_ = cublasLt();
    cublasComputeType_t compute_;
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
    Layout a_, b_, c_;
};

}  // namespace tensorf::inline linked::detail::gpu
