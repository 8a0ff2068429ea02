// How a table is written: what divides its cells, whether 1,5 is a number, and where the titles end
// and the header stands. In doubt a line is a row: then it gets an error, and is not lost.
#include <map>

#include "io/csv.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kLinesAhead = 200, kBytesAhead = 1 << 20;
constexpr Index kLongCount = 8;  // 0,1,2,...,7 is no accident

/// What a line's cells are.
struct Census {
    Index cells = 0, width = 0, filled = 0, numbers = 0, words = 0;
    Index fractions = 0;    // numbers that are not written as integers
    Index countsFrom = -1;  // 3 for the numbers 3,4,5; -1 if they do not count up
    bool comment = false, startsEmpty = false;
};

Census censusOf(std::string_view line, char delimiter, char decimalMark) {
    Cells cells;
    split(line, delimiter, cells);
    Census census{.cells = std::ssize(cells),
                  .width = widthOf(cells),
                  .comment = isComment(cells),
                  .startsEmpty = cells[0].empty()};
    for (const std::string_view cell : cells) {
        if (cell.empty()) continue;
        ++census.filled;
        const std::optional<double> value = asNumber(cell, decimalMark);
        if (!value) {
            census.words += isWord(cell);
            continue;
        }
        const bool whole = cell.find_first_not_of("-0123456789") == std::string_view::npos;
        census.fractions += !whole;
        if (census.numbers == 0 && *value >= 0 && *value <= kMostColumns)
            census.countsFrom = Index(*value);
        if (!whole || *value != double(census.countsFrom + census.numbers)) census.countsFrom = -1;
        ++census.numbers;
    }
    return census;
}

class Guesser {
public:
    Guesser(const std::string& name, const CsvOptions& options, std::deque<Line>& ahead)
        : name_(name), options_(options), ahead_(ahead) {}

    CsvLayout guess(TextLines& lines) {
        readAhead(lines);
        if (layout_.delimiter == 0) chooseDelimiter();
        takeCensus();
        const Index start = findFirstRow();
        if (start > 0)
            options_.note(name_ + ": the rows start at line " +
                          std::to_string(ahead_[start].number) + ", below " +
                          cited(ahead_[start - 1].text));
        ahead_.erase(ahead_.begin(), ahead_.begin() + start);
        layout_.decimalMark = options_.decimalMark;
        if (layout_.decimalMark == 0) chooseDecimalMark();
        return layout_;
    }

private:
    /// Enough of them; from a pipe that pauses, only up to a row, which then can be answered.
    void readAhead(TextLines& lines) {
        Index bytes = 0, counted = 0;
        for (Line line; counted < kLinesAhead && (bytes < kBytesAhead || ahead_.size() < 4);) {
            if (counted > 0 && lines.isPaused() && mayBeRow(ahead_.back().text)) return;
            if ((ended_ = !lines.next(line))) return;
            const Index skipped = options_.skipLines.value_or(0);
            requireShortGap(name_, ahead_.empty() ? skipped : ahead_.back().number, line.number);
            if (line.number == 1 && takeExcelsDelimiter(line.text)) continue;
            if (line.number <= skipped || line.text.empty()) continue;
            bytes += std::ssize(line.text), counted += !line.text.starts_with('#');
            ahead_.push_back(line);
        }
    }

    bool takeExcelsDelimiter(std::string_view line) {
        if (line.starts_with('"')) line.remove_prefix(1);
        if (!line.starts_with("sep=") || line.size() < 5 || line.size() > 6) return false;
        layout_.delimiter = line[4];
        return true;
    }

    bool mayBeRow(const std::string& line) const {
        return options_.columns > 0 && std::ranges::any_of(kDelimiters, [&](char delimiter) {
                   const Census census = censusOf(line, delimiter, options_.decimalMark);
                   const bool mayBeHeader = census.countsFrom == 0 && !options_.skipLines &&
                                            (census.numbers > 2 || census.filled < census.width);
                   return !census.comment && !mayBeHeader && census.numbers >= options_.columns &&
                          census.words < census.numbers;
               });
    }

