// Which fused kernel takes a pass, or whether cuBLASLt does: whichever should take the least time.
//
// The estimates are fitted to each kernel's times on an H200. `bench mlp --sweep` shows the result.
#include "fast/mlp/activations.cuh"
#include "fast/mlp/network.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// Microseconds for each layer, and for each million weights.
struct Cost {
    double layer, weights;
};

struct Costs {
    Cost block;         // 16 rows in the portable kernel
    double twoTiles;    // 32 rows, as a multiple of that
    Cost warpgroup;     // 64 rows in Hopper's
    double chainLayer;  // a launch of cuBLASLt's, with little to do
    double chainRate;   // its millions of multiply-adds in a microsecond, for each multiprocessor
};

constexpr Costs kCosts[]{{{1.15, 23}, 1.4, {0.45, 42}, 4.0, 1.5},     // Half
                         {{1.30, 25}, 1.5, {0.55, 66}, 4.2, 0.75},    // Rounded
                         {{1.55, 41}, 1.7, {1.00, 118}, 5.5, 0.17}};  // Split

struct Size {
    double layers = 0, launches = 0, millions = 0;
    double moved = 0;  // values of a row that a chain reads and writes

    explicit Size(const Network& network) {
        for (const LayerView& layer : network.layers) {
            layers += 1, moved += double(layer.inputs() + layer.outputs());
            launches += layer.isLinear() && isCostly(layer.activation) ? 1.5 : 1;
            if (layer.isLinear())
                millions += 1e-6 * double(roundUp(layer.inputs(), mlp::kChunk) *
                                          roundUp(layer.outputs(), mlp::kChunk));
        }
    }
    double time(Cost cost) const { return cost.layer * layers + cost.weights * millions; }
};

double chainTime(const Pass& pass, const Size& size, Index processors) {
    constexpr double kOneRowLayer = 2.5;  // a product with a vector is quicker
    constexpr double kBytes = 25'000;     // to and from memory in a microsecond, for each processor
    const mlp::Arithmetic arithmetic = mlp::arithmeticOf(pass);
    const Costs& costs = kCosts[int(arithmetic)];
    const double bytes = size.moved * (arithmetic == mlp::Arithmetic::Half ? 2 : 4);
    const double row = std::max(size.millions / costs.chainRate, bytes / kBytes);
    return size.launches * (batchOf(pass) == 1 ? kOneRowLayer : costs.chainLayer) +
           row * double(batchOf(pass)) / double(processors);
}

Pass rowsOf(Pass pass, Index first, Index end) {
    const auto cut = [&](auto& both) {
        for (auto* rows : {&both.x, &both.y})
            rows->data = &(*rows)(first, 0), rows->shape[0] = end - first;
    };
    std::visit(cut, pass.rows);
    return pass;
}

/// A last round that is mostly empty takes as long as a full one, so its rows get a launch of
/// their own.
bool runInRounds(const Network& network, const Pass& pass, const Size& size) {
    const Index batch = batchOf(pass), round = 128 * network.processors, rest = batch % round;
    if (batch < round || rest == 0 || rest > round / 2 || size.millions < 0.1)
        return runFused(network, pass, FusedKernel::Warpgroups);
    return runFused(network, rowsOf(pass, 0, batch - rest), FusedKernel::Warpgroups) &&
           fusedMlp(network, rowsOf(pass, batch - rest, batch), false);
}

}  // namespace

bool fusedMlp(const Network& network, const Pass& pass, bool onlyIfFaster) {
    const Index batch = batchOf(pass), processors = network.processors;
    if (batch <= network.rowsOnClusters && runFused(network, pass, FusedKernel::Clusters))
        return true;

    const Costs& costs = kCosts[int(mlp::arithmeticOf(pass))];
    const Size size(network);
    const auto waves = [&](Index rows) { return double(ceilDiv(batch, rows * processors)); };
    // A pair of blocks also swaps sums. A second warpgroup partly hides behind the first.
    const Cost halved{costs.block.layer + 0.1, costs.block.weights * 0.7};
    std::array<std::pair<double, FusedKernel>, 3> times{
        {{size.time(costs.block) * (waves(16) == 1 ? 1 : costs.twoTiles * waves(32)),
          FusedKernel::Portable},
         {size.time(halved) * waves(8), FusedKernel::Pairs},
         {size.time(costs.warpgroup) * (0.3 + 0.7 * waves(64)), FusedKernel::Warpgroups}}};
    std::ranges::sort(times);

    // Only Hopper was measured, and many a GPU has far slower tensor cores. So elsewhere we fuse
    // only while launches are what costs.
    if (onlyIfFaster && generation() != 9 && waves(16) > 1) return false;
    const bool accurate =
        network.canShareScales || mlp::arithmeticOf(pass) == mlp::Arithmetic::Half;
    const double limit = onlyIfFaster ? chainTime(pass, size, processors) : INFINITY;
    for (const auto& [time, kernel] : times) {
        if (!accurate || time > limit) break;
        if (kernel == FusedKernel::Warpgroups ? runInRounds(network, pass, size)
                                              : runFused(network, pass, kernel))
            return true;
    }
    return !onlyIfFaster && runFused(network, pass, FusedKernel::Clusters);  // in many waves
}

}  // namespace tensorf::inline linked::detail::gpu
