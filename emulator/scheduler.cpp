// A GPU promises little about order. Blocks may run in any order, so we run them one after the
// other. A block's threads may run in any order too, until they meet:
//
//     at a warp step   a shuffle, a vote, __syncwarp or mma: the lanes in its mask
//     at a barrier     __syncthreads: every thread of the block
//
// So each thread is a fiber that runs until it must wait, and then the next one has its turn. The
// order is always the same, and so is the result. checks.cpp finds what depends on that order.
#include "emulator/scheduler.h"

#include <deque>
#include <utility>

#include "emulator/checks.h"
#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

Position position;
constinit thread_local Thread* running = nullptr;

namespace {

using State = Thread::State;
using Threads = std::span<Thread* const>;

const Call* currentCall;
bool stopped;
int votes, votesAtLastBarrier;

void runThread() {
    running->outermostFrame = __builtin_frame_address(0);
    currentCall->run(currentCall->arguments.data());
    running->state = State::Done;
}

void wait(State state) {
    running->state = state;
    running->fiber.pause();
}

/// Whether every lane in the leader's mask has come to the same step. One that has returned from
/// the kernel, or does not exist, is not waited for.
bool gather(Threads warp, const Thread& leader, Lanes& lanes) {
    for (const Thread* thread : warp) {
        if ((leader.mask >> thread->lane() & 1) == 0 || thread->state == State::Done) continue;
        if (thread->state != State::AtWarpStep || thread->step != leader.step ||
            thread->mask != leader.mask)
            return false;
        lanes[thread->lane()] = thread->operands;
    }
    return true;
}

/// Gives each lane a turn, then does the steps that they meet at. Returns whether any can go on.
bool runWarp(Threads warp) {
    for (Thread* thread : warp) {
        if (thread->state != State::Ready || stopped) continue;
        position.thread = thread->index;
        running = thread;
        thread->fiber.resume();
        running = nullptr;
    }
    if (checks != nullptr) checks->endTurn();

    bool ready = false;
    for (const Thread* leader : warp) {
        Lanes lanes{};
        if (leader->state == State::AtWarpStep && gather(warp, *leader, lanes)) {
            leader->step(lanes);
            for (Thread* thread : warp)
                if (lanes[thread->lane()] != nullptr) thread->state = State::Ready;
        }
        ready = ready || leader->state == State::Ready;
    }
    return ready;
}

/// With no thread ready, all must be at one barrier, or the block is stuck.
bool passBarrier(Threads block, const Thread& waiting) {
    for (const Thread* other : block) {
        const bool awaited = waiting.state == State::AtBarrier ||
                             (other->warp() == waiting.warp() && other->state != State::Done &&
                              (waiting.mask >> other->lane() & 1) != 0);
        const bool there = other->state == waiting.state && other->site == waiting.site &&
                           (waiting.state == State::AtBarrier || other->mask == waiting.mask);
        if (!awaited || there) continue;
        std::string does = words("waits at ", placeOf(other->site));
        if (other->site == waiting.site) does = "gave another mask";
        if (other->state == State::Done) does = "has returned";
        report("barrier", waiting,
               words("it waits for ", threadName(other->number), ", which ", does));
        return false;
    }
    for (Thread* thread : block) thread->state = State::Ready;
    votesAtLastBarrier = std::exchange(votes, 0);
    if (checks != nullptr) checks->races.passBarrier();
    return true;
}

void runBlock(Threads block) {
    for (Thread* thread : block) {
        thread->state = State::Ready;
        thread->copies.clear();
        thread->fiber.rewind();
    }
    votes = 0;
    if (checks != nullptr) checks->startBlock();

    while (!stopped) {
        bool ready = false;
        for (std::size_t first = 0; first < block.size(); first += kLanesInWarp)
            ready |= runWarp(block.subspan(first, min(kLanesInWarp, block.size() - first)));
        if (ready || stopped) continue;
        const auto waiting = std::ranges::find_if(
            block, [](const Thread* thread) { return thread->state != State::Done; });
        if (waiting == block.end()) return;
        stopped = !passBarrier(block, **waiting);
    }
}

std::uint64_t volume(dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

}  // namespace

void runGrid(const cudaLaunchConfig_t& config, const Call& call) {
    static auto& threads = *new std::deque<Thread>;  // a stack is slow to make, so they are kept
    std::vector<Thread*> block(volume(config.blockDim));
    while (threads.size() < block.size()) threads.emplace_back(runThread);
    for (int number = 0; number < std::ssize(block); ++number) {
        block[number] = &threads[number];
        block[number]->number = number;
        block[number]->index = indexOf(number, config.blockDim);
    }
    position.threads = config.blockDim, position.blocks = config.gridDim;
    currentCall = &call;
    stopped = false;
    for (std::uint64_t number = 0; number < volume(config.gridDim) && !stopped; ++number) {
        position.block = indexOf(number, config.gridDim);
        runBlock(block);
    }
}

int syncBlock(bool vote) {
    votes += vote ? 1 : 0;
    running->site = siteOfRunning();
    wait(State::AtBarrier);
    return votesAtLastBarrier;
}

void acrossWarp(unsigned mask, void* operands, void (*step)(const Lanes&)) {
    Thread& thread = *running;
    thread.site = siteOfRunning(), thread.mask = mask;
    thread.operands = operands, thread.step = step;
    if ((mask >> thread.lane() & 1) == 0) {
        report("barrier", thread, "its own lane is not in the mask");
        stopLaunch();
    }
    wait(State::AtWarpStep);
}

void beforeAtomic(const void* address, std::size_t bytes, bool compares) {
    if (checks != nullptr && compares) checks->races.beforeCompare(Address(address));
    if (checks != nullptr) return checks->access(address, bytes, Use::Atomic);
    giveWay();
}

void giveWay() { wait(State::Ready); }

void stopLaunch() {
    stopped = true;
    wait(State::Done);
    __builtin_unreachable();
}

Site siteOfRunning(int tag) { return siteOfStack(running->outermostFrame, tag); }

uint3 indexOf(std::uint64_t number, dim3 size) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

}  // namespace tensorf::inline linked::detail::emulator
