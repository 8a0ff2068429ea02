// How a table is written, as its first lines show it. Four rules, in this order:
//   1. The delimiter is the one that yields the most numbers.
//   2. The rows start at the first line that is mostly numbers, unless that stands out as names.
//   3. The header is the last line of names above them, and what is above that is titles.
//   4. Any other line is a row: then it gets an error, and is not lost.
#include <cmath>
#include <map>

#include "io/csv.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostTitles = 200, kMostTitleBytes = 1 << 20;  // twice as much is read ahead
constexpr Index kMany = 8;  // so many numbers in order, or of one kind, are no accident

/// What a line's cells are. There is one letter in `kinds` for each, up to the last filled one:
///   i integer   f other number   w word   n name of an index or a label   _ empty   ? damage
struct Census {
    Line* line;
    std::string kinds{};
    std::vector<double> values{};  // of the numbers
    Index cells = 0, width = 0, numbers = 0, words = 0;
    bool comment = false, missing = false;

    Census(Line& source, char delimiter, const CsvOptions& options, std::size_t bytes = SIZE_MAX)
        : line(&source) {
        Cells parts;
        split(std::string_view(source.text).substr(0, bytes), delimiter, parts);
        cells = std::ssize(parts), width = widthOf(parts);
        comment = isComment(parts, options.hashLines);
        for (const std::string_view cell : std::span(parts).first(width)) {
            if (const std::optional<double> value = asNumber(cell, options.decimalMark)) {
                kinds += cell.find_first_not_of("-0123456789") == cell.npos ? 'i' : 'f';
                values.push_back(std::isnan(*value) ? 0 : *value), ++numbers;
            } else if (isWord(cell)) {
                kinds += namesIndex(cell) || namesLabel(cell) ? 'n' : 'w', ++words;
            } else {
                kinds += cell.empty() ? '_' : '?';
                missing |= cell == "NA" || cell.ends_with("N/A");
            }
        }
    }

    char kind(Index column) const { return column < width ? kinds[column] : '_'; }
    bool isNumber(Index column) const { return kind(column) == 'i' || kind(column) == 'f'; }
    bool has(char kind) const { return kinds.find(kind) != kinds.npos; }
    bool rises() const {
        return std::ranges::adjacent_find(values, std::greater_equal()) == values.end();
    }
    bool falls() const {
        return std::ranges::adjacent_find(values, std::less_equal()) == values.end();
    }

    /// 3 for the numbers 3,4,5, in any order; -1 if they are no such run.
    double countsFrom() const {
        std::vector<double> sorted = values;
        std::ranges::sort(sorted);
        const auto gap = [](double a, double b) { return b != a + 1; };
        const bool run = std::ranges::adjacent_find(sorted, gap) == sorted.end();
        return run && numbers > 0 && !has('f') ? sorted[0] : -1;
    }
};

// ---- A first line of numbers: a row, or names such as pandas' 0,1,2 and years ----

enum class Finding { Row, Header, Doubt };
using Below = std::vector<const Census*>;

/// For a line of numbers alone. Names are in order, and are unlike the numbers below them.
Finding compareWithRows(const Census& line, const Below& rows) {
    const Index n = line.numbers;
    const double from = line.countsFrom();
    const auto inOrder = [](const Census& one) { return one.rises() || one.falls(); };
    const bool nextCounts = n > 1 && rows[0]->countsFrom() >= 0;
    if (!inOrder(line) && (n < kMany || from < 0 || nextCounts)) return Finding::Row;

    Index count = 0, decimalColumns = 0;
    double least = INFINITY, most = 0;
    for (const Census* row : rows)
        for (const double value : row->values)
            ++count, least = std::min(least, std::abs(value)),
                     most = std::max(most, std::abs(value));
    for (Index column = 0; column < line.width; ++column)
        decimalColumns += line.kind(column) == 'i' && std::ranges::all_of(rows, [&](auto row) {
                              return row->kind(column) == 'f';
                          });
    const auto [low, high] = std::ranges::minmax(line.values);
    const bool aboveDecimals = decimalColumns == n, many = count > kMany;
    const bool large = low >= 100 && low > 10 * most;
    const auto doubtIf = [](bool unlike) { return unlike ? Finding::Doubt : Finding::Row; };

    if (from == 0 && (line.rises() || n >= kMany)) {
        if (n >= kMany ? !nextCounts : n > 2 && aboveDecimals && many) return Finding::Header;
        const bool goesOn = n > 1 ? nextCounts  // or 0 above 10 and 20
                                  : rows.size() > 1 && rows[1]->values[0] == 2 * rows[0]->values[0];
        return doubtIf(n > 2 || decimalColumns > 0 || (least > 9 && !goesOn));
    }
    if (n == 1) return doubtIf(large && (many || (aboveDecimals && count > 1)));
    if (n >= kMany && !inOrder(*rows[0])) return Finding::Doubt;
    if (from >= 1000 && rows[0]->countsFrom() < 1000) return Finding::Doubt;  // years
    if (from > 0 && n > 2 && (aboveDecimals || (many && most > 10 * high))) return Finding::Doubt;
    return doubtIf(aboveDecimals + many + large >= 2);
}

