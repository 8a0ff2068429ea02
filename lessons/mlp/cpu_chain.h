// What the CPU's steps of this ladder share: a batch goes through one layer after another.
#pragma once

#include "fast/registry.h"

namespace tensorf::inline linked::detail::lessons {

/// Calls run(layer, x, y) for each layer. A layer is anything that knows its outputs().
template <class AnyLayer = LayerView>
Forward chainOnCpu(std::vector<AnyLayer> layers, void (*run)(const AnyLayer&, Matrix, Matrix)) {
    std::vector<Tensorf<2>> hidden(layers.size() - 1);  // (batch, outputs); they only grow
    return [layers = std::move(layers), hidden, run](Matrix x, Matrix y) mutable {
        const Index batch = x.shape[0];
        for (std::size_t i = 0; i < hidden.size(); ++i) {
            if (hidden[i].shape(0) < batch) hidden[i] = Tensorf<2>(batch, layers[i].outputs());
            const Matrix next = contiguous(hidden[i].data(), batch, layers[i].outputs());
            run(layers[i], x, next);
            x = next;
        }
        run(layers.back(), x, y);
    };
}

}  // namespace tensorf::inline linked::detail::lessons
