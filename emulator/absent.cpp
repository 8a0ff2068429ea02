// The tuned paths that need cuBLASLt or Hopper. They decline, so the engine takes its plain ones.
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

bool fusedAffine(const AnyProducts&, const MatmulOptions&) { return false; }
bool fusedMlp(std::span<const LayerView>, Matrix, Matrix, Stream) { return false; }
bool fusedMlpIsFaster(std::span<const LayerView>, Index, Precision) { return false; }

}  // namespace tensorf::inline linked::detail::gpu
