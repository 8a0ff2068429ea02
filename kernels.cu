// The GPU's side of tensor.h and ops.h: its memory, the call of cuBLAS, and the plain kernels.
//
// A kernel is the body of a loop. Where the CPU runs `for (i = 0; i < n; ++i) body(i)`, the GPU
// starts n threads, in blocks, and each finds its own i. A __global__ function is such a body, and
// a __device__ function one that it may call. The CPU launches it with
//
//     kernel<<<blocks, threads in each, bytes of memory that they share, stream>>>(arguments);
//
// which only queues the work and returns. Work on one stream runs in order. Read main.cpp next.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include "models/mlp.h"

/// Throws an Error that names the call, the file and the line, if a CUDA or cuBLAS call fails.
#define CHECKED(call) require((call), #call, __LINE__)

namespace tensorf::inline linked::detail::gpu {

namespace {

void require(cudaError_t status, const char* call, int line) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // forgets it, or the next check would find this error again
    fail(__FILE__, ":", line, ": ", call, " failed: ", cudaGetErrorString(status));
}

void require(cublasStatus_t status, const char* call, int line) {
    if (status != CUBLAS_STATUS_SUCCESS)
        fail(__FILE__, ":", line, ": ", call, " failed: ", cublasGetStatusString(status));
}

// ---- Is there a GPU? ----

bool started = false;  // until this file's globals are made, CUDA knows none of its kernels
__global__ void emptyKernel() {}

std::string findObstacle() {
    int count = 0, driver = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess) status = cudaFree(nullptr);  // frees nothing, but starts the GPU
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return "no NVIDIA driver is installed";
    if (status != cudaSuccess) return cudaGetErrorString(status);
    cudaFuncAttributes code{};
    if (!started || cudaFuncGetAttributes(&code, emptyKernel) == cudaSuccess) return "";
    return std::string("this build has no code that this GPU can load (") +
           cudaGetErrorString(cudaGetLastError()) + "); build it again on this machine";
}

const std::string& whyUnavailable() {
    static const std::string& kReason = *new std::string(findObstacle());  // for use after main too
    return kReason;
}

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

Buffer allocate(Index bytes, Place place) {
    void* memory = nullptr;
    if (place == Place::Pinned) {
        CHECKED(cudaMallocHost(&memory, bytes));
        return {memory, cudaFreeHost};
    }
    CHECKED(cudaMalloc(&memory, bytes));
    return {memory, cudaFree};
}

void setBytes(void* to, int value, Index bytes, Stream stream) {
    if (bytes > 0) CHECKED(cudaMemsetAsync(to, value, bytes, stream));
}

/// To the device, from it or within it: CUDA tells from the two addresses.
void copy(void* to, const void* from, Index bytes, Stream stream) {
    if (bytes > 0) CHECKED(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void wait(Stream stream) { CHECKED(cudaStreamSynchronize(stream)); }

}  // namespace

// ---- cuBLAS ----

/// The calling thread's handle, which takes milliseconds to make, set up for one call.
cublasHandle_t cublasOn(Stream stream, std::span<std::byte> workspace) {
    constexpr std::size_t kAlignment = 256, kLeastBytes = 16 << 10;  // of a workspace
    struct Cublas {
        std::shared_ptr<cublasContext> owner;
        Stream stream = nullptr;
        std::span<std::byte> workspace;
    };
    Cublas& cublas = perThread<Cublas>(currentDevice());
    cublasHandle_t handle = cublas.owner.get();
    if (handle == nullptr) {
        CHECKED(cublasCreate(&handle));
        cublas.owner = {handle, cublasDestroy};
        // Otherwise it may round the parts of a long sum to a 16-bit output's type.
        CHECKED(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    }
    void* start = workspace.data();
    std::size_t bytes = workspace.size();
    if (stream == cublas.stream && start == cublas.workspace.data() &&
        bytes == cublas.workspace.size())
        return handle;
    CHECKED(cublasSetStream(handle, stream));  // this also forgets the last workspace
    if (std::align(kAlignment, kLeastBytes, start, bytes) != nullptr)
        CHECKED(cublasSetWorkspace(handle, start, bytes));
    cublas.stream = stream, cublas.workspace = workspace;
    return handle;
}

namespace {

/// cuBLAS reads matrices by columns, so it sees each of ours transposed. Asking it for
/// cᵀ = bᵀ·aᵀ, with b first, leaves our c = a·b in memory, and nothing is moved.
bool cublasMatmul(Matrix left, Matrix right, Matrix out, const MatmulOptions& options) {
    const std::optional<Gemm<float>> product = asGemm(left, right, out);
    if (!product) return false;
    const auto& [a, b, c, m, n, k] = *product;
    const auto alpha = float(options.alpha), beta = float(options.beta);
    const cublasComputeType_t compute = options.precision == Precision::F32 ? CUBLAS_COMPUTE_32F
                                        : options.precision == Precision::TF32
                                            ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F_FAST_16F;
    CHECKED(cublasGemmEx(cublasOn(options.stream, options.workspace),
                         b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                         a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, n, m, k, &alpha, b.data,
                         CUDA_R_32F, b.leading, a.data, CUDA_R_32F, a.leading, &beta, c.data,
                         CUDA_R_32F, c.leading, compute, CUBLAS_GEMM_DEFAULT));
    return true;
}

// ---- The plain kernels ----

constexpr int kThreads = 256;  // of a block
constexpr int kWarp = 32;      // threads, called lanes, that run each instruction together

/// Blocks for a thread to each item, up to a cap that already fills any GPU many times over.
/// A kernel walks from firstItem() in steps of itemStep(), so that the cap loses none.
unsigned blocksFor(Index items) { return std::min<Index>(ceilDiv(items, kThreads), 1 << 16); }

/// This is thread threadIdx of blockDim, in block blockIdx of gridDim.
__device__ Index firstItem() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ Index itemStep() { return Index{gridDim.x} * blockDim.x; }

/// Threads with neighbouring numbers take neighbouring columns, because the GPU fetches
/// neighbouring addresses for a warp in one go.
__global__ void matmulKernel(Matrix a, Matrix b, Matrix c, MatmulOptions options) {
    const Index columns = c.shape[1];
    for (Index item = firstItem(); item < c.shape[0] * columns; item += itemStep())
        plain::matmulAt(a, b, c, options, item / columns, item % columns);
}

bool matmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    const unsigned blocks = blocksFor(c.shape[0] * c.shape[1]);
    matmulKernel<<<blocks, kThreads, 0, options.stream>>>(a, b, c, options);
    CHECKED(cudaGetLastError());  // a launch returns no status itself
    return true;
}

__global__ void biasAndActivateKernel(Matrix x, Vector bias, Matrix y, Activation activation) {
    const Index width = x.shape[1];
    for (Index item = firstItem(); item < x.shape[0] * width; item += itemStep())
        plain::biasAndActivateAt(x, bias, y, activation, item / width, item % width);
}

bool biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation, Stream stream) {
    const unsigned blocks = blocksFor(x.shape[0] * x.shape[1]);
    biasAndActivateKernel<<<blocks, kThreads, 0, stream>>>(x, bias, y, activation);
    CHECKED(cudaGetLastError());
    return true;
}

/// Here threads cooperate: a warp takes a row. To combine one value from each of its 32 lanes, each
/// lane swaps with the one 16, 8, 4, 2, then 1 away, through registers.
__global__ void softmaxKernel(Matrix x, Matrix y) {
    constexpr unsigned kAllLanes = 0xffffffff;
    const Index lane = threadIdx.x % kWarp, width = x.shape[1];
    for (Index row = firstItem() / kWarp; row < x.shape[0]; row += itemStep() / kWarp) {
        float largest = -INFINITY, sum = 0;
        for (Index i = lane; i < width; i += kWarp) largest = fmaxf(largest, x(row, i));
        for (int away = kWarp / 2; away > 0; away /= 2)
            largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, away));
        for (Index i = lane; i < width; i += kWarp) sum += y(row, i) = expf(x(row, i) - largest);
        for (int away = kWarp / 2; away > 0; away /= 2)
            sum += __shfl_xor_sync(kAllLanes, sum, away);
        for (Index i = lane; i < width; i += kWarp) y(row, i) /= sum;
    }
}

