// Preparing a network for the GPU.
#include "fast/mlp/network.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

using mlp::Arithmetic;

constexpr Index kMostPacked = 1 << 24;  // weights of a layer: a larger one is huge

template <class T>
const T* upload(Network& network, const std::vector<T>& values) {
    const Index bytes = std::ssize(values) * Index{sizeof(T)};
    if (bytes == 0) return nullptr;
    void* to = network.memory.emplace_back(gpuMemory().allocate(bytes, Place::Device)).get();
    gpuMemory().copy(to, values.data(), bytes, nullptr);
    gpuMemory().wait(nullptr);
    return static_cast<const T*>(to);
}

/// Bands need both parts, so Rounded leaves a pruned layer to cuBLAS. A huge layer is worth a
/// packed copy only in Split, and only if that is not mostly padding.
bool canMultiply(const Network::Layer& layer, Arithmetic arithmetic) {
    const Index inputs = layer.floats.inputs(), outputs = layer.floats.outputs();
    if (!layer.floats.isLinear() || std::max(inputs, outputs) > mlp::kMostWidth) return false;
    if (compiledFor() < 75) return false;
    const Index padded = roundUp(inputs, mlp::kChunk) * mlp::paddedOutputs(int(outputs));
    if (padded > kMostPacked && (arithmetic != Arithmetic::Split || padded > 2 * inputs * outputs))
        return false;
    return arithmetic == Arithmetic::Half || layer.weighting == mlp::Weighting::Dense ||
           (arithmetic == Arithmetic::Split && layer.weighting == mlp::Weighting::Pruned);
}

void packLayers(Network& network, std::span<const LayerView> onCpu, Arithmetic arithmetic) {
    std::vector<float> constants;
    std::vector<F16> compact;
    std::vector<std::size_t> starts(onCpu.size());  // in `compact`
    for (std::size_t i = 0; i < onCpu.size(); ++i) {
        Network::Layer& layer = network.layers[i];
        if (!canMultiply(layer, arithmetic)) continue;
        auto [step, weights] = mlp::pack(onCpu[i], arithmetic, constants);
        step.weights = upload(network, weights);
        step.shortfall = mlp::shortfallOf(onCpu[i], compiledFor() < 80 ? 8 : 16);
        step.careful = arithmetic == Arithmetic::Half ? layer.mayHideInfinity
                                                      : layer.weighting == mlp::Weighting::Pruned;
        layer.steps[int(arithmetic)] = step;
        starts[i] = compact.size();
        if (std::max(step.inputs, step.outputs) <= mlp::kWidest)
            mlp::appendCompact(compact, step, arithmetic, weights, constants);
    }
    const F16* onDevice = upload(network, compact);
    for (std::size_t i = 0; i < onCpu.size(); ++i)
        network.layers[i].steps[int(arithmetic)].compact = onDevice + starts[i];
    network.constants[int(arithmetic)] = upload(network, constants);
}

mlp::Groups groupsOnDevice(Network& network, const LayerView& layer) {
    if (!layer.isLinear() || layer.inputs() * layer.outputs() > kMostPacked ||
        std::max(layer.inputs(), layer.outputs()) > mlp::kMostWidth)
        return {};
    auto [groups, data] = mlp::packGroups(layer);
    groups.data = upload(network, data);
    return groups;
}

/// An infinite input makes every sum infinite or a NaN. A ReLU turns only -infinity into a zero, so
/// it passes the infinity on if that input has weights of both signs, or a zero, which makes a NaN.
bool mayHideInfinity(const LayerView& layer, bool feedsProduct) {
    if (!layer.isLinear() || layer.activation == Activation::None) return false;
    if (layer.activation != Activation::Relu || !feedsProduct) return true;
    for (Index in = 0; in < layer.inputs(); ++in) {
        bool both[2] = {};
        for (Index out = 0; out < layer.outputs() && !(both[0] && both[1]); ++out)
            both[0] |= layer.weight(out, in) <= 0, both[1] |= layer.weight(out, in) >= 0;
        if (!both[0] || !both[1]) return true;
    }
    return false;
}

/// Padded with zeros to so many rows, and to rows of whole pieces: cuBLASLt's fast kernels need
/// both.
Tensor<F16, 2> halvesOnDevice(Matrix floats, Index padded) {
    const auto [rows, columns] = floats.shape;
    const Tensor<F16, 2> halves(padded, roundUp(columns, 8)), copy(halves.shape(), Place::Device);
    const auto to = view(halves);
    for (Index row = 0; row < rows; ++row)
        for (Index i = 0; i < columns; ++i) to(row, i) = mlp::halfOrNan(floats(row, i));
    copy.copyFrom(halves);
    return copy;
}

/// The layers must outlive the result. They are packed on the CPU, from copies.
std::shared_ptr<const Network> prepareNetwork(std::span<const LayerView> onDevice) {
    std::vector<Layer> copies;
    for (const auto& [weight, bias, activation, type, epsilon] : onDevice)
        copies.push_back(
            copyOf({Tensorf<2>::wrap(weight.data, weight.shape, weight.stride, Place::Device),
                    Tensorf<1>::wrap(bias.data, bias.shape, bias.stride, Place::Device), activation,
                    type, epsilon},
                   Place::Cpu));
    const std::vector<LayerView> onCpu = viewsOf(copies);
    const auto network = std::make_shared<Network>();
    for (std::size_t i = 0; i < onCpu.size(); ++i) {
        const LayerView& layer = onCpu[i];
        const Matrix bias{layer.bias.data, {1, layer.outputs()}, {0, layer.bias.stride[0]}};
        network->layers.push_back(
            {onDevice[i],
             halvesOnDevice(layer.weight, roundUp(layer.weight.shape[0], 8)),
             halvesOnDevice(bias, 1).slice(0),
             mlp::weightingOf(layer),
             {},
             groupsOnDevice(*network, layer),
             mayHideInfinity(layer, i + 1 < onCpu.size() && onCpu[i + 1].isLinear())});
    }
    for (const Arithmetic each : {Arithmetic::Half, Arithmetic::Rounded, Arithmetic::Split})
        packLayers(*network, onCpu, each);
    network->terms = mlp::termsInSums(onCpu);
    network->termsOnOneHot = mlp::termsOnOneHot(onCpu);
    network->viewsOnDevice = upload(*network, std::vector(onDevice.begin(), onDevice.end()));
    if constexpr (!kEmulated) network->onHopper = hasWarpgroups();
    network->rowsAtOnce = mlp::rowsAtOnceInFloats(*network);
    return network;
}

}  // namespace

Fused fusedBy(FusedKernel kernel, std::span<const LayerView> layers) {
    return [kernel, network = prepareNetwork(layers)](const Pass& pass) {
        if (kernel == FusedKernel::Portable && compiledFor() < 75) return false;
        if (kernel == FusedKernel::Tiles && !network->onHopper) return false;
        return runNetwork(*network, pass, kernel), true;
    };
}

bool prepareFused(std::span<const LayerView> layers, Fused* kernel) {
    *kernel = [network = prepareNetwork(layers)](const Pass& pass) {
        return runNetwork(*network, pass), true;
    };
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
