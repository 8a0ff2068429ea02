// A network as a file's header describes it. The plan is checked against the limits, and only then
// are weights read, so a file that is refused has cost no memory.
#pragma once

#include <string>
#include <vector>

#include "io/safetensors.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

constexpr Index kMostLayers = 1000;
constexpr Index kMostWidth = 1 << 20;

struct PlannedLayer {
    LayerType type = LayerType::Linear;
    Activation activation{};
    float epsilon = Layer{}.epsilon;
    std::string weight{}, bias{};    // tensors' names; empty for none
    std::string mean{}, variance{};  // a BatchNorm's, which is read as a Scale

    // Set by measurePlan.
    Index inputs = 0, outputs = 0;
    Index parameters = 0;  // in its weight and bias, as far as the file has them

    std::vector<std::string> tensors() const {
        std::vector<std::string> names;
        for (const auto& name : {weight, bias, mean, variance})
            if (!name.empty()) names.push_back(name);
        return names;
    }
};

/// Finds each layer's sizes. Throws if they do not fit together, or are past a limit.
void measurePlan(std::vector<PlannedLayer>& plan, const Safetensors& file);

/// The layers of a plan that was measured.
std::vector<Layer> readPlan(const std::vector<PlannedLayer>& plan, const Safetensors& file);

}  // namespace tensorf::inline linked::detail
