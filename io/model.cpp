// From a safetensors file and its metadata to a checked Mlp.
#include "io/model.h"

#include <cstring>
#include <limits>
#include <set>

#include "io/file.h"
#include "io/quotes.h"
#include "io/safetensors.h"

namespace tensorf::inline linked {

namespace detail {

// ---- Names ----

namespace {

// In the order of the enum.
constexpr std::array kLayerTypeNames{"linear", "scale", "layer_norm", "softmax", "log_softmax"};

int placeOfName(std::string_view name, std::span<const char* const> names, const char* what) {
    std::string known;
    for (int i = 0; i < std::ssize(names); ++i) {
        if (name == names[i]) return i;
        known.append(i == 0 ? "" : ", ").append(names[i]);
    }
    fail("unknown ", what, " ", inQuotes(name), "; this version has ", known);
}

}  // namespace

/*inline*/ const char* nameOf(LayerType type) { return kLayerTypeNames.at(std::size_t(type)); }

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"  // a new kind must have a name
/*inline*/ const char* nameOf(Activation::Kind kind) {
    switch (kind) {
        case Activation::None: return "none";
        case Activation::Relu: return "relu";
        case Activation::LeakyRelu: return "leaky_relu";
        case Activation::Elu: return "elu";
        case Activation::Gelu: return "gelu";
        case Activation::GeluTanh: return "gelu_tanh";
        case Activation::Silu: return "silu";
        case Activation::Tanh: return "tanh";
        case Activation::Sigmoid: return "sigmoid";
    }
    return nullptr;
}
#pragma GCC diagnostic pop

/*inline*/ LayerType layerTypeNamed(std::string_view name) {
    return LayerType(placeOfName(name, kLayerTypeNames, "layer type"));
}

/*inline*/ Activation::Kind activationNamed(std::string_view name) {
    std::vector<const char*> names;
    while (const char* next = nameOf(Activation::Kind(names.size()))) names.push_back(next);
    return Activation::Kind(placeOfName(name, names, "activation"));
}

// ---- The self-check ----

namespace {

constexpr Index kMostCheckSamples = 256, kMostCheckValues = 1 << 25;

void referenceLayerNorm(std::vector<double>& row, double epsilon) {
    double sum = 0, squares = 0;
    for (const double value : row) sum += value;
    for (double& value : row) value -= sum / double(row.size());
    for (const double value : row) squares += value * value;
    for (double& value : row) value /= std::sqrt(squares / double(row.size()) + epsilon);
}

void referenceSoftmax(std::vector<double>& row, bool logarithm) {
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (double& value : row) sum += std::exp(value -= largest);
    for (double& value : row) value = logarithm ? value - std::log(sum) : std::exp(value) / sum;
}

/// As many as take a fraction of a second, and always one, which costs about as much as loading.
Index affordableSamples(const std::vector<Layer>& layers) {
    constexpr Index kMultiplyAdds = 1 << 27, kForAnOutput = 32;  // which may need an exponential
    Index work = 1;
    for (const Layer& layer : layers)
        work += layer.weight.size() + kForAnOutput * layer.bias.size();
    return std::max<Index>(kMultiplyAdds / work, 1);
}

}  // namespace

/*inline*/ std::vector<double> referenceForward(const std::vector<Layer>& layers,
                                                const Tensorf<1>& input) {
    std::vector<double> in(input.data(), input.data() + input.size());
    for (const Layer& layer : layers) {
        if (layer.type == LayerType::LayerNorm) referenceLayerNorm(in, layer.epsilon);
        if (layer.type == LayerType::Softmax || layer.type == LayerType::LogSoftmax)
            referenceSoftmax(in, layer.type == LayerType::LogSoftmax);
        std::vector<double> out(layer.bias.data(), layer.bias.data() + layer.bias.size());
        const float* weight = layer.weight.data();
        for (std::size_t i = 0; i < out.size(); ++i) {
            double sum = out[i];
            if (layer.type == LayerType::Linear)
                for (const double value : in) sum += value * *weight++;
            else
                sum += in[i] * weight[i];
            out[i] = activate(layer.activation, sum);
        }
        in = std::move(out);
    }
    return in;
}

/*inline*/ SelfCheck runSelfCheck(const std::vector<Layer>& layers, const Tensorf<2>& inputs,
                                  const Tensorf<2>& outputs) {
    const Index rows = std::min(inputs.shape(0), affordableSamples(layers));
    SelfCheck check{inputs.range(0, 0, rows), outputs.range(0, 0, rows), inputs.shape(0)};
    double largest = 0;
    for (const float value : std::span(outputs.data(), check.outputs.size()))
        largest = std::max<double>(largest, std::abs(value));
    if (largest == 0)
        fail(
            "the samples' outputs are all zero, which proves nothing about the weights; export "
            "the model with inputs that it responds to");
    for (Index row = 0; row < rows; ++row) {
        const std::vector<double> result = referenceForward(layers, inputs.slice(row));
        for (Index i = 0; i < outputs.shape(1); ++i) {
            const double error = std::abs(result[i] - outputs(row, i)) / largest;
            if (!isFinite(float(error)) || error > kSelfCheckTolerance)
                fail("the file is damaged: its weights give ", result[i], " for output ", i,
                     " of sample ", row, ", but it records ", outputs(row, i));
            check.error = std::max(check.error, error);
        }
    }
    return check;
}

// ---- From a plan to layers ----

namespace {

constexpr Index kMostWidth = 1 << 20;

/// Leaves the sizes at 0 if the layer has no tensor that tells them.
void measureLayer(PlannedLayer& layer, std::size_t number, const Safetensors& file) {
    const auto width = [&](const std::string& name, std::size_t axes, std::size_t axis) {
        const std::vector<Index>& shape = file.shape(name, axes);
        if (shape[axis] == 0) fail("the tensor ", inQuotes(name), " is empty: ", text(shape));
        if (shape[axis] > kMostWidth)
            fail("the tensor ", inQuotes(name), " is ", text(shape),
                 ", but the limit for a layer's width is ", kMostWidth);
        return shape[axis];
    };
    const bool linear = layer.type == LayerType::Linear;
    if (linear) {
        layer.outputs = width(layer.weight, 2, 0);
        layer.inputs = width(layer.weight, 2, 1);
    }
    for (const auto& name : {linear ? "" : layer.weight, layer.bias, layer.mean, layer.variance}) {
        if (name.empty()) continue;
        const Index size = width(name, 1, 0);
        if (layer.outputs == 0) layer.inputs = layer.outputs = size;
        if (size != layer.outputs)
            fail("layer ", number, " has ", layer.outputs, " outputs, but its tensor ",
                 inQuotes(name), " has ", size, " values");
    }
    if (!layer.weight.empty()) layer.parameters += layer.outputs * (linear ? layer.inputs : 1);
    if (!layer.bias.empty()) layer.parameters += layer.outputs;
}

/// A network takes more room than its file where layers share a tensor or have none, and because
/// the kernels pad the outputs. A small file must not unfold into gigabytes that way.
void checkRoom(const std::vector<PlannedLayer>& plan, Index fileSize) {
    constexpr Index kMostFloats = 1 << 26;  // loading holds three copies, in under 1 GB
    constexpr Index kFloatsForAnyFile = 1 << 24, kPaddedTo = 16;
    Index floats = 0;
    for (const PlannedLayer& layer : plan)
        floats += roundUp(layer.outputs, kPaddedTo) *
                  (layer.type == LayerType::Linear ? layer.inputs + 1 : 2);
    if (floats > kMostFloats)
        fail("the network takes ", floats, " floats, but the limit is ", kMostFloats);
    if (floats > kFloatsForAnyFile + fileSize)
        fail("the network would unfold into ", floats, " floats, but the limit for a file of ",
             fileSize, " bytes is ", kFloatsForAnyFile + fileSize);
}

/// (x - mean)/sqrt(variance + epsilon)·weight + bias, as one factor and one term for each value.
void foldStatistics(Layer& layer, const PlannedLayer& planned, const Safetensors& file) {
    const Tensorf<1> mean = file.read<1>(planned.mean), variance = file.read<1>(planned.variance);
    const Tensorf<2> weight(1, planned.outputs);
    const Tensorf<1> bias(planned.outputs);
    for (Index i = 0; i < planned.outputs; ++i) {
        if (variance[i] < 0) fail("the tensor ", inQuotes(planned.variance), " is negative");
        const double factor = (!planned.weight.empty() ? layer.weight(0, i) : 1) /
                              std::sqrt(double(variance[i]) + planned.epsilon);
        weight(0, i) = float(factor);
        bias[i] = float((!planned.bias.empty() ? layer.bias[i] : 0) - mean[i] * factor);
    }
    layer.weight = weight;
    layer.bias = bias;
}

/// Finds each layer's sizes. Throws if they do not fit together, or are past a limit.
void measurePlan(std::vector<PlannedLayer>& plan, const Safetensors& file) {
    if (std::ssize(plan) > kMostLayers)
        fail("the network has ", plan.size(), " layers, but the limit is ", kMostLayers);
    Index width = 0;  // at first, the inputs of the first layer that tells them
    for (std::size_t i = 0; i < plan.size(); ++i) {
        measureLayer(plan[i], i, file);
        if (width == 0) width = plan[i].inputs;
    }
    if (width == 0) fail("the network has no layer with weights");
    for (std::size_t i = 0; i < plan.size(); ++i) {
        PlannedLayer& layer = plan[i];
        if (layer.inputs == 0) layer.inputs = layer.outputs = width;
        if (layer.inputs != width)
            fail("layer ", i, " takes ", layer.inputs, " inputs, but layer ", i - 1, " gives ",
                 width);
        width = layer.outputs;
    }
    checkRoom(plan, file.fileSize());
}

/// The layers of a plan that was measured.
std::vector<Layer> readPlan(const std::vector<PlannedLayer>& plan, const Safetensors& file) {
    std::vector<Layer> layers;
    for (const PlannedLayer& planned : plan) {
        Layer layer{{}, {}, planned.activation, planned.type, planned.epsilon};
        if (planned.type == LayerType::Linear) {
            layer.weight = file.read<2>(planned.weight);
        } else if (!planned.weight.empty()) {
            layer.weight = file.read<1>(planned.weight).reshape(1, -1);
        } else {
            layer.weight = Tensorf<2>(1, planned.outputs);
            layer.weight.fill(1);
        }
        layer.bias =
            !planned.bias.empty() ? file.read<1>(planned.bias) : Tensorf<1>(planned.outputs);
        if (!planned.mean.empty()) foldStatistics(layer, planned, file);
        layers.push_back(layer);
    }
    return layers;
}

// ---- The metadata ----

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

/*inline*/ Model loadModel(const std::string& path, const LoadOptions& options) {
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

/*inline*/ Mlp loadMlp(const std::string& path, const LoadOptions& options) {
    return detail::loadModel(path, options).net;
}

/*inline*/ Mlp loadMlp(const void* bytes, std::size_t size, const LoadOptions& options) {
    using namespace detail;
    const auto reader = [bytes](Index offset, Index count, void* to) {
        std::memcpy(to, static_cast<const char*>(bytes) + offset, count);
    };
    return naming("model in memory",
                  [&] { return readModel(Safetensors(Index(size), reader), options).net; });
}

}  // namespace tensorf::inline linked
