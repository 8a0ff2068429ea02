// The switch is in assembly, since swapcontext makes a system call. It ends in a jump: a processor
// expects a `ret` to go where the last call came from, and that was another thread's barrier.
#include "emulator/fiber.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kSmallestStack = 64 << 10;
constexpr std::size_t kLargestStack = 512 << 10;  // what a GPU allows; only touched pages cost
constexpr int kMostGuards = 20000;  // each parts two mappings, of which Linux allows 65,530

#if defined(__x86_64__)
constexpr int kKeptWords = 6;
asm(R"(.pushsection .text; .globl tensorf_switch_stacks; .hidden tensorf_switch_stacks
tensorf_switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax; jmp *%rax
.popsection)");
#elif defined(__aarch64__)
constexpr int kKeptWords = 20;
asm(R"(.pushsection .text; .globl tensorf_switch_stacks; .hidden tensorf_switch_stacks; .balign 4
tensorf_switch_stacks:
    stp x30, x30, [sp, -16]!
    stp x19, x20, [sp, -16]!; stp x21, x22, [sp, -16]!; stp x23, x24, [sp, -16]!
    stp x25, x26, [sp, -16]!; stp x27, x28, [sp, -16]!; stp x29, x30, [sp, -16]!
    stp d8, d9, [sp, -16]!; stp d10, d11, [sp, -16]!
    stp d12, d13, [sp, -16]!; stp d14, d15, [sp, -16]!
    mov x2, sp; str x2, [x0]
    mov sp, x1
    ldp d14, d15, [sp], 16; ldp d12, d13, [sp], 16
    ldp d10, d11, [sp], 16; ldp d8, d9, [sp], 16
    ldp x29, x30, [sp], 16; ldp x27, x28, [sp], 16; ldp x25, x26, [sp], 16
    ldp x23, x24, [sp], 16; ldp x21, x22, [sp], 16; ldp x19, x20, [sp], 16
    ldr x16, [sp], 16
    ret x16
.popsection)");
#else
#error "the emulator runs on x86-64 and on 64-bit Arm"
#endif

/// What switchStacks pops, on a stack that has not been used.
struct Start {
    Address registers[kKeptWords];
    void (*returnTo)();
    Address caller;  // of the body: none
};

}  // namespace

std::size_t addressesLeft() {
    rlimit limit{};
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return limit.rlim_cur - std::min<std::size_t>(limit.rlim_cur, pages * getpagesize());
}

Fiber::Fiber(void (*body)()) : body_(body) {
    // The largest block may take an eighth of the room. An eighth of each stack is its guard, and
    // a page more: stacks that lay a power of two apart would fight for a few entries of the TLB.
    static const std::size_t kBytes = std::clamp(std::bit_floor(addressesLeft() / 8 / kMostThreads),
                                                 kSmallestStack, kLargestStack);
    const std::size_t guard = (kBytes / 8 / getpagesize() + 1) * getpagesize();
    void* memory = mmap(nullptr, guard + kBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    if (static std::atomic<int> guards = 0; ++guards <= kMostGuards)
        mprotect(memory, guard, PROT_NONE);

    // Stacks that all began at the same place in a page would fight for a few lines of the cache.
    thread_local std::size_t made = 0;
    top_ = Address(memory) + guard + kBytes - made++ * 320 % 4096;
}

void Fiber::rewind() {
    pausedAt_ = top_ - sizeof(Start);
    *std::bit_cast<Start*>(pausedAt_) = {{}, body_, 0};
}

}  // namespace tensorf::inline linked::detail::emulator
