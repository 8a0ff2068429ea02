// Preparing a network for the GPU, and running one of its fused kernels.
#include "fast/mlp/activations.cuh"
#include "fast/mlp/network.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

using mlp::Arithmetic;

template <class T>
const T* upload(Network& network, const std::vector<T>& values) {
    const Index bytes = std::ssize(values) * Index{sizeof(T)};
    if (bytes == 0) return nullptr;
    void* to = network.memory.emplace_back(gpuMemory().allocate(bytes, Place::Device)).get();
    gpuMemory().copy(to, values.data(), bytes, nullptr);
    gpuMemory().wait(nullptr);
    return static_cast<const T*>(to);
}

mlp::Program programFor(Network& network, std::span<const LayerView> onCpu, Arithmetic arithmetic) {
    bool forHopper = false;
    if constexpr (!kEmulated) forHopper = mlp::hasWarpgroups();
    const mlp::Packed packed = mlp::pack(onCpu, arithmetic, forHopper);
    mlp::Program program{
        .depth = int(packed.steps.size()),
        .constantCount = int(packed.constants.size()),
        .tileCount = int(packed.tiles.size() / mlp::kChunk / mlp::kChunk / partsOf(arithmetic)),
        .forHopper = forHopper,
        .startsEarly = mlp::compiledFor() >= 90,
        .needsRows = 0,
        .constants = upload(network, packed.constants),
        .streams = upload(network, packed.streams),
        .tiles = upload(network, packed.tiles),
        .layers = network.layersOnDevice,
        .streamStarts = packed.streamStarts,
        .steps = {}};
    std::ranges::copy(packed.steps, program.steps.begin());
    for (std::size_t i = 0; i < onCpu.size(); ++i)
        if (!onCpu[i].isLinear() || isCostly(onCpu[i].activation) ||
            (i + 1 < onCpu.size() && !onCpu[i + 1].isLinear()))
            program.needsRows |= 1U << i;
    return program;
}

/// With rows padded to 16 bytes, which cuBLASLt's fast kernels need.
Tensor<F16, 2> halvesOnDevice(Matrix floats) {
    const auto [rows, columns] = floats.shape;
    const Tensor<F16, 2> halves(rows, roundUp(columns, 8)), copy(halves.shape(), Place::Device);
    const auto to = view(halves);
    for (Index row = 0; row < rows; ++row)
        for (Index i = 0; i < columns; ++i) to(row, i) = mlp::halfOrNan(floats(row, i));
    copy.copyFrom(halves);
    return copy.range(1, 0, columns);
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
    network->layers.assign(onDevice.begin(), onDevice.end());
    network->layersOnDevice = upload(*network, network->layers);
    for (const LayerView& layer : onCpu)
        network->halves.emplace_back(
            halvesOnDevice(layer.weight),
            halvesOnDevice({layer.bias.data, {1, layer.outputs()}, {0, layer.bias.stride[0]}})
                .slice(0));
    if (mlp::compiledFor() >= 80 && mlp::canPack(onCpu))
        for (const Arithmetic each : {Arithmetic::Half, Arithmetic::Rounded, Arithmetic::Split})
            network->programs.push_back(programFor(*network, onCpu, each));
    network->canShareScales = !network->programs.empty() && mlp::canShareScales(onCpu);
    if constexpr (!kEmulated) network->rowsOnClusters = mlp::rowsOnClusters(onDevice);
    network->processors = attributeOfGpu(cudaDevAttrMultiProcessorCount);
    return network;
}

}  // namespace

bool runFused(const Network& network, const Pass& pass, FusedKernel kernel) {
    const mlp::Program* program =
        network.programs.empty() ? nullptr : &network.programs[int(mlp::arithmeticOf(pass))];
    if constexpr (!kEmulated) {
        if (kernel == FusedKernel::Clusters)
            return mlp::runOnClusters(network.layers, network.layersOnDevice, pass);
        if (kernel == FusedKernel::Pairs) return program && mlp::runOnPairs(*program, pass);
        if (kernel == FusedKernel::Warpgroups)
            return program && mlp::runOnWarpgroups(*program, pass);
    }
    return kernel == FusedKernel::Portable && program &&
           mlp::runPortable(*program, batchOf(pass) <= 16 * network.processors ? 16 : 32, pass);
}

Fused fusedBy(FusedKernel kernel, std::span<const LayerView> layers) {
    return [kernel, network = prepareNetwork(layers)](const Pass& pass) {
        return runFused(*network, pass, kernel);
    };
}

bool prepareFused(std::span<const LayerView> layers, Fused* kernel) {
    *kernel = [network = prepareNetwork(layers)](const Pass& pass) {
        const ForwardOptions& options = pass.options;
        if (options.kernel != Kernel::Layers && !options.checkFinite &&
            fusedMlp(*network, pass, options.kernel == Kernel::Auto))
            return true;
        const bool inHalves = std::holds_alternative<InAndOut<F16>>(pass.rows);
        if (inHalves) halfLayers(*network, pass);  // floats have the loop of models/mlp.h
        return inHalves;
    };
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
