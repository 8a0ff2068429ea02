// Ways for a warp to reach memory, one kernel each. Under the emulator the program prints what
// each costs; on a GPU, Nsight Compute measures the same kernels.
#include <fast/instructions.cuh>
#include <iostream>

#include "emulator/inspection.h"

using namespace tensorf::detail;

constexpr int kThreads = 64, kFloats = 4096;

/// Thread t copies element `kStart + t / kShare * kStep` to element t.
template <class T, int kStep, int kStart = 0, int kShare = 1>
__global__ void loadGlobal(const float* from, float* to) {
    const int t = int(threadIdx.x);
    reinterpret_cast<T*>(to)[t] = reinterpret_cast<const T*>(from)[kStart + t / kShare * kStep];
}

__global__ void loadGlobalInABranch(const float* from, float* to) {
    if (threadIdx.x % 32 < 5) to[threadIdx.x] = from[threadIdx.x];
}

__device__ void fillTile(float* tile, const float* from) {
    for (int i = int(threadIdx.x); i < kFloats; i += kThreads) tile[i] = from[i];
    __syncthreads();
}

/// The same from shared memory, with lanes that repeat after kWrap.
template <class T, int kStep, int kShare = 1, int kWrap = 32>
__global__ void loadShared(const float* from, float* to) {
    __shared__ __align__(16) float tile[kFloats];
    fillTile(tile, from);
    const int t = int(threadIdx.x);
    reinterpret_cast<T*>(to)[t] = reinterpret_cast<const T*>(tile)[t % kWrap / kShare * kStep];
}

/// ldmatrix on a tile whose rows have kRowBytes.
template <int kRowBytes>
__global__ void loadRows(const float* from, float* to) {
    __shared__ __align__(16) float tile[kFloats];
    fillTile(tile, from);
    unsigned words[4];
    gpu::loadMatrices(words, tile + threadIdx.x % 32 * kRowBytes / 4);
    to[threadIdx.x] = __uint_as_float(words[0] ^ words[1] ^ words[2] ^ words[3]);
}

/// A transpose through a tile whose rows have kWidth floats.
template <int kWidth>
__global__ void storeColumns(const float* from, float* to) {
    __shared__ float tile[32][kWidth];
    const int lane = int(threadIdx.x % 32), warp = int(threadIdx.x / 32);
    for (int row = warp; row < 32; row += 2) tile[lane][row] = from[row * 32 + lane];
    __syncthreads();
    for (int row = warp; row < 32; row += 2) to[row * 32 + lane] = tile[row][lane];
}

struct Pattern {
    const char *name, *what;
    void (*kernel)(const float*, float*);
};

int main() {
    const Pattern patterns[] = {
        {"floats side by side", "global load", loadGlobal<float, 1>},
        {"floats, shifted by one", "global load", loadGlobal<float, 1, 1>},
        {"every second float", "global load", loadGlobal<float, 2>},
        {"a column of floats", "global load", loadGlobal<float, 32>},
        {"one float for all", "global load", loadGlobal<float, 0>},
        {"bytes side by side", "global load", loadGlobal<char, 1>},
        {"float4s side by side", "global load", loadGlobal<float4, 1>},
        {"five lanes of a warp", "global store", loadGlobalInABranch},
        {"floats side by side", "shared load", loadShared<float, 1>},
        {"every second float", "shared load", loadShared<float, 2>},
        {"a column of 32 x 32", "shared load", loadShared<float, 32>},
        {"a column of 32 x 33", "shared load", loadShared<float, 33>},
        {"one float for all", "shared load", loadShared<float, 0>},
        {"bytes side by side", "shared load", loadShared<char, 1>},
        {"float2s side by side", "shared load", loadShared<float2, 1>},
        {"float2s, two lanes to each", "shared load", loadShared<float2, 1, 2>},
        {"float4s side by side", "shared load", loadShared<float4, 1>},
        {"every second float4", "shared load", loadShared<float4, 2>},
        {"float4s, four lanes to each", "shared load", loadShared<float4, 1, 4>},
        {"eight float4s, four times over", "shared load", loadShared<float4, 1, 1, 8>},
        {"ldmatrix, rows of 128 bytes", "shared load", loadRows<128>},
        {"ldmatrix, rows of 144 bytes", "shared load", loadRows<144>},
        {"a transpose through 32 x 32", "shared store", storeColumns<32>},
        {"a transpose through 32 x 33", "shared store", storeColumns<33>},
    };
    float *from = nullptr, *to = nullptr;
    cudaMalloc(&from, kFloats * sizeof(float));
    cudaMalloc(&to, kFloats * sizeof(float));
    cudaMemset(from, 0, kFloats * sizeof(float));
    for (const Pattern& pattern : patterns) {
        const auto run = [&] { pattern.kernel<<<1, kThreads>>>(from, to); };
        const emulator::Findings found = emulator::inspect(run);
        for (const emulator::Problem& problem : found.problems)
            std::cout << problem.message << '\n';
        for (const emulator::Traffic& row : found.traffic)
            if (row.what == pattern.what)
                std::cout << "| " << row.what << " | " << pattern.name << " | " << row.requests
                          << " | " << row.cost << " |\n";
    }
    return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
