// Right kernels that look suspicious, or whose blocks could disturb each other on several cores.
#include <atomic>

#include "expect.cuh"

constexpr int kBlocks = 1000, kThreads = 64, kCount = kBlocks * kThreads;

static __constant__ int offset;
static __device__ int launches;
__managed__ int results[kCount];

template <bool kDynamic>
__global__ void __launch_bounds__(kThreads) reverse(int* x) {
    extern __shared__ int dynamic[];
    __shared__ int fixed[kThreads];
    int* tile = kDynamic ? dynamic : fixed;
    const int i = blockIdx.x * kThreads + threadIdx.x;
    if (i == 0) ++launches;
    tile[threadIdx.x] = i + offset;
    __syncthreads();
    x[i] = tile[kThreads - 1 - threadIdx.x];
}

__global__ void lastBlockCounts(int* x) {
    if (blockIdx.x >= kBlocks / 2) atomicAdd(x, 1);
}

__global__ void lastResets(int* arrived) {
    __threadfence();
    if (atomicAdd(arrived, 1) == int(gridDim.x * blockDim.x) - 1) *arrived = 0;
}

/// Thread 0 polls one value for long: until a time, for a count, and until thread 1 is done.
__global__ void pollsForLong(int* x) {
    for (const long long end = clock64() + 300000000; clock64() < end;) atomicMax(x, 0);
    for (int i = 0; i < 100000 * int(1 + threadIdx.x); ++i) atomicMax(x, 0);
    if (threadIdx.x == 1) atomicExch(x, 1);
    while (atomicAdd(x, 0) == 0) continue;
}

__global__ void evenOrOdd(int* x) { x[2 * threadIdx.x] = 1; }

__global__ void returnsEarly(int* x) {
    if (threadIdx.x >= 40) return;
    __syncthreads();
    x[threadIdx.x] = __popc(__ballot_sync(__activemask(), 1));
}

struct Padded {
    char letter;
    double number;
};

__global__ void setMembers(Padded* x) { x->letter = 'a', x->number = -1; }
__global__ void copyWhole(const Padded* from, Padded* to) { *to = *from; }
__global__ void setAllBits(int* x) { *x = -1; }
__global__ void negate(const int* x, int* y) { *y = -*x; }

struct Counted {
    static inline int made = 0;
    Counted() { ++made; }
} counted;

int main() {
    const int seven = 7;
    cudaMemcpyToSymbol(offset, &seven, sizeof seven);
    int* x = nullptr;
    cudaMallocManaged(&x, kCount * sizeof(int));
    for (const bool dynamic : {false, true}) {
        (dynamic ? reverse<true> : reverse<false>)<<<kBlocks, kThreads, kThreads * sizeof(int)>>>(
            dynamic ? x : results);
        cudaDeviceSynchronize();
    }
    for (int i = 0; i < kCount; ++i) EXPECT(x[i] == (i ^ (kThreads - 1)) + 7 && results[i] == x[i]);
    int count = 0;
    cudaMemcpyFromSymbol(&count, launches, sizeof count);
    EXPECT(count == 2 && Counted::made == 1);

    x[0] = 0;
    lastBlockCounts<<<kBlocks, kThreads>>>(x);
    cudaDeviceSynchronize();
    EXPECT(x[0] == kCount / 2);

    x[0] = 0;
    lastResets<<<4, kThreads>>>(x);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && x[0] == 0);

    pollsForLong<<<1, 2>>>(x);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && x[0] == 1);

    cudaStream_t streams[2];
    for (int i = 0; i < 2; ++i) cudaStreamCreate(&streams[i]);
    for (int i = 0; i < 2; ++i) evenOrOdd<<<1, 256, 0, streams[i]>>>(x + i);
    cudaDeviceSynchronize();

    const char* keywords = "a __device__ b __noinline__ c";
    EXPECT(strlen(keywords) == 29);
    std::atomic<int> flags = 1;
    EXPECT(flags.fetch_or(2) == 1 && flags == 3);
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, evenOrOdd);
    EXPECT(attributes.maxThreadsPerBlock == 1024 && attributes.numRegs > 0);

    returnsEarly<<<1, kThreads>>>(x);
    cudaDeviceSynchronize();
    EXPECT(x[0] == 32 && x[39] == 8);

    Padded* padded = nullptr;
    int* bits = nullptr;
    cudaMalloc(&padded, 2 * sizeof(Padded)), cudaMalloc(&bits, 2 * sizeof(int));
    setMembers<<<1, 1>>>(padded), copyWhole<<<1, 1>>>(padded, padded + 1);
    setAllBits<<<1, 1>>>(bits), negate<<<1, 1>>>(bits, x);
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && x[0] == 1);
    return verdict();
}
