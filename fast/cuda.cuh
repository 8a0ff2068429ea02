// What every .cu file needs: checked calls, owned handles, and one way to launch a kernel.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <fast/instructions.cuh>  // by the include path, where the emulator puts its twin first
#include <utility>

#include "fast/row_layers.h"

/// Throws an Error that names the call, the file and the line, if a CUDA or cuBLAS call fails.
#define CHECKED(call) ::tensorf::detail::gpu::check((call), #call, __FILE__, __LINE__)

namespace tensorf::inline linked::detail::gpu {

inline void check(cudaError_t status, const char* call, const char* file, int line) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // or the caller's own next check would find this error again
    fail(file, ":", line, ": ", call, " failed: ", cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* call, const char* file, int line) {
    if (status != CUBLAS_STATUS_SUCCESS)
        fail(file, ":", line, ": ", call, " failed: ", cublasGetStatusString(status));
}

/// For freeing, which happens in destructors and so must not throw. While the process exits,
/// CUDA may be gone already, and has then freed everything itself.
#define CHECKED_CLEANUP(call)                                     \
    do {                                                          \
        try {                                                     \
            CHECKED(::tensorf::detail::gpu::unlessExiting(call)); \
        } catch (const ::tensorf::Error& error) {                 \
            std::cerr << "tensorf: " << error.what() << '\n';     \
        }                                                         \
    } while (false)

inline cudaError_t unlessExiting(cudaError_t status) {
    return status == cudaErrorCudartUnloading ? cudaSuccess : status;
}
inline cublasStatus_t unlessExiting(cublasStatus_t status) { return status; }

/// Owns one of the libraries' opaque handles: `Owned<cudaStream_t, cudaStreamDestroy> stream;`
/// then `cudaStreamCreate(&stream.handle)`.
template <class Handle, auto kDestroy>
struct Owned {
    Handle handle{};

    Owned() = default;
    Owned(Owned&& other) noexcept : handle(std::exchange(other.handle, Handle{})) {}
    ~Owned() {
        if (handle != Handle{}) CHECKED_CLEANUP(kDestroy(handle));
    }
    operator Handle() const { return handle; }
};

inline int attributeOfGpu(cudaDeviceAttr attribute) {
    int value = 0;
    CHECKED(cudaDeviceGetAttribute(&value, attribute, gpuMemory().currentDevice()));
    return value;
}

/// For values in registers: from memory, memcpy would load byte by byte.
template <class To, class From>
__device__ To sameBits(const From& source) {
    static_assert(sizeof(To) == sizeof source);
    To to;
    memcpy(static_cast<void*>(&to), static_cast<const void*>(&source), sizeof to);
    return to;
}

/// The same memory, as the type that CUDA has for it: __half for F16.
template <class To, class From, int N>
View<To, N> seenAs(const View<From, N>& values) {
    static_assert(sizeof(To) == sizeof(From));
    return {reinterpret_cast<To*>(values.data), values.shape, values.stride};
}

struct Grid {
    dim3 blocks, threads;
    Stream stream = nullptr;
    std::size_t sharedBytes = 0;  // for the kernel's `extern __shared__` array
    unsigned blocksInCluster = 1;
    bool startsEarly = false;  // for a kernel that calls awaitEarlierKernel, compiled for sm_90 on
};

struct LaunchConfig : cudaLaunchConfig_t {
    cudaLaunchAttribute extras[2]{};

    explicit LaunchConfig(const Grid& grid)
        : cudaLaunchConfig_t{grid.blocks, grid.threads, grid.sharedBytes, grid.stream, extras, 0} {
        if (grid.blocksInCluster > 1) {
            extras[numAttrs].id = cudaLaunchAttributeClusterDimension;
            extras[numAttrs++].val.clusterDim = {grid.blocksInCluster, 1, 1};
        }
        if (grid.startsEarly) {
            extras[numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
            extras[numAttrs++].val.programmaticStreamSerializationAllowed = 1;
        }
    }
    LaunchConfig(const LaunchConfig&) = delete;
};

/// kernel<<<blocks, threads, sharedBytes, stream>>>(arguments...), as a call with a status.
template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
    const LaunchConfig config(grid);
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// A launch in one dimension that may need more shared memory than a block gets without asking.
template <class... Parameters, class... Arguments>
cudaError_t launchLarge(void (*kernel)(Parameters...), Index blocks, int threads,
                        std::size_t sharedBytes, Stream stream, const Arguments&... arguments) {
    if (blocks > INT_MAX) fail("this operation needs ", blocks, " blocks, more than a grid has");
    if (sharedBytes > 0)
        CHECKED(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     int(sharedBytes)));
    return launch(kernel, {unsigned(blocks), unsigned(threads), stream, sharedBytes}, arguments...);
}

/// A thread for each of `count` items, up to a cap that already fills any GPU many times over.
/// A kernel walks from firstItem() in steps of itemStep(), so that the cap loses none.
inline Grid threadPerItem(Index count, Stream stream) {
    constexpr Index kThreads = 256, kMostBlocks = 1 << 16;
    return {unsigned(std::clamp<Index>(ceilDiv(count, kThreads), 1, kMostBlocks)), kThreads,
            stream};
}

__device__ inline Index firstItem() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index itemStep() { return Index{gridDim.x} * blockDim.x; }

constexpr int kWarpSize = 32;
constexpr int kBlocksInCluster = 8;  // the most that every GPU with clusters allows
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int laneOfThread() { return int(threadIdx.x % kWarpSize); }

/// The shuffle lets the compiler see that a branch on it never splits a warp.
__device__ inline int warpOfThread() {
    return __shfl_sync(kAllLanes, int(threadIdx.x / kWarpSize), 0);
}

/// Combines one value from each lane of a warp, and gives every lane the result. In each of five
/// steps a lane swaps with the one 16, 8, 4, 2, then 1 away, through registers.
template <class Combine>
__device__ float acrossWarp(float value, Combine combine) {
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
}

/// A warp as the team of rowLayerAt (fast/row_layers.h), which can call only what is constexpr.
struct WholeWarp {
    using Sum = float;
    Index first, step = kWarpSize;

    __device__ WholeWarp() : first(laneOfThread()) {}
    template <class Real>
    __device__ static constexpr Real total(Real own) {
        return acrossWarp(own, [](float a, float b) { return a + b; });
    }
    template <class Real>
    __device__ static constexpr Real largest(Real own) {
        return acrossWarp(own, [](float a, float b) { return fmaxf(a, b); });
    }
};

}  // namespace tensorf::inline linked::detail::gpu
