// From bytes to lines, to cells, to rows of numbers. See io/csv.h.
#include "io/csv.h"

#include <unicode/ucnv.h>

#include <charconv>
#include <cstdlib>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

// ---- Lines ----

namespace {

constexpr std::size_t kMostLineBytes = 32 << 20;  // the widest model's row, as NumPy writes it
constexpr std::string_view kByteOrderMark = "\ufeff";

/// It stops at what it cannot read, and puts no other character in its place.
std::shared_ptr<UConverter> converterOf(const char* encoding, UErrorCode& status) {
    UConverter* converter = ucnv_open(encoding, &status);
    ucnv_setToUCallBack(converter, UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    return {converter, ucnv_close};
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
    const std::string_view first = stream.peek(2);  // no more, for a slow pipe's row may be "7\n"
    UErrorCode status = U_ZERO_ERROR;
    encoding_ = ucnv_detectUnicodeSignature(first.data(), int(first.size()), nullptr, &status);
    if (encoding_ == nullptr || encoding_ == std::string_view("UTF-8")) return;  // ours already
    from_ = converterOf(encoding_, status), to_ = converterOf("UTF-8", status);
    if (U_FAILURE(status))
        fail(stream.name(), ": cannot read ", encoding_, ": ", u_errorName(status));
}

/// A character may be split between two pieces, and ICU then keeps its first part.
std::string TextLines::toUtf8(std::string_view piece) {
    std::string text(4 * (piece.size() + 1), '\0');  // no character takes more than four bytes
    char* out = text.data();
    const char* in = piece.data();
    std::array<UChar, 1024> pivot;
    UChar *pivotRead = pivot.data(), *pivotWrite = pivot.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_convertEx(to_.get(), from_.get(), &out, out + text.size(), &in, in + piece.size(),
                   pivot.data(), &pivotRead, &pivotWrite, pivot.data() + pivot.size(),
                   /*reset=*/false, /*flush=*/piece.empty(), &status);
    if (status == U_TRUNCATED_CHAR_FOUND)
        fail(stream_.name(), ": the file is cut short, in the middle of a character");
    if (U_FAILURE(status))
        fail(stream_.name(), ": the file starts as ", encoding_,
             ", but holds bytes that are no such text; ", "save the table as CSV, in UTF-8");
    text.resize(out - text.data());
    return text;
}

bool TextLines::decodeMore() {
    const std::string_view piece = stream_.peek(1);
    stream_.skip(std::ssize(piece));
    text_ = from_ ? toUtf8(piece) : std::string(piece), at_ = 0;
    return !piece.empty();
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
                 ": this is not a text file, or is UTF-16 without a byte-order mark; "
                 "save the table as CSV, in UTF-8");
        if (c == '"') quoted = !quoted && opensQuote(line.text);
        if (c == '\n' || c == '\r') ++linesRead_, afterReturn_ = c == '\r', ended = !quoted;
        if (!ended) line.text += c;
    }
    if (quoted) fail(stream_.name(), ", line ", line.number, ": a quote is never closed");
    skipSecondHalfOfLineEnd();
    if (line.text.starts_with(kByteOrderMark)) line.text.erase(0, kByteOrderMark.size());
    return ended || !line.text.empty();
}

// ---- Cells ----

namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kMostNumberBytes = 1100;  // any double, written out in full
constexpr std::string_view kTypesetMinus = "\u2212";

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLower(char c) { return c >= 'a' && c <= 'z'; }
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
    // A spreadsheet's errors, in any language: #DIV/0!, #NAME?, #N/D. German's has no such sign.
    return cell.starts_with('#') && cell.find(' ') == kNowhere &&
           (cell.ends_with('!') || cell.ends_with('?') || cell == "#NV" ||
            (cell.find('/') != kNowhere && std::ranges::none_of(cell, isLower)));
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
        const std::string_view cell(line.data() + start, at - start);
        const bool plain = at == start || (std::int8_t(line[start]) > '"' && isDigit(line[at - 1]));
        cells.push_back(plain ? cell : bare(cell));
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

