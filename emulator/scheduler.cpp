// A GPU promises little about order. A block's threads may run in any order, until they meet:
//
//     at a warp step   a shuffle, a vote, __syncwarp or mma: the lanes in its mask
//     at a barrier     __syncthreads: every thread of the block
//
// So each thread runs until it must wait, and then the next one has its turn. The order is always
// the same, and so is the result. checks.cpp finds what depends on that order.
//
// One fiber calls the kernel for thread after thread. A thread that waits keeps that fiber, and
// another fiber goes on with the rest. launch.cpp hands out the blocks.
#include "emulator/scheduler.h"

#include <utility>

#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

constinit thread_local uint3 threadNow{}, blockNow{};
constinit thread_local dim3 blockSize{0, 0, 0}, gridSize{0, 0, 0};
constinit thread_local Thread* running = nullptr;
std::atomic<cudaError_t> stoppedBy = cudaSuccess;

namespace {

using State = Thread::State;

constinit thread_local Scheduler* scheduler = nullptr;

constexpr unsigned kWhoeverIsHere = 0;  // as a mask: the lanes that have come to the same place

/// Whether every lane in the leader's mask has come to the same step. One that has returned from
/// the kernel, or does not exist, is not waited for.
bool gather(std::span<const Thread> warp, const Thread& leader, Lanes& lanes) {
    for (const Thread& thread : warp) {
        const bool there = thread.state == State::AtWarpStep && thread.step == leader.step &&
                           thread.mask == leader.mask;
        const bool awaited = leader.mask == kWhoeverIsHere
                                 ? there && thread.place == leader.place
                                 : leader.mask >> thread.lane() & 1 && thread.state != State::Done;
        if (awaited && !there) return false;
        if (awaited) lanes[thread.lane()] = thread.operands;
    }
    return true;
}

}  // namespace

void Scheduler::prepare(const cudaLaunchConfig_t& config) {
    threads_.resize(volume(config.blockDim));
    for (int number = 0; Thread & thread : threads_) {
        thread.index = indexOf(number, config.blockDim);
        thread.number = number++;
        thread.fiber = nullptr;
    }
    blockSize = config.blockDim, gridSize = config.gridDim;
    barriers = warpSteps = 0;
}

void Scheduler::runBlock(std::uint64_t number, const Call& call, bool optimised) {
    for (Thread& thread : threads_) thread.state = State::Ready;
    block_ = indexOf(number, gridSize);
    call_ = &call, optimised_ = optimised;
    fibersInUse_ = 0, anyWaited_ = notOnlyBarriers_ = false, polls_ = {};
    resumeBlock();
}

void Scheduler::resumeBlock() {
    scheduler = this, blockNow = block_;
    anyReady_ = false, votes_ = 0, waitsForGrid.reset();
    do {
        cursor_ = warpBegin_ = 0;
        warpEnd_ = min(kLanesInWarp, threads_.size());
        if (Fiber& first = fiberFor(next()); &first != &caller_) caller_.switchTo(first);
    } while (polls_.paused && isGettingOn());
    printForWarp();  // if the launch was stopped, this only forgets
}

/// Makes the next thread that is ready the running one. Null when the block has ended.
[[gnu::always_inline]] inline Thread* Scheduler::next() {
    while (stoppedBy.load(std::memory_order_relaxed) == cudaSuccess) {
        while (cursor_ < warpEnd_)
            if (Thread& thread = threads_[cursor_++]; thread.state == State::Ready)
                return threadNow = thread.index, running = &thread;
        running = nullptr;
        anyReady_ |= endTurn(std::span(threads_).subspan(warpBegin_, warpEnd_ - warpBegin_));
        if (warpEnd_ == threads_.size() && (!endRound() || pausesAfterRound())) break;
        warpBegin_ = cursor_;
        warpEnd_ = min(cursor_ + kLanesInWarp, threads_.size());
    }
    return running = nullptr;
}

/// The body of each fiber.
void Scheduler::runThreads() {
    Scheduler& self = *scheduler;
    Thread* thread = running;
    Fiber& own = *thread->fiber;
    const auto run = self.call_->run;
    const void* const arguments = self.call_->arguments;
    do {
        thread->fiber = &own, thread->outermost = thisFrame(), thread->atomics = 0;
        thread->copies.clear();
        run(arguments);
        thread->state = State::Done, thread->fiber = nullptr;
        thread = self.next();
    } while (thread != nullptr && thread->fiber == nullptr);
    own.switchTo(self.fiberFor(thread));
}

inline Fiber& Scheduler::fiberFor(Thread* thread) {
    if (thread == nullptr) return caller_;
    return thread->fiber != nullptr ? *thread->fiber : newFiberFor(thread);
}

Fiber& Scheduler::newFiberFor(Thread* thread) try {
    if (fibersInUse_ == fibers_.size()) fibers_.emplace_back(runThreads);
    thread->fiber = &fibers_[fibersInUse_++];
    thread->fiber->rewind();
    return *thread->fiber;
} catch (const std::bad_alloc&) {
    stoppedBy = cudaErrorMemoryAllocation, running = nullptr;
    return caller_;
}

