// A GPU promises little about order. Blocks may run in any order, so we run them one after the
// other. A block's threads may run in any order too, until they meet:
//
//     at a warp step   a shuffle, a vote, __syncwarp or mma: the lanes in its mask
//     at a barrier     __syncthreads: every thread of the block
//
// So each thread is a fiber that runs until it must wait, and then the next one has its turn. The
// order is always the same, and so is the result. checks.cpp finds what depends on that order.
#include "emulator/scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "emulator/checks.h"

// With _FORTIFY_SOURCE, the usual name leads to a version that refuses to change stacks.
extern "C" [[noreturn]] void jumpTo(std::jmp_buf place, int value) asm("_longjmp");

namespace tensorf::inline linked::detail::emulator {

Position position;
constinit thread_local Thread* running = nullptr;

// ---- A block ----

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

/// Runs every block of a launch, or stops early at a problem that would stop a GPU.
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

}  // namespace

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

// ---- A launch: refuse what a GPU would refuse, run the grid, and hand in the report ----

namespace {

constexpr std::size_t kMostArgumentBytes = 4096;

auto& allowedBytes = *new std::map<const void*, int>;  // for each kernel that asked

/// A shared variable like any other, except that each launch says where it ends.
__shared__ std::byte dynamicShared[kMostSharedBytes + (64 << 10)];

std::string whyRefused(const cudaLaunchConfig_t& config, const Call& call) {
    const dim3 blocks = config.gridDim, threads = config.blockDim;
    const auto outside = [](dim3 size, dim3 most) {  // subtracting 1 makes a 0 the largest
        return size.x - 1 >= most.x || size.y - 1 >= most.y || size.z - 1 >= most.z;
    };
    if (outside(blocks, {kWidestGrid, kTallestGrid, kTallestGrid}))
        return words("a grid of ", text(blocks),
                     "; it may be (1, 1, 1) to (2147483647, 65535, 65535)");
    if (outside(threads, {kMostThreads, kMostThreads, kDeepestBlock}) ||
        threads.x * threads.y * threads.z > kMostThreads)
        return words("a block of ", text(threads), "; it may have 1 to 1024 threads, and 64 in z");
    const auto asked = allowedBytes.find(call.kernel);
    const std::size_t allowed = asked == allowedBytes.end() ? kUsualSharedBytes : asked->second;
    if (config.dynamicSmemBytes > allowed)
        return words(config.dynamicSmemBytes, " bytes of dynamic shared memory; it allows ",
                     allowed, ", which cudaFuncSetAttribute can raise to ", kMostSharedBytes);
    if (call.arguments.size() > kMostArgumentBytes + sizeof call.kernel)
        return words("arguments of more than ", kMostArgumentBytes, " bytes");
    return config.numAttrs > 0
               ? "clusters or early starts, unless it is a Hopper; that is not emulated"
               : "";
}

bool checksAreOn() {
    const char* setting = std::getenv("TENSORF_CHECKS");
    return inspecting() || setting == nullptr || std::string_view(setting) != "0";
}

cudaError_t run(const cudaLaunchConfig_t& config, const Call& call) try {
    std::optional<Checks> own;
    if (checksAreOn()) {
        const Address start = Address(dynamicShared);
        own.emplace(call,
                    Region{start, start + config.dynamicSmemBytes, true, "dynamic shared memory"},
                    allowedBytes.contains(call.kernel) ? kMostSharedBytes : kUsualSharedBytes);
    }
    checks = own ? &*own : nullptr;
    runGrid(config, call);
    checks = nullptr;
    if (own) own->finish();
    return handInReports(cudaErrorLaunchFailure);
} catch (const std::runtime_error& error) {  // the emulator's own trouble, not the kernel's
    checks = nullptr;
    std::fprintf(stderr, "%s\n", error.what());
    return refuse(cudaErrorLaunchFailure, error.what());
}

}  // namespace

void* DynamicShared::memory() { return dynamicShared; }

cudaError_t allowSharedBytes(const void* kernel, int bytes) {
    const OnDevice lock;
    if (bytes < 0 || bytes > kMostSharedBytes)
        return refuse(cudaErrorInvalidValue,
                      words("some GPUs give a block only ", kMostSharedBytes, " shared bytes"));
    allowedBytes[kernel] = bytes;
    return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call) {
    const OnDevice lock;
    if (const std::string reason = whyRefused(config, call); !reason.empty()) {
        reportRefusal(reason);
        return handInReports(cudaErrorInvalidConfiguration);
    }
    // The launch may be captured and run later, so it keeps a copy of the arguments.
    std::vector<std::max_align_t> copy(call.arguments.size() / sizeof(std::max_align_t) + 1);
    std::memcpy(copy.data(), call.arguments.data(), call.arguments.size());
    return enqueue(config.stream, cudaGraphNodeTypeKernel, [=] {
        const auto arguments = std::as_bytes(std::span(copy)).first(call.arguments.size());
        return run(config, {call.kernel, call.run, arguments});
    });
}

// ---- Fibers ----
//
// makecontext can start a function on a new stack, but each swapcontext is a system call. So it is
// used once, and _longjmp from then on.

namespace {

constexpr std::size_t kStackBytes = 512 << 10;  // what a GPU allows; only touched pages cost
constexpr std::size_t kGuardBytes = 64 << 10;

std::jmp_buf caller;
Fiber* starting;

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body) {
    void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0)
        throw std::runtime_error("the emulator has no memory for a thread's stack");
    stack_ = {static_cast<std::byte*>(memory) + kGuardBytes, kStackBytes};

    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_.data(), context.uc_stack.ss_size = stack_.size();
    makecontext(&context, start, 0);
    starting = this;
    if (_setjmp(caller) == 0) setcontext(&context);
}

void Fiber::start() {
    Fiber* const volatile self = starting;
    if (_setjmp(self->beginning_) != 0) self->body_();
    jumpTo(caller, 1);
}

void Fiber::resume() {
    if (_setjmp(caller) == 0) jumpTo(paused_ ? halfway_ : beginning_, 1);
}

void Fiber::pause() {
    paused_ = true;
    if (_setjmp(halfway_) == 0) jumpTo(caller, 1);
    paused_ = false;
}

}  // namespace tensorf::inline linked::detail::emulator
