// What a benchmark's report says about the processor.
#include <fstream>

#include "bench/bench.h"
#include "fast/blas.h"
#include "fast/simd.h"
#include "fast/threads.h"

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

}  // namespace tensorf::inline linked::detail
