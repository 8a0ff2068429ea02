// A fiber is a function that can stop halfway and go on later. It has a stack of its own, but no
// thread of the system: switching to it is a jump, and happens only when we say so.
#pragma once

#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// Pushes the registers that a call must keep, notes the stack's end in `from`, and pops at `to`.
void switchStacks(Address* from, Address to) asm("tensorf_switch_stacks");

class Fiber {
public:
    /// For code that is running already, on the system's stack.
    Fiber() = default;

    /// The body must not return. Throws std::bad_alloc if there is no room for a stack.
    explicit Fiber(void (*body)());
    Fiber(const Fiber&) = delete;

    /// For the fiber that is running: stops it here, until another one switches to it.
    void switchTo(const Fiber& other) { switchStacks(&pausedAt_, other.pausedAt_); }

    /// A block's stacks do not fit in the first cache, so this asks for one ahead of its turn.
    void prefetch() const {
        __builtin_prefetch(std::bit_cast<char*>(pausedAt_));
        __builtin_prefetch(std::bit_cast<char*>(pausedAt_ + 64));
    }

    /// The next switch to this fiber starts its body anew.
    void rewind();

    /// All that a fiber knows while it is stopped, its registers included.
    std::string_view stack() const { return {std::bit_cast<char*>(pausedAt_), top_ - pausedAt_}; }

private:
    void (*body_)() = nullptr;
    Address top_ = 0, pausedAt_ = 0;
};

/// The bytes of addresses that `ulimit -v` still allows; without a limit, a vast number.
std::size_t addressesLeft();

}  // namespace tensorf::inline linked::detail::emulator