    /// The one that yields the most numbers.
    void chooseDelimiter() {
        constexpr std::size_t kEnoughBytes = 1 << 14;
        Index most = -1;
        for (const char delimiter : kDelimiters) {
            Index numbers = 0;
            for (const Line& line : ahead_) {
                const std::string_view start = std::string_view(line.text).substr(0, kEnoughBytes);
                if (!start.starts_with('#'))
                    numbers += censusOf(start, delimiter, options_.decimalMark).numbers;
            }
            if (numbers > most) most = numbers, layout_.delimiter = delimiter;
        }
        // A table that starts in column B has ,26 for 26, and not for 0.26.
        const auto startsEmpty = [](const Line& line) { return line.text.starts_with(','); };
        if (layout_.delimiter == '\t' && std::ranges::all_of(ahead_, startsEmpty))
            layout_.delimiter = ',';
        if (layout_.delimiter == ',' && isOneColumn()) {
            layout_.delimiter = '\t';
            if (options_.decimalMark == 0)
                options_.note(name_ + ": read as one column, in which a comma is a decimal mark");
        }
    }

    /// A single column of 1,5 has no semicolon to tell it from two columns.
    bool isOneColumn() const {
        if (options_.columns != 1) return false;
        Index rows = 0, indexed = 0;
        bool twoNames = false;
        for (const Line& line : ahead_) {
            if (line.text.starts_with('#')) continue;
            const Census whole = censusOf(line.text, '\t', options_.decimalMark),
                         parts = censusOf(line.text, ',', options_.decimalMark);
            if (whole.numbers == 1 && parts.filled == parts.cells)
                indexed += line.text.starts_with(std::to_string(rows++) + ',');
            else if (parts.numbers > 1)
                return false;
            else if (rows == 0 && parts.width > 0)
                twoNames = parts.width > 1;
        }
        if (rows > 2 && indexed == rows && !twoNames && options_.decimalMark == 0)
            fail(name_, ": its commas may be decimal marks, or follow an index; give --decimal ",
                 "comma, or --skip-columns 1");
        return rows > 0 && !twoNames;
    }

    void takeCensus() {
        std::vector<Index> counts;
        std::map<Index, Index> widths;
        for (const Line& line : ahead_) {
            const Census census = censusOf(line.text, layout_.delimiter, options_.decimalMark);
            if (census.cells > kMostColumns)
                fail(name_, ", line ", line.number, ": more columns than the limit of ",
                     kMostColumns);
            lines_.push_back(census);
            if (census.comment || census.numbers == 0) continue;
            counts.push_back(census.numbers);
            ++widths[census.width];
        }
        if (counts.empty()) fail(name_, ": found no rows of numbers");
        std::sort(counts.begin(), counts.end());
        usualNumbers_ = counts[counts.size() / 2];
        const auto rank = [&](const auto& width) {
            return std::pair(width.second, width.first == options_.columns);
        };
        layout_.columns = std::ranges::max_element(widths, {}, rank)->first;
    }

    /// The header is the last line of names above the numbers, and what is above that is titles.
    Index findFirstRow() {
        const Index count = std::ssize(lines_);
        Index first = 0, header = -1;
        for (; first < count; ++first) {
            const Census& line = lines_[first];
            if (header < 0 &&
                (isNamedCount(first) || (isMostlyNumbers(line) && isBareCount(first))))
                return startBelowCount(first);
            if (isMostlyNumbers(line)) break;
            if (isNames(line) && (header < 0 || replacesHeader(first, header))) header = first;
        }
        Index start = header + 1;
        while (start < std::min(first, count - 1) && isTitle(lines_[start]) &&
               (header < 0 || lines_[header].comment))
            ++start;
        if (start == count) fail(name_, ": found no rows of numbers");
        if (header >= 0) takeHeader(header, start);
        return start;
    }

