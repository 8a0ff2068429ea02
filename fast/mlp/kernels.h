// The fused kernels, as network.cu calls them and choice.cu picks them. Each returns false, having
// done nothing, for a network that does not fit it or a GPU that cannot run it.
#pragma once

#include "fast/gpu_kernels.cuh"
#include "fast/mlp/packing.h"

namespace tensorf::inline linked::detail::gpu::mlp {

/// A packed network on the GPU. A kernel gets it by value.
struct Program {
    int depth, constantCount, tileCount;
    bool forHopper;      // it has the tiles, and the streams for pairs
    bool startsEarly;    // whether the kernels may: see awaitEarlierKernel
    unsigned needsRows;  // bit i: between step i and the next product comes more than a ReLU
    const float* constants;
    const F16 *streams, *tiles;
    const LayerView* layers;  // for the steps that are not linear
    StreamStarts streamStarts;
    std::array<Step, kMostSteps> steps;
};

inline Arithmetic arithmeticOf(const Pass& pass) {
    if (std::holds_alternative<InAndOut<F16>>(pass.rows)) return Arithmetic::Half;
    return pass.options.precision == Precision::F32 ? Arithmetic::Split : Arithmetic::Rounded;
}

/// Returns run.operator()<the pass's arithmetic>(its x and y).
template <class Run>
bool withArithmetic(const Pass& pass, const Run& run) {
    if (const auto* halves = std::get_if<InAndOut<F16>>(&pass.rows))
        return run.template operator()<Arithmetic::Half>(*halves);
    const auto& floats = std::get<InAndOut<float>>(pass.rows);
    return arithmeticOf(pass) == Arithmetic::Split
               ? run.template operator()<Arithmetic::Split>(floats)
               : run.template operator()<Arithmetic::Rounded>(floats);
}

/// What the kernels were compiled for, on this GPU: 80 for sm_80.
int compiledFor();

/// Any GPU from sm_80 on (block.cuh). A block takes 16 or 32 rows.
bool runPortable(const Program& program, int rowsInBlock, const Pass& pass);

/// The same on Hopper, with two blocks for each 16 rows (fast/hopper/mlp_pairs.cu).
bool runOnPairs(const Program& program, const Pass& pass);

/// Hopper, for large batches (fast/hopper/mlp_tiles.cu).
bool hasWarpgroups();
bool runOnWarpgroups(const Program& program, const Pass& pass);

/// Hopper and later, for a few rows (fast/hopper/mlp_clusters.cu). It computes in floats.
bool runOnClusters(std::span<const LayerView> layers, const LayerView* sameOnDevice,
                   const Pass& pass);

/// How many rows it takes at once; 0 where it cannot run.
Index rowsOnClusters(std::span<const LayerView> layers);

}  // namespace tensorf::inline linked::detail::gpu::mlp
