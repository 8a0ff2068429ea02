// A launch from start to end: refuse what a GPU would refuse, run the grid, and hand in the report.
#include <map>
#include <optional>

#include "emulator/checks.h"
#include "emulator/limits.h"
#include "emulator/report.h"
#include "emulator/scheduler.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kMostArgumentBytes = 4096;

auto& allowedBytes = *new std::map<const void*, int>;  // for each kernel that asked

/// A shared variable like any other, except that each launch says where it ends.
__shared__ std::byte dynamicShared[kMostSharedBytes + (64 << 10)];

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
    if (call.arguments.size() > kMostArgumentBytes + sizeof call.kernel)
        return words("arguments of more than ", kMostArgumentBytes, " bytes");
    return config.numAttrs > 0
               ? "clusters or early starts, unless it is a Hopper; that is not emulated"
               : "";
}

bool checksAreOn() {
    const char* setting = std::getenv("TENSORF_CHECKS");
    return inspecting() || setting == nullptr || std::string_view(setting) != "0";
}

cudaError_t run(const cudaLaunchConfig_t& config, const Call& call) {
    std::optional<Checks> own;
    if (checksAreOn()) {
        const Address start = Address(dynamicShared);
        own.emplace(call,
                    Region{start, start + config.dynamicSmemBytes, true, "dynamic shared memory"},
                    allowedBytes.contains(call.kernel) ? kMostSharedBytes : kUsualSharedBytes);
    }
    checks = own ? &*own : nullptr;
    runGrid(config, call);
    checks = nullptr;
    if (own) own->finish();
    return handInReports(cudaErrorLaunchFailure);
}

}  // namespace

void* DynamicShared::memory() { return dynamicShared; }

cudaError_t allowSharedBytes(const void* kernel, int bytes) {
    const OnDevice lock;
    if (bytes < 0 || bytes > kMostSharedBytes)
        return refuse(cudaErrorInvalidValue,
                      words("some GPUs give a block only ", kMostSharedBytes, " shared bytes"));
    allowedBytes[kernel] = bytes;
    return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call) {
    const OnDevice lock;
    if (const std::string reason = whyRefused(config, call); !reason.empty()) {
        reportRefusal(reason);
        return handInReports(cudaErrorInvalidConfiguration);
    }
    // The launch may be captured and run later, so it keeps a copy of the arguments.
    std::vector<std::max_align_t> copy(call.arguments.size() / sizeof(std::max_align_t) + 1);
    std::memcpy(copy.data(), call.arguments.data(), call.arguments.size());
    return enqueue(config.stream, cudaGraphNodeTypeKernel, [=] {
        const auto arguments = std::as_bytes(std::span(copy)).first(call.arguments.size());
        return run(config, {call.kernel, call.run, arguments});
    });
}

}  // namespace tensorf::inline linked::detail::emulator
