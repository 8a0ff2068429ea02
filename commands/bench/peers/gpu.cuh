// What the GPU's benchmarks share: graphs and events, to time work without the cost of its launch.
#pragma once

#include <cublasLt.h>

#include "commands/bench/bench.h"
#include "fast/stream.cuh"

namespace tensorf::inline linked::detail::gpu {

constexpr Index kWorkspaceBytes = 32 << 20;  // what cuBLAS's manual recommends for Hopper

/// How long the GPU takes for what `enqueue` puts on the stream.
inline double secondsOnDevice(Stream stream, const std::function<void()>& enqueue) {
    Owned<cudaEvent_t, cudaEventDestroy> start, stop;
    CHECKED(cudaEventCreate(&start.handle));
    CHECKED(cudaEventCreate(&stop.handle));
    CHECKED(cudaEventRecord(start, stream));
    enqueue();
    CHECKED(cudaEventRecord(stop, stream));
    CHECKED(cudaEventSynchronize(stop));
    float milliseconds = 0;
    CHECKED(cudaEventElapsedTime(&milliseconds, start, stop));
    return 1e-3 * milliseconds;
}

/// A contestant timed by the GPU's clock. Its graph holds many passes, one after the other, so
/// that the time is the GPU's own and not that of launching the graph.
inline Contestant onDeviceClock(std::string name, Stream stream, const std::function<void()>& pass,
                                int passes = 32) {
    const auto replay = captured(stream, [&] {
        for (int i = 0; i < passes; ++i) pass();
    });
    return {std::move(name), [replay, stream, passes](Index calls) {
                const Index replays = ceilDiv(calls, passes);
                replay();  // keeps the GPU busy while the CPU queues the rest
                const double seconds = secondsOnDevice(stream, [&] {
                    for (Index i = 0; i < replays; ++i) replay();
                });
                return seconds * double(calls) / double(replays * passes);
            }};
}

// For gpu.cu to put in the table of bench.h.
void describeGpu(Bench& bench);
Contestant onStreamClock(std::string name, const std::function<void()>& pass);
void benchMatmul(Bench& bench);
void benchMlp(Bench& bench, const std::vector<Workload>& workloads);
Sweep sweepMlp(Bench& bench, const std::vector<Workload>& workloads);
void benchCorrelate(Bench& bench);
void benchBeamform(Bench& bench);

}  // namespace tensorf::inline linked::detail::gpu
