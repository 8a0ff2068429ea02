// Decides whether a kernel can run here, and hands it to the check for its kind of work.
#include "commands/check/checker.h"

#include "commands/check/argmax.h"
#include "commands/check/beamform.h"
#include "commands/check/correlate.h"
#include "commands/check/layer.h"
#include "commands/check/matmul.h"
#include "commands/check/mlp.h"
#include "commands/check/softmax.h"

namespace tensorf::inline linked::detail {

namespace {

std::string whyNoGpu() {
    if (!gpu::available())
        return gpu::whyUnavailable() + "; `make CUDA=emulated` runs it on the CPU";
    try {
        gpu::wait(nullptr);  // after a fault in a kernel, every call of the process fails
    } catch (const Error&) {
        return "the GPU refuses all work, as it does after a kernel's fault; check this one alone";
    }
    return "";
}

}  // namespace

Verdict checkKernel(const KernelEntry& kernel, unsigned seed) {
    Verdict verdict{kernel};
    if (kernel.side == Side::Gpu) verdict.whySkipped = whyNoGpu();
    if (!verdict.skipped() && kernel.traits.whyUnavailable != nullptr)
        verdict.whySkipped = kernel.traits.whyUnavailable();
    if (verdict.skipped()) return verdict;

    verdict.emulated = kernel.side == Side::Gpu && gpu::emulated();
    checking::Rig rig(verdict, seed);
    std::visit([&](auto function) { checking::tryCases(function, rig); }, kernel.function);
    return verdict;
}

}  // namespace tensorf::inline linked::detail
