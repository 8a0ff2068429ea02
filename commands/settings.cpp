// The functions of commands/settings.h.
#include "commands/settings.h"

#include <filesystem>

#include "commands/terminal.h"
#include "commands/timing.h"
#include "fast/blas.h"
#include "fast/gpu.h"
#include "fast/threads.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

std::string shippedPath(const std::string& name) {
    namespace fs = std::filesystem;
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
    if (settings.threads == 0) return;
    setThreadCount(settings.threads);
    setBlasThreads(settings.threads);
}

bool chooseGpu(const Settings& settings, const Mlp& net, const Tensorf<2>& sample, Index rows) {
    if (settings.device != Device::Auto) return settings.device == Device::Cuda;
    constexpr double kBytesPerSecond = 6e9;  // from ordinary memory over PCI Express
    constexpr Index kTrialRows = 1024;
    if (rows <= kTrialRows) return false;  // the trial would be the whole job
    if (gpu::emulated()) return false;

    const Tensorf<2> x = sample.range(0, 0, std::min(kTrialRows, sample.shape(0)));
    const Tensorf<2> y(x.shape(0), net.outputs());
    const double onCpu =
        secondsOf([&] { net.forward(x, y, settings.forward); }) * double(rows) / double(x.shape(0));
    const double bytes = double(rows) * double(net.inputs() + net.outputs()) * sizeof(float);
    const double onGpu = kGpuStartSeconds + bytes / kBytesPerSecond + onCpu / kGpuOverCpu;
    return onGpu < onCpu && hasGpu();  // in this order: even asking starts CUDA
}

}  // namespace tensorf::inline linked::detail
