// The check of a kernel for one layer: a product, a bias and an activation.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

inline void tryCases(LayerFunction kernel, Rig& rig) {
    const std::pair<Activation, const char*> activations[]{{Activation::Relu, ", ReLU"},
                                                           {Activation::None, ", no activation"},
                                                           {Activation::GeluTanh, ", GELU"}};
    const std::array<Index, 3> shapes[]{{32, 32, 32}, {17, 67, 29}, {15, 17, 33}, {3, 5, 131},
                                        {129, 7, 5},  {2, 257, 3},  {1, 31, 65},  {63, 1, 15},
                                        {33, 15, 1},  {1, 1, 1}};
    std::size_t turn = 0;
    for (const auto& shape : shapes) {
        const auto [batch, inputs, outputs] = shape;
        const auto [activation, name] = activations[turn++ % std::size(activations)];
        const Tensorf<2> x = rig.random.tensor(batch, inputs);
        const Layer layer{rig.random.tensor(outputs, inputs), rig.random.tensor(outputs),
                          activation};
        const LayerView placed{rig.input("weight", layer.weight), rig.input("bias", layer.bias),
                               activation};
        const Matrix in = rig.input("x", x), out = rig.output("y", Tensorf<2>(batch, outputs));
        if (!rig.passes("(batch, inputs, outputs) = " + text(shape) + name,
                        network({layer}, x, rig.precision()), [&] { kernel(placed, in, out); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
