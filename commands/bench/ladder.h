// The ladders of lessons/: which kernels stand on each, and what is measured of them.
#pragma once

#include "commands/bench/bench.h"

namespace tensorf::inline linked::detail {

struct Rung {
    const KernelEntry* kernel;
    std::string title;    // "3. register tile"
    std::string file{};   // in the source tree; empty for a library
    bool isStep = false;  // and not one of the engine's
    int threads = 1;      // on the CPU; its peer gets as many
};

/// The kernels for one kind of work on one side, in the order of the lessons.
struct Ladder {
    std::string folder;  // in lessons/
    Side side;
    std::vector<Rung> rungs;  // the last is the peer

    const Rung& peer() const { return rungs.back(); }

    template <class Function>
    bool does() const {
        return std::holds_alternative<Function>(peer().kernel->function);
    }
};

/// With every kernel, whether it can run here or not. From the CPU's step whose name says
/// "threads" on, a rung gets so many.
std::vector<Ladder> allLadders(int threads);

// ---- The work ----

struct Digits {
    std::string name;
    Mlp net;
    Tensorf<2> pool;  // (kPoolRows, inputs)
};

/// One case, with its operands on the ladder's side.
struct Trial {
    using Call = std::function<void()>;

    std::string name;   // "1024^3"
    double operations;  // in one call; for a text, its new tokens
    Tensorf<2> output;
    std::function<Call(const KernelEntry&)> prepare;

    /// The peer of a kernel that multiplies in less than floats; empty if that is the usual one.
    /// It checks itself against the right output.
    std::function<Call(Precision, const Tensorf<2>& right)> narrowPeer{};
};

/// The small ones are for the emulator, and for a run that only checks. Only a network needs
/// digits.
std::vector<Trial> trialsOf(const Ladder& ladder, bool small, const Digits* digits);

// ---- The measurements ----

struct RungTime {
    Rung rung;
    double microseconds, peerMicroseconds;
};

/// A ladder's times on one trial. The peer is there once for each precision and count of threads.
struct Climb {
    std::string trial;
    double operations;
    std::vector<RungTime> rungs{}, peers{};
};

/// Checks each rung's output against the peer's, times them all, and reports each comparison.
Climb climb(Bench& bench, const Ladder& ladder, const Trial& trial);

/// Of one call, from the emulator. A request is one warp's access.
struct Counts {
    Index launches = 0;
    Index loads = 0, loadSectors = 0, storeSectors = 0;  // global; an atomic counts as a store
    Index sharedRequests = 0, passes = 0, conflicts = 0;
};

Counts countsOf(const KernelEntry& kernel, const Trial& trial);

// ---- tensorf bench lessons, in lessons.cpp ----

/// What --device and --kernel choose, of what can run here. An emulated build has the GPU's
/// ladders, unless the CPU is asked for. None, and a complaint, for a wrong call.
std::vector<Ladder> chosenLadders(const Settings& settings);

Digits sampleDigits(const Model& model);

/// Both rewrite the pages in the folder, unless its name is empty.
void timeLessons(Bench& bench, const std::vector<Ladder>& ladders, const std::string& folder,
                 const std::function<Digits()>& loadDigits);
void countLessons(const std::vector<Ladder>& ladders, const std::string& folder,
                  const Settings& settings);

}  // namespace tensorf::inline linked::detail
