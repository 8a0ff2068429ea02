// The limits of the emulated GPU: the tightest among real ones from sm_80 on.
#pragma once

#include <cstddef>

namespace tensorf::inline linked::detail::emulator {

constexpr std::size_t kDeviceBytes = 8ULL << 30;
constexpr int kWidestGrid = 0x7fffffff, kTallestGrid = 65535;  // blocks in x; in y or z
constexpr int kMostThreads = 1024, kDeepestBlock = 64;         // threads in a block; in its z
constexpr int kUsualSharedBytes = 48 << 10;  // for a block, static and dynamic together
constexpr int kMostSharedBytes = 99 << 10;   // after cudaFuncSetAttribute

}  // namespace tensorf::inline linked::detail::emulator