/// The switch comes last, so that it is a tail call and goes on straight in the next kernel.
[[gnu::always_inline]] inline void Scheduler::wait(State state) {
    Thread& thread = *running;
    const volatile Frame* frame = thisFrame();  // one wide load would stall on its two stores
    thread.state = state, thread.innermost = {frame->caller, frame->returnAddress};
    anyWaited_ = true;
    if (state != State::AtBarrier) notOnlyBarriers_ = true;
    // Mostly the next lane is under way and ready. That gets a short way, with no call but one.
    Thread* const neighbour = &thread + 1;
    if (cursor_ < warpEnd_ && neighbour->state == State::Ready && neighbour->fiber != nullptr &&
        state != State::Done) {
        ++cursor_, threadNow = neighbour->index, running = neighbour;
        if (const Thread* later = neighbour + 2;
            later < std::to_address(threads_.end()) && later->fiber != nullptr)
            later->fiber->prefetch();
        thread.fiber->switchTo(*neighbour->fiber);
    } else {
        switchToNext(*thread.fiber);
    }
}

[[gnu::noinline]] void Scheduler::switchToNext(Fiber& own) {
    if (const Fiber& other = fiberFor(next()); &other != &own) own.switchTo(other);
}

inline void Scheduler::waitAtBarrier(bool vote, bool anywhere) {
    if (vote) ++votes_;
    running->place = optimised_ || anywhere ? 0 : running->placeOf(thisFrame());
    wait(State::AtBarrier);
}

/// Each lane has had a turn: does the steps that they meet at. Returns whether any can go on.
bool Scheduler::endTurn(std::span<Thread> warp) {
    if (checks != nullptr) checks->traffic.endTurn();
    if (checks != nullptr && checks->work() > checks->mostWork) checks = nullptr;
    printForWarp();
    if (!notOnlyBarriers_) return false;
    bool ready = false;
    for (const Thread& leader : warp) {
        if (leader.state == State::AtWarpStep) {
            Lanes lanes{};
            if (!gather(warp, leader, lanes)) continue;
            leader.step(lanes);
            ++warpSteps;
            for (Thread& thread : warp)
                if (lanes[thread.lane()] != nullptr) thread.state = State::Ready;
        }
        ready = ready || leader.state == State::Ready;
    }
    return ready;
}

/// Each warp has had a turn. Returns whether there is another round.
bool Scheduler::endRound() {
    cursor_ = 0;
    if (!anyWaited_ || std::exchange(anyReady_, false)) return anyWaited_;
    const auto waiting = std::ranges::find_if(
        threads_, [](const Thread& thread) { return thread.state != State::Done; });
    return waiting != threads_.end() && passBarrier(*waiting) && !waitsForGrid;
}

/// With no thread ready, all must be at one barrier, or the block is stuck. A GPU does not wait
/// for threads that have returned, and many courses rely on that; our own kernels may not.
bool Scheduler::stopIfStuck(const Thread& waiting) {
    const bool atBarrier = waiting.state == State::AtBarrier;
    for (const Thread& other : threads_) {
        if (other.state == State::AtBarrier && atBarrier && other.place == waiting.place) continue;
        const bool done = other.state == State::Done;
        const bool awaited = atBarrier ? !done || !ownMain
                                       : !done && other.warp() == waiting.warp() &&
                                             (waiting.mask >> other.lane() & 1) != 0;
        const bool there = !atBarrier && other.state == waiting.state &&
                           other.mask == waiting.mask && other.step == waiting.step;
        if (!awaited || there) continue;
        if (!awaitEarlierBlocks()) return true;
        std::string does = done ? "has returned" : words("waits at ", placeOf(siteOf(other)));
        if (!done && siteOf(other) == siteOf(waiting)) does = "gave another mask";
        report("barrier", waiting,
               words("it waits for ", threadName(other.number), ", which ", does));
        stoppedBy = cudaErrorLaunchFailure;
        return true;
    }
    return false;
}

bool Scheduler::passBarrier(const Thread& waiting) {
    // In optimised code all barriers look alike.
    const bool mayBeStuck = !optimised_ || !ownMain || notOnlyBarriers_;
    if (mayBeStuck && stopIfStuck(waiting)) return false;
    for (Thread& thread : threads_)
        if (thread.state != State::Done) thread.state = State::Ready;
    votesAtLastBarrier = std::exchange(votes_, 0);
    ++barriers, notOnlyBarriers_ = false;
    if (checks != nullptr) checks->races.passBarrier();
    return true;
}

// ---- A block that spins ----
//
// Now and then, a block that polls memory is paused between two rounds. If it has polled the same
// values as at an earlier pause, and each thread's stack is the same too, it runs in a circle.

constexpr std::uint64_t kRoundsBetweenPauses = 16;

