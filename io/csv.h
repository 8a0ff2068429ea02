// Tables in text files, as people and spreadsheets save them, one row at a time.
//
// io/csv_layout.cpp finds where the rows start. From there on, only blank rows, comments (#) and
// copies of the header are left out. What has two readings is an error. Memory does not grow with
// the file, which may be a pipe, and may be gzipped.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/byte_stream.h"

struct UConverter;

namespace tensorf::inline linked::detail {

// ---- The lines of a text ----

struct Line {
    Index number = 0;  // from 1
    std::string text;  // in UTF-8, without its end
};

/// ICU reads a byte-order mark, and converts the text that follows. Other text stays as it is:
/// numbers are ASCII in UTF-8 and in Latin-1 alike.
class TextLines {
public:
    explicit TextLines(ByteStream& stream);

    /// Returns false at the end. A line ends at LF, CR or both, but not within a quoted cell.
    bool next(Line& line);

    bool isPaused() const { return at_ == text_.size() && stream_.isPaused(); }

private:
    std::string toUtf8(std::string_view piece);
    bool decodeMore();
    void skipSecondHalfOfLineEnd();

    ByteStream& stream_;
    const char* encoding_;
    std::shared_ptr<UConverter> from_, to_;  // null if there is nothing to convert
    std::string text_;                       // a piece of the file, used up to at_
    std::size_t at_ = 0;
    Index linesRead_ = 0;
    bool afterReturn_ = false;  // the last character was a CR, so an LF ends no further line
};

// ---- A line as cells, and a cell as a number or a word ----

using Cells = std::vector<std::string_view>;

constexpr std::string_view kDelimiters = "\t;|, ";  // of two that fit equally, the earlier wins
constexpr Index kMostColumns = 1 << 21;             // twice the widest model

/// The cells point into the line, and lack the spaces and the quotes around them. Quotes protect
/// delimiters. It stops once there are more than kMostColumns.
void split(std::string_view line, char delimiter, Cells& cells);

/// Up to the last cell that is not empty.
Index widthOf(const Cells& cells);

/// Given no decimal mark, either is one. Given '.' or ',', the other may group thousands.
/// True and False, as pandas and R write them, are 1 and 0.
std::optional<double> asNumber(std::string_view cell, char decimalMark = 0);

/// 1,234 is a thousand times more in English than in German. 0,234 and 1,23 leave no doubt.
bool mayGroupThousands(std::string_view number, char mark);

/// Whether a cell that is no number may be a name, and is not a damaged value, such as 1.2.3 or NA.
bool isWord(std::string_view cell);

/// What a line is that starts with # and no space, and has the cells of a row.
enum class HashLines { Auto, Comments, Rows };

/// A line that starts with #, but not with a spreadsheet's #N/A, which must not hide its row.
bool isComment(const Cells& cells, HashLines hashLines);

/// "Delay (ns)" and "delay_ns" are one name.
std::string simplified(std::string_view name);

bool namesIndex(std::string_view name);
bool namesLabel(std::string_view name);

/// For a message: escaped, in quotes, and only the start of a long line.
std::string cited(std::string_view text);

// ---- How a table is written, as its first lines show it ----

/// What the caller knows of a table.
struct CsvOptions {
    /// How many are expected, and how many of those are inputs, if that is known. Such a caller has
    /// the flags --skip-lines, --decimal and --hash-lines for the next three, and messages name
    /// them.
    Index columns = 0, inputs = 0;
    std::optional<Index> skipLines{};
    char decimalMark = 0;
    HashLines hashLines = HashLines::Auto;

    /// Is told of what is left out.
    std::function<void(const std::string&)> note = [](const std::string&) {};
};

struct CsvLayout {
    char delimiter = 0;
    char decimalMark = 0;  // 0: no cell has shown it yet
    Index columns = 0;
    std::vector<bool> hasHundreds;  // for each column: 980 makes 1.234 look like a thousand
    std::vector<std::string> header;
    Line headerLine;
};

/// Reads the first lines, and leaves those from the first row on in `ahead`.
CsvLayout findLayout(TextLines& lines, const std::string& name, const CsvOptions& options,
                     std::deque<Line>& ahead);

/// Throws once so many lines, or bytes, have held no row that the input may be endless.
void requireShortGap(const std::string& name, Index lastRow, Index line, Index bytes = 0);

// ---- The rows ----

class CsvReader {
public:
    explicit CsvReader(const std::string& path, CsvOptions options = {})
        : CsvReader(std::make_shared<ByteStream>(path), std::move(options)) {}
    CsvReader(std::shared_ptr<ByteStream> stream, CsvOptions options);

    /// The columns' names; none if the file starts with its numbers.
    const std::vector<std::string>& header() const { return layout_.header; }
    Index headerLine() const { return layout_.headerLine.number; }
    Index columns() const { return layout_.columns; }

    /// Says that no cell of the first column may be a name, so #7 there is a row commented out.
    void expectNumberFirst() { numberFirst_ = true; }

    /// Moves to the next row, or returns false at the end. Throws if the row is ragged.
    bool next();
    Index line() const { return line_.number; }

    /// A cell of the current row. The last two throw if it is empty.
    std::string_view cell(Index column) const { return cells_.at(column); }
    std::string_view word(Index column) const;
    double number(Index column);

    /// Throws "PATH, line 12, column NAME: CAUSE" for the current row.
    [[noreturn]] void reject(Index column, const std::string& cause) const;

private:
    bool nextLine();
    bool holdsRow() const;
    double unusualNumber(Index column);
    void requireOneDecimalMark(Index column, char mark);
    std::string adviceOnFirstRow() const;

    std::shared_ptr<ByteStream> stream_;
    CsvOptions options_;
    TextLines lines_;
    std::deque<Line> ahead_;  // the first lines, until they are used
    CsvLayout layout_;

    Line line_;
    Cells cells_;
    bool numberFirst_ = false;
    char usedMark_ = 0;  // the decimal mark of the cells so far
    Index rows_ = 0, leftOut_ = 0, firstLeftOut_ = 0;
};

}  // namespace tensorf::inline linked::detail
