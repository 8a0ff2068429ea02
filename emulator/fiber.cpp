// makecontext can start a function on a new stack, but each swapcontext is a system call. So it is
// used once for a fiber, and _longjmp from then on.
#include "emulator/fiber.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <fstream>

// With _FORTIFY_SOURCE, the usual name leads to a version that refuses to change stacks.
extern "C" [[noreturn]] void jumpTo(std::jmp_buf place, int value) asm("_longjmp");

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kSmallestStack = 64 << 10;
constexpr std::size_t kLargestStack = 512 << 10;  // what a GPU allows; only touched pages cost

thread_local Fiber* starting;

}  // namespace

std::size_t addressesLeft() {
    rlimit limit{};
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return limit.rlim_cur - std::min<std::size_t>(limit.rlim_cur, pages * getpagesize());
}

Fiber::Fiber(void (*body)()) : body_(body) {
    // The largest block may take an eighth of the room. An eighth of each stack is its guard.
    static const std::size_t kBytes = std::clamp(std::bit_floor(addressesLeft() / 8 / kMostThreads),
                                                 kSmallestStack, kLargestStack);
    const std::size_t guard = std::max<std::size_t>(kBytes / 8, getpagesize());
    void* memory = mmap(nullptr, guard + kBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, guard, PROT_NONE) != 0) throw std::bad_alloc();

    // Stacks that all began at the same place in a page would fight for a few lines of the cache.
    thread_local std::size_t made = 0;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = static_cast<std::byte*>(memory) + guard;
    context.uc_stack.ss_size = kBytes - made++ * 320 % 4096;
    makecontext(&context, start, 0);
    starting = this;
    if (_setjmp(halfway_) == 0) setcontext(&context);
}

void Fiber::start() {
    Fiber* const volatile self = starting;
    if (_setjmp(self->beginning_) != 0) self->body_();
    jumpTo(self->halfway_, 1);
}

void Fiber::switchTo(Fiber& other) {
    paused_ = true;
    if (_setjmp(halfway_) == 0) jumpTo(other.paused_ ? other.halfway_ : other.beginning_, 1);
}

}  // namespace tensorf::inline linked::detail::emulator
