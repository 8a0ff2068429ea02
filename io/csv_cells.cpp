// The functions of io/csv_cells.h.
#include "io/csv_cells.h"

#include <charconv>
#include <cstdlib>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kMostNumberBytes = 1100;  // any double, written out in full
constexpr std::string_view kTypesetMinus = "\u2212";

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; }

/// Without the spaces around it, no-break ones too.
std::string_view trimmed(std::string_view cell) {
    for (std::size_t before = 0; before != cell.size();) {
        before = cell.size();
        for (const std::string_view space : {" ", "\t", "\u00a0"}) {
            if (cell.starts_with(space)) cell.remove_prefix(space.size());
            if (cell.ends_with(space)) cell.remove_suffix(space.size());
        }
    }
    return cell;
}

std::string_view bare(std::string_view cell) {
    cell = trimmed(cell);
    const bool quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
    return quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
}

/// Removes the marks from 1,234,567.8. Returns false if one of them stands elsewhere.
bool ungroup(std::string& number, char mark) {
    const std::size_t first = number.find(mark), start = number.starts_with('-') ? 1 : 0;
    if (first == kNowhere) return true;
    const std::size_t end =
        std::min(number.find_first_not_of(std::string("0123456789") + mark, start), number.size());
    if (first == start || first > start + 3 || number[start] == '0' || first > end) return false;
    for (std::size_t i = first; i < number.size(); ++i)
        if ((number[i] == mark) != (i < end && (i - first) % 4 == 0)) return false;
    std::erase(number, mark);
    return (end - first) % 4 == 0;
}

bool standsForMissing(std::string_view cell) {
    if (cell.size() > 16) return false;
    const std::string name = simplified(cell);
    for (const char* known : {"na", "nan", "null", "none", "nil", "missing", "error", "err"})
        if (name == known) return true;
    return cell.starts_with('#') && cell.find(' ') == kNowhere &&
           (cell.ends_with('!') || cell.ends_with('?') || cell == "#NV");
}

}  // namespace

void split(std::string_view line, char delimiter, Cells& cells) {
    cells.clear();
    for (std::size_t at = 0; at <= line.size() && std::ssize(cells) <= kMostColumns; ++at) {
        while (at < line.size() && line[at] == ' ') ++at;  // so a run of spaces is one delimiter
        const std::size_t start = at;
        while (at < line.size() && line[at] == '"')  // again for "", which is a quote within
            at = std::min(line.find('"', at + 1), line.size() - 1) + 1;
        while (at < line.size() && line[at] != delimiter) ++at;
        cells.emplace_back(line.data() + start, at - start);
        const bool plain = at == start || (std::int8_t(line[start]) > '"' && isDigit(line[at - 1]));
        if (!plain) cells.back() = bare(cells.back());
    }
}

Index widthOf(const Cells& cells) {
    Index width = std::ssize(cells);
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
}

std::optional<double> asNumber(std::string_view cell, char decimalMark) {
    if (cell.empty() || cell.size() > kMostNumberBytes) return std::nullopt;
    double value = 0;
    if (decimalMark != ',') {
        const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
        if (error == std::errc() && end == cell.data() + cell.size()) return value;
    }
    if (cell == "True" || cell == "TRUE" || cell == "true") return 1;
    if (cell == "False" || cell == "FALSE" || cell == "false") return 0;

    std::string number(cell);
    if (number.starts_with(kTypesetMinus)) number.replace(0, kTypesetMinus.size(), "-");
    if (number.starts_with('+') && !number.starts_with("+-")) number.erase(0, 1);
    if (decimalMark != 0 && !ungroup(number, decimalMark == '.' ? ',' : '.')) return std::nullopt;
    std::replace(number.begin(), number.end(), ',', '.');
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
    if (error == std::errc::invalid_argument || end != number.data() + number.size())
        return std::nullopt;
    return error == std::errc() ? value : std::strtod(number.c_str(), nullptr);  // 0 or infinity
}

bool mayGroupThousands(std::string_view number, char mark) {
    const std::size_t first = number.find_first_of("0123456789"), at = number.find(mark);
    return first < at && at <= first + 3 && number[first] != '0' && number.size() == at + 4;
}

bool isWord(std::string_view cell) {
    // These bytes are not ASCII, and yet no letters. The last start the full-width digits.
    for (const std::string_view sign :
         {"\u2212", "\u2013", "\u2014", "\u20ac", "\u00a3", "\xef\xbc"})
        if (cell.starts_with(sign)) return false;
    const auto letter = std::find_if(cell.begin(), cell.end(), isLetter);
    if (letter == cell.end() || standsForMissing(cell)) return false;
    const auto isOfKind = [](char c, bool) { return isLetter(c); };
    return std::none_of(cell.begin(), letter, isDigit) ||  // x1, but not 1x; and yet 2024 results
           std::search_n(letter, cell.end(), 3, true, isOfKind) != cell.end();
}

bool isComment(const Cells& cells) {
    const std::string_view first = cells.front();
    if (!first.starts_with('#') || standsForMissing(first)) return false;
    // A spreadsheet fills a cell that is too narrow for its number with ####.
    return first.size() < 3 || first.find_first_not_of('#') != kNowhere || cells.size() == 1 ||
           !asNumber(cells[1]);
}

std::string simplified(std::string_view name) {
    std::string result;
    for (const unsigned char c : name)
        if (std::isalnum(c) != 0) result += char(std::tolower(c));
    return result;
}

std::string cited(std::string_view text) {
    constexpr std::size_t kMostBytes = 40;
    const char* end = text.size() > kMostBytes ? "...'" : "'";
    return std::string("'").append(withEscapes(text.substr(0, kMostBytes))).append(end);
}

}  // namespace tensorf::inline linked::detail
