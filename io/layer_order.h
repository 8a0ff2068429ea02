// The order of a state dict's linear layers, which a safetensors file does not record.
#pragma once

#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

struct NamedLinear {
    std::string name;
    Index inputs, outputs;
    bool hasBias;
};

/// Where two names first differ in a number, the numbers order them: 2 before 10, and fc1 before
/// fc2. Words prove nothing, so the shapes must settle the rest. Throws unless exactly one order
/// is left in which each layer takes what the one before it gives.
std::vector<NamedLinear> orderLayers(const std::vector<NamedLinear>& layers);

/// "fc1" (784 -> 256), "fc2" (256 -> 10)
std::string describeLayers(const std::vector<NamedLinear>& layers);

}  // namespace tensorf::inline linked::detail
