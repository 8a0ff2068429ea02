// What one launch did, for those who order, time and show it.
#pragma once

#include "emulator/inspection.h"
#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// Bytes of global memory that one line of a kernel used.
struct Footprint {
    Address begin = 0, end = 0;
    bool writes = false;
    std::uint32_t site = 0;  // for linesOf
    bool atomic = false;
};

struct LaunchRecord {
    const void* kernel = nullptr;
    dim3 blocks, threads;
    std::size_t sharedBytes = 0;     // of a block, static and dynamic
    std::int64_t checkedBlocks = 0;  // those that the rest is about; 0 with TENSORF_CHECKS=0
    std::int64_t barriers = 0, warpSteps = 0;  // passed by a block; by a warp
    std::vector<Footprint> footprints;  // each byte of which was used; they may leave some out
    std::vector<Traffic> traffic;       // if wantsTraffic, or under inspect
    std::vector<Problem> problems;
    bool borrowed = false;  // no block was checked, so the counts are an earlier launch's
};

/// The launch that ran last. Read it while an OnDevice exists.
inline LaunchRecord& lastLaunch() {
    static auto& record = *new LaunchRecord;  // a kernel may run in a static object's destructor
    return record;
}

inline bool wantsTraffic = false;

/// Device memory knows which of its bytes have been written, by a kernel or through these.
void noteFresh(Address begin, std::size_t bytes);
void noteWritten(Address begin, std::size_t bytes);
void noteCopied(Address to, Address from, std::size_t bytes);

}  // namespace tensorf::inline linked::detail::emulator
