// A model's network on a kernel of the registry, for --kernel NAME.
//
//     the model          linear  linear  layer_norm  linear
//     a matmul kernel    K + E   K + E   E           K + E      K: the kernel
//     a layer kernel     K       K       E           K          E: the engine; after a product,
//     an mlp kernel      K ---------     E           K             the bias and the activation
#pragma once

#include "fast/registry.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

/// A copy of the layer, with the strides that this kind of kernel is promised.
Layer laidOutFor(const KernelFunction& kernel, Layer layer, Place place);

class KernelNetwork {
public:
    /// Lays the weights out as the kernel wants them, on its side. With checkFinite, an mlp kernel
    /// gets one layer at a time.
    KernelNetwork(const KernelEntry& kernel, const Mlp& net, Index mostRows, bool checkFinite);
    KernelNetwork(const KernelNetwork&) = delete;

    /// x (rows, inputs) and y (rows, outputs) are contiguous, and on the CPU.
    void forward(const Tensorf<2>& x, const Tensorf<2>& y) const;

private:
    struct Step {
        Forward forward;
        std::size_t lastLayer;
    };

    Step stepFrom(std::size_t first) const;
    Tensorf<2> buffer(std::size_t turn, Index rows, Index width) const;

    const KernelEntry& kernel_;
    bool onGpu_, checkFinite_;
    std::vector<Layer> layers_;
    std::vector<LayerView> views_;
    std::vector<Step> steps_;
    std::array<Tensorf<1>, 2> buffers_;  // a step reads one and writes the other
};

}  // namespace tensorf::inline linked::detail
