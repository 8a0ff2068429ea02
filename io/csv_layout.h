// How a table is written, as its first lines show it: what divides its cells, whether 1,5 is a
// number, and where the titles end and the header stands.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/text_lines.h"

namespace tensorf::inline linked::detail {

/// What the caller knows of a table.
struct CsvOptions {
    /// How many are expected, if that is known. Such a caller has the flags --skip-lines and
    /// --decimal for the next two, and messages name them.
    Index columns = 0;
    std::optional<Index> skipLines{};
    char decimalMark = 0;

    /// Is told of what is left out, and of what had to be assumed.
    std::function<void(const std::string&)> note = [](const std::string&) {};
};

struct CsvLayout {
    char delimiter = 0;
    char decimalMark = 0;  // 0: no cell has shown it yet
    std::vector<std::string> header;
    Index headerLine = 0, columns = 0;
};

/// Reads the first lines, and leaves those from the first row on in `ahead`.
CsvLayout findLayout(TextLines& lines, const std::string& name, const CsvOptions& options,
                     std::deque<Line>& ahead);

/// Throws once so many lines, or bytes, have held no row that the input may be endless.
void requireShortGap(const std::string& name, Index lastRow, Index line, Index bytes = 0);

}  // namespace tensorf::inline linked::detail
