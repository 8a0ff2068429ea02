// The report for a student: problems, then kernels, then the source with each line's cost.
// Whatever comes from the program goes through asHtml. Read page_frame.h and pictures.cpp next.
#include <climits>
#include <iomanip>

#include "emulator/program/page_frame.h"
#include "emulator/program/profile.h"
#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr double kWasteful = 1.2;  // times the least cost: floats that are shifted by one take 1.25
constexpr int kNearLines = 12;     // the source further than this from any remark is folded

std::string percent(double share) {
    return words(share < 0.01 ? "&lt; 1" : words(std::round(100 * share)), " %");
}
std::string shape(dim3 size) {
    return words(size.x, size.y * size.z > 1 ? words("×", size.y) : "",
                 size.z > 1 ? words("×", size.z) : "");
}

std::string duration(double seconds) {
    const bool brief = seconds < 1e-3;
    return words(std::fixed, std::setprecision(2), seconds * (brief ? 1e6 : 1e3),
                 brief ? " µs" : " ms");
}

std::string anchorOf(const Profile& profile, const SourceLine& where) {
    return words("f", std::distance(profile.sources.begin(), profile.sources.find(where.file)), "-",
                 where.line);
}

std::string lineOf(const std::vector<std::string>& lines, int number,
                   const std::string& attributes) {
    return words("<div ", attributes, "><small>", number, "</small><code>",
                 number <= std::ssize(lines) ? asHtml(lines[number - 1]) : "", "</code></div>\n");
}

// ---- Problems ----

/// One side of a problem: its line, between the two around it.
std::string sideOf(const Profile& profile, const SourceLine& where, const std::string& who) {
    if (where.line == 0) return "";
    const std::vector<std::string>& lines = profile.sources.at(where.file);
    std::string html = words("<a href='#", anchorOf(profile, where), "'>", asHtml(placeOf(where)),
                             "</a> ", who, "<div class='source'>");
    for (int number = std::max(1, where.line - 1); number <= where.line + 1; ++number)
        if (number <= std::ssize(lines))
            html += lineOf(lines, number,
                           number == where.line ? "class='line blamed'" : "class='line'");
    return html + "</div>";
}

std::string problemsOf(const Profile& profile) {
    std::string html;
    int number = 0;
    for (const Problem& problem : profile.problems)
        html +=
            words("<div class='problem' id='p", ++number, "'><h3>", asHtml(problem.kind),
                  "</h3><p>", asHtml(problem.message), "</p>", sideOf(profile, problem.where, ""),
                  sideOf(profile, problem.other, "is the other side"), "</div>\n");
    return html.empty() ? "" : "<h2>Problems</h2>\n" + html;
}

// ---- Kernels ----

template <class... Cells>
std::string rowOf(const char* tag, const Cells&... cells) {
    return words("<tr>", words("<", tag, ">", cells, "</", tag, ">")..., "</tr>\n");
}

double eachOf(const Launches& launches) { return launches.time.total() / double(launches.count); }

/// A table of names and launches. The longest time fills its bar.
std::string tableOf(const std::vector<std::pair<std::string, Launches>>& rows) {
    double longest = 0;
    for (const auto& row : rows) longest = std::max(longest, eachOf(row.second));
    std::string html = rowOf("th", "", "launches", "grid", "block", "GPU busy", "sectors", "passes",
                             "time", "for each launch");
    for (const auto& [name, it] : rows) {
        std::string bar;
        for (int part = 0; part < Time::kParts; ++part)
            bar += words("<i class='", Time::kNames[part],
                         "' style='width: ", 99 * it.time.parts[part] / double(it.count) / longest,
                         "%'></i>");
        const bool known = it.checkedBlocks > 0;
        html += rowOf("td", name, counted(it.count), shape(it.grid) + (it.varies ? " …" : ""),
                      shape(it.block), percent(busyShare(it.grid, it.block)),
                      known ? counted(it.sectors / it.count) : "?",
                      known ? counted(it.passes / it.count) : "?",
                      "<b>" + duration(eachOf(it)) + "</b>", bar);
    }
    return "<div class='scroll'><table>" + html + "</table></div>\n";
}

std::string kernelsOf(const Profile& profile) {
    std::vector<std::pair<std::string, Launches>> rows;
    std::string oneByOne;
    for (const KernelProfile& kernel : profile.kernels) {
        std::string name = asHtml(kernel.name);
        std::vector<std::pair<std::string, Launches>> launches;
        launches.reserve(kernel.first.size());
        for (const Launches& launch : kernel.first)
            launches.emplace_back(words("launch ", launches.size() + 1), launch);
        if (launches.size() > 1)
            oneByOne += words("<details><summary>", name, ": launches 1 to ", launches.size(),
                              "</summary>", tableOf(launches), "</details>\n");
        const auto costliest = std::ranges::max_element(
            kernel.lines, {}, [](const auto& line) { return line.second.seconds; });
        if (costliest != kernel.lines.end())
            name =
                words("<a href='#", anchorOf(profile, costliest->first.first), "'>", name, "</a>");
        rows.emplace_back(name, kernel.all);
    }
    return rows.empty() ? "" : words("<h2>Kernels</h2>", tableOf(rows), kAboutTimes, oneByOne);
}

