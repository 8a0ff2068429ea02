// The functions of io/layer_plan.h.
#include "io/layer_plan.h"

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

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

}  // namespace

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

}  // namespace tensorf::inline linked::detail
