// The GPU's side of ops.h: memory, the cuBLAS call, and the plain kernels.
//
// A kernel is the body of a loop. Where the CPU runs `for (i = 0; i < n; ++i) body(i)`, the GPU
// starts n threads, and each finds its own i. A launch only queues work on a stream and returns;
// work on one stream runs in order. Read main.cpp next.
#include "fast/cublas.cuh"
#include "fast/cuda.cuh"
#include "fast/gpu.h"
#include "ops.h"

namespace tensorf::inline linked::detail::gpu {

// ---- Is there a GPU? ----

const std::string& whyUnavailable() {
    static const std::string kReason = []() -> std::string {
        int count = 0, driver = 0;
        const cudaError_t status = cudaGetDeviceCount(&count);
        if (status == cudaSuccess && count > 0) return "";
        if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
            return "no NVIDIA driver is installed";
        return cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
    }();
    return kReason;
}

bool emulated() { return CUDART_VERSION == 0; }  // the emulator's <cuda_runtime.h> is no release

int currentDevice() {
    static const int kCount = [] {
        int count = 0;
        CHECKED(cudaGetDeviceCount(&count));
        return count;
    }();
    int device = 0;
    if (kCount > 1) CHECKED(cudaGetDevice(&device));  // every operation asks, several times
    return device;
}

// ---- Memory ----

Storage::Buffer allocate(Index bytes, Place place) {
    void* memory = nullptr;
    if (place == Place::Pinned) {
        CHECKED(cudaMallocHost(&memory, bytes));
        return {memory, [](void* freed) { CHECKED_CLEANUP(cudaFreeHost(freed)); }};
    }
    CHECKED(cudaMalloc(&memory, bytes));
    return {memory, [](void* freed) { CHECKED_CLEANUP(cudaFree(freed)); }};
}

/// CUDA tells from the two addresses which way the copy goes.
void copy(void* to, const void* from, Index bytes, Stream stream) {
    if (bytes > 0) CHECKED(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void setBytes(void* to, int value, Index bytes, Stream stream) {
    if (bytes > 0) CHECKED(cudaMemsetAsync(to, value, bytes, stream));
}

void wait(Stream stream) { CHECKED(cudaStreamSynchronize(stream)); }

// ---- The matrix product ----

namespace {

/// Threads with neighbouring numbers take neighbouring columns. The GPU runs 32 such threads, a
/// warp, together, and fetches neighbouring addresses for them in one go.
__global__ void matmulKernel(Matrix a, Matrix b, Matrix c, MatmulOptions options) {
    const Index columns = c.shape[1];
    for (Index item = firstItem(); item < c.shape[0] * columns; item += itemStep())
        plain::matmulAt(a, b, c, options, item / columns, item % columns);
}

}  // namespace

/// cuBLAS reads matrices by columns, so it sees each of ours transposed. Asking it for
/// cᵀ = bᵀ·aᵀ, with b first, leaves our c = a·b in memory, and nothing is moved.
void gemm(const Gemm<float>& product, const MatmulOptions& options) {
    const auto& [a, b, c, m, n, k] = product;
    const auto alpha = float(options.alpha), beta = float(options.beta);
    CHECKED(cublasGemmEx(cublasOn(options.stream, options.workspace), operation(b.transposed),
                         operation(a.transposed), n, m, k, &alpha, b.data, CUDA_R_32F, b.leading,
                         a.data, CUDA_R_32F, a.leading, &beta, c.data, CUDA_R_32F, c.leading,
                         computeType<float>(options.precision), CUBLAS_GEMM_DEFAULT));
}

void matmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    const Grid grid = threadPerItem(c.shape[0] * c.shape[1], options.stream);
    CHECKED(launch(matmulKernel, grid, a, b, c, options));
}

// ---- The rest of a network ----

namespace {

__global__ void biasAndActivateKernel(Matrix x, Vector bias, Matrix y, Activation activation) {
    const Index width = x.shape[1];
    for (Index item = firstItem(); item < x.shape[0] * width; item += itemStep())
        plain::biasAndActivateAt(x, bias, y, activation, item / width, item % width);
}

/// Here an output depends on its whole row, so threads must cooperate: a warp takes a row.
/// acrossWarp, in fast/cuda.cuh, combines one value from each of its lanes.
__global__ void softmaxKernel(Matrix x, Matrix y) {
    const Index lane = laneOfThread(), width = x.shape[1];
    for (Index row = firstItem() / kWarpSize; row < x.shape[0]; row += itemStep() / kWarpSize) {
        float largest = -INFINITY, sum = 0;
        for (Index i = lane; i < width; i += kWarpSize) largest = fmaxf(largest, x(row, i));
        largest = acrossWarp(largest, [](float a, float b) { return fmaxf(a, b); });
        for (Index i = lane; i < width; i += kWarpSize)
            sum += y(row, i) = expf(x(row, i) - largest);
        sum = acrossWarp(sum, [](float a, float b) { return a + b; });
        for (Index i = lane; i < width; i += kWarpSize) y(row, i) /= sum;
    }
}

__global__ void argmaxKernel(Matrix x, View<Index, 1> labels) {
    for (Index row = firstItem(); row < x.shape[0]; row += itemStep())
        labels(row) = plain::argmaxOf(x, row);
}

}  // namespace

void biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation, Stream stream) {
    const Grid grid = threadPerItem(x.shape[0] * x.shape[1], stream);
    CHECKED(launch(biasAndActivateKernel, grid, x, bias, y, activation));
}

void softmax(Matrix x, Matrix y, Stream stream) {
    CHECKED(launch(softmaxKernel, threadPerItem(x.shape[0] * kWarpSize, stream), x, y));
}

void argmax(Matrix x, View<Index, 1> labels, Stream stream) {
    CHECKED(launch(argmaxKernel, threadPerItem(x.shape[0], stream), x, labels));
}

// ---- The radio telescope ----

namespace {

/// A thread for each (channel, i, j). Those above the diagonal, nearly half, have nothing to do.
template <class T>
__global__ void correlateKernel(Samples<T> x, Results c) {
    const Index channels = x.shape[1], inputs = x.shape[2];
    for (Index item = firstItem(); item < channels * inputs * inputs; item += itemStep()) {
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i >= j) plain::correlateAt(x, c, channel, i, j);
    }
}

/// A thread for each (channel, beam, time).
template <class T>
__global__ void beamformKernel(Weights w, Samples<T> x, Results y) {
    const Index times = x.shape[0];
    for (Index item = firstItem(); item < x.shape[1] * w.beams * times; item += itemStep())
        plain::beamformAt(w, x, y, item / times / w.beams, item / times % w.beams, item % times);
}

}  // namespace

void correlate(const AnySamples& samples, const Results& c, Stream stream) {
    const auto run = [&]<class T>(Samples<T> x) {
        const Grid grid = threadPerItem(x.shape[1] * x.shape[2] * x.shape[2], stream);
        CHECKED(launch(correlateKernel<T>, grid, x, c));
    };
    std::visit(run, samples);
}

void beamform(const Weights& w, const AnySamples& samples, const Results& y, Stream stream) {
    const auto run = [&]<class T>(Samples<T> x) {
        const Grid grid = threadPerItem(x.shape[1] * w.beams * x.shape[0], stream);
        CHECKED(launch(beamformKernel<T>, grid, w, x, y));
    };
    std::visit(run, samples);
}

}  // namespace tensorf::inline linked::detail::gpu
