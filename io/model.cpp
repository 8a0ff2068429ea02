// From a safetensors file and its metadata to a checked Mlp.
#include "io/model.h"

#include "io/file.h"
#include "io/json.h"
#include "io/safetensors.h"

namespace tensorf::inline linked {

namespace detail {
namespace {

const std::string& metadataText(const Safetensors& file, const char* key) {
    const auto found = file.metadata().find(key);
    if (found == file.metadata().end())
        fail("this safetensors file is not a tensorf model: its metadata has no ", key);
    return found->second;
}

std::string layerField(const Json& layer, const char* key) {
    const auto found = layer.find(key);
    if (found == layer.end() || !found->is_string()) fail("a layer in tensorf.layers has no ", key);
    return found->get<std::string>();
}

Activation activationNamed(const std::string& name) {
    if (name == "none") return Activation::None;
    if (name == "relu") return Activation::Relu;
    fail("unknown activation ", inQuotes(name), "; this version has none and relu");
}

std::vector<Layer> readLayers(const Safetensors& file, std::size_t fileSize) {
    const Json list = parseJson(metadataText(file, "tensorf.layers"), "tensorf.layers");
    if (!list.is_array()) fail("tensorf.layers is not a list");
    // Layers may share a tensor, but a small file must not unfold into gigabytes that way.
    Index room = 16 * Index(fileSize / sizeof(float));
    std::vector<Layer> layers;
    for (const Json& layer : list) {
        if (const std::string type = layerField(layer, "type"); type != "linear")
            fail("unknown layer type ", inQuotes(type), "; this version has linear");
        layers.push_back({file.read<2>(layerField(layer, "weight")),
                          file.read<1>(layerField(layer, "bias")),
                          activationNamed(layerField(layer, "activation"))});
        if ((room -= layers.back().weight.size()) < 0)
            fail("the layers use the same tensors more than 16 times over");
    }
    return layers;
}

float pixelField(const Json& pixels, const char* key) {
    const auto found = pixels.find(key);
    if (found == pixels.end() || !found->is_number() || std::abs(found->get<double>()) > 1e30)
        fail("tensorf.pixels has no valid ", key);
    return found->get<float>();
}

/// The network in double precision. It shares no code with ops.h or fast/, so a broken kernel is
/// never blamed on the file.
std::vector<double> referenceForward(const std::vector<Layer>& layers, const Tensorf<1>& input) {
    std::vector<double> in(input.data(), input.data() + input.size());
    for (const Layer& layer : layers) {
        std::vector<double> out(layer.bias.data(), layer.bias.data() + layer.bias.size());
        const float* weight = layer.weight.data();
        for (double& sum : out) {
            double total = sum;
            for (const double value : in) total += value * *weight++;
            sum = layer.activation == Activation::Relu && total < 0 ? 0 : total;
        }
        in = std::move(out);
    }
    return in;
}

void checkSamples(const Safetensors& file, const std::vector<Layer>& layers, const Mlp& net) {
    constexpr double kTolerance = 1e-4;  // of the largest output; float rounding makes about 1e-6
    const Tensorf<2> inputs = file.read<2>("check.inputs"), outputs = file.read<2>("check.outputs");
    if (inputs.shape(0) == 0 || inputs.shape(0) != outputs.shape(0) ||
        inputs.shape(1) != net.inputs() || outputs.shape(1) != net.outputs())
        fail("the samples are ", text(inputs.shape()), " and ", text(outputs.shape()),
             ", but the network takes ", net.inputs(), " inputs and gives ", net.outputs());
    double largest = 0;
    for (const float value : std::span(outputs.data(), outputs.size()))
        if (std::isfinite(value)) largest = std::max<double>(largest, std::abs(value));
    for (Index row = 0; row < inputs.shape(0); ++row) {
        const std::vector<double> result = referenceForward(layers, inputs.slice(row));
        for (Index i = 0; i < net.outputs(); ++i)
            if (!(std::abs(result[i] - outputs(row, i)) <= kTolerance * largest))
                fail("the file is damaged: its weights give ", result[i], " for output ", i,
                     " of sample ", row, ", but it records ", outputs(row, i));
    }
}

Mlp readNetwork(const Safetensors& file, std::size_t fileSize) {
    if (const std::string& version = metadataText(file, "tensorf.version"); version != "1")
        fail("the model has format version ", inQuotes(version), ", but this tensorf reads 1");
    const std::vector<Layer> layers = readLayers(file, fileSize);
    Mlp net(layers);
    checkSamples(file, layers, net);
    return net;
}

}  // namespace

Model loadModel(const std::string& path, const LoadOptions&) {
    const Bytes bytes = readFile(path);
    return naming(path, [&] {
        const Safetensors file(bytes);
        Model model{readNetwork(file, bytes.size()), path};
        if (!file.metadata().contains("tensorf.pixels")) return model;
        const Json pixels = parseJson(metadataText(file, "tensorf.pixels"), "tensorf.pixels");
        model.pixels = {pixelField(pixels, "scale"), pixelField(pixels, "offset")};
        return model;
    });
}

}  // namespace detail

Mlp loadMlp(const std::string& path, const LoadOptions&) {
    using namespace detail;
    const Bytes bytes = readFile(path);
    return naming(path, [&] { return readNetwork(Safetensors(bytes), bytes.size()); });
}

Mlp loadMlp(const void* bytes, std::size_t size, const LoadOptions&) {
    using namespace detail;
    const std::span file(static_cast<const std::uint8_t*>(bytes), size);
    return naming("model in memory", [&] { return readNetwork(Safetensors(file), size); });
}

}  // namespace tensorf::inline linked
