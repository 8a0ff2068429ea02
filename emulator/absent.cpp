// The tuned paths that need cuBLASLt or Hopper. They decline, so the engine takes its plain ones.
#include "fast/gpu.h"
#include "fast/mlp/kernels.h"

namespace tensorf::inline linked::detail::gpu {

bool fusedAffine(const AnyProducts&, const MatmulOptions&) { return false; }

namespace mlp {

bool hasWarpgroups() { return false; }
bool runOnPairs(const Program&, const Pass&) { return false; }
bool runOnWarpgroups(const Program&, const Pass&) { return false; }
bool runOnClusters(std::span<const LayerView>, const LayerView*, const Pass&) { return false; }
Index rowsOnClusters(std::span<const LayerView>) { return 0; }

}  // namespace mlp
}  // namespace tensorf::inline linked::detail::gpu
