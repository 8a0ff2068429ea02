// The functions of commands/terminal.h.
#include "commands/terminal.h"

#include <unistd.h>

#include <cmath>
#include <cstdarg>
#include <cstdio>

namespace tensorf::inline linked::detail {

namespace {

std::string bar(double share, int width) {
    const int filled = share > 0 ? int(std::lround(std::min(share, 1.0) * width)) : 0;
    return std::string(filled, '#') + std::string(width - filled, ' ');
}

}  // namespace

std::string format(const char* pattern, ...) {
    std::va_list arguments, again;
    va_start(arguments, pattern);
    va_copy(again, arguments);
    std::string result(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
    std::vsnprintf(result.data(), result.size() + 1, pattern, again);
    va_end(again);
    va_end(arguments);
    return result;
}

std::string printable(std::string words) {
    std::replace_if(
        words.begin(), words.end(), [](unsigned char c) { return c < 32 || c == 127; }, '?');
    return words;
}

void complain(const std::string& message) {
    std::cerr << "tensorf: " << printable(message) << '\n';
}

std::string drawDigit(const Tensorf<1>& input, const Tensorf<1>& probabilities) {
    constexpr std::string_view kShades = " .:-=+*#%@";
    constexpr Index kSide = 28, kLines = kSide / 2;  // a character is twice as tall as it is wide
    const Tensorf<3> pixels = input.reshape(kLines, 2, kSide);
    const Index classes = probabilities.size(), top = std::max<Index>(0, (kLines - classes) / 2);
    const auto [least, most] = std::minmax_element(input.data(), input.data() + input.size());
    std::string drawing;
    for (Index line = 0; line < std::max(kLines, classes); ++line) {
        std::string cells(kSide, ' ');
        for (Index i = 0; i < kSide && line < kLines; ++i) {
            const float mean = (pixels(line, 0, i) + pixels(line, 1, i)) / 2;
            const float ink = *most > *least ? (mean - *least) / (*most - *least) : 0;
            cells[i] = kShades[std::min(std::size_t(ink * kShades.size()), kShades.size() - 1)];
        }
        drawing += "  |" + cells + "|";
        if (const Index label = line - top; label >= 0 && label < classes)
            drawing += format("  %d %s %5.1f %%", int(label), bar(probabilities[label], 20).c_str(),
                              100.0 * probabilities[label]);
        drawing += '\n';
    }
    return drawing;
}

void Progress::show(double done) {
    constexpr std::chrono::milliseconds kPatience{500};
    if (done == 0) return;
    if (std::chrono::steady_clock::now() - start_ < kPatience || isatty(STDERR_FILENO) == 0) return;
    const double share = done / total_;
    std::cerr << format("\r[%s] %3.0f %%", bar(share, 40).c_str(), 100 * share) << std::flush;
    shown_ = true;
}

Progress::~Progress() {
    if (shown_) std::cerr << "\r\033[K" << std::flush;  // erases the line
}

}  // namespace tensorf::inline linked::detail
