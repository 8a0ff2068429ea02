// The calls that launch a kernel. They refuse what a GPU would refuse, and queue the rest for
// launch.cpp.
#include <map>

#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

auto& allowedBytes = *new std::map<const void*, int>;  // for each kernel that asked

auto& launchers() {
    static auto& all = *new std::map<const void*, ListLauncher>;
    return all;
}

constexpr std::size_t kMostArgumentBytes = 4096;

std::string whyRefused(const cudaLaunchConfig_t& config, const Call& call) {
    const dim3 blocks = config.gridDim, threads = config.blockDim;
    const auto outside = [](dim3 size, dim3 most) {  // subtracting 1 makes a 0 the largest
        return size.x - 1 >= most.x || size.y - 1 >= most.y || size.z - 1 >= most.z;
    };
    if (outside(blocks, {kWidestGrid, kTallestGrid, kTallestGrid}))
        return words("a grid of ", text(blocks),
                     "; it may be (1, 1, 1) to (2147483647, 65535, 65535)");
    if (outside(threads, {kMostThreads, kMostThreads, kDeepestBlock}) ||
        threads.x * threads.y * threads.z > kMostThreads)
        return words("a block of ", text(threads), "; it may have 1 to 1024 threads, and 64 in z");
    const auto asked = allowedBytes.find(call.kernel);
    const std::size_t allowed = asked == allowedBytes.end() ? kUsualSharedBytes : asked->second;
    if (config.dynamicSmemBytes > allowed)
        return words(config.dynamicSmemBytes, " bytes of dynamic shared memory; it allows ",
                     allowed, ", which cudaFuncSetAttribute can raise to ", kMostSharedBytes);
    if (call.bytes > kMostArgumentBytes + sizeof call.kernel)
        return words("arguments of more than ", kMostArgumentBytes, " bytes");
    for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs))
        if (attribute.id != cudaLaunchAttributeCooperative)
            return "clusters or early starts, unless it is a Hopper; that is not emulated";
    return "";
}

/// Many programs never ask how many multiprocessors there are, so this allows what an H100 does.
bool fitsAtOnce(const cudaLaunchConfig_t& config) {
    constexpr std::uint64_t kMultiprocessorsOfH100 = 132;
    int fit = 0;
    blocksThatFit(&fit, int(volume(config.blockDim)), config.dynamicSmemBytes);
    return volume(config.gridDim) <= fit * kMultiprocessorsOfH100;
}

}  // namespace

bool hasAskedForSharedBytes(const void* kernel) { return allowedBytes.contains(kernel); }

cudaError_t allowSharedBytes(const void* kernel, int bytes) {
    const OnDevice lock;
    if (bytes < 0 || bytes > kMostSharedBytes)
        return refuse(cudaErrorInvalidValue,
                      words("some GPUs give a block only ", kMostSharedBytes, " shared bytes"));
    allowedBytes[kernel] = bytes;
    return cudaSuccess;
}

void remember(const void* kernel, ListLauncher launcher) { Lock(), launchers()[kernel] = launcher; }

cudaError_t launchList(const cudaLaunchConfig_t& config, const void* kernel, void** arguments) {
    const Lock lock;
    const auto found = launchers().find(kernel);
    if (found != launchers().end()) return found->second(config, kernel, arguments);
    return refuse(cudaErrorInvalidDeviceFunction,
                  "the emulator knows a kernel's void* only if it was cast from the kernel's name");
}

cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call) {
    if (running != nullptr && !kernelsMayLaunch) {
        report("unsupported", *running,
               "a launch from a kernel needs -rdc=true; or was a function of the host launched as "
               "a kernel?");
        stopLaunch(cudaErrorInvalidDeviceFunction);
    }
    const OnDevice lock;
    if (const std::string reason = whyRefused(config, call); !reason.empty()) {
        reportRefusal(reason);
        return handInReports(cudaErrorInvalidConfiguration);
    }
    const bool together = config.numAttrs > 0 && config.attrs->val.cooperative != 0;
    if (together && !fitsAtOnce(config))
        return refuse(cudaErrorCooperativeLaunchTooLarge,
                      "the blocks of a cooperative launch must all fit on the GPU at once");
    // The launch may be captured and run later, so it keeps a copy of the arguments.
    std::vector<std::max_align_t> copy(call.bytes / sizeof(std::max_align_t) + 1);
    std::memcpy(copy.data(), call.arguments, call.bytes);
    return enqueue(config.stream, cudaGraphNodeTypeKernel, [=] {
        return runLaunch(config, {call.kernel, call.run, copy.data(), call.bytes}, together);
    });
}

}  // namespace tensorf::inline linked::detail::emulator
