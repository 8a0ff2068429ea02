// The generated tables of docs/lessons/, and their places in a page.
#include "commands/bench_lessons.h"
#include "commands/terminal.h"
#include "io/file.h"

namespace tensorf::inline linked::detail {

namespace {

using Row = std::vector<std::string>;

std::string lineOf(const Row& cells) {
    std::string line = "|";
    for (const std::string& cell : cells) line += " " + cell + " |";
    return line + "\n";
}

/// The columns for a step and its kernel, and then these, which hold numbers.
std::string headingOf(Row columns) {
    std::string rule = "|---|---|";
    for (std::size_t i = 0; i < columns.size(); ++i) rule += "---:|";
    columns.insert(columns.begin(), {"step", "kernel"});
    return lineOf(columns) + rule + "\n";
}

std::string rowOf(const Rung& rung, Row cells) {
    const std::string link = "[" + rung.title + "](../../" + rung.file + ")";
    cells.insert(cells.begin(),
                 {rung.file.empty() ? rung.title : link, "`" + rung.kernel->name + "`"});
    return lineOf(cells);
}

/// 1,234,567
std::string whole(Index count) {
    std::string digits = std::to_string(count);
    for (Index at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
    return digits;
}

std::vector<RungTime> everyone(const Climb& climb) {
    std::vector<RungTime> all = climb.rungs;
    all.insert(all.end(), climb.peers.begin(), climb.peers.end());
    return all;
}

}  // namespace

std::string rounded(double value) {
    if (value >= 99.95) return whole(std::llround(value));
    return format("%.*f", 2 - int(std::floor(std::log10(std::max(value, 1e-6) / 0.9995))), value);
}

std::string networkTable(const std::vector<Climb>& batches) {
    Row columns;
    for (const Climb& climb : batches)
        columns.insert(columns.end(), {climb.trial + ", µs", "over step 1"});
    std::string table = headingOf(columns);
    const std::vector<RungTime> rows = everyone(batches.front());
    for (std::size_t i = 0; i < rows.size(); ++i) {
        Row cells;
        for (const Climb& climb : batches) {
            const double time = everyone(climb)[i].microseconds;
            cells.insert(cells.end(),
                         {rounded(time),
                          i == 0 ? "" : rounded(climb.rungs.front().microseconds / time) + "×"});
        }
        table += rowOf(rows[i].rung, cells);
    }
    return table;
}

std::string timesTable(const Ladder& ladder, const Climb& climb) {
    const bool onGpu = ladder.side == Side::Gpu;
    const std::string unit = !ladder.does<MatmulEntry>() ? "TOP/s" : onGpu ? "TFLOP/s" : "GFLOP/s";
    std::string table = headingOf({"ms", unit, "over the step before", "share of the peer"});
    double before = 0;
    for (const auto& [rung, time, peerTime] : everyone(climb)) {
        const bool follows = before > 0 && !rung.file.empty();  // a library is no step
        table += rowOf(rung,
                       {rounded(time / 1e3), rounded(climb.operations / time / (onGpu ? 1e6 : 1e3)),
                        follows ? rounded(before / time) + "×" : "",
                        format("%.*f %%", peerTime < time / 10 ? 1 : 0, 100 * peerTime / time)});
        before = time;
    }
    return table;
}

std::string countsTable(const std::vector<std::pair<Rung, Counts>>& steps) {
    std::string table =
        headingOf({"global loads", "their sectors", "sectors a load", "sectors stored",
                   "shared requests", "their passes", "bank conflicts"});
    for (const auto& [rung, counts] : steps) {
        const double each = double(counts.loadSectors) / double(std::max<Index>(counts.loads, 1));
        table += rowOf(rung, {whole(counts.loads), whole(counts.loadSectors), format("%.1f", each),
                              whole(counts.storeSectors), whole(counts.sharedRequests),
                              whole(counts.passes), whole(counts.conflicts)});
    }
    return table;
}

std::string asColumns(const std::string& table) {
    std::vector<Row> rows;
    std::vector<int> widths;
    std::istringstream lines(table);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with("|---")) continue;
        Row& cells = rows.emplace_back();
        std::istringstream row(line.substr(1));
        for (std::string cell; std::getline(row, cell, '|');) {
            if (cell.starts_with(" [")) cell = " " + cell.substr(2, cell.find("](") - 2) + " ";
            std::erase(cell, '`');
            if (widths.size() == cells.size()) widths.push_back(0);
            widths[cells.size()] = std::max(widths[cells.size()], int(cell.size()));
            cells.push_back(cell);
        }
    }
    std::string columns;
    for (const Row& cells : rows) {
        for (std::size_t i = 0; i < cells.size(); ++i)
            columns += format("%*s", i < 2 ? -widths[i] : widths[i], cells[i].c_str());
        columns += '\n';
    }
    return columns;
}

std::string pageWith(const std::string& path, const std::string& marker,
                     const std::string& content) {
    constexpr std::string_view kBlank = " \t\r\n", kByteOrderMark = "\xef\xbb\xbf";
    const std::string opening = "<!-- " + marker + " -->";
    const Bytes bytes = readFile(path, 16 << 20);
    const std::string old(bytes.begin(), bytes.end());

    std::string page;
    Index number = 0, openedAt = 0;  // of lines, from 1
    bool found = false;
    for (std::size_t start = 0, end = 0; start < old.size(); start = end, ++number) {
        end = std::min(old.find('\n', start), old.size() - 1) + 1;
        const std::string line = old.substr(start, end - start);
        std::string words = line.substr(line.starts_with(kByteOrderMark) ? 3 : 0);
        words.erase(words.find_last_not_of(kBlank) + 1).erase(0, words.find_first_not_of(kBlank));
        if (words == "<!-- end -->") openedAt = 0;
        // Another table's end is not this one's: the prose between the two would be lost.
        if (openedAt > 0 && words.starts_with("<!--")) break;
        if (openedAt == 0) page += line;
        if (words != opening) continue;
        found = true, openedAt = number + 1;
        for (const char letter : "\n" + content + "\n")
            page += letter == '\n' && line.ends_with("\r\n") ? "\r\n" : std::string(1, letter);
    }
    if (!found) fail(path, ": there is no line ", opening, " to put the table after");
    if (openedAt > 0)
        fail(path, ", line ", openedAt, ": ", opening, " is not closed by a line <!-- end -->");
    return page;
}

}  // namespace tensorf::inline linked::detail
