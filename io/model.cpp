// From a safetensors file and its metadata to a checked Mlp.
#include "io/model.h"

#include <cstring>
#include <limits>
#include <set>

#include "io/file.h"
#include "io/input_file.h"
#include "io/json.h"
#include "io/layer_names.h"
#include "io/quotes.h"
#include "io/state_dict.h"

namespace tensorf::inline linked {

namespace detail {
namespace {

const std::string& metadataText(const Safetensors& file, const char* key) {
    const auto found = file.metadata().find(key);
    if (found == file.metadata().end())
        fail("this safetensors file is not a tensorf model: its metadata has no ", key);
    return found->second;
}

Json metadataList(const Safetensors& file, const char* key) {
    Json list = parseJson(metadataText(file, key), key);
    if (list.kind != Json::List) fail(key, " is not a list");
    return list;
}

float floatMember(const Json& object, const char* key, const char* what) {
    const Json* value = object.find(key);
    if (!value || value->kind != Json::Number ||
        std::abs(value->number) > std::numeric_limits<float>::max())
        fail(what, " has no valid ", key);
    return float(value->number);
}

PlannedLayer planLayer(const Json& entry) {
    const auto word = [&](const char* key) {
        const Json* value = entry.find(key);
        if (!value || value->kind != Json::String || value->text.empty())
            fail("the entry has no valid ", key);
        return value->text;
    };
    PlannedLayer layer{layerTypeNamed(word("type"))};
    if (layer.type == LayerType::Linear || entry.find("weight")) layer.weight = word("weight");
    if (entry.find("bias")) layer.bias = word("bias");
    if (entry.find("activation")) layer.activation = activationNamed(word("activation"));
    for (const Json& member : entry.items) {
        const std::string& key = member.key;
        if (key == "alpha" && hasAlpha(layer.activation.kind))
            layer.activation.alpha = floatMember(entry, "alpha", "the entry");
        else if (key == "epsilon" && layer.type == LayerType::LayerNorm)
            layer.epsilon = floatMember(entry, "epsilon", "the entry");
        else if (key != "type" && key != "weight" && key != "bias" && key != "activation")
            fail("the key ", inQuotes(key), " is unknown for a ", nameOf(layer.type),
                 " layer with activation ", nameOf(layer.activation.kind));
    }
    if (layer.epsilon < 0) fail("the entry has no valid epsilon");
    return layer;
}

std::vector<PlannedLayer> planModelFile(const Safetensors& file, const LoadOptions& options) {
    if (const std::string& version = metadataText(file, "tensorf.version"); version != "1")
        fail("the model has format version ", inQuotes(version), ", but this tensorf reads 1");
    if (!options.activation.empty())
        fail("this model records its own activations; --activation is only for a bare state dict");
    const Json list = metadataList(file, "tensorf.layers");
    std::vector<PlannedLayer> plan;
    plan.reserve(list.items.size());
    for (const Json& entry : list.items)
        plan.push_back(naming("layer " + std::to_string(plan.size()) + " in tensorf.layers",
                              [&] { return planLayer(entry); }));
    return plan;
}

/// The samples must suit the network, and with its layers they must be all that the file holds.
void checkOtherTensors(const Safetensors& file, const std::vector<PlannedLayer>& plan) {
    const std::vector<Index>&x = file.shape("check.inputs", 2), &y = file.shape("check.outputs", 2);
    if (x[0] == 0 || x[0] != y[0] || x[1] != plan.front().inputs || y[1] != plan.back().outputs)
        fail("the samples are ", text(x), " and ", text(y), ", but the network takes ",
             plan.front().inputs, " inputs and gives ", plan.back().outputs);
    if (x[0] > kMostCheckSamples)
        fail("the file has ", x[0], " samples, but the limit is ", kMostCheckSamples);
    if (const Index values = x[0] * (x[1] + y[1]); values > kMostCheckValues)
        fail("the samples have ", values, " values, but the limit is ", kMostCheckValues);
    std::set<std::string> used{"check.inputs", "check.outputs"};
    for (const PlannedLayer& layer : plan) used.insert({layer.weight, layer.bias});
    for (const auto& [name, entry] : file.tensors())
        if (name.empty() || !used.contains(name)) fail("no layer uses the tensor ", inQuotes(name));
}

void readNotes(const Safetensors& file, Model& model) {
    const auto has = [&](const char* key) { return file.metadata().contains(key); };
    if (has("tensorf.source")) model.source = metadataText(file, "tensorf.source");
    if (const char* key = "tensorf.pixels"; has(key)) {
        const Json pixels = parseJson(metadataText(file, key), key);
        model.pixels = {floatMember(pixels, "scale", key), floatMember(pixels, "offset", key)};
    }
    if (!has("tensorf.labels")) return;
    const Json labels = metadataList(file, "tensorf.labels");
    if (std::ssize(labels.items) != model.net.outputs())
        fail("tensorf.labels lists ", labels.items.size(), ", but the network has ",
             model.net.outputs(), " outputs");
    model.labelsAreNumbers = true;
    for (const Json& label : labels.items) {
        if (label.kind != Json::String && label.kind != Json::Number)
            fail("tensorf.labels has an entry that is neither a string nor a number");
        model.labelsAreNumbers = model.labelsAreNumbers && label.kind == Json::Number;
        model.labels.push_back(label.text);
    }
}

Model readModel(const Safetensors& file, const LoadOptions& options) {
    const bool bare =
        !file.metadata().contains("tensorf.version") && !file.metadata().contains("tensorf.layers");
    std::vector<PlannedLayer> plan =
        bare ? planStateDict(file, options.activation) : planModelFile(file, options);
    measurePlan(plan, file);
    if (!bare) checkOtherTensors(file, plan);

    const std::vector<Layer> layers = readPlan(plan, file);
    Model model{.net = Mlp(layers), .plan = std::move(plan)};
    readNotes(file, model);
    if (!bare)
        model.check =
            runSelfCheck(layers, file.read<2>("check.inputs"), file.read<2>("check.outputs"));
    return model;
}

}  // namespace

Model loadModel(const std::string& path, const LoadOptions& options) {
    return naming(path, [&] {
        const InputFile input(path);
        const auto reader = [&](Index offset, Index bytes, void* to) {
            input.read(offset, bytes, to);
        };
        Model model = readModel(Safetensors(input.size(), reader), options);
        model.path = path;
        return model;
    });
}

}  // namespace detail

Mlp loadMlp(const std::string& path, const LoadOptions& options) {
    return detail::loadModel(path, options).net;
}

Mlp loadMlp(const void* bytes, std::size_t size, const LoadOptions& options) {
    using namespace detail;
    const auto reader = [bytes](Index offset, Index count, void* to) {
        std::memcpy(to, static_cast<const char*>(bytes) + offset, count);
    };
    return naming("model in memory",
                  [&] { return readModel(Safetensors(Index(size), reader), options).net; });
}

}  // namespace tensorf::inline linked
