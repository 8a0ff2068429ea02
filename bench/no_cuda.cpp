// The twin of the .cu files in this folder, for builds without a real GPU.
#include "bench/mlp.h"

namespace tensorf::inline linked::detail {

void benchMlpOnGpu(Bench&, const std::vector<Workload>&) { fail("bench: ", gpu::whyUnavailable()); }

void benchMatmulOnGpu(Bench&) { fail("bench: ", gpu::whyUnavailable()); }

}  // namespace tensorf::inline linked::detail
