// The MLP on the GPU, against a chain of cuBLASLt calls with bias and ReLU in their epilogues.
#include <cstring>

#include "bench/graph.cuh"
#include "bench/mlp.h"
#include "fast/cublaslt.cuh"

namespace tensorf::inline linked::detail {

namespace {

using namespace gpu;

using GpuForward = std::function<void(const Tensorf<2>& x, const Tensorf<2>& y)>;

/// One layer of the peer, with the fastest of cuBLASLt's suggestions, found by timing them all.
struct TunedLayer {
    Tensorf<2> weight, out;
    Tensorf<1> bias;
    std::shared_ptr<LtLayer<float>> lt;
    LtAlgorithm algorithm;

    Gemm<float> product(const Tensorf<2>& x, const Tensorf<2>& y) const {
        return asGemm(view(x), transposed(view(weight)), view(y)).value();
    }
};

GpuForward cublasLtChain(const Workload& workload, Index batch, Stream stream) {
    const Tensor<std::byte, 1> memory({kWorkspaceBytes}, Place::Device);
    const auto run = [memory, stream](const TunedLayer& layer, const Tensorf<2>& x,
                                      const Tensorf<2>& y) {
        layer.lt->run(layer.product(x, y), layer.bias.data(), layer.algorithm,
                      {.stream = stream, .workspace = {memory.data(), std::size_t(memory.size())}});
    };

    std::vector<TunedLayer> chain;
    Tensorf<2> in = workload.pool.range(0, 0, batch).clone();
    in.copyToDevice();
    for (const Layer& source : workload.net.layers()) {
        TunedLayer layer{source.weight,
                         Tensorf<2>({batch, source.bias.size()}, Place::Device),
                         source.bias,
                         {},
                         {}};
        layer.weight.copyToDevice();
        layer.bias.copyToDevice();
        const Gemm<float> product = layer.product(in, layer.out);
        layer.lt = std::make_shared<LtLayer<float>>(product, source.activation, Precision::F32);
        const auto algorithms =
            layer.lt->algorithms(product, layer.bias.data(), kWorkspaceBytes, kMostLtAlgorithms);
        if (algorithms.empty()) fail("bench: cuBLASLt has no algorithm for ", workload.name);
        std::vector<double> seconds;
        for (const LtAlgorithm& algorithm : algorithms) {
            layer.algorithm = algorithm;
            seconds.push_back(
                onDeviceClock("", stream, [&] { run(layer, in, layer.out); }).time(64));
        }
        layer.algorithm =
            algorithms[std::min_element(seconds.begin(), seconds.end()) - seconds.begin()];
        chain.push_back(layer);
        in = layer.out;
    }
    return [chain, run](const Tensorf<2>& x, const Tensorf<2>& y) {
        for (std::size_t i = 0; i < chain.size(); ++i)
            run(chain[i], i == 0 ? x : chain[i - 1].out, i + 1 == chain.size() ? y : chain[i].out);
    };
}

GpuForward ours(const Workload& workload, Index batch, Stream stream) {
    Mlp net = workload.net;
    net.copyToDevice();
    const Workspace workspace{
        Tensorf<1>({net.workspaceSize(batch) + kWorkspaceBytes / 4}, Place::Device), stream};
    return [net, workspace](const Tensorf<2>& x, const Tensorf<2>& y) {
        net.forward(x, y, workspace);
    };
}

using Entrants = std::vector<std::pair<std::string, GpuForward>>;

std::vector<Timing> raceOnDevice(const Entrants& entrants, const Workload& workload, Index batch,
                                 Stream stream, double seconds) {
    const Tensorf<2> pool = workload.pool.clone(),
                     y({batch, workload.net.outputs()}, Place::Device);
    pool.copyToDevice();
    std::vector<Contestant> contestants;
    for (const auto& entrant : entrants) {
        entrant.second(pool.range(0, 0, batch), y);
        wait(stream);
        workload.check(entrant.first, y);
        Rotation rows{roundUp(batch, 4)};  // four rows keep the alignment that the peer planned for
        contestants.push_back(onDeviceClock(entrant.first, stream, [&] {
            const Index first = rows.next();
            entrant.second(pool.range(0, first, first + batch), y);
        }));
    }
    return race(contestants, seconds);
}

/// From one row in the CPU's memory to its result there. Each entrant goes four ways: with copies
/// or with the GPU reaching into pinned memory, and launched directly or as a graph.
std::vector<Timing> raceFromHost(const Entrants& entrants, const Workload& workload, Stream stream,
                                 double seconds) {
    const Tensorf<2> x({1, workload.net.inputs()}, Place::Pinned),
        y({1, workload.net.outputs()}, Place::Pinned);
    const Tensorf<2> xCopy(x.shape(), Place::Device), yCopy(y.shape(), Place::Device);
    const auto xMapped = Tensorf<2>::wrap(x.data(), x.shape(), Place::Device);
    const auto yMapped = Tensorf<2>::wrap(y.data(), y.shape(), Place::Device);
    std::vector<Contestant> contestants;
    const auto enter = [&](const std::string& name, const std::function<void()>& enqueue) {
        const auto pass = [&, enqueue](Index row) {
            std::memcpy(x.data(), &workload.pool(row, 0), x.size() * sizeof(float));
            enqueue();
            wait(stream);
        };
        y.zero();
        pass(0);
        workload.check(name, y);
        contestants.push_back(
            onWallClock(name, [pass, rows = Rotation{1}]() mutable { pass(rows.next()); }));
    };
    for (const auto& entrant : entrants) {
        const auto copying = [&] {
            xCopy.copyFrom(x, stream);
            entrant.second(xCopy, yCopy);
            y.copyFrom(yCopy, stream);
        };
        const auto mapping = [&] { entrant.second(xMapped, yMapped); };
        enter(entrant.first + ", copies", copying);
        enter(entrant.first + ", copies, graph", captured(stream, copying));
        enter(entrant.first + ", pinned", mapping);
        enter(entrant.first + ", pinned, graph", captured(stream, mapping));
    }
    // Ours counts with its best way, as the peer does.
    std::vector<Timing> timings = race(contestants, seconds);
    const auto peers = timings.begin() + std::ssize(timings) / std::ssize(entrants);
    std::sort(timings.begin(), peers,
              [](const Timing& a, const Timing& b) { return a.microseconds < b.microseconds; });
    timings.erase(timings.begin() + 1, peers);
    return timings;
}

__global__ void emptyKernel() {}

/// The two limits on a pass: the seconds of an empty kernel, and a large product's operations
/// a second.
std::pair<double, double> measureLimits(Stream stream, double seconds) {
    constexpr Index kSide = 4096;
    const Tensorf<2> a(kSide, kSide), c({kSide, kSide}, Place::Device);
    for (Index i = 0; i < a.size(); ++i) a.data()[i] = std::sin(float(i));
    a.copyToDevice();
    const std::vector<Timing> timings =
        race({onDeviceClock("", stream,
                            [&] {
                                CHECKED(launch(emptyKernel, {1, 1, stream}));
                            }),
              onDeviceClock("", stream, [&] { matmul(a, a, c, {.stream = stream}); })},
             seconds / 4);
    return {1e-6 * timings[0].microseconds, 2e6 * kSide * kSide * kSide / timings[1].microseconds};
}

}  // namespace

void benchMlpOnGpu(Bench& bench, const std::vector<Workload>& workloads) {
    const OwnedStream stream = newStream();
    describeGpu(bench);
    const auto [launchSeconds, peak] = measureLimits(stream, bench.seconds);
    bench.machine.insert(bench.machine.end(),
                         {{"gpu_limit", std::to_string(std::lround(peak / 1e12)) + " TFLOP/s, " +
                                            std::to_string(std::lround(launchSeconds * 1e9)) +
                                            " ns for an empty kernel"}});

    for (const Workload& workload : workloads)
        for (const Index batch : {Index{1}, Index{8}, Index{64}, Index{1024}, kPoolRows}) {
            if (!workload.hasOnlyRelu()) break;
            const Entrants entrants{{"tensorf", ours(workload, batch, stream)},
                                    {"cuBLASLt chain", cublasLtChain(workload, batch, stream)}};
            const std::string name = "gpu " + workload.name + ", batch " + std::to_string(batch);
            Comparison result(name, raceOnDevice(entrants, workload, batch, stream, bench.seconds));
            const double floor = launchSeconds + workload.operationsPerRow() * double(batch) / peak;
            result.shareOfLimit = floor / (1e-6 * result.ours.microseconds);
            bench.report(result);
            if (batch > 1 || &workload != &workloads.front()) continue;

            bench.report(
                {name + ", host to host", raceFromHost(entrants, workload, stream, bench.seconds)});
        }
}

}  // namespace tensorf::inline linked::detail
