// The MLP on the GPU, against a chain of cuBLASLt calls with bias and ReLU in their epilogues.
#include <cstring>

#include "commands/bench/peers/gpu.cuh"
#include "commands/check/reference.h"
#include "fast/cublaslt.cuh"
#include "fast/gpu_kernels.cuh"
#include "fast/matmul.h"
#include "fast/transfer.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

// ---- The two sides, and their inputs on the device ----

constexpr Index kLargestBatch = 262'144;

template <class T>
using GpuForward = std::function<void(const Tensor<T, 2>& x, const Tensor<T, 2>& y)>;

template <class To, class From>
Tensor<To, 2> convertedOn(Place place, const Tensor<From, 2>& source) {
    const Tensor<From, 2> from = copyTo(Place::Cpu, source);
    const Tensor<To, 2> to(from.shape());
    convertRows(view(to), view(from));
    return copyTo(place, to);
}

/// A workload in one precision. Its pool is repeated to hold the largest batch three times, so
/// that no cache still has a batch when its turn comes again.
template <class T>
struct DeviceWorkload {
    const Workload& workload;
    Precision precision;
    Stream stream;
    Mlp net = workload.net;
    Tensor<T, 2> pool{{roundUp(3 * kLargestBatch, kPoolRows), net.inputs()}, Place::Device};
    Tensor<T, 2> results{{kLargestBatch, net.outputs()}, Place::Device};
    Tensor<std::byte, 1> forCublas{{kWorkspaceBytes}, Place::Device};
    Workspace workspace{
        Tensorf<1>({net.workspaceSize(kLargestBatch) + kWorkspaceBytes / 4}, Place::Device),
        stream};
    Tensor<double, 2> exact =
        checking::network(net.layers(), workload.pool.range(0, 0, kExactRows)).value;

    static constexpr Index kExactRows = 64;

    DeviceWorkload(const Workload& source, Precision multipliesIn, Stream on)
        : workload(source), precision(multipliesIn), stream(on) {
        net.copyToDevice();
        const Tensor<T, 2> once = convertedOn<T>(Place::Device, workload.pool);
        for (Index first = 0; first < pool.shape(0); first += kPoolRows)
            pool.range(0, first, first + kPoolRows).copyFrom(once);
    }