bool isComment(const Cells& cells, HashLines hashLines) {
    const std::string_view first = cells.front();
    if (!first.starts_with('#')) return false;
    if (hashLines == HashLines::Comments || first.size() == 1 || first[1] == ' ') return true;
    if (hashLines == HashLines::Rows &&
        std::ranges::any_of(cells, [](auto cell) { return asNumber(cell).has_value(); }))
        return false;
    return !standsForMissing(first);
}

std::string simplified(std::string_view name) {
    std::string result;
    for (const unsigned char c : name)
        if (std::isalnum(c) != 0) result += char(std::tolower(c));
    return result;
}

bool namesIndex(std::string_view name) {
    const std::string word = simplified(name);
    return word == "index" || word == "id" || name.starts_with("Unnamed: ");
}

bool namesLabel(std::string_view name) {
    const std::string word = simplified(name);
    return word == "label" || word == "labels" || word == "class" || word == "target";
}

std::string cited(std::string_view text) {
    constexpr std::size_t kMostBytes = 40;
    const char* end = text.size() > kMostBytes ? "...'" : "'";
    return std::string("'").append(withEscapes(text.substr(0, kMostBytes))).append(end);
}

// ---- Rows ----

CsvReader::CsvReader(std::shared_ptr<ByteStream> stream, CsvOptions options)
    : stream_(std::move(stream)),
      options_(std::move(options)),
      lines_(*stream_),
      layout_(findLayout(lines_, stream_->name(), options_, ahead_)) {
    line_.number = ahead_.front().number - 1;
    usedMark_ = layout_.decimalMark;
}

/// Counts the lines that may have been rows. In a single column, a blank line is such a one.
bool CsvReader::nextLine() {
    const Index lastRow = line_.number;
    const auto leaveOut = [&](Index first, Index count) {
        if (leftOut_ == 0) firstLeftOut_ = first;
        leftOut_ += count;
    };
    for (Index previous = lastRow, bytes = 0;; bytes += std::ssize(line_.text)) {
        if (ahead_.empty() && !lines_.next(line_)) return false;
        if (!ahead_.empty()) line_ = std::move(ahead_.front()), ahead_.pop_front();
        requireShortGap(stream_->name(), lastRow, line_.number, bytes);
        if (line_.text.empty()) continue;
        if (columns() == 1) leaveOut(previous + 1, line_.number - previous - 1);
        previous = line_.number;

        split(line_.text, layout_.delimiter, cells_);
        if (columns() == 1 && line_.text == "\"\"") return true;  // pandas' missing value
        if (holdsRow()) return true;
        leaveOut(line_.number, 1);
    }
}

/// With the cells of a row, #1002 may be a name, and #YOK or #### what a spreadsheet has for a
/// value.
bool CsvReader::holdsRow() const {
    if (!isComment(cells_, options_.hashLines))
        return widthOf(cells_) > 0 && line_.text != layout_.headerLine.text;
    const std::string_view first = cells_[0].substr(1);
    if (options_.hashLines != HashLines::Auto || first.empty() || first[0] == ' ' ||
        widthOf(cells_) != columns())
        return false;
    const bool numbers = columns() == 1
                             ? rows_ > 0 && isWord(first)
                             : std::any_of(cells_.begin() + 1, cells_.end(),
                                           [](auto cell) { return asNumber(cell).has_value(); });
    if (!numbers || (numberFirst_ && (asNumber(first) || std::ranges::any_of(first, isLower))))
        return false;
    fail(stream_->name(), ", line ", line(), ": ", cited(line_.text),
         " may be a comment or a row; ",
         options_.columns > 0 ? "give --hash-lines comments or --hash-lines rows"
                              : "put a space after the # of a comment, and no # before a row");
}

