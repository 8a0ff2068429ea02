// Mistakes that only the checks inside a kernel can find, and launches that are too large for them.
// The argument picks one. A comment "NAME: kind" marks the line that must be reported.
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>
#include <cstring>

__device__ __constant__ int weights[4];

__global__ void localArray(int* x, int count) {
    int row[8];
    for (int i = 0; i < count; ++i) row[i] = i;  // local: out of bounds
    *x = row[1];
}

__device__ void clear(int* row, int count) {
    for (int i = 0; i < count; ++i) row[i] = 0;  // local-pointer: out of bounds
}

__global__ void localPointer(int count) {
    int row[8];
    clear(row, count);
}

__global__ void constantArray(int* x) {
    x[threadIdx.x] = weights[threadIdx.x];  // constant: out of bounds
}

__global__ void constantPointer(int* x) {
    const int* weight = weights;
    x[threadIdx.x] = weight[threadIdx.x];  // constant-pointer: out of bounds
}

__global__ void setsConstant() {
    weights[threadIdx.x] = 1;  // sets-constant: device variable
}

__global__ void onHeap(int count, int frees) {
    int* own = new int[4];
    for (int i = 0; i < count; ++i) own[i] = i;    // heap: out of bounds
    for (int i = 0; i < frees; ++i) delete[] own;  // heap-twice: out of bounds
}

__global__ void freesEarly() {
    int* own = nullptr;
    cudaMalloc(&own, sizeof(int));
    for (int i = 0; i < 2; ++i) *own = i, cudaFree(own);  // heap-freed: host pointer
}

__global__ void together(int* x, unsigned blocks) {
    if (blockIdx.x >= blocks) return;
    cooperative_groups::this_grid().sync();  // left-early: barrier, chevrons: barrier
    *x = 1;                                  // after-sync: race
}

__global__ void meets(int* arrived) {
    if (threadIdx.x == 0) atomicAdd(arrived, 1);
    while (threadIdx.x == 0 && atomicAdd(arrived, 0) < int(gridDim.x)) continue;  // spins: barrier
    __syncthreads();
}

__global__ void awaitsLast(volatile int* flag) {
    if (blockIdx.x == 1 && threadIdx.x == 0) *flag = 1;
    while (*flag == 0) continue;  // spins-volatile: barrier
}

__global__ void twice(int* x) {
    x[threadIdx.x] *= 2;  // short-copy: unwritten, copied-on: unwritten, far-in: unwritten
}

__global__ void rounds(unsigned* x, float value) {
    *x = unsigned(value);  // negative: conversion
}

__global__ void divides(int* x) {
    x[blockIdx.x] = 100 / x[blockIdx.x];  // by-zero: division
}

__global__ void tally(int* total) {
    atomicAdd(total, 1);  // uncleared: unwritten, one-byte: unwritten
}

template <int kThreads>
__global__ void __launch_bounds__(2 * (kThreads / 2), 1) bounded(int* x) {  // launch-bounds: launch
    x[threadIdx.x] = 1;
}

__global__ void asserts(int limit) {
    assert(int(blockIdx.x) < limit);  // assert: assert
}

__global__ void count(int* total) {
    *total += 1;  // lost-updates: race
}

__global__ void prints() {
    if (threadIdx.x == 1) printf("only\n");
    printf("a%d.%d ", blockIdx.x, threadIdx.x);
    printf("b%d.%d ", blockIdx.x, threadIdx.x);
}

__global__ void rereads(const int* x, int* y, int last) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = 0;
    for (int k = 0; k < 1000; ++k) sum += x[k];
    if (i <= last) y[i] = sum;  // long: out of bounds
}

__global__ void counts(int* x, int steps) {
    int sum = 0;
    for (int k = 0; k < steps; ++k) sum ^= k;
    x[blockIdx.x + threadIdx.x] = sum;
}

/// Block 0 uses up the checks' allowance, so block 1 goes without.
__global__ void allocatesLate(int** box, bool withNew, int steps) {
    for (int k = 0; blockIdx.x == 0 && k < steps; ++k) continue;
    if (blockIdx.x == 1 && threadIdx.x == 0) *box = withNew ? new int : (int*)malloc(sizeof(int));
}