/// A word above a column of numbers, or an empty corner, gives a header away: label,0,1,2.
Finding judge(const Census& line, const Below& rows, Index inputs) {
    if (line.numbers == 0 || line.has('?')) return Finding::Row;
    const bool corner = line.kind(0) == '_' && (rows.empty() || rows[0]->kind(0) != '_');
    bool word = false;
    for (Index column = 0; column < line.width && !rows.empty(); ++column)
        word |= line.kind(column) == 'w' &&
                std::ranges::all_of(rows, [&](auto row) { return row->isNumber(column); });
    if (!corner && !word && !line.has('n'))
        return rows.empty() ? Finding::Row : compareWithRows(line, rows);

    const double from = line.countsFrom();
    if ((from == 0 && corner) || (from >= 0 && line.numbers >= kMany)) return Finding::Header;
    if (line.numbers < inputs) return Finding::Row;
    const bool ordered = line.numbers > 2 ? line.rises() : from > 0;
    return from == 0 || (ordered && !word) ? Finding::Header : Finding::Doubt;
}

// ---- The first lines ----

class Survey {
public:
    Survey(TextLines& text, const std::string& name, const CsvOptions& options,
           std::deque<Line>& ahead)
        : name_(name), options_(options), ahead_(ahead) {
        readAhead(text);
        if (layout.delimiter == 0) chooseDelimiter();
        findWidth();
        const Index start = findRows();
        findDecimalMark(start);
        if (start > 0)
            options.note(name + ": the rows start at line " + std::to_string(ahead[start].number) +
                         ", below " + cited(ahead[start - 1].text));
        ahead.erase(ahead.begin(), ahead.begin() + start);
    }

    CsvLayout layout;

private:
    /// From a pipe that pauses, only up to a row, which then can be answered.
    void readAhead(TextLines& text) {
        const Index skip = options_.skipLines.value_or(0);
        Index bytes = 0, counted = 0;
        for (Line line; counted < 2 * kMostTitles;) {
            if (bytes > 2 * kMostTitleBytes && ahead_.size() >= 4) return;
            if (counted > 0 && text.isPaused() && isSurelyRow(ahead_.back())) return;
            if ((ended_ = !text.next(line))) return;
            requireShortGap(name_, ahead_.empty() ? skip : ahead_.back().number, line.number);
            const std::string_view bare = std::string_view(line.text).substr(line.text[0] == '"');
            if (line.number == 1 && bare.starts_with("sep=") && bare.size() > 4 &&
                bare.size() < 7) {
                layout.delimiter = bare[4];  // as Excel has it
            } else if (line.number <= skip) {
                if (skip - line.number < 4 && !line.text.empty()) skipped_.push_back(line);
            } else if (!line.text.empty()) {
                bytes += std::ssize(line.text), counted += !line.text.starts_with('#');
                ahead_.push_back(line);
            }
        }
    }

    bool isSurelyRow(Line& source) const {
        return options_.columns > 0 && std::ranges::any_of(kDelimiters, [&](char delimiter) {
                   const Census line(source, delimiter, options_);
                   const double from = options_.skipLines ? -1 : line.countsFrom();
                   const bool mayBeNames = from == 0 ? line.width > 2 || line.numbers < line.width
                                                     : from >= 1000 && line.numbers > 1;
                   return !line.comment && !mayBeNames && line.numbers >= options_.columns &&
                          line.words < line.numbers;
               });
    }

