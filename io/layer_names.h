// How layers and activations are spelled, in a model file and in --activation.
#pragma once

#include <string>
#include <vector>

#include "ops.h"

namespace tensorf::inline linked::detail {

const char* nameOf(LayerType type);
const char* nameOf(Activation::Kind kind);  // null beyond the last kind

/// These throw, and list the names that there are.
LayerType layerTypeNamed(std::string_view name);
Activation::Kind activationNamed(std::string_view name);

inline bool hasAlpha(Activation::Kind kind) {
    return kind == Activation::LeakyRelu || kind == Activation::Elu;
}

/// What follows a linear layer: an activation, or a softmax, which is a layer of its own.
struct AfterLinear {
    Activation activation{};
    LayerType softmax = LayerType::Linear;  // Linear for none

    bool any() const { return activation.kind != Activation::None || softmax != LayerType::Linear; }
};

/// Reads LoadOptions::activation, and gives one entry for each of so many linear layers.
std::vector<AfterLinear> parseActivations(std::string_view option, std::size_t layers);

}  // namespace tensorf::inline linked::detail
