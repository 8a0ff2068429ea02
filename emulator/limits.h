// The limits of the emulated GPU: the tightest among real ones from sm_80 on.
#pragma once

namespace tensorf::inline linked::detail::emulator {

constexpr int kMostThreads = 1024;
constexpr int kUsualSharedBytes = 48 << 10;  // for a block, static and dynamic together
constexpr int kMostSharedBytes = 99 << 10;   // after cudaFuncSetAttribute

}  // namespace tensorf::inline linked::detail::emulator
