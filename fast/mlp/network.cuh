// A network in all the forms that the GPU's kernels read.
#pragma once

#include "fast/cuda.cuh"
#include "fast/mlp/kernels.h"

namespace tensorf::inline linked::detail::gpu {

struct Network {
    std::vector<LayerView> layers;              // floats, which the caller keeps
    const LayerView* layersOnDevice = nullptr;  // the same list
    std::vector<std::pair<Tensor<F16, 2>, Tensor<F16, 1>>> halves;  // each weight and bias as F16
    std::vector<mlp::Program> programs;  // for each Arithmetic; none without tensor cores
    std::vector<Buffer> memory;          // that the programs point to
    bool canShareScales = false;
    Index rowsOnClusters = 0, processors = 0;
};

/// In one launch: by the given kernel, or by the best for this pass. Both may decline.
bool runFused(const Network& network, const Pass& pass, FusedKernel kernel);
bool fusedMlp(const Network& network, const Pass& pass, bool onlyIfFaster);

/// A pass on F16, layer by layer.
void halfLayers(const Network& network, const Pass& pass);

}  // namespace tensorf::inline linked::detail::gpu
