// A network in all the forms that the GPU's kernels read.
#pragma once

#include "fast/cuda.cuh"
#include "fast/mlp/kernels.h"

namespace tensorf::inline linked::detail::gpu {

struct Network {
    struct Layer {
        LayerView floats;  // which the caller keeps
        Tensor<F16, 2> weight;
        Tensor<F16, 1> bias;
        mlp::Weighting weighting;
        /// For each Arithmetic. One that cannot multiply this layer has no inputs.
        std::array<mlp::Step, 4> steps;
        bool mayHideInfinity;  // among its inputs, unless its activation is strict
    };
    std::vector<Layer> layers;
    std::array<const float*, 4> constants{};
    std::vector<Buffer> memory;    // that the steps point to
    std::vector<LayerView> views;  // each layer's `floats`, here and on the GPU
    const LayerView* viewsOnDevice = nullptr;
    bool hasFewTerms = false, onHopper = false;
    Index rowsOnClusters = 0;
};

/// The whole pass, in as few launches as pays (choice.cu).
void runNetwork(const Network& network, const Pass& pass, std::optional<FusedKernel> only = {});

/// One layer of it (layer.cu). A linear one goes to cuBLASLt, unless the pass has few rows.
void runLayer(const Network::Layer& layer, const Pass& pass, const MatmulOptions& options);

inline bool hasFewRows(const Pass& pass) {
    return batchOf(pass) <= (mlp::arithmeticOf(pass) == mlp::Arithmetic::Half ? 2 : 8);
}

}  // namespace tensorf::inline linked::detail::gpu