bool CsvReader::next() {
    if (!nextLine()) {
        if (leftOut_ > 0)
            options_.note(stream_->name() + ": left out line " + std::to_string(firstLeftOut_) +
                          (leftOut_ > 1 ? " and " + std::to_string(leftOut_ - 1) + " more" : "") +
                          ", for being empty, a comment or the header again");
        leftOut_ = 0;
        return false;
    }
    ++rows_;
    if (std::ssize(cells_) > kMostColumns)
        fail(stream_->name(), ", line ", line(), ": more columns than the limit of ", kMostColumns);
    if (const Index width = widthOf(cells_); std::ssize(cells_) < columns() || width > columns())
        fail(stream_->name(), ", line ", line(), ": ", width, width == 1 ? " value" : " values",
             ", but ", header().empty() ? "other rows have " : "the header has ", columns(),
             adviceOnFirstRow());
    return true;
}

std::string_view CsvReader::word(Index column) const {
    if (cells_.at(column).empty()) reject(column, "the cell is empty");
    return cells_[column];
}

double CsvReader::number(Index column) {
    const std::string_view cell = cells_.at(column);
    const char *first = cell.data(), *last = first + cell.size();
    const auto isAll = [&](auto& value) {
        const auto [end, error] = std::from_chars(first, last, value);
        return error == std::errc() && end == last;
    };
    if (unsigned whole = 0; cell.size() <= 3 && isAll(whole)) return whole;  // such as a pixel
    if (double value = 0; layout_.decimalMark == '.' && isAll(value)) return value;
    return unusualNumber(column);
}

double CsvReader::unusualNumber(Index column) {
    const std::string_view cell = word(column);
    const std::optional<double> value = asNumber(cell, options_.decimalMark);
    if (!value) {
        const bool grouped = options_.columns > 0 && options_.decimalMark == 0 &&
                             (asNumber(cell, '.') || asNumber(cell, ','));
        reject(column, cited(cell) + " is not a plain number" +
                           (grouped ? "; to allow thousands separators, give --decimal point or "
                                      "--decimal comma"
                                    : adviceOnFirstRow()));
    }
    const std::size_t mark = cell.find_first_of(".,");
    if (options_.decimalMark == 0 && mark != std::string_view::npos &&
        cell[mark] != layout_.decimalMark)
        requireOneDecimalMark(column, cell[mark]);
    return *value;
}

/// Until a cell shows the mark, 1.234 is a fraction only if its mark is the usual one beside this
/// delimiter. Spreadsheets, which save tabs and semicolons, may group thousands all the same.
void CsvReader::requireOneDecimalMark(Index column, char mark) {
    const auto doubt = [&](const std::string& cause) {
        reject(column,
               cited(cells_[column]) + " is ambiguous, since " + cause +
                   (options_.columns > 0 ? "; give --decimal point or --decimal comma"
                                         : "; use one decimal mark, and no thousands separators"));
    };
    if (usedMark_ != 0 && usedMark_ != mark)
        doubt(std::string("other cells have '") + usedMark_ + "' as their decimal mark");
    usedMark_ = mark;
    const char delimiter = layout_.delimiter;
    if (!mayGroupThousands(cells_[column], mark))
        layout_.decimalMark = mark;
    else if (mark != (delimiter == ';' ? ',' : '.') ||
             ((delimiter == ';' || delimiter == '\t') && layout_.hasHundreds[column]))
        doubt(std::string("its ") + (mark == ',' ? "comma" : "point") + " may group thousands");
}

std::string CsvReader::adviceOnFirstRow() const {
    if (rows_ > 1 || options_.columns == 0) return "";
    return "; if this line is no row, give --skip-lines " + std::to_string(line());
}

void CsvReader::reject(Index column, const std::string& cause) const {
    constexpr std::size_t kMostNameBytes = 40;
    const bool named = column < std::ssize(header()) && !header()[column].empty() &&
                       header()[column].size() <= kMostNameBytes;
    fail(stream_->name(), ", line ", line(), ", column ",
         named ? withEscapes(header()[column]) : std::to_string(column + 1), ": ", cause);
}

}  // namespace tensorf::inline linked::detail
