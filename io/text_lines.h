// The lines of a table's text, from UTF-8 or UTF-16, with any system's line ends.
#pragma once

#include <string>

#include "io/byte_stream.h"

namespace tensorf::inline linked::detail {

struct Line {
    Index number = 0;  // from 1
    std::string text;  // in UTF-8, without its end
};

class TextLines {
public:
    explicit TextLines(ByteStream& stream);

    /// Returns false at the end. A line ends at LF, CR or both, but not within a quoted cell.
    bool next(Line& line);

    bool isPaused() const { return at_ == text_.size() && stream_.isPaused(); }

private:
    enum class Encoding { Utf8, Utf16Little, Utf16Big };

    bool decodeMore();
    void skipSecondHalfOfLineEnd();

    ByteStream& stream_;
    Encoding encoding_ = Encoding::Utf8;
    std::string text_;  // a piece of the file, used up to at_
    std::size_t at_ = 0;
    Index linesRead_ = 0;
    bool afterReturn_ = false;  // the last character was a CR, so an LF ends no further line
};

}  // namespace tensorf::inline linked::detail
