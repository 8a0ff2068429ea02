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
    void* to = network.memory.emplace_back(allocate(bytes, Place::Device)).get();
    copy(to, values.data(), bytes, nullptr);
    wait(nullptr);
    return static_cast<const T*>(to);
}

mlp::Program programFor(Network& network, std::span<const LayerView> onCpu, Arithmetic arithmetic) {
    const mlp::Packed packed = mlp::pack(onCpu, arithmetic, mlp::hasWarpgroups());
    mlp::Program program{
        .depth = int(packed.steps.size()),
        .constantCount = int(packed.constants.size()),
        .tileCount = int(packed.tiles.size() / mlp::kChunk / mlp::kChunk / partsOf(arithmetic)),
        .forHopper = mlp::hasWarpgroups(),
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

}  // namespace

std::shared_ptr<const Network> prepareNetwork(std::span<const LayerView> onCpu,
                                              std::span<const LayerView> onDevice) {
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
    network->rowsOnClusters = mlp::rowsOnClusters(onDevice);
    network->processors = attributeOfGpu(cudaDevAttrMultiProcessorCount);
    return network;
}

bool runFused(const Network& network, const Pass& pass, FusedKernel kernel) {
    if (kernel == FusedKernel::Clusters)
        return mlp::runOnClusters(network.layers, network.layersOnDevice, pass);
    if (network.programs.empty()) return false;
    const mlp::Program& program = network.programs[int(mlp::arithmeticOf(pass))];
    if (kernel == FusedKernel::Pairs) return mlp::runOnPairs(program, pass);
    if (kernel == FusedKernel::Warpgroups) return mlp::runOnWarpgroups(program, pass);
    return mlp::runPortable(program, pass.batch() <= 16 * network.processors ? 16 : 32, pass);
}

}  // namespace tensorf::inline linked::detail::gpu
