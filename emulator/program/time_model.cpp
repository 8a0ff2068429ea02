// A launch takes
//
//     a fixed time + (sectors / bandwidth + cycles / all multiprocessors' rate) / busy share
//
// where a request, a pass through the banks and a shuffle each take a multiprocessor one cycle.
#include "emulator/program/time_model.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

// An H100 SXM, in round figures.
constexpr double kMultiprocessors = 132, kCycleSeconds = 1 / 1.98e9;
constexpr double kDeviceBytesASecond = 3e12, kOperationsASecond = 51e12;  // cuBLAS, in f32
constexpr double kPinnedBytesASecond = 50e9;                              // PCIe 5
constexpr double kPageableBytesASecond = 10e9;  // the host copies it to pinned memory first
constexpr double kLaunchSeconds = 2e-6, kCopySeconds = 5e-6;
constexpr double kWarpsToHideWaits =
    16;                               // with fewer, a multiprocessor stands idle while they load
constexpr double kBarrierCycles = 2;  // for each warp

constexpr double kSectorSeconds = 32 / kDeviceBytesASecond;
constexpr double kSharedOutCycle = kCycleSeconds / kMultiprocessors;  // all of them work at once

double warpsOf(dim3 threads) { return std::ceil(double(countOf(threads)) / 32); }

/// From what the checked blocks would take on a busy GPU to what the whole launch takes.
double scaleOf(const LaunchRecord& launch) {
    return double(countOf(launch.blocks)) / double(launch.checkedBlocks) /
           busyShare(launch.blocks, launch.threads);
}

}  // namespace

std::int64_t turnsOf(const Traffic& row) {
    std::ptrdiff_t most = 0;
    for (const Address address : row.example)
        if (address != 0) most = std::max(most, std::ranges::count(row.example, address));
    return row.what.ends_with("atomic") ? most : 0;
}

double busyShare(dim3 blocks, dim3 threads) {
    const double blocksForEach = double(countOf(blocks)) / kMultiprocessors;
    return std::min({1.0, blocksForEach, blocksForEach * warpsOf(threads) / kWarpsToHideWaits});
}

Time timeOf(const LaunchRecord& launch, const Traffic& row) {
    const double scale = scaleOf(launch), cost = double(row.cost);
    const auto turns = double(turnsOf(row) * row.requests);  // the example stands for them all
    Time time;
    if (isShared(row)) {
        time.parts[Time::kShared] = scale * cost * kSharedOutCycle;
        time.parts[Time::kAtomics] = scale * turns * kSharedOutCycle;
    } else {
        time.parts[Time::kGlobal] =
            scale * (cost * kSectorSeconds + double(row.requests) * kSharedOutCycle);
        // All multiprocessors stand in one queue for these, however many of them are busy.
        time.parts[Time::kAtomics] =
            scale * busyShare(launch.blocks, launch.threads) * turns * kCycleSeconds;
    }
    return time;
}

Time timeOf(const LaunchRecord& launch) {
    Time time{{kLaunchSeconds}};
    if (launch.checkedBlocks == 0) {  // nothing was counted: say that each thread adds two floats
        const double requests = 3 * warpsOf(launch.threads) * double(countOf(launch.blocks));
        time.parts[Time::kGlobal] = requests * (4 * kSectorSeconds + kSharedOutCycle) /
                                    busyShare(launch.blocks, launch.threads);
        return time;
    }
    for (const Traffic& row : launch.traffic) time += timeOf(launch, row);
    const double cycles = double(launch.barriers) * warpsOf(launch.threads) * kBarrierCycles +
                          double(launch.warpSteps);
    time.parts[Time::kBarriers] = scaleOf(launch) * cycles * kSharedOutCycle;
    return time;
}

double secondsOf(const Work& work) {
    const auto bytes = double(work.bytes);
    switch (work.kind) {
        case Work::kLaunch: return timeOf(lastLaunch()).total();
        case Work::kCopyToDevice:
        case Work::kCopyToHost:
            return kCopySeconds +
                   bytes / (work.pageable ? kPageableBytesASecond : kPinnedBytesASecond);
        case Work::kCopyOnHost: return bytes / kPageableBytesASecond;
        case Work::kCopyOnDevice: return kLaunchSeconds + 2 * bytes / kDeviceBytesASecond;
        default:
            return kLaunchSeconds + bytes / kDeviceBytesASecond +
                   work.operations / kOperationsASecond;
    }
}

}  // namespace tensorf::inline linked::detail::emulator