    /// Nothing that may be a row is to hide above a header of numbers.
    Index startBelowCount(Index header) {
        for (Index i = 0; i < header; ++i)
            if (!isTitle(lines_[i])) return i;
        if (header + 1 == std::ssize(lines_)) fail(name_, ": found no rows below the header");
        takeHeader(header, header + 1);
        return header + 1;
    }

    bool isMostlyNumbers(const Census& line) const {
        return !line.comment && 2 * line.numbers > usualNumbers_ &&
               (line.words == 0 || line.width == layout_.columns);
    }

    bool isTitle(const Census& line) const {
        if (line.comment || line.filled == 0) return true;
        return line.words > 0 && line.words >= line.numbers &&
               (line.numbers == 0 ? line.words == line.filled || line.width != layout_.columns
                                  : line.cells != layout_.columns);
    }

    bool isNames(const Census& line) const {
        if (line.numbers > 0 || line.words == 0) return false;
        if (2 * line.filled <= usualNumbers_ && line.width != layout_.columns) return false;
        return line.comment || line.width == layout_.columns || layout_.columns != options_.columns;
    }

    /// NumPy writes its header as a comment, but a comment below a real header is only that.
    /// A second full line of words may be units, or a row that is all damage; but a title too can
    /// happen to have one or two cells, and it shows by its spaces or by a gap below it.
    bool replacesHeader(Index later, Index header) const {
        if (lines_[header].comment) return true;
        if (lines_[later].comment) return false;
        if (options_.columns == 0 || lines_[header].filled != layout_.columns) return true;
        if (layout_.columns > 2 && layout_.delimiter != ' ') return false;
        return ahead_[header].text.find(' ') != std::string::npos ||
               ahead_[header].number + 1 < ahead_[later].number;
    }

    /// pandas names columns 0,1,2,..., and beside them stands the index's name, or the label's.
    /// Other counts, such as years, must stand beside the empty name of an index.
    bool isNamedCount(Index i) const {
        const Census& line = lines_[i];
        const bool besideIndex = line.startsEmpty && line.numbers == options_.columns &&
                                 i + 1 < std::ssize(lines_) && !lines_[i + 1].startsEmpty;
        if (line.countsFrom < 0 || (line.countsFrom > 0 && !besideIndex) || line.comment ||
            line.numbers == line.width || line.width != layout_.columns ||
            line.numbers + line.words < line.filled || line.width - line.filled > 1 ||
            options_.columns == 0)
            return false;
        return line.numbers == options_.columns || line.numbers >= kLongCount ||
               (line.words == 0 && line.startsEmpty);
    }

    /// With nothing beside them, only the rows below can show that 0,1,2 are names.
    bool isBareCount(Index i) const {
        const Census& line = lines_[i];
        if (line.fractions > 0 || line.numbers != layout_.columns || line.numbers != line.width ||
            options_.columns == 0 || options_.skipLines)
            return false;

        Index numbers = 0, fractions = 0;
        for (const Census& row : std::span(lines_).subspan(i + 1))
            numbers += row.numbers, fractions += row.fractions;
        const bool unlikeRows = numbers > 0 && fractions == numbers;
        const bool goesOn = numbers > 0 && lines_[i + 1].countsFrom >= 0;
        const bool countsAlone = line.countsFrom >= 0 && numbers > 0 && !goesOn;
        const bool standsOut = unlikeRows && numbers > kLongCount;
        const bool fromZero = line.countsFrom == 0;  // years, or 1,2,3, get no more than a warning
        if (!fromZero && !standsOut && !(countsAlone && line.numbers > 2)) return false;
        if (fromZero && line.numbers >= kLongCount && countsAlone) return true;
        if (fromZero && line.numbers > 2 && standsOut) return true;

        const std::string number = std::to_string(ahead_[i].number);
        const std::string doubt = name_ + ", line " + number + ": " + cited(ahead_[i].text);
        if (fromZero &&
            (numbers == 0 ? !ended_ && line.numbers > 2 : line.numbers > 2 || unlikeRows))
            fail(doubt, " may be a row or pandas' header; give --skip-lines ", ahead_[i].number - 1,
                 " to keep it, or --skip-lines ", number, " to leave it out");
        options_.note(doubt + " is read as a row; if it is a header, give --skip-lines " + number);
        return false;
    }

