// Loading a model file or a bare state dict. docs/model.md describes both.
#pragma once

#include <optional>
#include <string>
#include <vector>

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

/// How layers and activations are spelled, in a model file and in --activation.
const char* nameOf(LayerType type);
const char* nameOf(Activation::Kind kind);  // null beyond the last kind

/// These throw, and list the names that there are.
LayerType layerTypeNamed(std::string_view name);
Activation::Kind activationNamed(std::string_view name);

inline bool hasAlpha(Activation::Kind kind) {
    return kind == Activation::LeakyRelu || kind == Activation::Elu;
}

constexpr Index kMostLayers = 1000;

/// A layer as a file's header describes it. The plan is checked against the limits, and only then
/// are weights read, so a file that is refused has cost no memory.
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

class Safetensors;

/// Works out the layers from the tensors' names and shapes, and from LoadOptions::activation.
/// It uses every tensor or throws, and throws where more than one network is possible.
std::vector<PlannedLayer> planStateDict(const Safetensors& file, const std::string& activation);

constexpr double kSelfCheckTolerance = 1e-4;  // of the largest output; rounding makes about 1e-6

/// The check that every load makes: do the file's weights give the outputs that it records?
struct SelfCheck {
    Tensorf<2> inputs, outputs;  // the samples that were run: (samples, inputs), (samples, outputs)
    Index inFile = 0;            // samples; a very large network runs only the first few
    double error = 0;            // the worst, as a share of the largest output
};

/// One row through the network, in double precision. It shares no code with ops.h or fast/, so a
/// broken kernel is never blamed on the file. Every layer must have its weight and its bias.
std::vector<double> referenceForward(const std::vector<Layer>& layers, const Tensorf<1>& input);

/// Throws if the samples are missed, or could not show a fault.
SelfCheck runSelfCheck(const std::vector<Layer>& layers, const Tensorf<2>& inputs,
                       const Tensorf<2>& outputs);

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