    void chooseDelimiter() {
        constexpr std::size_t kEnoughBytes = 1 << 12;
        std::pair<Index, Index> most{-1, -1};  // the first leaves out the numbers in titles
        for (const char delimiter : kDelimiters) {
            std::pair<Index, Index> found;
            for (Line& source : ahead_)
                if (const Census line(source, delimiter, options_, kEnoughBytes); !line.comment)
                    found.first += line.numbers > line.words ? line.numbers : 0,
                        found.second += line.numbers;
            if (found > most) most = found, layout.delimiter = delimiter;
        }
        // A table that starts in column B has ,26 for 26, and not for 0.26.
        const auto startsEmpty = [](const Line& line) { return line.text.starts_with(','); };
        if (layout.delimiter == '\t' && std::ranges::all_of(ahead_, startsEmpty))
            layout.delimiter = ',';
        if (layout.delimiter == ',' && options_.columns == 1 && isOneColumn())
            layout.delimiter = '\t';
    }

    /// A single column of 1,5 has no semicolon to tell it from two columns.
    bool isOneColumn() const {
        std::vector<const Line*> rows;
        Index names = 0;
        for (Line& line : ahead_) {
            const Census whole(line, '\t', options_), parts(line, ',', options_);
            if (parts.comment) continue;
            if (whole.numbers == 1 && !parts.has('_') && parts.width == parts.cells)
                rows.push_back(&line);
            else if (parts.numbers > 1)
                return false;
            else if (rows.empty() && parts.width > 0)
                names = parts.width;
        }
        if (names > 1 || rows.empty()) return false;
        if (options_.decimalMark == 0 && rows.size() > 2 &&
            (areNumbered(rows, 0, ',') || (names == 0 && areNumbered(rows, 1, ','))))
            fail(name_, ": its commas may be decimal marks, or follow an index; give --decimal ",
                 "comma, or --skip-columns 1");
        return true;
    }

    static bool areNumbered(const std::vector<const Line*>& rows, Index from, char delimiter) {
        return std::ranges::all_of(rows, [&](const Line* row) {
            return row->text.starts_with(std::to_string(from++) + delimiter);
        });
    }

    /// That of most lines with numbers. A lone number is rather a title's than a wide table's.
    void findWidth() {
        std::map<Index, std::pair<Index, Index>> widths;  // lines and numbers
        for (Line& source : ahead_) {
            const Census& line = lines_.emplace_back(source, layout.delimiter, options_);
            if (line.cells > kMostColumns)
                fail(name_, ", line ", source.number, ": more columns than the limit of ",
                     kMostColumns);
            if (!line.comment && line.numbers > 0)
                ++widths[line.width].first, widths[line.width].second += line.numbers;
        }
        if (widths.empty()) rejectStart(!ended_);
        const auto usual = std::ranges::max_element(widths, {}, [&](const auto& entry) {
            const auto [lines, numbers] = entry.second;
            return std::tuple(lines * (numbers / lines > 1 || options_.columns < 2), lines,
                              entry.first == options_.columns);
        });
        const auto [lines, numbers] = usual->second;
        layout.columns = usual->first, numbers_ = (numbers + lines - 1) / lines;
    }

    [[noreturn]] void rejectStart(bool pastLimit) const {
        const bool hashes = std::ranges::any_of(ahead_, [](const Line& line) {
            return line.text.starts_with('#') && !line.text.starts_with("# ");
        });
        if (pastLimit)
            fail(name_, ": found no rows of numbers within the limit of ", kMostTitles,
                 " titles, or 1 MiB of titles and comments",
                 options_.columns > 0 ? "; --skip-lines N leaves out any number of lines" : "");
        fail(name_, ": found no rows of numbers",
             hashes && options_.columns > 0 && options_.hashLines == HashLines::Auto
                 ? "; if the lines that start with # are rows, give --hash-lines rows"
                 : "");
    }

