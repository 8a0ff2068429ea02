// How a GPU runs a block. Start reading the emulator here, and go on in scheduler.cpp.
#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "emulator/fiber.h"

namespace tensorf::inline linked::detail::emulator {

/// How each call begins its part of the stack, in code that keeps frame pointers.
struct Frame {
    const Frame* caller;
    Address returnAddress;
};

[[gnu::always_inline]] inline const Frame* thisFrame() {
    return static_cast<const Frame*>(__builtin_frame_address(0));
}

/// A number from 0 up for each place in a kernel, together with the calls that led there.
using Site = std::uint32_t;

/// A cp.async that has been started, and has not arrived.
struct PendingCopy {
    void* to;
    std::array<std::byte, 16> bytes;
    int size, group;
};

struct Thread {
    enum class State { Ready, AtBarrier, AtWarpStep, Done };

    int number = 0;  // in its block, x fastest. Each 32 in a row are a warp
    uint3 index{};
    State state = State::Done;
    unsigned atomics = 0;    // that it has made without the checks
    Fiber* fiber = nullptr;  // while it is under way
    const Frame* outermost = nullptr;

    // Where it waits, and for what.
    Frame innermost{};  // a copy, since a tail call gives up that frame
    std::uint64_t place = 0;
    unsigned mask = 0;
    void* operands = nullptr;
    void (*step)(const Lanes&) = nullptr;

    std::vector<PendingCopy> copies;
    int openGroup = 0;

    int lane() const { return number % kLanesInWarp; }
    int warp() const { return number / kLanesInWarp; }

    /// A hash of the calls that have led to one of its frames.
    std::uint64_t placeOf(const Frame* frame) const {
        std::uint64_t hash = 0;
        for (; frame != outermost; frame = frame->caller)
            hash = (std::rotl(hash, 29) ^ frame->returnAddress) * 0x9e3779b97f4a7c15;
        return hash;
    }
};

/// Runs blocks, one at a time. Each core that takes part in a launch has one.
class Scheduler {
public:
    void prepare(const cudaLaunchConfig_t& config);

    /// `optimised` code may have several copies of what its source has once, such as a barrier.
    void runBlock(std::uint64_t number, const Call& call, bool optimised);

    /// Both return when the block has ended, or when all of it is at a barrier for the whole grid.
    void resumeBlock();
    std::optional<Site> waitsForGrid;

    /// For the running thread.
    void wait(Thread::State state);
    void waitAtBarrier(bool vote, bool anywhere = false);
    void notePoll(const void* address, std::size_t bytes);
    bool anyWaited() const { return anyWaited_; }

    std::int64_t barriers = 0, warpSteps = 0;  // passed since `prepare`
    int votesAtLastBarrier = 0;

private:
    static void runThreads();
    Thread* next();
    void switchToNext(Fiber& own);
    Fiber& fiberFor(Thread* thread);
    Fiber& newFiberFor(Thread* thread);
    bool endTurn(std::span<Thread> warp);
    bool endRound();
    bool stopIfStuck(const Thread& waiting);
    bool passBarrier(const Thread& waiting);
    bool pausesAfterRound();
    bool isGettingOn();

    std::vector<Thread> threads_;
    std::deque<Fiber> fibers_;  // a stack is slow to make, so they are kept
    std::size_t fibersInUse_ = 0;
    Fiber caller_;
    const Call* call_ = nullptr;
    uint3 block_{};
    std::size_t cursor_ = 0, warpBegin_ = 0, warpEnd_ = 0;
    bool optimised_ = false, anyWaited_ = false, anyReady_ = false;
    bool notOnlyBarriers_ =
        false;  // since the last barrier, a thread has waited for something else
    int votes_ = 0;

    struct Polls {
        const Thread* latest = nullptr;  // in this round
        const void* address = nullptr;
        std::uint64_t rounds = 0, values = 0, earlierState = 0;  // the last two are hashes
        bool paused = false;
    } polls_;
};

/// The thread whose code is running; null in host code.
extern constinit thread_local Thread* running;

/// The error that has ended the launch early, as a fault does on a GPU; else cudaSuccess.
extern std::atomic<cudaError_t> stoppedBy;

/// During a cooperative launch (cooperative.cpp).
inline bool blocksRunTogether = false;

/// A thread that comes this often to one access may be waiting for another, so it gives way.
constexpr unsigned kLongestTurn = 1 << 10;

/// For the running thread: lets the others have a turn.
void giveWay();

/// For the running thread, before an atomic or volatile access: it may be waiting for this value.
void notePoll(const void* address, std::size_t bytes);

/// For the running thread: ends the launch.
[[noreturn]] void stopLaunch(cudaError_t error = cudaErrorLaunchFailure);

/// While checked blocks run on several cores (trial.cpp). Whatever stops them only fails the trial.
inline bool onTrial = false;

/// For the running thread, before it does what a trial could not undo.
inline void failTrial() {
    if (onTrial) stopLaunch();
}

/// Comes before all whose order would show, such as output and reports. Returns false if one of
/// those blocks has ended the launch, and on trial (launch.cpp).
bool awaitEarlierBlocks();

/// The same, but shared memory needs no order. If the atomic comes `late` in its block, as that of
/// a reduction does, the other cores go on with the starts of theirs.
bool awaitTurnOfAtomic(const void* address, bool late);

/// Whether a kernel has called clock64 on this core since this was last asked.
bool clockWasRead();

/// Prints what the lanes of a warp have given to printf in their turn (printing.cpp).
void printForWarp();

/// Runs all blocks of a launch that launch_calls.cpp has accepted (launch.cpp).
cudaError_t runLaunch(const cudaLaunchConfig_t& config, const Call& call, bool together);
bool hasAskedForSharedBytes(const void* kernel);

/// (x, y, z) of a thread or block, from its number.
uint3 indexOf(std::uint64_t number, dim3 size);

inline std::uint64_t volume(dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

/// threadIdx and the rest, under names by which they can be changed.
extern constinit thread_local uint3 threadNow asm("threadIdx"), blockNow asm("blockIdx");
extern constinit thread_local dim3 blockSize asm("blockDim"), gridSize asm("gridDim");

}  // namespace tensorf::inline linked::detail::emulator
