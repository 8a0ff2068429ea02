// The twin of the .cu files in this folder, for builds without CUDA.
#include "bench/bench.h"

namespace tensorf::inline linked::detail {

void benchMlpOnGpu(Bench&, const std::vector<Workload>&) { fail("bench: ", gpu::whyUnavailable()); }

}  // namespace tensorf::inline linked::detail
