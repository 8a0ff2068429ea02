// The functions of io/csv.h: first cells and numbers, then lines, then the guesses, then rows.
#include "io/csv.h"

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <optional>

namespace tensorf::inline linked::detail {

namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kDelimiters = "\t;|, ";  // of two that fit equally, the earlier wins
constexpr std::size_t kMostLineBytes = 1 << 24;
constexpr std::size_t kLinesAhead = 200, kBytesAhead = 1 << 20;

/// Without the spaces around it, no-break ones too.
std::string trimmed(std::string_view cell) {
    for (std::size_t before = 0; before != cell.size();) {
        before = cell.size();
        for (const std::string_view space : {" ", "\t", "\u00a0"}) {
            if (cell.starts_with(space)) cell.remove_prefix(space.size());
            if (cell.ends_with(space)) cell.remove_suffix(space.size());
        }
    }
    return std::string(cell);
}

/// Quotes around a cell protect its delimiters, and "" within them is one quote.
Cells split(std::string_view line, char delimiter) {
    Cells cells;
    std::string cell;
    bool quoted = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const char c = line[i];
        if (quoted && line.substr(i, 2) == "\"\"") {
            cell += line[i++];
        } else if (c == '"' && (quoted || cell.find_first_not_of(' ') == std::string::npos)) {
            quoted = !quoted;
        } else if (quoted || c != delimiter) {
            cell += c;
        } else if (delimiter != ' ' || !cell.empty()) {  // a run of spaces is one delimiter
            cells.push_back(trimmed(cell));
            cell.clear();
        }
    }
    cells.push_back(trimmed(cell));
    return cells;
}

/// With either decimal mark.
std::optional<double> asNumber(std::string cell) {
    if (cell.starts_with("\u2212")) cell.replace(0, 3, "-");  // a typeset minus
    if (cell.starts_with('+') && !cell.starts_with("+-")) cell.erase(0, 1);
    std::replace(cell.begin(), cell.end(), ',', '.');
    double value = 0;
    const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
    if (error != std::errc() || end != cell.data() + cell.size()) return std::nullopt;
    return value;
}

/// 1,234 is a thousand times more in English than in German. 0,234 and 1,23 leave no doubt.
bool mayGroupThousands(const std::string& number) {
    const std::size_t first = number.find_first_of("0123456789"), comma = number.find(',');
    return first < comma && comma <= first + 3 && number[first] != '0' &&
           number.size() == comma + 4;
}

/// A spreadsheet's #N/A or #DIV/0! is a damaged cell, which must not hide its row.
bool isComment(const Cells& cells) {
    const std::string& first = cells.front();
    return first.starts_with('#') && first != "#N/A" && first != "#NAME?" &&
           !(first.ends_with('!') && first.find(' ') == std::string::npos);
}

Index numbersIn(const Cells& cells) {
    Index count = 0;
    for (const std::string& cell : cells) count += asNumber(cell).has_value();
    return count;
}

Index filledIn(const Cells& cells) {
    return std::ssize(cells) - std::count(cells.begin(), cells.end(), "");
}

/// Up to the last cell that is not empty.
Index widthOf(const Cells& cells) {
    Index width = std::ssize(cells);
    while (width > 0 && cells[width - 1].empty()) --width;
    return width;
}

void appendUtf8(std::string& text, int unit) {
    if (unit >= 0x800) text += {char(0xe0 | unit >> 12), char(0x80 | (unit >> 6 & 63))};
    if (unit >= 0x80 && unit < 0x800) text += char(0xc0 | unit >> 6);
    text += char(unit < 0x80 ? unit : 0x80 | (unit & 63));
}

}  // namespace

CsvReader::CsvReader(const std::string& path) : path_(path), file_(path, std::ios::binary) {
    if (!file_) fail(path, ": cannot open the file: ", std::generic_category().message(errno));
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) fail(path, ": this is a folder, not a file");
    if (file_.peek() == 0xff || file_.peek() == 0xfe) {  // UTF-16's byte-order mark
        encoding_ = file_.get() == 0xff ? Encoding::Utf16Little : Encoding::Utf16Big;
        file_.get();
    }

    std::size_t bytes = 0;
    for (Line line; ahead_.size() < kLinesAhead && readLine(line);) {
        if (line.text.starts_with("\ufeff")) line.text.erase(0, 3);  // UTF-8's
        if (!line.text.empty()) ahead_.push_back(line);
        if ((bytes += line.text.size()) > kBytesAhead && ahead_.size() > 3) break;
    }
    if (ahead_.empty()) fail(path, ": the file is empty");
    chooseDelimiter();
    findHeader();
    chooseDecimalMark();
}

/// A byte, or 16 bits of UTF-16, or EOF.
int CsvReader::nextUnit() {
    const int first = file_.get();
    if (file_.bad()) fail(path_, ": cannot read the file");
    if (first == EOF || encoding_ == Encoding::Bytes) return first;
    const int second = file_.get();
    if (second == EOF) fail(path_, ": the file is cut short, in the middle of a character");
    return encoding_ == Encoding::Utf16Little ? second << 8 | first : first << 8 | second;
}

