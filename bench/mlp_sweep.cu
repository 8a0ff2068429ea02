// The MLP at many batch sizes: where the GPU starts to pay, and whether the chain ever wins.
#include "bench/mlp_chain.cuh"
#include "fast/transfer.h"

namespace tensorf::inline linked::detail {

namespace {

using namespace gpu;

/// Odd sizes, and the worst for our kernels: one row more than fills every multiprocessor.
std::vector<Index> sweptBatches() {
    const Index processors = attributeOfGpu(cudaDevAttrMultiProcessorCount);
    std::vector<Index> batches{1,    2,      3,      7,      16,      33,
                               64,   121,    255,    513,    1024,    3001,
                               6001, 12'001, 21'001, 50'001, 100'003, kLargestBatch};
    for (Index rows = 8; rows <= 256; rows *= 2) batches.push_back(rows * processors + 1);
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
    return race(contestants, seconds);
}

template <class T>
void sweepInPrecision(Bench& bench, const DeviceWorkload<T>& work, bool withHost, Sweep& sweep) {
    withHost = withHost && work.precisionName() == "f32";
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

Sweep sweepMlp(Bench& bench, const std::vector<Workload>& workloads) {
    const OwnedStream stream = newStream();
    describeGpu(bench);
    Sweep sweep{.name = workloads.front().name, .batches = sweptBatches()};
    for (const Workload& workload : workloads) {
        if (!workload.hasOnlyRelu())
            fail("bench: the cuBLASLt chain has only linear layers and ReLU");
        inEachPrecision(workload, stream, [&](const auto& work) {
            sweepInPrecision(bench, work, &workload == &workloads.front(), sweep);
        });
    }
    return sweep;
}

}  // namespace tensorf::inline linked::detail
