// What the commands share: the common options, the choice of a device, and the shipped files.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "models/mlp.h"

namespace tensorf::inline linked::detail {

struct Model;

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
    std::optional<std::array<float, 2>> pixels;  // a scale and an offset, in place of the model's
    std::string program;                         // as it was called
};

/// A file that comes with the program, such as "models/digits.safetensors".
std::string shippedPath(const std::string& name);

Model loadChosenModel(const Settings& settings);
std::string chosenModelPath(const Settings& settings);

/// Applies --threads, and throws if --device cuda cannot be had.
void applySettings(const Settings& settings);

// What --device auto assumes of a GPU.
constexpr double kGpuStartSeconds = 0.7;  // to start CUDA and load its libraries' kernels
constexpr double kGpuOverCpu = 10;        // in arithmetic, for a modest one

/// Whether a job of `rows` inputs like those in `sample` should run on the GPU.
bool chooseGpu(const Settings& settings, const Mlp& net, const Tensorf<2>& sample, Index rows);

}  // namespace tensorf::inline linked::detail
