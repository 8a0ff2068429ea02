// The functions of commands/settings.h.
#include "commands/settings.h"

#include <filesystem>

#include "bench/timing.h"
#include "commands/terminal.h"
#include "fast/threads.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

std::string shippedPath(const std::string& name) {
    namespace fs = std::filesystem;
    // Upwards from the program first, so that a tree that was moved still works.
    std::error_code error;
    fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
    for (int level = 0; level < 3 && !folder.empty(); ++level, folder = folder.parent_path())
        if (fs::exists(folder / name, error)) return folder / name;
    return fs::path(TENSORF_SOURCE_DIR) / name;
}

std::string chosenModelPath(const Settings& settings) {
    return settings.model.empty() ? shippedPath("models/digits.safetensors") : settings.model;
}

Model loadChosenModel(const Settings& settings) { return loadModel(chosenModelPath(settings)); }

void applySettings(const Settings& settings) {
    if (settings.device == Device::Cuda && !gpu::available())
        fail("--device cuda: ", gpu::whyUnavailable(), "; use --device cpu");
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
    return onGpu < onCpu && gpu::available();  // in this order: even asking starts CUDA
}

void requireNoOverflow(const Tensorf<2>& outputs, const Settings& settings) {
    if (findNonFinite(outputs))
        fail(chosenModelPath(settings),
             ": the network's outputs overflow; --check-finite names the layer");
}

}  // namespace tensorf::inline linked::detail
