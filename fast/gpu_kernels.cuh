// The GPU's tuned kernels, as they call each other, and as gpu.cu enters them in the tables. One
// that returns a bool may decline, and has then done nothing.
#pragma once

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
void rowLayer(const LayerView& layer, View<F16, 2> x, View<F16, 2> y, Stream stream);

// gpu_copy.cu
bool copyStrided(const Strided& to, const Strided& from, Stream stream);
void copyOnDevice(const Strided& to, const Strided& from, Stream stream);

// gpu_products.cu, and a layer in one call of cuBLASLt: gpu_affine.cu
void products(const AnyProducts& products, const MatmulOptions& options);
bool fusedAffine(const AnyProducts& layer, const MatmulOptions& options);

// radio/
bool hasTensorCores();
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

// mlp/
inline Index batchOf(const Pass& pass) {
    return std::visit([](const auto& both) { return both.x.shape[0]; }, pass.rows);
}
bool prepareFused(std::span<const LayerView> layers, Fused* kernel);
Fused fusedBy(FusedKernel kernel, std::span<const LayerView> layers);

}  // namespace tensorf::inline linked::detail::gpu
