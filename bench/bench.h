// The benchmarks: the engine beside its peers. The method is in docs/performance.md.
#pragma once

#include "bench/timing.h"

namespace tensorf::inline linked::detail {

using Machine = std::vector<std::pair<std::string, std::string>>;

struct Comparison {
    std::string name;
    Timing ours;
    std::vector<Timing> peers;
    double shareOfLimit = 0;  // 0 where no limit applies
    double error = 0;  // of our result against double precision, relatively; 0 if not measured
    double peerError = 0;

    /// From a race that ours entered first.
    Comparison(std::string caseName, const std::vector<Timing>& timings)
        : name(std::move(caseName)),
          ours(timings.front()),
          peers(timings.begin() + 1, timings.end()) {}

    const Timing& peer() const {
        return *std::min_element(peers.begin(), peers.end(), [](const Timing& a, const Timing& b) {
            return a.microseconds < b.microseconds;
        });
    }
    double ratio() const { return peer().microseconds / ours.microseconds; }
};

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
