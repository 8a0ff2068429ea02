// From a word on the command line to a kernel of the registry (fast/registry.h).
#pragma once

#include <string>
#include <vector>

#include "commands/settings.h"
#include "fast/registry.h"

namespace tensorf::inline linked::detail {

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
enum class Work { Network, Correlate, Beamform };

/// Makes settings.kernel a kernel's name, and the device and the precision that kernel's. Says why
/// and returns false for a wrong call, and throws if the kernel cannot run here.
[[nodiscard]] bool settleKernel(Settings& settings, Work work, bool precisionIsGiven);

/// What settleKernel chose. Null if the choice is left to the engine.
const KernelEntry* chosenKernel(const Settings& settings);

/// " with NAME", to follow "on the CPU". Empty for an empty name.
inline std::string withKernel(const std::string& name) {
    return name.empty() ? "" : " with " + name;
}

}  // namespace tensorf::inline linked::detail
