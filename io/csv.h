// Tables in text files, as people and spreadsheets save them, one row at a time.
//
// The first lines show how a file is written: what divides its cells, whether 1,5 is a number,
// and where the titles end and the header stands. From the header on, only blank rows and
// comments (#) are left out. Memory does not grow with the file, which may be a pipe.
#pragma once

#include <deque>
#include <fstream>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

class CsvReader {
public:
    explicit CsvReader(const std::string& path);

    /// The columns' names; none if the file starts with its numbers.
    const std::vector<std::string>& header() const { return header_; }
    Index headerLine() const { return headerLine_; }
    Index columns() const { return columns_; }

    /// Moves to the next row, or returns false at the end. Throws if the row is ragged.
    bool next();

    /// A cell of the current row. Both throw if it is empty.
    const std::string& word(Index column) const;
    double number(Index column);

    /// Throws "PATH, line 12, column NAME: CAUSE" for the current row.
    [[noreturn]] void reject(Index column, const std::string& cause) const;

private:
    struct Line {
        Index number = 0;
        std::string text;  // in UTF-8
    };
    enum class Encoding { Bytes, Utf16Little, Utf16Big };

    int nextUnit();
    bool readLine(Line& line);
    void chooseDelimiter();
    void findHeader();
    void chooseDecimalMark();

    std::string path_;
    std::ifstream file_;
    Encoding encoding_ = Encoding::Bytes;
    Index linesRead_ = 0;
    bool afterReturn_ = false;  // the last character was a CR, so an LF ends no further line
    std::deque<Line> ahead_;    // the first lines, until they are used

    char delimiter_ = ',';
    char decimalMark_ = 0;  // 0: no cell has shown it yet
    std::vector<std::string> header_;
    Index headerLine_ = 0, columns_ = 0;

    Line line_;
    std::vector<std::string> cells_;
};

}  // namespace tensorf::inline linked::detail
