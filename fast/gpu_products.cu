// A batch of products on the GPU, in one call whatever its size. In order of preference:
//
//     the matrices lie at even steps        cuBLAS's strided call
//     they do not (two leading axes with    cuBLAS's call with arrays of pointers, which a small
//     a broadcast, or the cyclic form)      kernel writes, so that the CPU need not wait
//     BLAS cannot take the strides          a plain kernel
#include "fast/cublas.cuh"
#include "fast/gpu_kernels.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// A thread for each element of each c.
template <class T>
__global__ void productsKernel(const __grid_constant__ Products<T> all, SumOf<T> alpha,
                               SumOf<T> beta) {
    const Index rows = all.c.shape[0], columns = all.c.shape[1];
    for (Index item = firstItem(); item < all.batch.count * rows * columns; item += itemStep()) {
        const Index i = item / columns % rows, j = item % columns;
        const PerOperand offset = all.batch.offsets(item / columns / rows);
        SumOf<T> sum = 0;
        for (Index k = 0; k < all.a.shape[1]; ++k)
            sum += (&all.a(i, k))[offset[0]] * (&all.b(k, j))[offset[1]];
        T& out = (&all.c(i, j))[offset[2]];
        out = all.finish(beta == 0 ? alpha * sum : alpha * sum + beta * out, j);
    }
}

template <class T>
void runPlainKernel(const Products<T>& all, double alpha, double beta, Stream stream) {
    const Grid grid = threadPerItem(all.batch.count * all.c.shape[0] * all.c.shape[1], stream);
    CHECKED(launch(productsKernel<T>, grid, all, SumOf<T>(alpha), SumOf<T>(beta)));
}

///   pointers (3, count): to every a, every b and every c
template <class T>
__global__ void pointersKernel(const __grid_constant__ Products<T> all, void** pointers) {
    const Index count = all.batch.count;
    for (Index i = firstItem(); i < count; i += itemStep()) {
        const PerOperand offset = all.batch.offsets(i);
        pointers[i] = all.a.data + offset[0];
        pointers[count + i] = all.b.data + offset[1];
        pointers[2 * count + i] = all.c.data + offset[2];
    }
}

/// cuBLAS cannot see pointers that lie in device memory. It takes them to be aligned as well as
/// the sizes suggest, up to 16 bytes, and a kernel faults if they are not.
template <class T>
bool pointersAreAligned(const Gemm<T>& first, const Batch& batch) {
    const std::array matrices{first.a, first.b, first.c};
    for (int o = 0; o < 3; ++o) {
        std::uint32_t found = alignmentOf(matrices[o].data);
        for (const BatchAxis& axis : std::span(batch.axes).first(batch.rank))
            found = std::min(found, alignmentOf(axis.stride[o] * sizeof(T)));
        const std::uint32_t assumed = std::max(alignmentOf(matrices[o].leading * sizeof(T)),
                                               alignmentOf(first.k * sizeof(T)));
        if (found < std::min(assumed, 16U)) return false;
    }
    return true;
}

/// The same products as cᵀ = bᵀ·aᵀ.
template <class T>
Products<T> mirrored(Products<T> all) {
    std::swap(all.a, all.b);
    all.a = transposed(all.a), all.b = transposed(all.b), all.c = transposed(all.c);
    for (BatchAxis& axis : all.batch.axes) {
        std::swap(axis.length[0], axis.length[1]);
        std::swap(axis.stride[0], axis.stride[1]);
    }
    return all;
}

/// Returns false if cuBLAS cannot take the views. As in kernels.cu, b goes first.
template <class T>
bool runOnCublas(const Products<T>& all, MatmulOptions options) {
    if (leadingDimension(all.c) == 0)
        return leadingDimension(transposed(all.c)) != 0 && runOnCublas(mirrored(all), options);
    const std::optional<Gemm<T>> first = asGemm(all.a, all.b, all.c);
    if (!first) return false;
    const auto& [a, b, c, m, n, k] = *first;
    const cublasComputeType_t compute = computeType<T>(options.precision);
    const Scalar alpha(options.alpha, compute), beta(options.beta, compute);
    const cudaDataType type = dataType<T>();
    const int count = int(all.batch.count);

    if (count == 1) {
        CHECKED(cublasGemmEx(cublasOn(options.stream, options.workspace), operation(b.transposed),
                             operation(a.transposed), n, m, k, alpha.bytes, b.data, type, b.leading,
                             a.data, type, a.leading, beta.bytes, c.data, type, c.leading, compute,
                             CUBLAS_GEMM_DEFAULT));
        return true;
    }
    if (const std::optional<PerOperand> step = all.batch.evenSteps()) {
        CHECKED(cublasGemmStridedBatchedEx(
            cublasOn(options.stream, options.workspace), operation(b.transposed),
            operation(a.transposed), n, m, k, alpha.bytes, b.data, type, b.leading, (*step)[1],
            a.data, type, a.leading, (*step)[0], beta.bytes, c.data, type, c.leading, (*step)[2],
            count, compute, CUBLAS_GEMM_DEFAULT));
        return true;
    }
    if (!pointersAreAligned(*first, all.batch)) return false;
    const Scratch scratch(3 * sizeof(void*) * count, options);
    void** pointers = static_cast<void**>(scratch.data());
    CHECKED(launch(pointersKernel<T>, threadPerItem(count, options.stream), all, pointers));
    CHECKED(cublasGemmBatchedEx(cublasOn(options.stream, options.workspace),
                                operation(b.transposed), operation(a.transposed), n, m, k,
                                alpha.bytes, pointers + count, type, b.leading, pointers, type,
                                a.leading, beta.bytes, pointers + Index{2} * count, type, c.leading,
                                count, compute, CUBLAS_GEMM_DEFAULT));
    return true;
}

template <class T>
void run(const Products<T>& all, const MatmulOptions& options) {
    if constexpr (!kEmulated)
        if (all.hasEpilogue() && fusedAffine(all, options)) return;
    // Between a product and an epilogue in a second pass, F16 could overflow.
    const bool mayUseCublas = !all.hasEpilogue() || !std::is_same_v<T, F16>;
    if (!mayUseCublas || !runOnCublas(all, options))
        return runPlainKernel(all, options.alpha, options.beta, options.stream);
    if (!all.hasEpilogue()) return;
    Products<T> epilogue = all;
    epilogue.a.shape[1] = 0;  // an empty sum, added to c
    runPlainKernel(epilogue, 0, 1, options.stream);
}

}  // namespace

void products(const AnyProducts& products, const MatmulOptions& options) {
    std::visit([&](const auto& all) { run(all, options); }, products);
}

}  // namespace tensorf::inline linked::detail::gpu
