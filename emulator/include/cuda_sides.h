// For emulator/sides: CUDA's keywords as clang's CUDA front end knows them.
#pragma once

// These stay the host's. All else that cuda_runtime.h brings is for both sides.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <type_traits>

#pragma clang force_cuda_host_device begin
#include "cuda_runtime.h"
#pragma clang force_cuda_host_device end

#undef __global__
#undef __device__
#undef __host__
#undef __constant__
#undef __shared__
#undef __managed__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __managed__ __attribute__((device))
#define __noinline__

// It rejects ours, and would then say nothing of an expression that has one of them.
extern __device__ const uint3 threadIdx_, blockIdx_;
extern __device__ const dim3 blockDim_, gridDim_;
#define threadIdx threadIdx_
#define blockIdx blockIdx_
#define blockDim blockDim_
#define gridDim gridDim_

// What clang makes of <<<...>>>, by the version of CUDA that it assumes.
extern "C" int cudaConfigureCall(dim3, dim3, std::size_t = 0, cudaStream_t = nullptr);
extern "C" int __cudaPushCallConfiguration(dim3, dim3, std::size_t = 0, cudaStream_t = nullptr);
