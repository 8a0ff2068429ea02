// Step 1: a thread for each output.
// The plain product is three loops. No output depends on another, so the two outer loops become
// threads, and only the sum over k stays a loop. Read 2_coalescing.cu next.
#include "fast/cuda.cuh"
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

constexpr int kThreads = 256;           // of a block
constexpr Index kMostBlocks = 1 << 16;  // these fill any GPU; beyond, a thread takes several items

/// c (m, n) = a (m, k) · b (k, n). Threads are numbered down each column of c.
__global__ void naiveKernel(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const Index first = Index{blockIdx.x} * blockDim.x + threadIdx.x;  // gpu::firstItem(), later on
    const Index step = Index{gridDim.x} * blockDim.x;                  // gpu::itemStep()
    for (Index item = first; item < m * n; item += step) {
        const Index row = item % m, column = item / m;
        float sum = 0;
        for (Index i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
        c[row * n + column] = sum;
    }
}

void naive(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const unsigned blocks = std::min(ceilDiv(m * n, kThreads), kMostBlocks);
    naiveKernel<<<blocks, kThreads>>>(a, b, c, m, n, k);
    CHECKED(cudaGetLastError());  // a launch returns no status, so CUDA is asked for it
}

// For 32 multiply-adds a warp fetches 33 sectors of 32 bytes: 32 from a, and one from b.
const Registered kEntry("matmul-gpu-naive", Side::Gpu, naive, {.flopsPerByte = 64.0 / (33 * 32)});

}  // namespace