    /// Whether the first column is in quotes, as R's row names are, or counts the rows.
    bool startsWithIndex(Index header, Index firstRow) const {
        const std::string& text = ahead_[firstRow].text;
        if (text.starts_with('"') && !text.ends_with('"')) return true;
        Index expected = text.starts_with('1') ? 1 : 0;
        for (Index i = firstRow; i < std::ssize(lines_); ++i)
            if (lines_[i].numbers > 0 && !lines_[i].comment &&
                !ahead_[i].text.starts_with(std::to_string(expected++) + layout_.delimiter))
                return false;
        return expected > 2 || ahead_[header].text.starts_with(' ');  // pandas indents it
    }

    void takeHeader(Index header, Index firstRow) {
        std::string_view text = ahead_[header].text;
        if (text.starts_with('#')) text.remove_prefix(1);
        Cells names;
        split(text, layout_.delimiter, names);
        names.resize(widthOf(names));
        // R's write.table gives the index not even an empty name, and pandas may do the same.
        if (std::ssize(names) + 1 == layout_.columns && !lines_[header].comment &&
            startsWithIndex(header, firstRow))
            names.insert(names.begin(), "");
        if (lines_[header].comment && std::ssize(names) != layout_.columns) return;
        layout_.header.assign(names.begin(), names.end());
        layout_.headerLine = ahead_[header].number;
        layout_.columns = std::ssize(names);
    }

    /// Semicolons are there because commas are decimal. Otherwise a number must leave no doubt.
    void chooseDecimalMark() {
        Cells cells;
        std::string doubtful;  // the first cell whose mark may group thousands
        for (const Line& line : ahead_) {
            split(line.text, layout_.delimiter, cells);
            if (isComment(cells)) continue;
            for (const std::string_view cell : cells) {
                const std::size_t mark = cell.find_first_of(".,");
                if (mark == std::string_view::npos || !asNumber(cell)) continue;
                if (layout_.delimiter != ';' && mayGroupThousands(cell)) continue;
                if (layout_.decimalMark == 0) layout_.decimalMark = cell[mark];
                if (layout_.delimiter != ';' || !mayGroupThousands(cell, cell[mark])) return;
                if (doubtful.empty()) doubtful = cell;
            }
        }
        if (!doubtful.empty())
            options_.note(name_ + ": " + cited(doubtful) + " is read with a decimal mark; if it " +
                          "groups thousands, give --decimal " +
                          (layout_.decimalMark == '.' ? "comma" : "point"));
    }

    const std::string& name_;
    const CsvOptions& options_;
    std::deque<Line>& ahead_;
    bool ended_ = false;         // ahead_ is the whole file
    std::vector<Census> lines_;  // one for each of ahead_
    Index usualNumbers_ = 0;
    CsvLayout layout_;
};

}  // namespace

CsvLayout findLayout(TextLines& lines, const std::string& name, const CsvOptions& options,
                     std::deque<Line>& ahead) {
    return Guesser(name, options, ahead).guess(lines);
}

void requireShortGap(const std::string& name, Index lastRow, Index line, Index bytes) {
    constexpr Index kMostLines = 1'000'000, kMostBytes = 32 << 20;
    if (line - lastRow > kMostLines || bytes > kMostBytes)
        fail(name, ", line ", line, ": more lines without a row than the limit of ", kMostLines,
             ", or 32 MiB");
}

}  // namespace tensorf::inline linked::detail