__global__ void opens(int** box) { **box = 1; }

__global__ void waits() {
    cudaDeviceSynchronize();  // waits: unsupported
}

void onHost() {
    waits<<<1, 1>>>();  // no-kernel: unsupported
}

__global__ void fill(int* x) {
    __syncthreads();
    x[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

int* fresh(int count) {
    int* memory = nullptr;
    cudaMalloc(&memory, count * sizeof(int));
    return memory;
}

int main(int, char** argv) {
    const auto is = [&](const char* name) { return std::strcmp(argv[1], name) == 0; };
    int values[1000] = {}, *x = fresh(1000), *y = fresh(1000);
    cudaMemcpy(x, values, is("short-copy") || is("copied-on") ? 64 : sizeof values,
               cudaMemcpyHostToDevice);
    if (is("local")) localArray<<<1, 1>>>(x, 9);
    if (is("local-pointer")) localPointer<<<1, 1>>>(100);
    if (is("constant")) constantArray<<<1, 5>>>(x);
    if (is("constant-pointer")) constantPointer<<<1, 5>>>(x);
    if (is("short-copy")) twice<<<1, 64>>>(x);
    if (is("copied-on")) cudaMemcpy(y, x, 256, cudaMemcpyDeviceToDevice), twice<<<1, 64>>>(y);
    if (is("far-in")) twice<<<1, 64>>>(fresh(4 << 20) + (3 << 20));
    if (is("uncleared")) tally<<<2, 32>>>(y);
    if (is("negative")) rounds<<<1, 1>>>((unsigned*)x, -3);
    if (is("by-zero")) divides<<<2, 1>>>(x);
    if (is("one-byte")) cudaMemset(y, 0, 1), tally<<<2, 32>>>(y);
    if (is("sets-constant")) setsConstant<<<1, 4>>>();
    if (is("heap")) onHeap<<<1, 2>>>(5, 1);
    if (is("heap-twice")) onHeap<<<1, 2>>>(4, 2);
    if (is("heap-freed")) freesEarly<<<1, 1>>>();
    if (is("chevrons")) together<<<2, 1>>>(x, 2);
    if (is("left-early") || is("after-sync")) {
        unsigned blocks = is("left-early") ? 1 : 2;
        void* arguments[] = {&x, &blocks};
        cudaLaunchCooperativeKernel(together, 2, 1, arguments);
    }
    if (is("spins")) meets<<<4, 64>>>(x);
    if (is("spins-volatile")) awaitsLast<<<2, 64>>>(x);
    if (is("launch-bounds")) bounded<64><<<1, 64>>>(x), bounded<64><<<1, dim3(13, 5)>>>(x);
    if (is("assert")) asserts<<<100000, 32>>>(90000);
    if (is("lost-updates")) count<<<4, 250>>>(x);
    for (int i = 0; is("repeats") && i < 3; ++i) count<<<1, 2>>>(x), tally<<<1, 1>>>(fresh(1));
    if (is("prints")) prints<<<2, 2>>>();
    if (is("long")) rereads<<<1000, 100>>>(x, fresh(99999), 99999);
    if (is("arithmetic")) counts<<<50000, 1>>>(fresh(50000), 10000);
    if (is("one-block")) counts<<<1, 1000>>>(y, 500000), twice<<<1, 1000>>>(y);
    if (is("late-malloc") || is("late-new"))
        allocatesLate<<<3, 1000>>>((int**)y, is("late-new"), 300000), opens<<<1, 1>>>((int**)y);
    if (is("waits")) waits<<<1, 1>>>();
    if (void (*function)() = onHost; is("no-kernel")) function<<<1, 1>>>();
    if (is("wide")) fill<<<20 << 10, 1024>>>(fresh(20 << 20));
    const cudaError_t status = cudaDeviceSynchronize();
    if (is("assert")) printf("%s", cudaGetErrorName(status));
    if (is("lost-updates") && cudaMemcpy(values, x, 4, cudaMemcpyDeviceToHost) == cudaSuccess)
        printf("%d", values[0]);
    return status != cudaSuccess;
}
