// The functions of commands/settings.h.
#include "commands/settings.h"

#include <filesystem>

#include "commands/output.h"
#include "fast/blas.h"
#include "fast/threads.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

namespace fs = std::filesystem;

std::string shippedPath(const std::string& name) {
    // From the program first, so that an installation or a tree that was moved still works.
    std::error_code error;
    fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
    const fs::path installed = folder.parent_path() / "share/tensorf" / name;
    if (!folder.empty() && fs::exists(installed, error)) return installed;
    for (int level = 0; level < 3 && !folder.empty(); ++level, folder = folder.parent_path())
        if (fs::exists(folder / name, error)) return folder / name;
    return fs::path(TENSORF_SOURCE_DIR) / name;
}

std::string chosenModelPath(const Settings& settings) {
    return settings.model.empty() ? shippedPath("models/digits.safetensors") : settings.model;
}

Model loadChosenModel(const Settings& settings) {
    Model model = loadModel(chosenModelPath(settings), {.activation = settings.activation});
    if (settings.pixels) model.pixels = {(*settings.pixels)[0], (*settings.pixels)[1]};
    return model;
}

void applySettings(const Settings& settings) {
    if (settings.device == Device::Cuda && !hasGpu())
        fail("--device cuda: ", whyNoGpu(), "; use --device cpu");
    if (settings.device == Device::Cuda && gpu::emulated())
        complain("the GPU is emulated on the CPU, so no time is given for it");
    if (settings.threads > 0) useThreads(settings.threads);
}

void useThreads(int threads) { setThreadCount(threads), setBlasThreads(threads); }

// ---- Kernels ----

namespace {

template <class... Functions>
bool isOneOf(const KernelEntry* kernel) {
    return (std::holds_alternative<Functions>(kernel->function) || ...);
}

Kernels thoseFor(Work work, Kernels kernels) {
    const auto fits = work == Work::Correlate  ? isOneOf<CorrelateEntry>
                      : work == Work::Beamform ? isOneOf<BeamformEntry>
                      : work == Work::Text     ? isOneOf<MatmulEntry, LayerEntry, TextEntry>
                                               : isOneOf<MatmulEntry, LayerEntry, MlpEntry>;
    std::erase_if(kernels, std::not_fn(fits));
    return kernels;
}

/// The one kernel that the argument selects for this work. Without one, it says why.
const KernelEntry* onlyKernel(const std::string& argument, Work work) {
    const Kernels selected = kernelsSelectedBy(argument), fitting = thoseFor(work, selected);
    if (fitting.size() == 1) return fitting.front();

    const std::string start = "--kernel: '" + argument + "' ";
    const char* task = work == Work::Correlate  ? "correlate"
                       : work == Work::Beamform ? "form beams"
                       : work == Work::Text     ? "run a language model"
                                                : "run a network";
    if (!fitting.empty())
        complainAndList(start + "has several kernels that " + task + ". Name one:", fitting);
    else
        complainAndList(start + (selected.empty() ? kSelectsNothing : "is for other work") +
                            ". These " + task +
                            (work == Work::Network ? ", beside auto, layers and fused:" : ":"),
                        thoseFor(work, Registered::all()));
    return nullptr;
}

/// Which other option asks for what the kernel does not do; empty if none does.
std::string contradiction(const KernelEntry& kernel, const Settings& settings,
                          bool precisionIsGiven) {
    if (!allows(settings.device, kernel.side))
        return kernel.side == Side::Gpu ? "runs on the GPU; leave out --device cpu"
                                        : "runs on the CPU; leave out --device cuda";
    const Precision own = kernel.traits.precision;
    if (!precisionIsGiven || settings.forward.precision == own) return "";
    const std::string name = own == Precision::F32    ? "f32"
                             : own == Precision::TF32 ? "tf32"
                                                      : "f16";
    return "always multiplies in " + name + "; leave out --precision";
}

}  // namespace

bool selects(const std::string& argument, const KernelEntry& kernel) {
    std::error_code missing;
    return argument == kernel.name ||
           fs::path(argument).lexically_normal() == fs::path(kernel.file).lexically_normal() ||
           fs::equivalent(argument, kernel.file, missing);
}

Kernels kernelsSelectedBy(const std::string& argument) {
    Kernels kernels = Registered::all();
    std::erase_if(kernels, [&](const KernelEntry* kernel) { return !selects(argument, *kernel); });
    return kernels;
}

void complainAndList(const std::string& message, const Kernels& kernels) {
    complain(message);
    for (const KernelEntry* kernel : kernels) std::cerr << "    " << kernel->name << '\n';
    const Kernels& all = Registered::all();
    if (std::none_of(all.begin(), all.end(), [](auto* one) { return one->file.ends_with(".cu"); }))
        complain(
            "this build has no CUDA, so it lacks the GPU's lessons; "
            "`make CUDA=emulated` runs them on the CPU");
}

bool settleKernel(Settings& settings, Work work, bool precisionIsGiven) {
    if (settings.kernel == "auto") settings.kernel.clear();
    if (work == Work::Network && (settings.kernel == "layers" || settings.kernel == "fused")) {
        settings.forward.kernel = settings.kernel == "fused" ? Kernel::Fused : Kernel::Layers;
        settings.kernel.clear();
    }
    if (settings.kernel.empty()) return true;

    const KernelEntry* kernel = onlyKernel(settings.kernel, work);
    if (kernel == nullptr) return false;
    const std::string start = "--kernel " + kernel->name;
    if (const std::string why = contradiction(*kernel, settings, precisionIsGiven); !why.empty()) {
        complain(start + " " + why);
        return false;
    }
    if (const std::string why = whyCannotRun(*kernel); !why.empty()) fail(start, ": ", why);

    settings.kernel = kernel->name;
    settings.device = kernel->side == Side::Gpu ? Device::Cuda : Device::Cpu;
    settings.forward.precision = kernel->traits.precision;
    settings.forward.kernel = Kernel::Fused;  // the table will have no other
    return true;
}

std::string whyCannotRun(const KernelEntry& kernel) {
    if (kernel.side == Side::Gpu && !hasGpu())
        return whyNoGpu() + "; `make CUDA=emulated` runs it on the CPU";
    return kernel.traits.whyUnavailable != nullptr ? kernel.traits.whyUnavailable() : "";
}

const KernelEntry* kernelNamed(const std::string& name) {
    for (const KernelEntry* kernel : Registered::all())
        if (kernel->name == name) return kernel;
    return nullptr;
}

}  // namespace tensorf::inline linked::detail
