// A fiber is a function that can stop halfway and go on later. It has a stack of its own, but no
// thread of the system: switching to it is a jump, and happens only when we say so.
#pragma once

#include <csetjmp>

#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

class Fiber {
public:
    /// For code that is running already, on the system's stack.
    Fiber() = default;

    /// The body must not return. Throws std::bad_alloc if there is no room for a stack.
    explicit Fiber(void (*body)());
    Fiber(const Fiber&) = delete;

    /// For the fiber that is running: stops it here, until another one switches to it.
    void switchTo(Fiber& other);

    /// The next switch to this fiber starts its body anew.
    void rewind() { paused_ = false; }

private:
    static void start();

    void (*body_)() = nullptr;
    bool paused_ = false;
    std::jmp_buf halfway_{}, beginning_{};
};

/// The bytes of addresses that `ulimit -v` still allows; without a limit, a vast number.
std::size_t addressesLeft();

}  // namespace tensorf::inline linked::detail::emulator
