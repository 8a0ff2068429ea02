// Kernels with one planted fault each, and a few right ones that look suspicious. `faults NAME`
// runs one. A comment "NAME: kind" marks the line that the emulator must report. The program is
// plain CUDA, so that compute-sanitizer can give its own verdict on a GPU.
#include <cuda_fp16.h>

#include <fast/instructions.cuh>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

using namespace tensorf::detail::gpu;

constexpr int kCount = 64;

// ---- Races ----

__global__ void reverse(float* x) {
    __shared__ float tile[kCount];
    tile[threadIdx.x] = x[threadIdx.x];  // missing-barrier: race
    x[threadIdx.x] = tile[kCount - 1 - threadIdx.x];
}

__global__ void reuseTile(float* x) {
    __shared__ float tile[kCount];
    float sum = 0;
    for (int step = 0; step < 2; ++step) {
        tile[threadIdx.x] = x[threadIdx.x] + float(step);
        __syncthreads();
        sum += tile[(threadIdx.x + 32) % kCount];  // missing-second-barrier: race
    }
    x[threadIdx.x] = sum;
}

__global__ void trustTheWarp(float* x) {
    __shared__ float tile[kCount];
    tile[threadIdx.x] = x[threadIdx.x];  // missing-syncwarp: race
    x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void syncOnlyTheWarp(float* x) {
    __shared__ float tile[kCount];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncwarp();
    x[threadIdx.x] = tile[threadIdx.x % 32];  // syncwarp-for-a-block: race
}

__global__ void total(const float* x, float* sum) {
    *sum += x[threadIdx.x];  // lost-atomic: race
}

__global__ void shiftInPlace(float* x) {
    x[blockIdx.x] = x[(blockIdx.x + 1) % kCount];  // between-blocks: race
}

__global__ void fenceTheBlock(float* x, int* finished) {
    x[blockIdx.x] = 1;
    __threadfence_block();
    if (atomicAdd(finished, 1) == 1) x[2] = x[1 - blockIdx.x];  // fence-too-narrow: race
}

__global__ void overlapByOneByte(char* x) {
    x[threadIdx.x == 41 ? 40 : threadIdx.x] = char(threadIdx.x);  // one-byte: race
}

__global__ void zeroAndAdd(const float* x, float* sum) {
    if (threadIdx.x == 0) *sum = 0;
    atomicAdd(sum, x[threadIdx.x]);  // zeroed-too-late: race
}

__global__ void addAndRead(float* x, float* sum) {
    atomicAdd(sum, 1);
    if (threadIdx.x == kCount - 1) *x = *sum;  // total-too-soon: race
}

__global__ void readTooSoon(float* x) {
    __shared__ float tile[kCount];
    copyAsync<4>(&tile[threadIdx.x], &x[threadIdx.x]);
    commitCopies();
    __syncthreads();
    x[threadIdx.x] = tile[threadIdx.x];  // copy-not-awaited: race
    awaitCopies<0>();
}

// ---- Addresses ----

__global__ void scale(float* x, int count) {
    const int i = int(blockIdx.x * blockDim.x + threadIdx.x);
    if (i <= count) x[i] = 2;  // edge-off-by-one: out of bounds
}

__global__ void difference(const float* x, float* y) {
    const int i = int(threadIdx.x);
    y[i] = x[i] - x[i - 1];  // before-the-start: out of bounds
}

__global__ void pastTheTile(float* x) {
    __shared__ float first[kCount], second[kCount];
    second[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    first[threadIdx.x + 1] = 1;  // past-a-tile: out of bounds
    __syncthreads();
    x[threadIdx.x] = first[1 + threadIdx.x / 2] + second[threadIdx.x ^ 1];
}

__global__ void dynamicTile(float* x) {
    extern volatile __shared__ float tile[];
    tile[threadIdx.x] = x[threadIdx.x];  // dynamic-too-small: out of bounds
    __syncthreads();
    x[threadIdx.x] = tile[kCount - 1 - threadIdx.x];
}

__device__ float sumOf(float4 v) { return v.x + v.y + v.z + v.w; }

__global__ void passQuad(const float4* x, float* y) {
    y[threadIdx.x] = sumOf(x[threadIdx.x]);  // quad-as-argument: out of bounds
}

__global__ void storeQuad(float4* x) {
    x[threadIdx.x] = make_float4(1, 2, 3, 4);  // quad-from-a-call: out of bounds
}

__global__ void loadQuad(const float* x, float* y) {
    const float4 quad = *reinterpret_cast<const float4*>(x + 1);  // odd-quad: misaligned
    y[threadIdx.x] = sumOf(quad);
}

__global__ void loadHalves(const __half* x, float* y) {
    const __half2 pair = *reinterpret_cast<const __half2*>(x + 1);  // odd-half2: misaligned
    y[threadIdx.x] = __low2float(pair) + __high2float(pair);
}

__global__ void fill(float* x) {
    x[threadIdx.x] = 1;  // heap: host pointer, static: host pointer, freed: out of bounds
}

// ---- Memory that nothing wrote ----

__global__ void halfFilled(float* x) {
    __shared__ float tile[kCount];
    if (threadIdx.x < 60) tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[kCount - 1 - threadIdx.x];  // edge-not-zeroed: unwritten
}

__global__ void histogram(float* x) {
    __shared__ int counts[4];
    if (blockIdx.x == 0 && threadIdx.x < 4) counts[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&counts[threadIdx.x % 4], 1);  // another-blocks-zeros: unwritten
    __syncthreads();
    if (threadIdx.x == 0) x[blockIdx.x] = float(counts[0]);
}

// ---- Barriers ----

__global__ void leaveEarly(float* x) {
    if (threadIdx.x >= 40) return;
    __syncthreads();  // early-return: barrier
    x[threadIdx.x] = 1;
}

__global__ void twoBarriers(float* x) {
    if (threadIdx.x % 2 == 0) {
        x[threadIdx.x] = 1;
        __syncthreads();  // barrier-in-a-branch: barrier
    }
    x[threadIdx.x] += 2;
    __syncthreads();
}

__global__ void shuffleInABranch(float* x) {
    float value = x[threadIdx.x];
    if (threadIdx.x < 16) value = __shfl_xor_sync(0xffffffff, value, 1);  // wide-mask: barrier
    __syncthreads();
    x[threadIdx.x] = value;
}

__global__ void notInTheMask(float* x) {
    x[threadIdx.x] = __shfl_xor_sync(0xffff, x[threadIdx.x], 1);  // narrow-mask: barrier
}

// ---- Right, however they look ----

__global__ void neighbouringBytes(char* x) { x[blockIdx.x * 3 + threadIdx.x] = 1; }

__global__ void halfWarps(float* x) {
    __shared__ float tile[kCount];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncwarp(threadIdx.x % 32 < 16 ? 0x0000ffff : 0xffff0000);
    x[threadIdx.x] = tile[threadIdx.x ^ 15];
}

__device__ unsigned finishedBlocks;

__global__ void lastBlockAdds(volatile float* parts, float* sum) {
    parts[blockIdx.x] = float(blockIdx.x);
    __threadfence();
    if (atomicInc(&finishedBlocks, gridDim.x) != gridDim.x - 1) return;
    for (unsigned block = 0; block < gridDim.x; ++block) *sum += parts[block];
}

__global__ void addUnderALock(int* lock, volatile float* sum) {
    while (atomicCAS(lock, 0, 1) != 0) continue;
    __threadfence();
    *sum = *sum + 1;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void largest(int* bits) {
    int seen = *bits, expected = 0;
    do {
        expected = seen;
        const float larger = fmaxf(__int_as_float(expected), float(threadIdx.x));
        seen = atomicCAS(bits, expected, __float_as_int(larger));
    } while (seen != expected);
}

__global__ void waitForTheLast(float* x) {
    __shared__ int flag;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    if (threadIdx.x == kCount - 1) atomicExch(&flag, 1);
    while (threadIdx.x == 0 && atomicAdd(&flag, 0) == 0) continue;
    x[threadIdx.x] = 1;
}

template <class T>
T* onDevice(int count = kCount) {
    T* memory = nullptr;
    cudaMalloc(&memory, count * sizeof(T));
    cudaMemset(memory, 0, count * sizeof(T));
    return memory;
}

int main(int argc, char** argv) {
    float *x = onDevice<float>(), *y = onDevice<float>();
    static float statics[kCount];
    std::vector<float> heap(kCount);
    const std::map<std::string, std::function<void()>> cases{
        {"missing-barrier", [&] { reverse<<<1, kCount>>>(x); }},
        {"missing-second-barrier", [&] { reuseTile<<<1, kCount>>>(x); }},
        {"missing-syncwarp", [&] { trustTheWarp<<<1, kCount>>>(x); }},
        {"syncwarp-for-a-block", [&] { syncOnlyTheWarp<<<1, kCount>>>(x); }},
        {"lost-atomic", [&] { total<<<1, kCount>>>(x, y); }},
        {"between-blocks", [&] { shiftInPlace<<<kCount, 1>>>(x); }},
        {"fence-too-narrow", [&] { fenceTheBlock<<<2, 1>>>(x, onDevice<int>()); }},
        {"one-byte", [&] { overlapByOneByte<<<1, kCount>>>(onDevice<char>()); }},
        {"zeroed-too-late", [&] { zeroAndAdd<<<1, kCount>>>(x, y); }},
        {"total-too-soon", [&] { addAndRead<<<1, kCount>>>(x, y); }},
        {"copy-not-awaited", [&] { readTooSoon<<<1, kCount>>>(x); }},
        {"edge-off-by-one", [&] { scale<<<3, 24>>>(x, kCount); }},
        {"before-the-start", [&] { difference<<<1, kCount>>>(x, y); }},
        {"past-a-tile", [&] { pastTheTile<<<1, kCount>>>(x); }},
        {"dynamic-too-small", [&] { dynamicTile<<<1, kCount, kCount>>>(x); }},
        {"quad-as-argument", [&] { passQuad<<<1, kCount>>>(onDevice<float4>(63), y); }},
        {"quad-from-a-call", [&] { storeQuad<<<1, kCount>>>(onDevice<float4>(63)); }},
        {"odd-quad", [&] { loadQuad<<<1, kCount>>>(x, y); }},
        {"odd-half2", [&] { loadHalves<<<1, kCount>>>(onDevice<__half>(), y); }},
        {"heap", [&] { fill<<<1, kCount>>>(heap.data()); }},
        {"static", [&] { fill<<<1, kCount>>>(statics); }},
        {"freed", [&] { cudaFree(x), fill<<<1, kCount>>>(x); }},
        {"edge-not-zeroed", [&] { halfFilled<<<1, kCount>>>(x); }},
        {"another-blocks-zeros", [&] { histogram<<<2, kCount>>>(x); }},
        {"early-return", [&] { leaveEarly<<<1, kCount>>>(x); }},
        {"barrier-in-a-branch", [&] { twoBarriers<<<1, kCount>>>(x); }},
        {"wide-mask", [&] { shuffleInABranch<<<1, kCount>>>(x); }},
        {"narrow-mask", [&] { notInTheMask<<<1, kCount>>>(x); }},
        {"big-block", [&] { fill<<<1, dim3(64, 32)>>>(x); }},            // big-block: launch
        {"tall-grid", [&] { fill<<<dim3(1, 65536), 1>>>(x); }},          // tall-grid: launch
        {"no-blocks", [&] { fill<<<0, kCount>>>(x); }},                  // no-blocks: launch
        {"big-tile", [&] { dynamicTile<<<1, kCount, 49 << 10>>>(x); }},  // big-tile: launch
        {"right-bytes",
         [&] {
             neighbouringBytes<<<5,  // on two lines
                                 3>>>(onDevice<char>(15));
         }},
        {"right-half-warps", [&] { halfWarps<<<1, kCount>>>(x); }},
        {"right-last-block", [&] { lastBlockAdds<<<8, 1>>>(x, y); }},
        {"right-lock", [&] { addUnderALock<<<2, kCount>>>(onDevice<int>(), y); }},
        {"right-compare", [&] { largest<<<2, kCount>>>(onDevice<int>()); }},
        {"right-spinning", [&] { waitForTheLast<<<1, kCount>>>(x); }},
        {"right-dynamic", [&] { dynamicTile<<<1, kCount, kCount * sizeof(float)>>>(x); }},
        {"host-reads-device", [&] { std::cout << *x; }},
    };
    if (argc < 2) {
        for (const auto& [name, run] : cases) std::cout << name << '\n';
        return 0;
    }
    cases.at(argv[1])();
    cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) status = cudaDeviceSynchronize();
    std::cout << cudaGetErrorString(status) << '\n';
    return status == cudaSuccess ? 0 : 1;
}
