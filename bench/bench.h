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

}  // namespace tensorf::inline linked::detail
