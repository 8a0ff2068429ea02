// How long an H100 might take, from what the emulator has counted. The model is a sum, so that each
// line of a kernel has its share. It knows nothing of caches or of arithmetic.
#pragma once

#include <numeric>

#include "emulator/launch_record.h"

namespace tensorf::inline linked::detail::emulator {

/// Seconds, by what they go into.
struct Time {
    enum Part { kLaunch, kGlobal, kShared, kAtomics, kBarriers, kParts };
    static constexpr std::array kNames{"launch", "global", "shared", "atomics", "barriers"};
    std::array<double, kParts> parts{};

    double total() const { return std::reduce(parts.begin(), parts.end()); }
    void operator+=(const Time& other) {
        for (int part = 0; part < kParts; ++part) parts[part] += other.parts[part];
    }
};

inline std::int64_t countOf(dim3 size) { return std::int64_t{size.x} * size.y * size.z; }
inline bool isShared(const Traffic& row) { return row.what.starts_with("shared"); }

/// Atomics on one address take turns: the most lanes that share one in the example, or 0.
std::int64_t turnsOf(const Traffic& row);

/// The share of the GPU that a launch has enough blocks and warps for, up to 1.
double busyShare(dim3 blocks, dim3 threads);

Time timeOf(const LaunchRecord& launch);
Time timeOf(const LaunchRecord& launch, const Traffic& row);  // one line's part of that
double secondsOf(const Work& work);

}  // namespace tensorf::inline linked::detail::emulator
