// The functions of emulator/fiber.h. makecontext can start a function on a new stack, but each
// swapcontext is a system call. So it is used once, and _longjmp from then on.
#include "emulator/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "tensor.h"

// With _FORTIFY_SOURCE, the usual name leads to a version that refuses to change stacks.
extern "C" [[noreturn]] void jumpTo(std::jmp_buf place, int value) asm("_longjmp");

namespace tensorf::inline linked::detail::emulator {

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
        fail("the emulator has no memory for a thread's stack");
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
