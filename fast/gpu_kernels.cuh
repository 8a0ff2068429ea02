// The GPU's tuned kernels, as they call each other, and as gpu.cu enters them in the tables. One
// that returns a bool may decline, and has then done nothing.
#pragma once

#include <set>

#include "fast/cuda.cuh"
#include "fast/gpu.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail::gpu {

/// The emulator has neither cuBLASLt nor Hopper's instructions, so their files are left out.
#ifdef TENSORF_EMULATED
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

// gpu.cu
void rowLayer(const LayerView& layer, Matrix x, Matrix y, Stream stream);
void rowLayer(const LayerView& layer, View<F16, 2> x, View<F16, 2> y, Stream stream);

/// What the current GPU is, asked once: a question to the driver takes a good part of a launch.
struct GpuFacts {
    int gpu, compiledFor;  // 75 for a T4, and for its code; 80 for the emulator; 90 for Hopper
    int processors, sharedRoom;
    bool fastTensorCores;  // 8 times as fast as its floats, or more; a GeForce has 2 or 4, or none
    std::set<const void*> withAllShared{};  // kernels that may have all that room

    GpuFacts();
};

inline GpuFacts& facts() { return perThread<GpuFacts>(gpuMemory().currentDevice()); }
inline int thisGpu() { return facts().gpu; }
inline int compiledFor() { return facts().compiledFor; }
inline int processorCount() { return facts().processors; }
inline int sharedRoom() { return facts().sharedRoom; }  // bytes for a block

/// Whether the code has Hopper's own instructions (hopper/mlp_tiles.cu).
bool hasWarpgroups();

/// For a kernel whose shared memory differs from launch to launch. It is allowed all there is, or
/// two threads could undo each other's allowance.
template <class... Parameters, class... Arguments>
void launchWithAllShared(void (*kernel)(Parameters...), const Grid& grid,
                         const Arguments&... arguments) {
    if (facts().withAllShared.insert(reinterpret_cast<const void*>(kernel)).second)
        CHECKED(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     sharedRoom()));
    CHECKED(launch(kernel, grid, arguments...));
}

// gpu_copy.cu
bool copyStrided(const Strided& to, const Strided& from, Stream stream);
void copyOnDevice(const Strided& to, const Strided& from, Stream stream);

// gpu_products.cu, and a layer in one call of cuBLASLt: gpu_affine.cu
void products(const AnyProducts& products, const MatmulOptions& options);
bool fusedAffine(const AnyProducts& layer, const MatmulOptions& options);

// radio/
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
template <class T>
bool correlateOnWarpgroups(const Samples<T>& x, const Results& c, Stream stream);  // hopper/
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

// mlp/
inline Index batchOf(const Pass& pass) {
    return std::visit([](const auto& both) { return both.x.shape[0]; }, pass.rows);
}
bool prepareFused(std::span<const LayerView> layers, Fused* kernel);
Fused fusedBy(FusedKernel kernel, std::span<const LayerView> layers);

}  // namespace tensorf::inline linked::detail::gpu
