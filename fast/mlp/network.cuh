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
        std::array<mlp::Step, 3> steps;
        mlp::Groups groups;    // no terms if it is not linear, or too large
        bool mayHideInfinity;  // among its inputs, unless its activation is strict
    };
    std::vector<Layer> layers;
    std::array<const float*, 3> constants{};
    std::vector<Buffer> memory;                // that the steps point to
    const LayerView* viewsOnDevice = nullptr;  // each layer's `floats`
    double terms = 0, termsOnOneHot = 0;       // in a sum: see packing.h
    bool onHopper = false;
    Index rowsAtOnce = 0;  // that floats.cu takes through all the layers in one short launch
};

/// The whole pass, in as few launches as pays (choice.cu).
void runNetwork(const Network& network, const Pass& pass, std::optional<FusedKernel> only = {});

/// One layer of it (layer.cu). A linear one goes to cuBLASLt.
void runLayer(const Network::Layer& layer, const Pass& pass, const MatmulOptions& options);

namespace mlp {

/// In plain floats (floats.cu): as many layers, from `first` on, as depthInFloats says.
void runInFloats(const Network& network, std::size_t first, const Pass& pass);
int depthInFloats(const Network& network, std::size_t first, Index batch);
Index rowsAtOnceInFloats(const Network& network);

}  // namespace mlp

}  // namespace tensorf::inline linked::detail::gpu
