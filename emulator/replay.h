// A timing loop launches one kernel many times on the same data. Blocks that are not checked do
// nothing but change memory, so the second time we note how, and from then on only repeat that.
#pragma once

#include <atomic>

#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// Set by all else that a kernel can do: print, read a clock, launch, or signal to the host.
inline std::atomic<bool> didMoreThanStore = false;

/// Leaves memory as `run` would, which runs the blocks from `first` up to `end`. Nothing shows
/// whether they ran, but the time.
void runOrReplay(const cudaLaunchConfig_t& config, const Call& call, std::uint64_t first,
                 std::uint64_t end, const std::function<void()>& run);

/// Does the whole launch by `run`, unless it has just been done and left all memory as it was.
void runUnlessIdle(const cudaLaunchConfig_t& config, const Call& call,
                   const std::function<void()>& run);

/// For an allocation, and for any work on the device that does not come through runUnlessIdle.
void endStreak();

/// For when something other than memory changes what a kernel would do.
void forgetReplays();

}  // namespace tensorf::inline linked::detail::emulator