/// A line ends at LF, CR or both, but not within a quoted cell.
bool CsvReader::readLine(Line& line) {
    line = {linesRead_ + 1, ""};
    bool quoted = false, mayOpen = true;  // the " of 12" dish opens nothing
    for (int unit = 0; (unit = nextUnit()) != EOF;) {
        const bool repeatsEnd = afterReturn_ && unit == '\n';
        afterReturn_ = unit == '\r';
        if (repeatsEnd) continue;
        if (unit == '\n' || unit == '\r') {
            ++linesRead_;
            if (!quoted) return true;
        }
        if (unit == 0) fail(path_, ": this is not a text file; save the table as CSV, in UTF-8");
        if (line.text.size() >= kMostLineBytes)
            fail(path_, ", line ", line.number, ": the line is longer than the limit of 16 MiB");
        const bool toggles = unit == '"' && (quoted || mayOpen) && !line.text.starts_with('#');
        quoted = quoted != toggles;
        mayOpen = toggles || (unit < 128 && kDelimiters.find(char(unit)) != std::string::npos);
        if (encoding_ == Encoding::Bytes)
            line.text += char(unit);
        else
            appendUtf8(line.text, unit);
    }
    if (quoted) fail(path_, ", line ", line.number, ": a quote is never closed");
    return !line.text.empty();
}

/// The one that yields the most numbers.
void CsvReader::chooseDelimiter() {
    Index most = 0;
    for (const char delimiter : kDelimiters) {
        Index numbers = 0;
        for (const Line& line : ahead_)
            if (!line.text.starts_with('#')) numbers += numbersIn(split(line.text, delimiter));
        if (numbers > most) most = numbers, delimiter_ = delimiter;
    }
    if (most == 0) fail(path_, ": found no rows of numbers");
}

/// The rows start at the first line with over half the usual count of numbers. The header is
/// the last line above it with about as many words, and no number; what is above that is titles.
void CsvReader::findHeader() {
    std::vector<Cells> lines;
    std::vector<Index> counts;
    for (const Line& line : ahead_) {
        const Cells& cells = lines.emplace_back(split(line.text, delimiter_));
        if (!isComment(cells) && numbersIn(cells) > 0) counts.push_back(numbersIn(cells));
    }
    if (counts.empty()) fail(path_, ": found no rows of numbers");
    std::sort(counts.begin(), counts.end());
    const Index usual = counts[counts.size() / 2];

    Index start = 0, header = -1;
    for (; isComment(lines[start]) || 2 * numbersIn(lines[start]) <= usual; ++start) {
        const bool mayName = numbersIn(lines[start]) == 0 && 2 * filledIn(lines[start]) > usual;
        // NumPy writes its header as a comment, but a comment below a real header is only that.
        if (mayName && (header < 0 || isComment(lines[header]) || !isComment(lines[start])))
            header = start;
    }
    columns_ = widthOf(lines[start]);
    if (header >= 0) {
        std::string_view names = ahead_[header].text;
        if (names.starts_with('#')) names.remove_prefix(1);
        header_ = split(names, delimiter_);
        header_.resize(widthOf(header_));
        if (isComment(lines[header]) && std::ssize(header_) != columns_) header_.clear();
        if (!header_.empty()) columns_ = std::ssize(header_);
        headerLine_ = ahead_[header].number;
        start = header + 1;
    }
    while (header < 0 && start > 0 && asNumber(lines[start - 1].front())) --start;  // damaged rows
    ahead_.erase(ahead_.begin(), ahead_.begin() + start);
}

/// Semicolons are there because commas are decimal. Otherwise a number must leave no doubt.
void CsvReader::chooseDecimalMark() {
    for (const Line& line : ahead_)
        for (const std::string& cell : split(line.text, delimiter_)) {
            if (cell.starts_with('#')) break;
            const std::size_t mark = cell.find_first_of(".,");
            if (mark == std::string::npos || !asNumber(cell)) continue;
            if (cell[mark] == ',' && delimiter_ != ';' && mayGroupThousands(cell)) continue;
            decimalMark_ = cell[mark];
            return;
        }
}

bool CsvReader::next() {
    do {
        if (ahead_.empty() && !readLine(line_)) return false;
        if (!ahead_.empty()) line_ = std::move(ahead_.front()), ahead_.pop_front();
        cells_ = split(line_.text, delimiter_);
    } while (widthOf(cells_) == 0 || isComment(cells_));

    if (std::ssize(cells_) < columns_ || widthOf(cells_) > columns_)
        fail(path_, ", line ", line_.number, ": ", widthOf(cells_),
             widthOf(cells_) == 1 ? " value" : " values", ", but the ",
             header_.empty() ? "first row" : "header", " has ", columns_);
    return true;
}

const std::string& CsvReader::word(Index column) const {
    if (cells_.at(column).empty()) reject(column, "the cell is empty");
    return cells_[column];
}

double CsvReader::number(Index column) {
    const std::string& cell = word(column);
    const std::optional<double> value = asNumber(cell);
    if (!value) reject(column, "'" + cell + "' is not a plain number");
    const std::size_t mark = cell.find_first_of(".,");
    if (mark == std::string::npos || cell[mark] == decimalMark_) return *value;

    if (decimalMark_ != 0)
        reject(column, "'" + cell + "' is ambiguous, since other cells have '" + decimalMark_ +
                           "' as their decimal mark; use one mark, and no thousands separators");
    if (cell[mark] == ',' && delimiter_ != ';' && mayGroupThousands(cell))
        reject(column, "'" + cell + "' is ambiguous; use a decimal point, and no thousands commas");
    decimalMark_ = cell[mark];
    return *value;
}

void CsvReader::reject(Index column, const std::string& cause) const {
    const bool named = column < std::ssize(header_) && !header_[column].empty();
    fail(path_, ", line ", line_.number, ", column ",
         named ? header_[column] : std::to_string(column + 1), ": ", cause);
}

}  // namespace tensorf::inline linked::detail
