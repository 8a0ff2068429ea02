// What the emulator finds out about the kernels that it runs. docs/emulator.md is the manual.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tensorf::inline linked::detail::emulator {

struct SourceLine {
    std::string file;  // empty if the program has no debugging information
    int line = 0;

    auto operator<=>(const SourceLine&) const = default;
};

struct Problem {
    /// "race", "out of bounds", "misaligned", "host pointer", "unwritten", "barrier", "launch",
    /// "assert", or one of the host's mistakes
    std::string kind;
    SourceLine where;
    std::array<unsigned, 3> block{}, thread{};  // x, y, z; a refused launch has none
    std::string message;                        // all of the above, and the details, in words
    SourceLine other{};                         // the other side of a race
    std::array<unsigned, 3> otherBlock{}, otherThread{};
};

/// One line's loads, stores or atomics in one kind of memory. A request is one warp's access.
struct Traffic {
    SourceLine where;
    std::string what;  // "global load", "shared store", "global atomic", ...
    std::int64_t requests = 0;
    std::int64_t cost = 0;   // global: sectors of 32 bytes. Shared: passes through the banks
    std::int64_t least = 0;  // the cost if the same bytes lay side by side
    std::array<std::uintptr_t, 32> example{};  // the costliest request's addresses; 0 for no lane
    int width = 0;                             // its bytes for a lane
};

struct Findings {
    std::vector<Problem> problems;
    std::vector<Traffic> traffic;  // in the order of the source
    std::int64_t launches = 0;     // a graph is one, however many kernels it has
};

/// Runs `work` with every check on, and gathers what the calling thread's launches show. A launch
/// with a problem still returns an error, and the exception that CHECKED makes of it ends
/// `work` but goes no further. Where the emulator is linked, it takes this entry.
inline Findings (*inspect)(const std::function<void()>& work) =
    [](const std::function<void()>& work) { return work(), Findings{}; };

/// The costliest lines as a table. Without the emulator there is no traffic, and this is empty.
inline std::string (*trafficTable)(const std::vector<Traffic>& traffic) = nullptr;

}  // namespace tensorf::inline linked::detail::emulator
