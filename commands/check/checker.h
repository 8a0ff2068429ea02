// Is a kernel right? docs/check.md says what is tried, and rig.h how.
#pragma once

#include <string>
#include <vector>

#include "emulator/inspection.h"
#include "fast/registry.h"

namespace tensorf::inline linked::detail {

/// A kernel is tried on one case after another, until one fails.
struct Verdict {
    KernelEntry kernel;
    std::string whySkipped{};          // empty if it ran
    bool emulated = false;             // it ran on the emulator
    std::vector<std::string> cases{};  // those that ran: "(m, n, k) = (64, 64, 32)"

    /// The last case's. The checker's own have only a message and a kind: "wrong value", "NaN",
    /// "never written", "overwritten", "guard", "input changed" or "error".
    std::vector<emulator::Problem> problems{};
    bool foundByEmulator = false;
    std::string map{};  // where the wrong elements lie, as lines of text

    std::vector<emulator::Traffic> traffic{};  // the first case's, whose sizes are whole tiles

    bool skipped() const { return !whySkipped.empty(); }
    bool failed() const { return !problems.empty(); }
    bool passed() const { return !skipped() && !failed(); }
};

/// The seed chooses the inputs' values. The shapes are always the same.
Verdict checkKernel(const KernelEntry& kernel, unsigned seed);

}  // namespace tensorf::inline linked::detail