bool softmax(Matrix x, Matrix y, Stream stream) {
    softmaxKernel<<<blocksFor(x.shape[0] * kWarp), kThreads, 0, stream>>>(x, y);
    CHECKED(cudaGetLastError());
    return true;
}

__global__ void argmaxKernel(Matrix x, View<Index, 1> labels) {
    for (Index row = firstItem(); row < x.shape[0]; row += itemStep())
        labels(row) = plain::argmaxOf(x, row);
}

bool argmax(Matrix x, View<Index, 1> labels, Stream stream) {
    argmaxKernel<<<blocksFor(x.shape[0]), kThreads, 0, stream>>>(x, labels);
    CHECKED(cudaGetLastError());
    return true;
}

/// A thread for each (channel, i, j). Those above the diagonal, nearly half, have nothing to do.
template <class T>
__global__ void correlateKernel(Samples<T> x, Results c) {
    const Index channels = x.shape[1], inputs = x.shape[2];
    for (Index item = firstItem(); item < channels * inputs * inputs; item += itemStep()) {
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i >= j) plain::correlateAt(x, c, channel, i, j);
    }
}

bool correlate(const AnySamples& samples, const Results& c, Stream stream) {
    const auto launch = [&]<class T>(Samples<T> x) {
        const unsigned blocks = blocksFor(x.shape[1] * x.shape[2] * x.shape[2]);
        correlateKernel<T><<<blocks, kThreads, 0, stream>>>(x, c);
    };
    std::visit(launch, samples);
    CHECKED(cudaGetLastError());
    return true;
}

/// A thread for each (channel, beam, time).
template <class T>
__global__ void beamformKernel(Weights w, Samples<T> x, Results y) {
    const Index times = x.shape[0];
    for (Index item = firstItem(); item < x.shape[1] * w.beams * times; item += itemStep())
        plain::beamformAt(w, x, y, item / times / w.beams, item / times % w.beams, item % times);
}

bool beamform(const Weights& w, const AnySamples& samples, const Results& y, Stream stream) {
    const auto launch = [&]<class T>(Samples<T> x) {
        const unsigned blocks = blocksFor(x.shape[1] * w.beams * x.shape[0]);
        beamformKernel<T><<<blocks, kThreads, 0, stream>>>(w, x, y);
    };
    std::visit(launch, samples);
    CHECKED(cudaGetLastError());
    return true;
}

}  // namespace

// ---- Plugging in ----

bool addPlainKernels() {
    gpuMemoryEntries = {whyUnavailable, currentDevice, allocate, setBytes, copy, wait};
    table(true).vendor.matmul = cublasMatmul;
    Entries& row = table(true).plain;
    row.matmul = matmul, row.biasAndActivate = biasAndActivate, row.softmax = softmax;
    row.argmax = argmax, row.correlate = correlate, row.beamform = beamform;
    return true;
}

[[maybe_unused]] static const bool kAdded = started = addPlainKernels();  // before main starts

}  // namespace tensorf::inline linked::detail::gpu
