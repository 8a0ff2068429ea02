// The functions of io/text_lines.h.
#include "io/text_lines.h"

#include "io/csv_cells.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr std::size_t kMostLineBytes = 32 << 20;  // the widest model's row, as NumPy writes it
constexpr std::string_view kByteOrderMark = "\ufeff";

void appendUtf8(std::string& text, int unit) {
    if (unit >= 0x800) text += {char(0xe0 | unit >> 12), char(0x80 | (unit >> 6 & 63))};
    if (unit >= 0x80 && unit < 0x800) text += char(0xc0 | unit >> 6);
    text += char(unit < 0x80 ? unit : 0x80 | (unit & 63));
}

/// Only at the start of a cell, and not in a comment: the " of 12" dish opens nothing.
bool opensQuote(std::string_view before) {
    if (before.starts_with(kByteOrderMark)) before.remove_prefix(kByteOrderMark.size());
    if (before.empty()) return true;
    return before[0] != '#' &&
           (before.back() == '"' || kDelimiters.find(before.back()) != std::string_view::npos);
}

}  // namespace

TextLines::TextLines(ByteStream& stream) : stream_(stream) {
    // UTF-16 starts with its byte-order mark, or else with a character that is half zero.
    const std::string_view first = stream.peek(2);
    if (first.size() < 2) return;
    if (first.starts_with("\xff\xfe") || first[1] == 0) encoding_ = Encoding::Utf16Little;
    if (first.starts_with("\xfe\xff") || first[0] == 0) encoding_ = Encoding::Utf16Big;
}

bool TextLines::decodeMore() {
    text_.clear(), at_ = 0;
    if (encoding_ == Encoding::Utf8) {
        text_ = stream_.peek(1);
        stream_.skip(std::ssize(text_));
    } else {
        const std::string_view bytes = stream_.peek(2);
        if (bytes.size() == 1)
            fail(stream_.name(), ": the file is cut short, in the middle of a character");
        const int high = encoding_ == Encoding::Utf16Little ? 1 : 0;
        for (std::size_t i = 0; i + 1 < bytes.size(); i += 2)
            appendUtf8(text_,
                       std::uint8_t(bytes[i + high]) << 8 | std::uint8_t(bytes[i + 1 - high]));
        stream_.skip(std::ssize(bytes) / 2 * 2);
    }
    return !text_.empty();
}

void TextLines::skipSecondHalfOfLineEnd() {
    if (!afterReturn_ || at_ == text_.size()) return;
    if (text_[at_] == '\n') ++at_;
    afterReturn_ = false;
}

bool TextLines::next(Line& line) {
    line.number = linesRead_ + 1;
    line.text.clear();
    bool quoted = false, ended = false;
    while (!ended && (at_ < text_.size() || decodeMore())) {
        skipSecondHalfOfLineEnd();
        const std::size_t from = at_;
        const char* text = text_.c_str();  // its closing zero stops the loop
        std::size_t to = from;
        while (std::uint8_t(text[to]) > '"') ++to;  // all that needs care comes early in ASCII
        line.text.append(text + from, to - from);
        if (line.text.size() > kMostLineBytes)
            fail(stream_.name(), ", line ", line.number, ": the line is longer than the limit of ",
                 "32 MiB", quoted ? ", or a quote is never closed" : "");
        if ((at_ = to) == text_.size()) continue;

        const char c = text[at_++];
        if (c == 0)
            fail(stream_.name(), ", line ", line.number,
                 ": this is not a text file; save the table as CSV, in UTF-8");
        if (c == '"') quoted = !quoted && opensQuote(line.text);
        if (c == '\n' || c == '\r') ++linesRead_, afterReturn_ = c == '\r', ended = !quoted;
        if (!ended) line.text += c;
    }
    if (quoted) fail(stream_.name(), ", line ", line.number, ": a quote is never closed");
    skipSecondHalfOfLineEnd();
    if (line.text.starts_with(kByteOrderMark)) line.text.erase(0, kByteOrderMark.size());
    return ended || !line.text.empty();
}

}  // namespace tensorf::inline linked::detail
