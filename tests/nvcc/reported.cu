// Ways for a program to end, and kinds of work to time. The argument picks one.
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void reverse(int* x) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;          // WRITE
    x[threadIdx.x] = tile[63 - threadIdx.x];  // READ
}

__global__ void fill(int* x, int n) {
    const int first = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = first; i < n; i += gridDim.x * blockDim.x) x[i] = i;  // FILL
}

template <class T>
__global__ void count(T* x, long bins) {
    atomicAdd(x + threadIdx.x % bins, 1);
}

int main(int, char** arguments) {
    const std::string mode = arguments[1];
    const int n = 1 << 14, bytes = n * sizeof(int);
    int *x, *pinned;
    cudaMalloc(&x, bytes), cudaMallocHost(&pinned, bytes);
    std::puts("started");
    fill<<<64, 256>>>(x, n);
    if (mode == "times") {
        static int pageable[n];
        fill<<<1, 256>>>(x, n);
        for (int bins : {32, 1}) count<<<64, 256>>>(x, bins);
        cudaMemcpy(pinned, x, bytes, cudaMemcpyDeviceToHost);
        cudaMemcpy(pageable, x, bytes, cudaMemcpyDeviceToHost);
    }
    if (mode == "large") {  // too many accesses to check, on memory that is not yet written
        const int many = 12 << 20;
        cudaMalloc(&x, 7 * many * sizeof(int));
        for (int i = 0; i < 7; ++i) fill<<<1024, 256>>>(x + i * many, many);
    }
    for (int i = 0; i < 2 && mode == "race"; ++i) reverse<<<1, 64>>>(x);
    if (mode == "fault") fill<<<1, 32>>>(x + n - 1, 2);
    if (mode == "exit" && chdir("..") == 0) std::exit(1);
    if (mode == "crash") return *x;
    assert(mode != "assert");
    return cudaDeviceSynchronize() != cudaSuccess;
}
