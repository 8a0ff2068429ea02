// printf and assert in a kernel. emulator/compile sends a file's calls of the C library here.
#include <cstdarg>
#include <memory>
#include <utility>

#include "emulator/report.h"

// What a failed assert calls. <cassert> declares it only without NDEBUG.
extern "C" [[noreturn]] void failOnHost(const char*, const char*, unsigned,
                                        const char*) asm("__assert_fail");

namespace tensorf::inline linked::detail::emulator {

namespace {

struct Printed {
    std::uint64_t place;
    std::string text;
};

using Output = std::array<std::deque<Printed>, kLanesInWarp>;
constinit thread_local Output* output = nullptr;  // of this turn, if there is any

int keep(std::string text) {
    if (output == nullptr) output = new Output;
    (*output)[running->lane()].push_back({running->placeOf(thisFrame()), std::move(text)});
    return 0;
}

int print(const char* format, std::va_list arguments) {
    if (running == nullptr) return std::vprintf(format, arguments);
    char* text = nullptr;
    if (vasprintf(&text, format, arguments) < 0) return -1;
    return keep(std::unique_ptr<char, void (*)(void*)>(text, std::free).get());
}

}  // namespace

/// On a GPU the lanes go through a printf together. The lane with the most left to print is the
/// furthest behind, so its next printf comes first, for all the lanes that are at it.
void printForWarp() {
    if (output == nullptr) return;
    const std::unique_ptr<Output> lanes(std::exchange(output, nullptr));
    if (!awaitEarlierBlocks()) return;
    for (;;) {
        const auto& last = *std::ranges::max_element(*lanes, {}, std::ranges::size);
        if (last.empty()) return;
        const std::uint64_t place = last.front().place;
        for (std::deque<Printed>& lane : *lanes) {
            if (lane.empty() || lane.front().place != place) continue;
            std::fputs(lane.front().text.c_str(), stdout);
            lane.pop_front();
        }
    }
}

extern "C" {

int emulated_printf(const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    const int count = print(format, arguments);
    va_end(arguments);
    return count;
}

// A compiler turns the simplest calls of printf into these.
int emulated_puts(const char* text) { return running ? keep(words(text, '\n')) : std::puts(text); }
int emulated_putchar(int code) { return running ? keep({char(code)}) : std::putchar(code); }

void emulated_assert(const char* condition, const char* file, unsigned line, const char* function) {
    if (running == nullptr) failOnHost(condition, file, line, function);
    report("assert", *running, words("`", condition, "` is false"));
    stopLaunch(cudaErrorAssert);
}
}

}  // namespace tensorf::inline linked::detail::emulator
