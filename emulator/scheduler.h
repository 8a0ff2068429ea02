// How a GPU runs a block. Start reading the emulator here, and go on in scheduler.cpp.
#pragma once

#include <csetjmp>
#include <vector>

#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// A fiber is a function that can stop halfway and go on later. It has a stack of its own, but no
/// thread of the system: switching to it is a jump, and happens only when we say so.
class Fiber {
public:
    explicit Fiber(void (*body)());
    Fiber(const Fiber&) = delete;

    /// Runs the body until it pauses or returns. After it has returned, it starts anew.
    void resume();

    /// For the body: goes back to whoever called resume.
    void pause();

    /// Forgets where the body had stopped.
    void rewind() { paused_ = false; }

    std::span<const std::byte> stack() const { return stack_; }

private:
    static void start();

    void (*body_)();
    std::span<std::byte> stack_;
    std::jmp_buf beginning_, halfway_;
    bool paused_ = false;
};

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

    Fiber fiber;
    const void* outermostFrame = nullptr;
    int number = 0;  // in its block, x fastest. Each 32 in a row are a warp
    uint3 index{};
    State state = State::Done;

    // What it waits for.
    Site site = 0;
    unsigned mask = 0;
    void* operands = nullptr;
    void (*step)(const Lanes&) = nullptr;

    std::vector<PendingCopy> copies;
    int openGroup = 0;

    explicit Thread(void (*body)()) : fiber(body) {}
    int lane() const { return number % kLanesInWarp; }
    int warp() const { return number / kLanesInWarp; }
};

/// The thread whose code is running; null in host code.
extern constinit thread_local Thread* running;

/// For the running thread: lets the others have a turn.
void giveWay();

/// For the running thread: ends the launch, as a fault does on a GPU.
[[noreturn]] void stopLaunch();

/// Where the running thread is in its kernel. `tag` tells apart several events in one place.
Site siteOfRunning(int tag = 0);

/// (x, y, z) of a thread or block, from its number.
uint3 indexOf(std::uint64_t number, dim3 size);

}  // namespace tensorf::inline linked::detail::emulator
