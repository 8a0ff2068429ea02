// The one place that knows what this build has. Read engine.h first.
#include "fast/cpu.h"
#include "fast/gpu.h"
#include "fast/language/steps.h"

namespace tensorf::inline linked::detail {

#ifdef TENSORF_ANY
CpuKernels withAvx2();
CpuKernels withAvx512();
CpuKernels withVnni();

/// library.mk compiles each set with the instructions that are asked for here.
static CpuKernels bestForThisProcessor() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("f16c") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return cpuKernels;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return withAvx2();
    return __builtin_cpu_supports("avx512vnni") ? withVnni() : withAvx512();
}
#endif

bool addEngine() {
    cpuKernels.languageStep = language::tunedStepOnCpu;
#ifdef TENSORF_ANY
    cpuKernels = bestForThisProcessor();
#endif
#ifdef TENSORF_CUDA
    gpu::addPlainKernels();
    gpu::addTunedKernels();
    gpu::addLanguageKernels();
#endif
    language::cpuSteps.tuned = cpuKernels.languageStep;
    return addCpuKernels();
}

}  // namespace tensorf::inline linked::detail
