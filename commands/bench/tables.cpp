// The ladders' results as tables in Markdown, and their places in a page.
#include <filesystem>

#include "commands/batches.h"
#include "commands/bench/pages.h"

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

std::vector<RungTime> everyone(const Climb& climb) {
    std::vector<RungTime> all = climb.rungs;
    all.insert(all.end(), climb.peers.begin(), climb.peers.end());
    return all;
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
    const auto [unit, inMicrosecond] = ladder.does<TextEntry>()      ? std::pair("tokens/s", 1e-6)
                                       : !ladder.does<MatmulEntry>() ? std::pair("TOP/s", 1e6)
                                       : onGpu                       ? std::pair("TFLOP/s", 1e6)
                                                                     : std::pair("GFLOP/s", 1e3);
    std::string table = headingOf({"ms", unit, "over the step before", "share of the peer"});
    double before = 0;
    for (const auto& [rung, time, peerTime] : everyone(climb)) {
        const bool follows = before > 0 && !rung.file.empty();  // a library is no step
        table +=
            rowOf(rung, {rounded(time / 1e3), rounded(climb.operations / time / inMicrosecond),
                         follows ? rounded(before / time) + "×" : "",
                         format("%.*f %%", peerTime < time / 10 ? 1 : 0, 100 * peerTime / time)});
        before = time;
    }
    return table;
}

/// The page's text, with `content` between each line <!-- MARKER --> and the next <!-- end -->.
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

}  // namespace

std::string rounded(double value) {
    if (value >= 99.95) return withCommas(std::llround(value));
    return format("%.*f", 2 - int(std::floor(std::log10(std::max(value, 1e-6) / 0.9995))), value);
}

std::string timesOf(const Ladder& ladder, const std::vector<Climb>& climbs,
                    const std::string& machine, const Digits* digits) {
    const auto caption = [&](const std::string& work) {
        return "\n" + machine + ": " + work +
               (ladder.does<TextEntry>()   ? "; until the logits are on the CPU.\n"
                : ladder.side == Side::Gpu ? "; calls back to back, without a graph.\n"
                                           : "; one thread, unless a row says otherwise.\n");
    };
    if (ladder.does<MlpEntry>())
        return networkTable(climbs) + caption("the shipped network on " + digits->name);
    std::string tables;
    for (const Climb& climb : climbs)
        tables += (tables.empty() ? "" : "\n") + timesTable(ladder, climb) +
                  caption(climb.trial + ", random values");
    return tables;
}

std::string countsTable(const std::vector<std::pair<Rung, Counts>>& steps) {
    std::string table =
        headingOf({"launches", "global loads", "their sectors", "sectors a load", "sectors stored",
                   "shared requests", "their passes", "bank conflicts"});
    for (const auto& [rung, counts] : steps) {
        const double each = double(counts.loadSectors) / double(std::max<Index>(counts.loads, 1));
        table += rowOf(rung, {withCommas(counts.launches), withCommas(counts.loads),
                              withCommas(counts.loadSectors), format("%.1f", each),
                              withCommas(counts.storeSectors), withCommas(counts.sharedRequests),
                              withCommas(counts.passes), withCommas(counts.conflicts)});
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

Slot::Slot(const std::string& folder, const Ladder& ladder, std::string words)
    : path(std::filesystem::path(folder) / (ladder.folder + ".md")), marker(std::move(words)) {
    pageWith(path, marker, "");
    checkOutput(path, {});
}

void Slot::fill(const std::string& table) const {
    writeFile(path, {pageWith(path, marker, table)});
}

}  // namespace tensorf::inline linked::detail