    /// Takes the header, and returns where in `ahead` the rows start.
    Index findRows() {
        const Index count = std::ssize(lines_);
        Index first = 0, header = -1;
        for (; first < count && !startsRows(lines_[first]); ++first)
            if (isNames(first) && (header < 0 || replacesHeader(first, header))) header = first;
        const bool named = header >= 0 && !lines_[header].comment;
        Index start = header + 1;  // comments below the last title are left to the reader
        for (Index i = start; !named && i < first && (lines_[i].comment || isTitle(lines_[i])); ++i)
            if (!lines_[i].comment) start = i + 1;
        const bool onlyComments = std::all_of(lines_.begin() + start, lines_.begin() + first,
                                              [](const Census& line) { return line.comment; });
        const bool open = !named || lines_[header].width != layout.columns || hasGapBelow(header);
        if (open && onlyComments && first < count && isHeaderOfNumbers(first))
            header = first, start = first + 1;

        Index titles = 0, bytes = 0;
        for (Index i = 0; i < (onlyComments ? first : start); ++i)
            if (i != header) titles += !lines_[i].comment, bytes += std::ssize(ahead_[i].text);
        if (titles > kMostTitles || bytes > kMostTitleBytes) rejectStart(true);
        if (start == count) rejectStart(false);
        if (header >= 0) takeHeader(lines_[header], start);
        if (header < 0) recallSkippedHeader(start);
        return start;
    }

    bool startsRows(const Census& line) const {
        if (line.comment) return false;
        if (line.width == layout.columns && line.words == 0) return true;
        return 2 * line.numbers > numbers_ - (line.has('n') && line.countsFrom() == 0) &&
               (line.words == 0 || line.width == layout.columns);
    }

    /// Where the rows have words too, a line with all their numbers is one: New York 1 2.
    bool isTitle(const Census& line) const {
        if (line.numbers == 0)
            return line.width == 0 ||
                   (line.words > 0 && (!line.has('?') || line.width != layout.columns));
        return line.words >= line.numbers && line.cells != layout.columns &&
               (!line.isNumber(0) || layout.delimiter == ' ') &&
               (line.numbers < numbers_ || numbers_ == layout.columns);
    }

    /// Words of another width than the rows are a title, if the rows are what the caller wants.
    bool isNames(Index i) const {
        const Census& line = lines_[i];
        if (line.numbers > 0 || line.words == 0 || (line.missing && line.words == 1)) return false;
        if (line.comment) return line.width - (line.kind(0) == '?') <= layout.columns;
        return line.width == layout.columns || lacksNameOfIndex(line, i + 1) ||
               (2 * line.words > numbers_ && layout.columns != options_.columns);
    }

    /// NumPy writes its header as a comment, but a comment below a real header is only that.
    /// A second full line of words may be units, or a row that is all damage; but a title too can
    /// happen to have one or two cells, and it shows by its spaces or by a gap below it.
    bool replacesHeader(Index later, Index header) const {
        if (lines_[header].comment || lines_[later].comment) return lines_[header].comment;
        if (options_.columns == 0 || lines_[header].width != layout.columns) return true;
        if (layout.columns > 2 && layout.delimiter != ' ') return false;
        return ahead_[header].text.find(' ') != std::string::npos || later > header + 1 ||
               hasGapBelow(header);
    }

    bool hasGapBelow(Index i) const {
        return i + 1 < std::ssize(lines_) &&
               (ahead_[i].number + 1 < ahead_[i + 1].number || lines_[i + 1].width == 0);
    }

    /// The lines with numbers from `start` on, but for copies of `line`, as joined files have them.
    Below rowsBelow(const Census& line, Index start) const {
        Below rows;
        for (const Census& row : std::span(lines_).subspan(start))
            if (!row.comment && row.numbers > 0 && row.line->text != line.line->text)
                rows.push_back(&row);
        return rows;
    }

    /// --skip-lines says that the next line is a row, unless it is surely the first header.
    bool isHeaderOfNumbers(Index i) {
        const Census& line = lines_[i];
        if (options_.columns == 0 || line.width != layout.columns) return false;
        const Finding finding = judge(line, rowsBelow(line, i + 1), options_.inputs);
        if (finding == Finding::Doubt && !options_.skipLines)
            fail(name_, ", line ", ahead_[i].number, ": ", cited(ahead_[i].text),
                 " may be a row or a header; give --skip-lines ", ahead_[i].number - 1,
                 " to keep it, or --skip-lines ", ahead_[i].number, " to leave it out");
        const bool belowTitle =
            !skipped_.empty() &&
            Census(skipped_.back(), layout.delimiter, options_).width != line.width;
        return finding == Finding::Header &&
               (!options_.skipLines || line.numbers < line.width || belowTitle);
    }

