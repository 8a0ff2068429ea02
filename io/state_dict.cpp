// The function of io/state_dict.h. docs/model.md gives the rules.
#include "io/state_dict.h"

#include <optional>

#include "io/layer_names.h"
#include "io/layer_order.h"
#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr const char* kExportInstead = "; export the live module or its ONNX with models/export.py";

/// By name: "net.0.weight" and "net.0.bias" make the module "net.0".
using Modules = std::map<std::string, PlannedLayer>;

Modules gatherModules(const Safetensors& file) {
    Modules modules;
    for (const auto& [name, entry] : file.tensors()) {
        const std::size_t dot = name.rfind('.');
        const std::string role = name.substr(dot + 1);  // npos + 1 is 0
        const std::string owner = name.substr(0, dot == std::string::npos ? 0 : dot);
        PlannedLayer& layer = modules[owner];
        std::string* slot = role == "weight"         ? &layer.weight
                            : role == "bias"         ? &layer.bias
                            : role == "running_mean" ? &layer.mean
                            : role == "running_var"  ? &layer.variance
                                                     : nullptr;
        // A BatchNorm counts its batches for training only.
        if (role == "num_batches_tracked" &&
            file.tensors().contains(name.substr(0, dot + 1) + "running_mean"))
            continue;
        if (!slot || !slot->empty() || entry.shape.size() > 2)
            fail("the tensor ", inQuotes(name), ", of shape ", text(entry.shape),
                 ", is no part of a Linear, a BatchNorm1d or a LayerNorm", kExportInstead);
        *slot = name;
    }
    return modules;
}

LayerType typeOfModule(const std::string& name, const PlannedLayer& layer,
                       const Safetensors& file) {
    const auto refuse = [&](const char* cause) {
        fail("the module ", inQuotes(name), cause, kExportInstead);
    };
    if (layer.mean.empty() != layer.variance.empty())
        refuse(" has only one of running_mean and running_var");
    if (!layer.mean.empty()) return LayerType::Scale;
    if (layer.weight.empty()) refuse(" has a bias, but no weight");
    if (file.tensors().at(layer.weight).shape.size() < 2) {
        if (layer.bias.empty())
            refuse(" has only a vector of weights: it may be a PReLU or an RMSNorm");
        return LayerType::LayerNorm;
    }
    if (layer.bias.empty() && name.find("emb", name.rfind('.') + 1) != std::string::npos)
        refuse(" may be an Embedding, which looks rows up and is no linear layer");
    return LayerType::Linear;
}

/// The name of the module `step` places further in a Sequential: "net.3" for "net.2" and 1.
std::optional<std::string> neighbourOf(const std::string& name, int step) {
    const std::size_t start = name.rfind('.') + 1;
    const std::string digits = name.substr(start);
    if (digits.empty() || digits.size() > 9 || (digits.size() > 1 && digits[0] == '0') ||
        digits.find_first_not_of("0123456789") != std::string::npos)
        return std::nullopt;
    return name.substr(0, start) + std::to_string(std::stoi(digits) + step);
}

/// A linear layer with the norms that touch it: norm, linear, norm, activation.
struct LinearBlock {
    const PlannedLayer *before = nullptr, *linear = nullptr, *after = nullptr;
};

/// An activation leaves nothing in a state dict but a gap in a Sequential's numbers. So a norm's
/// side of it is certain only if the norm touches a linear layer on exactly one side.
void placeNorm(const std::string& name, const PlannedLayer& norm,
               const std::vector<NamedLinear>& order, const std::vector<AfterLinear>& activations,
               std::vector<LinearBlock>& blocks) {
    const auto linearAt = [&](int step) {
        const std::optional<std::string> wanted = neighbourOf(name, step);
        std::optional<std::size_t> place;
        for (std::size_t i = 0; i < order.size(); ++i)
            if (order[i].name == wanted) place = i;
        return place;
    };
    const std::optional<std::size_t> previous = linearAt(-1), next = linearAt(1);
    if (previous && (!next || !activations[*previous].any()))
        blocks[*previous].after = &norm;
    else if (next && !previous)
        blocks[*next].before = &norm;
    else
        fail("the names do not tell where the ",
             norm.type == LayerType::Scale ? "BatchNorm " : "LayerNorm ", inQuotes(name),
             " stands among the linear layers and activations; convert this file with ",
             "models/export.py and its --norm before|after, or export the live module");
}

[[noreturn]] void askForActivation(const std::vector<NamedLinear>& order) {
    std::string list = order.size() > 6 ? "relu,...," : "";
    for (std::size_t i = 1; i < order.size() && order.size() <= 6; ++i) list += "relu,";
    fail("this is a bare state dict, which does not record its activations. Its layers are ",
         describeLayers(order), ". Say what lies between them with --activation ",
         "(LoadOptions::activation in C++): one name, such as relu, tanh or none, or one for each ",
         "layer, such as ", list, "softmax");
}

}  // namespace

std::vector<PlannedLayer> planStateDict(const Safetensors& file, const std::string& activation) {
    Modules modules = gatherModules(file);
    if (std::ssize(modules) > kMostLayers)
        fail("the state dict has ", modules.size(), " layers, but the limit is ", kMostLayers);
    std::vector<NamedLinear> linears;
    for (auto& [name, layer] : modules) {
        layer.type = typeOfModule(name, layer, file);
        if (layer.type != LayerType::Linear) continue;
        const std::vector<Index>& shape = file.shape(layer.weight, 2);
        if (!layer.bias.empty() && file.shape(layer.bias, 1)[0] != shape[0])
            fail("the module ", inQuotes(name), " has a weight of ", text(shape), " and a bias of ",
                 text(file.shape(layer.bias, 1)), ", but needs (outputs, inputs) and (outputs)");
        linears.push_back({name, shape[1], shape[0], !layer.bias.empty()});
    }
    if (linears.empty()) fail("this is not a tensorf model, and holds no linear layer");
    const std::vector<NamedLinear> order = orderLayers(linears);
    if (activation.empty() && order.size() > 1) askForActivation(order);
    const std::vector<AfterLinear> activations = parseActivations(activation, order.size());

    std::vector<LinearBlock> blocks(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) blocks[i].linear = &modules.at(order[i].name);
    for (const auto& [name, layer] : modules)
        if (layer.type != LayerType::Linear) placeNorm(name, layer, order, activations, blocks);

    std::vector<PlannedLayer> plan;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        for (const PlannedLayer* layer : {blocks[i].before, blocks[i].linear, blocks[i].after})
            if (layer) plan.push_back(*layer);
        plan.back().activation = activations[i].activation;
        if (activations[i].softmax != LayerType::Linear) plan.push_back({activations[i].softmax});
    }
    return plan;
}

}  // namespace tensorf::inline linked::detail
