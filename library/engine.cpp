// The one place that knows whether this build has CUDA. Read engine.h first.
#include "fast/cpu.h"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail {

bool addEngine() {
#ifdef TENSORF_CUDA
    gpu::addPlainKernels();
    gpu::addTunedKernels();
#endif
    return addCpuKernels();
}

}  // namespace tensorf::inline linked::detail
