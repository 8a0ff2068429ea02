// The MLP on the GPU, against a chain of cuBLASLt calls with bias and ReLU in their epilogues.
#include <cstring>

#include "bench/mlp_chain.cuh"
#include "fast/matmul.h"
#include "fast/transfer.h"

namespace tensorf::inline linked::detail {

namespace {

using namespace gpu;

using Entrants = std::vector<std::pair<std::string, GpuForward<float>>>;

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
            gpuMemory().wait(stream);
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

/// What bounds a pass, whoever runs it.
struct Bounds {
    double launch;      // seconds for an empty kernel
    double operations;  // a second, in a large product of F16 on the tensor cores
    double bytes;       // a second, read and written, in a copy within the GPU

    /// At a float's accuracy, the tensor cores have three products to do.
    template <class T>
    double secondsFor(const DeviceWorkload<T>& work, Index batch) const {
        const double products = sizeof(T) == 4 && work.precision == Precision::F32 ? 3 : 1;
        const auto moved = double((work.net.inputs() + work.net.outputs()) * sizeof(T));
        return launch +
               double(batch) * std::max(products * work.workload.operationsPerRow() / operations,
                                        moved / bytes);
    }
};

Bounds measureBounds(Stream stream, double seconds) {
    constexpr Index kSide = 4096, kBytes = 1 << 29;
    const Tensorf<2> noise = checking::Random(1).tensor(kSide, kSide);
    const Tensor<F16, 2> a = convertedOn<F16>(Place::Device, noise), c(a.shape(), Place::Device);
    const Tensor<std::byte, 2> both({2, kBytes}, Place::Device);
    const auto copies = [&](Index count) {  // in a graph, a copy takes a slower way
        while (count-- > 0) both.slice(0).copyFrom(both.slice(1), stream);
    };
    const auto empty = [&] { CHECKED(launch(emptyKernel, {1, 1, stream})); };
    const std::vector<Timing> timings =
        race({onDeviceClock("", stream, empty),
              onDeviceClock(
                  "", stream, [&] { matmul(a, a.transpose(), c, {.stream = stream}); }, 4),
              {"", [&](Index calls) { return secondsOnDevice(stream, [&] { copies(calls); }); }}},
             seconds / 4);
    return {1e-6 * timings[0].microseconds, 2e6 * kSide * kSide * kSide / timings[1].microseconds,
            2e6 * kBytes / timings[2].microseconds};
}

/// A large batch from pinned memory and back, beside a plain copy of its inputs to the GPU.
template <class T>
Comparison raceOverLink(const std::string& name, const DeviceWorkload<T>& work, double seconds) {
    const Tensor<T, 2> source = work.pool.range(0, 0, kLargestBatch);
    const Tensor<T, 2> x(source.shape(), Place::Pinned), y(work.results.shape(), Place::Pinned);
    x.copyFrom(source);
    const auto ours = [&] { forwardViaDevice(work.net, x, y, {.precision = work.precision}); };
    ours();
    work.errorOf("tensorf", y);
    Comparison result(name, race({onWallClock("tensorf", ours),
                                  onWallClock("copying x alone", [&] { source.copyFrom(x); })},
                                 seconds));
    result.shareOfLimit = result.ratio();
    return result;
}

template <class T>
void benchInPrecision(Bench& bench, const DeviceWorkload<T>& work, const Bounds& limits) {
    for (const Index batch : {Index{1}, Index{64}, Index{1024}, kPoolRows, kLargestBatch}) {
        const GpuForward<T> chain = work.chain(batch);
        Comparison result = work.compare(chain, batch, bench.seconds);
        result.shareOfLimit = limits.secondsFor(work, batch) / (1e-6 * result.ours.microseconds);
        bench.report(result);
        if (work.precision == Precision::TF32) continue;

        const std::string name = result.name + ", host to host";
        if (batch == kLargestBatch) bench.report(raceOverLink(name, work, bench.seconds));
        if constexpr (std::is_same_v<T, float>)
            if (batch == 1)
                bench.report(
                    {name, raceFromHost({{"tensorf", work.ours()}, {"cuBLASLt chain", chain}},
                                        work.workload, work.stream, bench.seconds)});
    }
}

}  // namespace

void benchMlpOnGpu(Bench& bench, const std::vector<Workload>& workloads) {
    const OwnedStream stream = newStream();
    describeGpu(bench);
    const Bounds limits = measureBounds(stream, bench.seconds);
    const auto whole = [](double value) { return std::to_string(std::lround(value)); };
    bench.machine.emplace_back("gpu_limit", whole(limits.operations / 1e12) + " TFLOP/s in F16, " +
                                                whole(limits.bytes / 1e9) + " GB/s, " +
                                                whole(limits.launch * 1e9) +
                                                " ns for an empty kernel");
    for (const Workload& workload : workloads)
        if (workload.hasOnlyRelu())
            inEachPrecision(workload, stream,
                            [&](const auto& work) { benchInPrecision(bench, work, limits); });
}

}  // namespace tensorf::inline linked::detail
