// One layer of a network, and how Mlp checks and keeps a list of them. Read mlp.h next.
#pragma once

#include <vector>

#include "fast/gpu.h"
#include "fast/layer_view.h"
#include "options.h"
#include "tensor.h"

namespace tensorf::inline linked {

/// A linear layer is y = activation(x·weightᵀ + bias). The other types keep the width:
/// y[i] = activation(g(x)[i]·weight[0][i] + bias[i]), with the g that LayerType gives.
struct Layer {
    Tensorf<2> weight{};  // (outputs, inputs), as in PyTorch; else (1, outputs), or empty for ones
    Tensorf<1> bias{};    // (outputs), or empty for zeros
    Activation activation{};
    LayerType type = LayerType::Linear;
    float epsilon = 1e-5f;  // what LayerNorm adds to the variance
};

namespace detail {

inline LayerView view(const Layer& layer) {
    return {view(layer.weight), view(layer.bias), layer.activation, layer.type, layer.epsilon};
}

inline std::vector<LayerView> viewsOf(const std::vector<Layer>& layers) {
    std::vector<LayerView> views;
    views.reserve(layers.size());
    for (const Layer& layer : layers) views.push_back(view(layer));
    return views;
}

/// With `padded`, zeros follow each axis up to the width that the GPU's kernels read.
inline Layer copyOf(Layer layer, Place place, bool padded) {
    const auto room = [&](Index size) { return padded ? gpu::paddedWidth(size) : size; };
    const auto [rows, width] = layer.weight.shape();
    const Tensorf<2> weight =
        Tensorf<2>({room(rows), room(width)}, place).range(0, 0, rows).range(1, 0, width);
    const Tensorf<1> bias =
        Tensorf<1>({room(layer.bias.size())}, place).range(0, 0, layer.bias.size());
    weight.copyFrom(layer.weight);
    bias.copyFrom(layer.bias);
    layer.weight = weight, layer.bias = bias;
    return layer;
}

inline std::vector<Layer> copiesOf(std::vector<Layer> layers, Place place) {
    for (Layer& layer : layers) layer = copyOf(layer, place, place == Place::Device);
    return layers;
}

/// Gives layer i, which follows `width` values, the ones and zeros that it may leave out.
inline void completeAndCheck(Layer& layer, std::size_t i, Index width) {
    const bool linear = layer.type == LayerType::Linear;
    if (!linear && layer.weight.size() == 0) (layer.weight = Tensorf<2>(1, width)).fill(1);
    const auto [rows, inputs] = layer.weight.shape();
    const Index outputs = linear ? rows : inputs;
    if (layer.bias.size() == 0) layer.bias = Tensorf<1>(outputs);

    if (layer.weight.size() == 0 || layer.bias.size() != outputs || (!linear && rows != 1))
        fail("layer ", i, " has weights of ", text(layer.weight.shape()), " and a bias of ",
             text(layer.bias.shape()), ", but needs ",
             linear ? "(outputs, inputs)" : "(1, outputs)", " and (outputs), not empty");
    if (inputs != width)
        fail("layer ", i, " takes ", inputs, " inputs, but ",
             i == 0 ? "the network" : "layer " + std::to_string(i - 1), " gives ", width);
    // The fused kernel skips inputs that are zero, which is right only if 0·weight is 0.
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::all_of(layer.weight.data(), layer.weight.data() + layer.weight.size(), finite) ||
        !std::all_of(layer.bias.data(), layer.bias.data() + outputs, finite))
        fail("layer ", i, " has a weight or bias that is not finite (NaN or infinity)");
    if (!finite(layer.activation.alpha) || !finite(layer.epsilon) || layer.epsilon < 0)
        fail("layer ", i, " has an alpha of ", layer.activation.alpha, " and an epsilon of ",
             layer.epsilon, ", but both must be finite, and epsilon not negative");
}

/// Copies on the CPU that fit together, with nothing left out.
inline std::vector<Layer> checkedCopiesOf(const std::vector<Layer>& given) {
    if (given.empty()) fail("Mlp: a network needs at least one layer");
    std::vector<Layer> layers = copiesOf(given, Place::Cpu);
    Index width = 0;  // the first layer that has a size tells how many inputs there are
    for (const Layer& layer : layers)
        if (width == 0) width = layer.weight.size() > 0 ? layer.weight.shape(1) : layer.bias.size();
    for (std::size_t i = 0; i < layers.size(); ++i) {
        completeAndCheck(layers[i], i, width);
        width = layers[i].bias.size();
    }
    return layers;
}

}  // namespace detail
}  // namespace tensorf::inline linked