std::string callsOf(const Profile& profile) {
    std::string html;
    for (const auto& [name, call] : profile.calls)
        html += rowOf("td", asHtml(name), counted(call.count), counted(call.bytes),
                      duration(call.seconds));
    if (html.empty()) return "";
    return words("<h2>Copies and libraries</h2><div class='scroll'><table>",
                 rowOf("th", "", "calls", "bytes in all", "modelled time in all"), html,
                 "</table></div>\n");
}

// ---- The source ----

/// "4 sectors", "1.5 passes"
std::string forEachRequest(const Traffic& row, std::int64_t cost) {
    const double each = std::round(10 * double(cost) / double(row.requests)) / 10;
    if (each == 1) return isShared(row) ? "1 pass" : "1 sector";
    return words(each, isShared(row) ? " passes" : " sectors");
}

std::string remarkOn(const KernelProfile& kernel, const LineProfile& line) {
    const Traffic& row = line.traffic;
    std::string waste;
    if (double(row.cost) > kWasteful * double(row.least))
        waste = ", where " + forEachRequest(row, row.least) + " would do";
    if (turnsOf(row) > 1) waste += words("; ", turnsOf(row), " lanes take turns at one address");
    const char* kind = waste.empty() ? "'access'" : "'access wasteful' open";
    if (isShared(row) && row.cost > row.least)
        waste += " (" + counted(row.cost - row.least, "bank conflict") + ")";
    return words("<details class=", kind, "><summary><b>", row.what,
                 "</b>: ", counted(row.requests, "request"), " of <b>",
                 forEachRequest(row, row.cost), "</b>", waste, " <small>· ",
                 percent(line.seconds / kernel.all.time.total()), " of the time of ",
                 asHtml(kernel.name), "</small></summary>", pictureOf(row), "</details>\n");
}

/// What is to be said below each line.
std::map<SourceLine, std::string> remarksOf(const Profile& profile) {
    std::map<SourceLine, std::string> remarks;
    int number = 0;
    for (const Problem& problem : profile.problems) {
        const std::string link = words("<div class='blame'><a href='#p", ++number, "'><b>",
                                       asHtml(problem.kind), "</b></a>");
        if (problem.where.line > 0) remarks[problem.where] += link + " at this line</div>\n";
        if (problem.other.line > 0 && problem.other != problem.where)
            remarks[problem.other] +=
                words(link, ": the other side of ", asHtml(placeOf(problem.where)), "</div>\n");
    }
    for (const KernelProfile& kernel : profile.kernels)
        for (const auto& [key, line] : kernel.lines) remarks[key.first] += remarkOn(kernel, line);
    return remarks;
}

std::string sourceOf(const Profile& profile, const std::string& file,
                     const std::map<SourceLine, std::string>& remarks) {
    const std::vector<std::string>& lines = profile.sources.at(file);
    const auto any = [&](int from, int to) {
        return remarks.lower_bound({file, from}) != remarks.upper_bound({file, to});
    };
    std::string html;
    bool folded = false;
    for (int number = 0; number <= std::ssize(lines) || any(number, INT_MAX); ++number) {
        const auto remark = remarks.find({file, number});
        if ((number == 0 || number > std::ssize(lines)) && remark == remarks.end()) continue;
        const bool far = !any(number - kNearLines / 2, number + kNearLines);
        if (far != folded)
            html += far ? "<details class='fold'><summary>more lines</summary>" : "</details>";
        folded = far;
        html += lineOf(lines, number,
                       words("class='line' id='", anchorOf(profile, {file, number}), "'"));
        if (remark != remarks.end()) html += remark->second;
    }
    return words("<h3>", file.empty() ? "Unknown lines" : asHtml(file), "</h3><div class='source'>",
                 html, folded ? "</details>" : "", "</div>\n");
}

}  // namespace

std::string htmlOf(const Profile& profile) {
    std::int64_t launches = 0;
    for (const KernelProfile& kernel : profile.kernels) launches += kernel.all.count;
    const std::string program = asHtml(profile.program);
    std::string html = words(kPageOpening, kPageHead, "<title>", program, "</title><h1>", program,
                             "</h1><p>On the emulated GPU: ", counted(launches, "launch", "es"),
                             " of ", counted(std::ssize(profile.kernels), "kernel"), ", and <b>",
                             counted(std::ssize(profile.problems), "problem"), "</b> found.</p>\n");
    for (const std::string& note : profile.notes)
        html += "<p class='note'>" + asHtml(note) + "</p>\n";
    html += problemsOf(profile) + kernelsOf(profile) + callsOf(profile);
    const std::map<SourceLine, std::string> remarks = remarksOf(profile);
    if (!remarks.empty()) html += words("<h2>Line by line</h2>", kAboutCounts);
    for (const auto& source : profile.sources) html += sourceOf(profile, source.first, remarks);
    return html;
}

}  // namespace tensorf::inline linked::detail::emulator