    /// A graph holds so many passes that launching it takes no time beside them.
    int passesInGraph(Index batch) const {
        const auto forLargeNetwork =
            Index(3e10 / (double(batch) * workload.operationsPerRow())) + 1;
        return int(std::min(std::clamp<Index>(400'000 / batch, 3, 32), forLargeNetwork));
    }

    std::string precisionName() const {
        return sizeof(T) == 2 ? "f16" : precision == Precision::F32 ? "f32" : "tf32";
    }

    GpuForward<T> ours() const {
        return [this](const Tensor<T, 2>& x, const Tensor<T, 2>& y) {
            net.forward(x, y, workspace, {.precision = precision});
        };
    }

    /// The peer: a cuBLASLt call for each layer, with bias and ReLU in its epilogue, and with the
    /// fastest of cuBLASLt's suggestions, found by timing them all.
    GpuForward<T> chain(Index batch) const {
        std::vector<TunedLayer> layers;
        Tensor<T, 2> in = pool.range(0, 0, batch);
        for (const Layer& source : net.layers()) {
            layers.push_back(tuned(source, in));
            in = layers.back().out;
        }
        return [this, layers](const Tensor<T, 2>& x, const Tensor<T, 2>& y) {
            for (std::size_t i = 0; i < layers.size(); ++i)
                run(layers[i], i == 0 ? x : layers[i - 1].out,
                    i + 1 == layers.size() ? y : layers[i].out);
        };
    }

    /// The root mean square of y's error over that of the exact result, for the pool's first rows.
    /// Throws if it is too large for the precision, or if any row is unlike the CPU's result.
    double errorOf(const std::string& name, const Tensor<T, 2>& y) const {
        const bool rough = sizeof(T) == 2 || precision != Precision::F32;
        const Tensorf<2> found = convertedOn<float>(Place::Cpu, y);
        workload.check(name, found.clone(), rough ? 5e-3f : 1e-5f);
        double wrong = 0, all = 0;
        for (Index i = 0; i < std::min(found.size(), exact.size()); ++i) {
            wrong += std::pow(found.data()[i] - exact.data()[i], 2);
            all += std::pow(exact.data()[i], 2);
        }
        return std::sqrt(wrong / all);
    }

    /// Checks a forward pass, and returns its error and its entry for a race.
    std::pair<double, Contestant> enter(const std::string& name, const GpuForward<T>& forward,
                                        Index batch) const {
        const Tensor<T, 2> y = results.range(0, 0, batch);
        y.zero(stream);
        forward(pool.range(0, 0, batch), y);
        gpuMemory().wait(stream);
        const double error = errorOf(name, y);
        // Sixteen rows keep the alignment that the peer planned for.
        Rotation rows{.batch = roundUp(batch, 16), .rows = pool.shape(0)};
        const auto pass = [&] {
            const Index first = rows.next();
            forward(pool.range(0, first, first + batch), y);
        };
        return {error, onDeviceClock(name, stream, pass, passesInGraph(batch))};
    }

    Comparison compare(const GpuForward<T>& peer, Index batch, double seconds) const {
        const auto [ourError, first] = enter("tensorf", ours(), batch);
        const auto [peerError, second] = enter("cuBLASLt chain", peer, batch);
        Comparison result(
            "gpu " + workload.name + ", " + precisionName() + ", batch " + std::to_string(batch),
            race({first, second}, seconds));
        result.error = ourError, result.peerError = peerError;
        return result;
    }

private:
    struct TunedLayer {
        Tensor<T, 2> weight, bias, out;
        std::shared_ptr<LtLayer<T>> lt{};
        LtAlgorithm algorithm{};

        Gemm<T> product(const Tensor<T, 2>& x, const Tensor<T, 2>& y) const {
            return asGemm(view(x), transposed(view(weight)), view(y)).value();
        }
    };

    void run(const TunedLayer& layer, const Tensor<T, 2>& x, const Tensor<T, 2>& y) const {
        layer.lt->run(
            layer.product(x, y), layer.bias.data(), layer.algorithm,
            {.stream = stream, .workspace = {forCublas.data(), std::size_t(forCublas.size())}});
    }

    TunedLayer tuned(const Layer& source, const Tensor<T, 2>& in) const {
        const Index batch = in.shape(0), outputs = source.bias.size();
        TunedLayer layer{convertedOn<T>(Place::Device, source.weight),
                         convertedOn<T>(Place::Device, source.bias.reshape(1, outputs)),
                         Tensor<T, 2>({batch, outputs}, Place::Device)};
        const Gemm<T> product = layer.product(in, layer.out);
        layer.lt = std::make_shared<LtLayer<T>>(product, source.activation, precision);
        static std::map<std::array<Index, 5>, LtAlgorithm>
            fastest;  // for each layer that was tuned
        const std::array shape{batch, in.shape(1), outputs, Index(source.activation.kind),
                               Index(precision)};
        if (fastest.contains(shape)) return layer.algorithm = fastest[shape], layer;
        const auto algorithms =
            layer.lt->algorithms(product, layer.bias.data(), kWorkspaceBytes, kMostLtAlgorithms);
        if (algorithms.empty()) fail("bench: cuBLASLt has no algorithm for ", workload.name);
        std::vector<double> seconds;
        const int passes = std::min(passesInGraph(batch), 8);
        for (const LtAlgorithm& algorithm : algorithms) {
            layer.algorithm = algorithm;
            const auto once = [&] { run(layer, in, layer.out); };
            seconds.push_back(onDeviceClock("", stream, once, passes)
                                  .time(Index{passes} * (passes == 8 ? 8 : 1)));
        }
        layer.algorithm = fastest[shape] =
            algorithms[std::ranges::min_element(seconds) - seconds.begin()];
        return layer;
    }
};

// ---- A few batch sizes, with the limits and the link to the host ----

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
    const Tensor<T, 2> x = copyTo(Place::Pinned, source), y(work.results.shape(), Place::Pinned);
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

// ---- Many batch sizes: where the GPU starts to pay, and whether the chain ever wins ----

/// Round and odd sizes, and the worst for our kernels: one row more than fills every
/// multiprocessor.
std::vector<Index> sweptBatches() {
    std::vector<Index> batches{1, 7, 64, 255, 1024, 10'240, 65'536, kLargestBatch};
    for (const Index rows : {16, 32, 128}) batches.push_back(rows * processorCount() + 1);
    std::ranges::sort(batches);
    return batches;
}

/// From pinned memory and back, and on one core of the CPU, by the clock on the wall.
std::vector<Timing> raceWithTransfers(const DeviceWorkload<float>& work,
                                      const GpuForward<float>& chain, const Tensorf<2>& x,
                                      double seconds) {
    const Index batch = x.shape(0);
    const Tensorf<2> y({batch, work.net.outputs()}, Place::Pinned);
    const Tensorf<2> in = work.pool.range(0, 0, batch), out = work.results.range(0, 0, batch);
    const std::vector<Contestant> contestants{
        onWallClock("fused + overlapped copies", [&] { forwardViaDevice(work.net, x, y); }),
        onWallClock("chain + plain copies",
                    [&] {
                        in.copyFrom(x, work.stream);
                        chain(in, out);
                        y.copyFrom(out, work.stream);
                        gpuMemory().wait(work.stream);
                    }),
        onWallClock("one CPU core", [&] { work.net.forward(x, y); })};
    for (const Contestant& contestant : contestants) {
        contestant.time(1);
        work.workload.check(contestant.name, y);
    }
    return raceTheQuick(contestants, seconds);
}

template <class T>
void sweepInPrecision(Bench& bench, const DeviceWorkload<T>& work, bool withHost, Sweep& sweep) {
    const Tensor<T, 2> pinned({withHost ? kLargestBatch : 0, work.net.inputs()}, Place::Pinned);
    pinned.copyFrom(work.pool.range(0, 0, pinned.shape(0)));
    std::vector<double>& least = sweep.leastRatios[work.precisionName()];
    least.resize(sweep.batches.size(), INFINITY);
    for (std::size_t i = 0; i < sweep.batches.size(); ++i) {
        const Index batch = sweep.batches[i];
        const GpuForward<T> chain = work.chain(batch);
        const Comparison result = work.compare(chain, batch, bench.seconds);
        bench.report(result);
        least[i] = std::min(least[i], result.ratio());
        sweep.ratios.emplace(result.ratio(), result.name);
        if constexpr (std::is_same_v<T, float>) {
            if (!withHost) continue;
            sweep.times["fused"].push_back(result.ours.microseconds);
            sweep.times["chain"].push_back(result.peer().microseconds);
            for (const Timing& timing :
                 raceWithTransfers(work, chain, pinned.range(0, 0, batch), bench.seconds))
                sweep.times[timing.name].push_back(timing.microseconds);
        }
    }
}

}  // namespace

void benchMlp(Bench& bench, const std::vector<Workload>& workloads) {
    const OwnedStream stream = newStream();
    describeGpu(bench);
    const Bounds limits = measureBounds(stream, bench.seconds);
    const auto whole = [](double value) { return std::to_string(std::lround(value)); };
    bench.machine.emplace_back("gpu_limit", whole(limits.operations / 1e12) + " TFLOP/s in F16, " +
                                                whole(limits.bytes / 1e9) + " GB/s, " +
                                                whole(limits.launch * 1e9) +
                                                " ns for an empty kernel");
    for (const Workload& workload : workloads) {
        if (!workload.hasOnlyRelu()) continue;
        benchInPrecision(bench, DeviceWorkload<float>(workload, Precision::F32, stream), limits);
        benchInPrecision(bench, DeviceWorkload<float>(workload, Precision::TF32, stream), limits);
        benchInPrecision(bench, DeviceWorkload<F16>(workload, Precision::F32, stream), limits);
    }
}

Sweep sweepMlp(Bench& bench, const std::vector<Workload>& workloads) {
    const OwnedStream stream = newStream();
    describeGpu(bench);
    Sweep sweep{.name = workloads.front().name, .batches = sweptBatches()};
    for (const Workload& workload : workloads) {
        if (!workload.hasOnlyRelu())
            fail("bench: the cuBLASLt chain has only linear layers and ReLU");
        const bool first = &workload == &workloads.front();
        sweepInPrecision(bench, DeviceWorkload<float>(workload, Precision::F32, stream), first,
                         sweep);
        sweepInPrecision(bench, DeviceWorkload<F16>(workload, Precision::F32, stream), false,
                         sweep);
    }
    return sweep;
}

}  // namespace tensorf::inline linked::detail::gpu
