// What a benchmark's report says about the processor, and the limits that it sets.
#include <fstream>
#include <thread>

#include "bench/bench.h"
#include "fast/blas.h"
#include "fast/simd.h"
#include "fast/threads.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

void prepareCpu(Bench& bench, int threads) {
    setThreadCount(threads);
    setBlasThreads(threads);
    std::string name = "unknown";
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
        if (line.starts_with("model name")) name = line.substr(line.find(':') + 2);
    bench.machine.insert(bench.machine.end(), {{"cpu", name},
                                               {"threads", std::to_string(threads)},
                                               {"vector_bits", std::to_string(32 * kLanes)},
                                               {"blas", blasName()}});
}

double measurePeak(double seconds) {
    constexpr int kSums = 12, kSteps = 10'000;
    const auto multiplyAdd = [] {
        static volatile float opaque = 0.5f;  // so that the compiler can fold nothing
        Vec sums[kSums];
        for (Vec& sum : sums) sum = Vec{} + opaque;
        const Vec factor = Vec{} + opaque;
        for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 12
            for (Vec& sum : sums) sum = sum * factor + factor;
        Vec total{};
        for (const Vec& sum : sums) total += sum;
        for (int lane = 0; lane < kLanes; ++lane) opaque = total[lane] / kSums / 2;
    };
    return 2.0 * kSums * kLanes * kSteps / bestSeconds(onWallClock("", multiplyAdd), 1, seconds);
}

Contestant reading(std::string name, Index floats) {
    constexpr Index kSums = 8;
    const Tensorf<1> values(roundUp(floats, kSums * kLanes));
    values.fill(1);
    return onWallClock(std::move(name), [values] {
        Vec sums[kSums] = {};
        const float* end = values.data() + values.size();
        for (const float* next = values.data(); next < end; next += kSums * kLanes)
#pragma GCC unroll 8
            for (Index i = 0; i < kSums; ++i) sums[i] += load(next + i * kLanes);
        const Vec total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                          ((sums[4] + sums[5]) + (sums[6] + sums[7]));
        store(values.data(), 0 * total);  // so that the loads are not dropped
    });
}

Roofs roofsOfCore(double seconds) {
    const auto bandwidth = [&](Index bytes, Index calls) {
        return double(bytes) / bestSeconds(reading("", bytes / 4), calls, seconds);
    };
    return {measurePeak(seconds), bandwidth(24 << 10, 1000), bandwidth(kBeyondCaches, 1)};
}

Contestant afterPause(const Contestant& contestant) {
    return {contestant.name, [contestant](Index calls) {
                std::this_thread::sleep_for(std::chrono::milliseconds(150));
                contestant.time(1);
                return contestant.time(calls);
            }};
}

}  // namespace tensorf::inline linked::detail
