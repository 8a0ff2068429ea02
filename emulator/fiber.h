// A fiber is a function that can stop halfway and go on later. It has a stack of its own, but no
// thread of the system: switching to it is a jump, and happens only when we say so.
#pragma once

#include <csetjmp>
#include <cstddef>
#include <span>

namespace tensorf::inline linked::detail::emulator {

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

}  // namespace tensorf::inline linked::detail::emulator
