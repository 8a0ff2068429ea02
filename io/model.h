// Loading a model file or a bare state dict. docs/model.md describes both.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/layer_plan.h"
#include "io/self_check.h"
#include "models/mlp.h"

namespace tensorf::inline linked {

struct LoadOptions {
    /// For a bare state dict, which does not record it: "relu" after every linear layer but the
    /// last, or one name for each, as in "relu,leaky_relu:0.2,softmax".
    std::string activation;
};

/// Loads a network, and checks it against the sample inputs and outputs that its file carries.
Mlp loadMlp(const std::string& path, const LoadOptions& options = {});

/// The same, from a file's bytes. They may be freed afterwards.
Mlp loadMlp(const void* bytes, std::size_t size, const LoadOptions& options = {});

namespace detail {

/// How a network for images was trained to see them: input = pixel·scale + offset.
struct PixelScaling {
    float scale, offset;
};

/// A network, and what else its file says.
struct Model {
    Mlp net;
    std::string path{};
    std::optional<PixelScaling> pixels{};
    std::vector<std::string> labels{};  // none, or one for each output; a number is spelled out
    bool labelsAreNumbers = false;
    std::vector<PlannedLayer> plan{};  // one entry for each layer of `net`
    std::optional<SelfCheck> check{};  // a bare state dict has none
    std::string source{};              // what computed the samples' outputs, if the file says

    Index parameters() const {
        Index count = 0;
        for (const PlannedLayer& layer : plan) count += layer.parameters;
        return count;
    }
};

Model loadModel(const std::string& path, const LoadOptions& options = {});

}  // namespace detail
}  // namespace tensorf::inline linked
