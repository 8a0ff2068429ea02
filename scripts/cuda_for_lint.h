// clang-tidy cannot parse the current CUDA toolkit as CUDA, so it reads .cu files as C++. Our
// kernels are launched through a function, so all that it lacks is these declarations.
#pragma once

#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#undef __grid_constant__
#undef __launch_bounds__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __CUDA_ARCH__ 900

float __shfl_xor_sync(unsigned lanes, float value, int distance);
void __syncthreads();
void __trap();
float __ldg(const float* address);
size_t __cvta_generic_to_shared(const void* address);
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
    return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel*, cudaFuncAttribute, int) {
    return cudaSuccess;
}
int min(int a, int b);
int max(int a, int b);
