// The networks and inputs that the MLP benchmarks run, and the check that comes before timing.
#include <random>

#include "bench/mlp.h"

namespace tensorf::inline linked::detail {

namespace {

template <int N>
Tensorf<N> withNoise(const Tensorf<N>& tensor, float deviation, std::mt19937& random) {
    std::normal_distribution<float> normal(0, deviation);
    std::generate_n(tensor.data(), tensor.size(), [&] { return normal(random); });
    return tensor;
}

/// He's initialisation keeps the values' size from layer to layer, and half of the ReLUs open.
Mlp randomNetwork(const std::vector<Index>& widths, std::mt19937& random) {
    std::vector<Layer> layers;
    for (std::size_t i = 1; i < widths.size(); ++i) {
        const float deviation = std::sqrt(2.0f / float(widths[i - 1]));
        layers.push_back({withNoise(Tensorf<2>(widths[i], widths[i - 1]), deviation, random),
                          withNoise(Tensorf<1>(widths[i]), 0.1f, random),
                          i + 1 < widths.size() ? Activation::Relu : Activation::None});
    }
    return Mlp(layers);
}

std::string widthsOf(const Mlp& net) {
    std::string name = std::to_string(net.inputs());
    for (const Layer& layer : net.layers())
        if (layer.type == LayerType::Linear) name.append("-") += std::to_string(layer.bias.size());
    return name;
}

}  // namespace

std::vector<Workload> mlpWorkloads(const Mlp& net, const Tensorf<2>& digits, bool withOthers) {
    std::mt19937 random(1);
    std::vector<Workload> workloads;
    if (digits.size() > 0) workloads.push_back({widthsOf(net) + " digits", net, digits});
    std::vector<Mlp> nets{net};
    if (withOthers)
        nets.insert(nets.end(), {randomNetwork({48, 512, 256, 128, 24}, random),
                                 randomNetwork({64, 64, 64, 64, 16}, random)});
    for (const Mlp& dense : nets)
        workloads.push_back({widthsOf(dense) + " dense", dense,
                             withNoise(Tensorf<2>(kPoolRows, dense.inputs()), 1, random)});
    for (Workload& workload : workloads) {
        workload.expected = Tensorf<2>(kPoolRows, workload.net.outputs());
        workload.net.forward(workload.pool, workload.expected, {.kernel = Kernel::Layers});
    }
    return workloads;
}

bool Workload::hasOnlyRelu() const {
    return std::ranges::all_of(net.layers(), [](const Layer& layer) {
        return layer.type == LayerType::Linear &&
               (layer.activation == Activation::Relu || layer.activation == Activation::None);
    });
}

double Workload::operationsPerRow() const {
    double operations = 0;
    for (const Layer& layer : net.layers()) operations += 2 * double(layer.weight.size());
    return operations;
}

void Workload::check(const std::string& contestant, const Tensorf<2>& y, float tolerance) const {
    const Tensorf<2> found(y.shape());
    found.copyFrom(y);
    const std::span all(expected.data(), expected.size());
    float largest = 0;
    for (const float value : all) largest = std::max(largest, std::abs(value));
    for (Index i = 0; i < y.size(); ++i)
        if (!(std::abs(found.data()[i] - all[i % all.size()]) <= tolerance * largest))
            fail("bench: ", contestant, " gives ", found.data()[i], " instead of ",
                 all[i % all.size()], " on ", name, ", batch ", y.shape(0));
    y.zero();  // so that the next contestant cannot pass on this one's result
}

}  // namespace tensorf::inline linked::detail
