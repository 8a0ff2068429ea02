// Tables in text files, as people and spreadsheets save them, one row at a time.
//
// io/csv_layout.h finds where the rows start. From there on, only blank rows and comments (#) are
// left out. Memory does not grow with the file, which may be a pipe, and may be gzipped.
#pragma once

#include "io/csv_cells.h"
#include "io/csv_layout.h"

namespace tensorf::inline linked::detail {

class CsvReader {
public:
    explicit CsvReader(const std::string& path, CsvOptions options = {})
        : CsvReader(std::make_shared<ByteStream>(path), std::move(options)) {}
    CsvReader(std::shared_ptr<ByteStream> stream, CsvOptions options);

    /// The columns' names; none if the file starts with its numbers.
    const std::vector<std::string>& header() const { return layout_.header; }
    Index headerLine() const { return layout_.headerLine; }
    Index columns() const { return layout_.columns; }

    /// Moves to the next row, or returns false at the end. Throws if the row is ragged.
    bool next();
    Index line() const { return line_.number; }

    /// A cell of the current row. Both throw if it is empty.
    std::string_view word(Index column) const;
    double number(Index column);

    /// Throws "PATH, line 12, column NAME: CAUSE" for the current row.
    [[noreturn]] void reject(Index column, const std::string& cause) const;

private:
    bool nextLine();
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
    Index rows_ = 0, leftOut_ = 0, firstLeftOut_ = 0;
};

}  // namespace tensorf::inline linked::detail
