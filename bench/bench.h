// The benchmarks: the engine beside its peers. The method is in docs/performance.md.
#pragma once

#include "commands/timing.h"

namespace tensorf::inline linked::detail {

struct Bench {
    double seconds;  // for each contestant in each case
    Machine machine;
    std::function<void(const Comparison&)> report;
};

void benchPhoto(Bench& bench, const std::string& program);
void benchMatmulOnCpu(Bench& bench, int threads);
void benchMatmulOnGpu(Bench& bench);
void benchCorrelateOnCpu(Bench& bench, int threads);
void benchCorrelateOnGpu(Bench& bench);
void benchBeamformOnCpu(Bench& bench, int threads);
void benchBeamformOnGpu(Bench& bench);

/// Adds the processor and its BLAS to bench.machine, and gives both so many threads.
void prepareCpu(Bench& bench, int threads);
void describeGpu(Bench& bench);

/// A thread pool spins for a while after its work, and would steal cores from the next turn.
Contestant afterPause(const Contestant& contestant);

/// Calls back to back on the null stream, by the GPU's clock. There is no graph, so a call that is
/// shorter than its launch shows the launch's time.
Contestant onStreamClock(std::string name, const std::function<void()>& pass);

// ---- The machine's limits, as measured ----

/// For one call, in turns of so many. A limit is the best that is seen, not the median.
inline double bestSeconds(const Contestant& contestant, Index calls, double seconds) {
    double best = contestant.time(calls);
    for (double spent = 0, taken = 0; spent < seconds; spent += taken)
        best = std::min(best, taken = contestant.time(calls));
    return best / double(calls);
}

/// One core's operations a second, when it does nothing but independent multiply-adds.
double measurePeak(double seconds);

/// One core reads so many floats, from whichever cache holds them all.
Contestant reading(std::string name, Index floats);

struct Roofs {
    double arithmetic;     // operations a second, on floats
    double cache, memory;  // bytes a second, from the first-level cache and from main memory
};

constexpr Index kBeyondCaches = 512 << 20;  // bytes

Roofs roofsOfCore(double seconds);
Roofs roofsOfGpu(double seconds);

}  // namespace tensorf::inline linked::detail
