// A kernel and its arguments on their way to scheduler.cpp.
#pragma once

#include "cuda_runtime_api.h"

enum cudaLaunchAttributeID {
    cudaLaunchAttributeCooperative,
    cudaLaunchAttributeClusterDimension,
    cudaLaunchAttributeProgrammaticStreamSerialization
};
struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    struct {
        int cooperative;
        uint3 clusterDim;
        int programmaticStreamSerializationAllowed;
    } val;
};
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    std::size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute* attrs;
    unsigned numAttrs;
};

namespace tensorf::inline linked::detail::emulator {

/// A kernel with its arguments, which are plain bytes, as they are on their way to a GPU.
struct Call {
    const void* kernel;
    void (*run)(const void* arguments);
    const void* arguments;
    std::size_t bytes;
};

cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call);
cudaError_t allowSharedBytes(const void* kernel, int bytes);
cudaError_t loadCode();

inline bool kernelsMayLaunch = false;
#ifdef __CUDACC_RDC__
inline const bool kAskedForLaunches = kernelsMayLaunch = true;
#endif

/// For a kernel: ends the launch if its blocks are larger than its __launch_bounds__ allow.
void launchBounds(int mostThreads, int leastBlocks = 0, int mostBlocksInCluster = 0);

}  // namespace tensorf::inline linked::detail::emulator

template <class... Parameters>
TENSORF_CALL cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                                tensorf::detail::emulator::Just<Parameters>... arguments) {
    const auto bound = [=] { kernel(arguments...); };
    const auto run = [](const void* copy) { (*static_cast<decltype(&bound)>(copy))(); };
    return TENSORF_DO(
        launch(*config, {reinterpret_cast<const void*>(kernel), run, &bound, sizeof bound}));
}

/// The same for every kernel: the emulator compiles no code for a GPU, so it cannot know better.
struct cudaFuncAttributes {
    std::size_t sharedSizeBytes = 0, constSizeBytes = 0, localSizeBytes = 0;
    int maxThreadsPerBlock = 1024, numRegs = 32, ptxVersion = 80, binaryVersion = 80;
    int cacheModeCA = 0, maxDynamicSharedSizeBytes = 48 << 10, preferredShmemCarveout = -1;
};

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) {
    return *attributes = {}, tensorf::detail::emulator::loadCode();
}

template <class Kernel>
TENSORF_CALL cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int bytes) {
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;  // a wish
    return TENSORF_DO(allowSharedBytes(reinterpret_cast<const void*>(kernel), bytes));
}