void Scheduler::notePoll(const void* address, std::size_t bytes) {
    polls_.latest = running, polls_.address = address;
    for (const unsigned char byte : std::span(static_cast<const unsigned char*>(address), bytes))
        polls_.values = 31 * polls_.values + byte;
}

bool Scheduler::pausesAfterRound() {
    if (polls_.latest == nullptr) return false;
    polls_.paused = ++polls_.rounds % kRoundsBetweenPauses == 0;
    if (!polls_.paused) polls_.latest = nullptr, polls_.values = 0;
    return polls_.paused;
}

bool Scheduler::isGettingOn() {
    std::uint64_t state = polls_.values;
    for (const Thread& thread : threads_)
        if (thread.fiber != nullptr)
            state = 31 * state + std::hash<std::string_view>()(thread.fiber->stack());
    // Another thread of the host may yet change pinned memory, and a loop may have a time limit.
    if (state == polls_.earlierState && typeOf(polls_.address) != cudaMemoryTypeHost &&
        (onTrial || !clockWasRead())) {
        report("barrier", *polls_.latest,
               "it spins on a value that its block never changes. Here blocks run one after the "
               "other; to wait for a later one, use a cooperative launch and the grid's sync");
        if (stoppedBy == cudaSuccess) stoppedBy = cudaErrorLaunchFailure;
        return false;
    }
    // Ever further apart, so a circle of any length is found.
    polls_ = {.rounds = polls_.rounds,
              .earlierState = std::has_single_bit(polls_.rounds) ? state : polls_.earlierState};
    return true;
}

// ---- What a kernel calls ----

void syncBlock(bool vote) { scheduler->waitAtBarrier(vote); }
void syncBlockAnywhere() { scheduler->waitAtBarrier(false, true); }
int votesAtBarrier() { return scheduler->votesAtLastBarrier; }

void syncGrid() {
    if (!blocksRunTogether) fault("barrier", "a grid's sync needs cudaLaunchCooperativeKernel");
    if (!scheduler->waitsForGrid) scheduler->waitsForGrid = siteOf(*running);
    scheduler->waitAtBarrier(false);
}

void acrossWarp(unsigned mask, void* operands, void (*step)(const Lanes&)) {
    Thread& thread = *running;
    thread.mask = mask, thread.operands = operands, thread.step = step;
    if ((mask >> thread.lane() & 1) == 0) {
        report("barrier", thread, "its own lane is not in the mask");
        stopLaunch();
    }
    scheduler->wait(State::AtWarpStep);
}

unsigned activeLanes() {
    unsigned active = 0;
    Thread& thread = *running;
    thread.mask = kWhoeverIsHere, thread.place = thread.placeOf(thisFrame());
    thread.operands = &active;
    thread.step = [](const Lanes& lanes) {
        unsigned all = 0;
        for (int lane = 0; lane < kLanesInWarp; ++lane) all |= unsigned(!!lanes[lane]) << lane;
        for (void* result : lanes)
            if (result != nullptr) *static_cast<unsigned*>(result) = all;
    };
    scheduler->wait(State::AtWarpStep);
    return active;
}

void beforeAtomic(const void* address, std::size_t bytes, Atomic kind) {
    if (running == nullptr) return;  // the functor of a Thrust algorithm, or code for both sides
    if (checks != nullptr && kind == Atomic::Compares)
        checks->races.beforeCompare(Address(address));
    if (checks != nullptr)
        checks->access(address, bytes, Use::Atomic, kind == Atomic::Replaces);
    else if (++running->atomics % kLongestTurn == 0)
        giveWay();
    // A plain read of the same word comes before most compares, and needs order too.
    if (!awaitTurnOfAtomic(address, scheduler->anyWaited() && kind != Atomic::Compares))
        stopLaunch();
    scheduler->notePoll(address, bytes);
}

void launchBounds(int mostThreads, int /*leastBlocks*/, int /*mostBlocksInCluster*/) {
    if (volume(blockSize) <= unsigned(mostThreads)) return;
    report("launch", *running,
           words("a GPU would refuse a block of ", volume(blockSize),
                 " threads, because the kernel's __launch_bounds__ allow ", mostThreads));
    stopLaunch(cudaErrorInvalidConfiguration);
}

void giveWay() { scheduler->wait(State::Ready); }
void notePoll(const void* address, std::size_t bytes) { scheduler->notePoll(address, bytes); }

bool clockWasRead() {
    static thread_local long long latest = 0;
    const long long now = clock64(), next = clock64();
    return now - std::exchange(latest, next) != next - now;
}

void stopLaunch(cudaError_t error) {
    printForWarp();
    if (stoppedBy == cudaSuccess) stoppedBy = error;
    scheduler->wait(State::Done);
    __builtin_unreachable();
}

uint3 indexOf(std::uint64_t number, dim3 size) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y),
            unsigned(number / size.x / size.y)};
}

}  // namespace tensorf::inline linked::detail::emulator