    /// R's write.table gives the index not even an empty name, and pandas may do the same.
    /// That column is in quotes, or counts the rows.
    bool lacksNameOfIndex(const Census& names, Index start) const {
        std::vector<const Line*> rows;
        for (const Census* row : rowsBelow(names, start)) rows.push_back(row->line);
        if (names.comment || names.width + 1 != layout.columns || rows.empty()) return false;
        const std::string &header = names.line->text, &first = rows[0]->text;
        const bool quoted = first.starts_with('"') && !first.ends_with('"');
        const bool numbered = areNumbered(rows, first.starts_with('1'), layout.delimiter);
        if (layout.columns != options_.inputs)
            return quoted || (numbered && (rows.size() > 2 || first.starts_with('1') ||
                                           header.starts_with(' ')));  // pandas indents it

        // The rows fit the model as they are, so this is a title unless an input is missing.
        if (quoted && header.starts_with('"')) return true;
        if (numbered && rows.size() > 2 && rows[0]->number == names.line->number + 1 &&
            (layout.delimiter == ' ' || header.find(' ') == header.npos))
            fail(name_, ", line ", names.line->number, ": ", cited(header), " may be a title, or ",
                 "the names beside an index, and then an input is missing; if it is a title, give ",
                 "--skip-lines ", names.line->number);
        return false;
    }

    void takeHeader(const Census& line, Index start) {
        Cells names;
        split(std::string_view(line.line->text).substr(line.line->text.starts_with('#')),
              layout.delimiter, names);
        names.resize(widthOf(names));
        if (lacksNameOfIndex(line, start)) names.insert(names.begin(), "");
        if (line.comment && std::ssize(names) != layout.columns) return;
        layout.header.assign(names.begin(), names.end());
        layout.headerLine = *line.line, layout.columns = std::ssize(names);
    }

    /// Leaving out the units, or a damaged row, must not cost the names above them. And a header of
    /// numbers that is left out must not come back as a row where two files were joined.
    void recallSkippedHeader(Index start) {
        for (Line& source : skipped_) {
            const Census line(source, layout.delimiter, options_);
            if (line.comment || line.width != layout.columns) continue;
            const Below rows = rowsBelow(line, start);
            if (&source != &skipped_.back() && line.numbers == 0 && line.words > 0)
                return takeHeader(line, start);
            if (line.numbers > 2 && !line.has('f') && !rows.empty() && rows[0]->has('f') &&
                judge(line, rows, options_.inputs) != Finding::Row)
                layout.headerLine = source;
        }
    }

    /// By the first number that leaves no doubt.
    void findDecimalMark(Index start) {
        layout.decimalMark = options_.decimalMark;
        layout.hasHundreds.resize(layout.columns);
        Cells cells;
        for (const Census& line : std::span(lines_).subspan(start)) {
            if (line.comment || layout.decimalMark != 0) continue;
            split(line.line->text, layout.delimiter, cells);
            for (Index i = 0; i < std::min(line.width, layout.columns); ++i) {
                const std::size_t mark = cells[i].find_first_of(".,");
                if (line.kind(i) == 'i' && cells[i].size() == 3u + cells[i].starts_with('-'))
                    layout.hasHundreds[i] = true;
                if (line.kind(i) == 'f' && mark != cells[i].npos && layout.decimalMark == 0 &&
                    !mayGroupThousands(cells[i], cells[i][mark]))
                    layout.decimalMark = cells[i][mark];
            }
        }
    }

    const std::string& name_;
    const CsvOptions& options_;
    std::deque<Line>& ahead_;
    std::vector<Line> skipped_;  // the last few that --skip-lines left out
    std::vector<Census> lines_;  // one for each of ahead_
    bool ended_ = false;         // ahead_ is the whole file
    Index numbers_ = 0;          // in a usual row
};

}  // namespace

CsvLayout findLayout(TextLines& lines, const std::string& name, const CsvOptions& options,
                     std::deque<Line>& ahead) {
    return Survey(lines, name, options, ahead).layout;
}

void requireShortGap(const std::string& name, Index lastRow, Index line, Index bytes) {
    constexpr Index kMostLines = 1'000'000, kMostBytes = 32 << 20;
    if (line - lastRow > kMostLines || bytes > kMostBytes)
        fail(name, ", line ", line, ": more lines without a row than the limit of ", kMostLines,
             ", or 32 MiB");
}

}  // namespace tensorf::inline linked::detail
