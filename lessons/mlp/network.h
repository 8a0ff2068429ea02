// What the steps of this ladder share: the weights in the order that they read them, and the loop
// over the layers.
#pragma once

#include "fast/registry.h"

namespace tensorf::inline linked::detail::lessons {

/// A layer whose weights are turned round, so that those of one input lie side by side.
struct Dense {
    const float* weight;  // (inputs, outputs)
    const float* bias;    // (outputs)
    Index inputs, outputs;
    Activation activation;
};

struct Network {
    std::vector<Dense> layers;
    std::vector<Tensorf<2>> weights;  // what the layers point to
    Index widest = 0;                 // of the layers' outputs

    Network(std::span<const LayerView> given, Place place) {
        for (const LayerView& layer : given) {
            const Matrix turned = transposed(layer.weight);
            const Tensorf<2> weight(turned.shape, place);
            weight.copyFrom(Tensorf<2>::wrap(turned.data, turned.shape, turned.stride, place));
            weights.push_back(weight);
            layers.push_back({weight.data(), layer.bias.data, layer.inputs(), layer.outputs(),
                              layer.activation});
            widest = std::max(widest, layer.outputs());
        }
    }
};

/// y (batch, outputs) = activation(x (batch, inputs) · weight + bias)
using DenseFunction = void (*)(const Dense& layer, const float* x, float* y, Index batch);

/// Each layer reads one half of `hidden`, and writes the other.
inline Forward eachLayer(std::span<const LayerView> layers, Place place, DenseFunction step) {
    return [net = Network(layers, place), hidden = Tensorf<2>(), place, step](Matrix x,
                                                                              Matrix y) mutable {
        const Index batch = x.shape[0], half = batch * net.widest;
        if (hidden.size() < 2 * half) hidden = Tensorf<2>({2, half}, place);
        const float* in = x.data;
        for (Index i = 0; i < std::ssize(net.layers); ++i) {
            float* out = i + 1 == std::ssize(net.layers) ? y.data : hidden.data() + i % 2 * half;
            step(net.layers[i], in, out, batch);
            in = out;
        }
    };
}

}  // namespace tensorf::inline linked::detail::lessons
