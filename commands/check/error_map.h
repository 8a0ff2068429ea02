// A picture of where an output is wrong. The pattern often names the mistake: the last column is an
// edge, every second tile a stride, and scattered dots a race.
#pragma once

#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail::checking {

/// What became of one element.
enum class Mark : char {
    Right = '.',
    WrongValue = 'x',
    Nan = 'N',
    NeverWritten = '?',
    Overwritten = '!',
};

inline const char* nameOf(Mark mark) {
    switch (mark) {
        case Mark::WrongValue: return "wrong value";
        case Mark::Nan: return "NaN";
        case Mark::NeverWritten: return "never written";
        case Mark::Overwritten: return "overwritten";
        case Mark::Right: break;
    }
    return "right";
}

/// A character shows the first error in a cell of elements. A cell's sides are powers of two, so
/// that its edges fall on those of a kernel's tiles.
inline std::string drawErrorMap(const std::vector<Mark>& marks, Index columns) {
    constexpr Index kMostLines = 16, kMostCharacters = 64;
    const Index rows = std::ssize(marks) / columns;
    Index height = 1, width = 1;
    while (ceilDiv(rows, height) > kMostLines) height *= 2;
    while (ceilDiv(columns, width) > kMostCharacters) width *= 2;

    std::vector<std::string> lines(ceilDiv(rows, height),
                                   std::string(ceilDiv(columns, width), char(Mark::Right)));
    std::string legend;
    for (Index i = 0; i < std::ssize(marks); ++i) {
        char& cell = lines[i / columns / height][i % columns / width];
        if (cell != char(Mark::Right) || marks[i] == Mark::Right) continue;
        cell = char(marks[i]);
        const std::string entry = std::string("   ") + cell + " " + nameOf(marks[i]);
        if (legend.find(entry) == std::string::npos) legend += entry;
    }

    std::ostringstream map;
    map << rows << " x " << columns << " elements, " << height << " x " << width
        << " to a character:   . right" << legend << '\n';
    for (Index line = 0; line < std::ssize(lines); ++line) {
        map.width(4);
        map << line * height << ' ' << lines[line] << '\n';
    }
    return map.str();
}

}  // namespace tensorf::inline linked::detail::checking
