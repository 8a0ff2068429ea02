// The functions of commands/kernel_network.h.
#include "commands/kernel_network.h"

#include "io/file.h"

namespace tensorf::inline linked::detail {

namespace {

Forward byEngine(const LayerView& layer, bool onGpu) {
    if (onGpu) return [=](Matrix x, Matrix y) { gpu::rowLayer(layer, x, y, nullptr); };
    return [=](Matrix x, Matrix y) { rowLayerOnCpu(layer, x, y); };
}

Forward byMatmul(MatmulFunction kernel, const LayerView& layer, bool onGpu) {
    return [=](Matrix x, Matrix y) {
        kernel(x.data, layer.weight.data, y.data, x.shape[0], layer.outputs(), layer.inputs());
        if (onGpu) return gpu::biasAndActivate(y, layer.bias, y, layer.activation, nullptr);
        plain::biasAndActivate(y, layer.bias, y, layer.activation);
    };
}

/// As a new tensor is, and as `tensorf check` gives a kernel its operands.
bool isAligned(const Tensorf<2>& x) { return reinterpret_cast<std::uintptr_t>(x.data()) % 64 == 0; }

}  // namespace

Layer laidOutFor(const KernelFunction& kernel, Layer layer, Place place) {
    if (!std::holds_alternative<MatmulFunction>(kernel) || layer.type != LayerType::Linear)
        return copyOf(layer, place, std::holds_alternative<MlpFunction>(kernel));
    layer.weight = layer.weight.transpose();  // a matmul's b is (inputs, outputs)
    layer = copyOf(layer, place, false);
    layer.weight = layer.weight.transpose();
    return layer;
}

KernelNetwork::KernelNetwork(const KernelEntry& kernel, const Mlp& net, Index mostRows,
                             bool checkFinite)
    : kernel_(kernel), onGpu_(kernel.side == Side::Gpu), checkFinite_(checkFinite) {
    const Place place = onGpu_ ? Place::Device : Place::Cpu;
    Index widest = net.inputs();
    for (const Layer& layer : net.layers()) {
        layers_.push_back(laidOutFor(kernel.function, layer, place));
        widest = std::max(widest, layer.bias.size());
    }
    views_ = viewsOf(layers_);
    if (std::none_of(views_.begin(), views_.end(), std::mem_fn(&LayerView::isLinear)))
        fail("--kernel ", kernel.name, ": the model has no linear layer for it to run");
    for (Tensorf<1>& memory : buffers_) memory = Tensorf<1>({mostRows * widest}, place);
    for (std::size_t first = 0; first < views_.size(); first = steps_.back().lastLayer + 1)
        steps_.push_back(naming(kernel.name, [&] { return stepFrom(first); }));
}

KernelNetwork::Step KernelNetwork::stepFrom(std::size_t first) const {
    const LayerView& layer = views_[first];
    if (!layer.isLinear()) return {byEngine(layer, onGpu_), first};
    if (const auto* matmul = std::get_if<MatmulFunction>(&kernel_.function))
        return {byMatmul(*matmul, layer, onGpu_), first};
    if (const auto* oneLayer = std::get_if<LayerFunction>(&kernel_.function))
        return {std::bind_front(*oneLayer, layer), first};

    std::size_t end = first + 1;
    while (!checkFinite_ && end < views_.size() && views_[end].isLinear()) ++end;
    return {std::get<MlpFunction>(kernel_.function)({&layer, end - first}), end - 1};
}

Tensorf<2> KernelNetwork::buffer(std::size_t turn, Index rows, Index width) const {
    return buffers_[turn % 2].range(0, 0, rows * width).reshape(rows, width);
}

void KernelNetwork::forward(const Tensorf<2>& x, const Tensorf<2>& y) const {
    const Index rows = x.shape(0);
    if (checkFinite_) requireFinite(x, "forward: the input", nullptr);
    Tensorf<2> in = x;
    if (onGpu_ || !isAligned(x)) (in = buffer(0, rows, x.shape(1))).copyFrom(x);
    // All the GPU's work is on the null stream, so it stays in order, and the last copy awaits it.
    naming(kernel_.name, [&] {
        for (std::size_t i = 0; i < steps_.size(); ++i) {
            const std::size_t layer = steps_[i].lastLayer;
            const Tensorf<2> out = buffer(i + 1, rows, views_[layer].outputs());
            steps_[i].forward(view(in), view(out));
            if (checkFinite_)
                requireFinite(out, "the output of layer " + std::to_string(layer), nullptr);
            in = out;
        }
        y.copyFrom(in);
    });
}

}  // namespace tensorf::inline linked::detail
