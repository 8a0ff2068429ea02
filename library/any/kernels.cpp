// The CPU's tuned kernels once more, for one instruction set of a package (ARCH=any).
//
// The linker keeps one copy of an inline function for the whole program, and that must not be one
// with AVX-512. So this file is compiled with -fwhole-program, which makes all its functions its
// own but for the last. TENSORF_SET gives that one its name.
#define TENSORF_NO_BLAS  // or plugging it in would run this set's instructions on any processor

// NOLINTBEGIN(bugprone-suspicious-include)
#include "fast/cpu_beamform.cpp"
#include "fast/cpu_correlate.cpp"
#include "fast/cpu_dense.cpp"
#include "fast/cpu_epilogue.cpp"
#include "fast/cpu_mlp.cpp"
#include "fast/cpu_product.cpp"
#include "fast/language/cpu.cpp"
// NOLINTEND(bugprone-suspicious-include)

namespace tensorf::inline linked::detail {

[[gnu::used]] CpuKernels TENSORF_SET() {
    return {32 * kLanes,  prepareFusedOnCpu, tunedCorrelate,          tunedBeamform,
            floatProduct, halfProduct,       language::tunedStepOnCpu};
}

}  // namespace tensorf::inline linked::detail
