// The tuned paths that need cuBLASLt or Hopper. They decline, so the engine takes its plain ones.
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

bool fusedAffine(const AnyProducts&, const MatmulOptions&) { return false; }
bool fusedMlp(std::span<const DeviceLayer>, Matrix, Matrix, Stream) { return false; }
bool fusedMlpIsFaster(std::span<const DeviceLayer>, Index, Precision) { return false; }

}  // namespace tensorf::inline linked::detail::gpu
