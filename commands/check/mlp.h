// The check of a kernel for a whole network.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

/// Puts a layer on the kernel's side, with the padding that MlpFunction promises.
inline LayerView padded(const Layer& layer, const std::string& number, Rig& rig) {
    const auto [outputs, inputs] = layer.weight.shape();
    const Tensorf<2> weight(gpu::paddedWidth(outputs), gpu::paddedWidth(inputs));
    const Tensorf<1> bias(gpu::paddedWidth(outputs));
    weight.range(0, 0, outputs).range(1, 0, inputs).copyFrom(layer.weight);
    bias.range(0, 0, outputs).copyFrom(layer.bias);
    LayerView placed{rig.input("weight" + number, weight), rig.input("bias" + number, bias),
                     layer.activation};
    placed.weight.shape = layer.weight.shape();
    placed.bias.shape = layer.bias.shape();
    return placed;
}

inline void tryCases(MlpFunction kernel, Rig& rig) {
    struct Case {
        Index batch;
        std::vector<Index> widths;
        Index zerosInFour;  // a kernel may take another path for inputs that are mostly zero
        Activation activation = Activation::Relu;  // of the first layer
    };
    std::vector<Case> cases{{16, {64, 32, 16}, 0},
                            {17, {37, 33, 10}, 3},
                            {7, {15, 129, 17, 5}, 0, Activation::Tanh},
                            {131, {5, 7, 3}, 1},
                            {1, {257, 31, 65}, 2},
                            {3, {3, 1, 63}, 0},
                            {33, {7, 13}, 0, {Activation::LeakyRelu, 0.25f}},
                            {2, {9, 4, 2}, 4},
                            {2, {3, 300, 5}, 0},
                            {1, {1, 1}, 0}};
    if (!rig.emulated()) cases.push_back({101, {784, 256, 10}, 3});

    for (const auto& [batch, widths, zerosInFour, activation] : cases) {
        std::vector<Layer> layers = randomLayers(widths, rig.random);
        layers.front().activation = activation;
        const Tensorf<2> x = rig.random.tensor(batch, widths.front()), y(batch, widths.back());
        for (float& value : std::span(x.data(), x.size()))
            if (rig.random.below(4) < zerosInFour) value = 0;
        std::vector<LayerView> placed(layers.size());
        for (std::size_t i = 0; i < layers.size(); ++i)
            placed[i] = padded(layers[i], std::to_string(i), rig);
        const Matrix in = rig.input("x", x), out = rig.output("y", y);
        if (!rig.passes("batch = " + std::to_string(batch) + ", widths = " + text(widths),
                        network(layers, x, rig.precision()), [&] { kernel(placed)(in, out); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
