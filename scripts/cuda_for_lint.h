// clang-tidy cannot parse the current CUDA toolkit as CUDA, so it reads .cu files as C++. Our
// kernels are launched through a function, so all that it lacks is these declarations.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#undef __grid_constant__
#undef __launch_bounds__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __CUDA_ARCH__ 900
#define __CUDA_ARCH_FEAT_SM90_ALL
#define CHANGED_FLOAT "+x"  // x86's name for such a register

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance);
void __syncthreads();
void __trap();
void __syncwarp();
template <class T>
T __shfl_sync(unsigned lanes, T value, int lane);
int __any_sync(unsigned lanes, int vote);
int __all_sync(unsigned lanes, int vote);
unsigned __ballot_sync(unsigned lanes, int vote);
int __ffs(int bits);
int __dp4a(int a, int b, int sum);
int atomicOr(int* address, int bits);
unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);
unsigned __float_as_uint(float value);
float __uint_as_float(unsigned bits);
float __fdividef(float a, float b);
__half2 __hfma2(const __half2& a, const __half2& b, const __half2& c);
template <class T>
T __ldg(const T* address);
template <class T>
void __stwb(T* address, T value);
size_t __cvta_generic_to_shared(const void* address);
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
    return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel*, cudaFuncAttribute, int) {
    return cudaSuccess;
}
template <class T>
T min(T a, T b);
template <class T>
T max(T a, T b);
