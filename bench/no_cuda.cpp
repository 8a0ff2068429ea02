// The twin of the .cu files in this folder, for builds without a real GPU.
#include "bench/mlp.h"

namespace tensorf::inline linked::detail {

namespace {

[[noreturn]] void absent() { fail("bench: this build cannot time a GPU"); }

}  // namespace

void benchMlpOnGpu(Bench&, const std::vector<Workload>&) { absent(); }
Sweep sweepMlp(Bench&, const std::vector<Workload>&) { absent(); }
void benchMatmulOnGpu(Bench&) { absent(); }
void benchCorrelateOnGpu(Bench&) { absent(); }
void benchBeamformOnGpu(Bench&) { absent(); }
void describeGpu(Bench&) { absent(); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): its twin keeps the name
Contestant onStreamClock(std::string, const std::function<void()>&) { absent(); }
Roofs roofsOfGpu(double) { absent(); }

}  // namespace tensorf::inline linked::detail
