// A bare state dict: PyTorch's tensors under their names, and nothing about what lies between them.
#pragma once

#include "io/layer_plan.h"

namespace tensorf::inline linked::detail {

/// Works out the layers from the tensors' names and shapes, and from LoadOptions::activation.
/// It uses every tensor or throws, and throws where more than one network is possible.
std::vector<PlannedLayer> planStateDict(const Safetensors& file, const std::string& activation);

}  // namespace tensorf::inline linked::detail
