// The options that commands share, and what they choose: a model, a device and a kernel.
#pragma once

#include "fast/registry.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

struct Model;  // io/model.h

enum class Device { Auto, Cpu, Cuda };

struct Settings {
    Device device = Device::Auto;
    int threads = 0;  // 0: as many as OpenMP chooses
    ForwardOptions forward;
    std::string kernel;    // --kernel: a registered one's name or source file; empty: the engine's
    Index chunkTimes = 0;  // of a recording, in memory at once; 0: as the command chooses
    bool json = false;
    std::string model;                           // empty: the shipped one
    std::string activation;                      // for a bare state dict
    std::string weights;                         // of a language model; empty: as stored
    std::optional<std::array<float, 2>> pixels;  // a scale and an offset, in place of the model's
    std::string program;                         // as it was called
};

/// A file that comes with the program, such as "models/digits.safetensors".
std::string shippedPath(const std::string& name);

Model loadChosenModel(const Settings& settings);
std::string chosenModelPath(const Settings& settings);

/// Applies --threads, and throws if --device cuda cannot be had.
void applySettings(const Settings& settings);

/// For the engine and for the BLAS.
void useThreads(int threads);

// What --device auto assumes of a GPU.
constexpr double kGpuStartSeconds = 0.7;  // to start CUDA and load its libraries' kernels
constexpr double kGpuOverCpu = 10;        // in arithmetic, for a modest one

// ---- From a word on the command line to a kernel of fast/registry.h ----

/// An argument is a kernel's name, or the path of its source file.
bool selects(const std::string& argument, const KernelEntry& kernel);

using Kernels = std::vector<const KernelEntry*>;
Kernels kernelsSelectedBy(const std::string& argument);

constexpr const char* kSelectsNothing = "is neither a kernel nor a linked file of kernels";

/// Says what is wrong, and lists the kernels that could have been meant.
void complainAndList(const std::string& message, const Kernels& kernels);

inline bool allows(Device device, Side side) {
    return device == Device::Auto || (device == Device::Cuda) == (side == Side::Gpu);
}

/// Empty if it can run here.
std::string whyCannotRun(const KernelEntry& kernel);

/// What a command has for a kernel to do. A network takes a matmul, a layer or an mlp kernel.
/// A text takes those too, for its products, or a kernel of its own kind.
enum class Work { Network, Correlate, Beamform, Text };

/// Makes settings.kernel a kernel's name, and the device and the precision that kernel's. Says why
/// and returns false for a wrong call, and throws if the kernel cannot run here.
[[nodiscard]] bool settleKernel(Settings& settings, Work work, bool precisionIsGiven);

/// Null if there is none, as for the empty name that leaves the choice to the engine.
const KernelEntry* kernelNamed(const std::string& name);

/// " with NAME", to follow "on the CPU". Empty for an empty name.
inline std::string withKernel(const std::string& name) {
    return name.empty() ? "" : " with " + name;
}

}  // namespace tensorf::inline linked::detail
