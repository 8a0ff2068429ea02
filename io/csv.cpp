// The functions of io/csv.h.
#include "io/csv.h"

#include <charconv>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

CsvReader::CsvReader(std::shared_ptr<ByteStream> stream, CsvOptions options)
    : stream_(std::move(stream)),
      options_(std::move(options)),
      lines_(*stream_),
      layout_(findLayout(lines_, stream_->name(), options_, ahead_)) {
    line_.number = ahead_.front().number - 1;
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
        if (widthOf(cells_) > 0 && !isComment(cells_)) return true;
        leaveOut(line_.number, 1);
    }
}

bool CsvReader::next() {
    if (!nextLine()) {
        if (leftOut_ > 0)
            options_.note(stream_->name() + ": left out line " + std::to_string(firstLeftOut_) +
                          (leftOut_ > 1 ? " and " + std::to_string(leftOut_ - 1) + " more" : "") +
                          ", for being empty or a comment");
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
    const std::string_view cell = word(column);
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
    const std::string_view cell = cells_[column];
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

void CsvReader::requireOneDecimalMark(Index column, char mark) {
    const std::string doubt = cited(cells_[column]) + " is ambiguous, since ";
    const char* advice = options_.columns > 0
                             ? "; give --decimal point or --decimal comma"
                             : "; use one decimal mark, and no thousands separators";
    if (layout_.decimalMark != 0)
        reject(column, doubt + "other cells have '" + layout_.decimalMark +
                           "' as their decimal mark" + advice);
    if (layout_.delimiter != ';' && mayGroupThousands(cells_[column]))
        reject(column, doubt + "its comma may group thousands" + advice);
    layout_.decimalMark = mark;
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
