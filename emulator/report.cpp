// The functions of emulator/report.h and emulator/inspection.h.
#include "emulator/report.h"

#include <iomanip>
#include <set>
#include <utility>

#include "tensor.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

/// For a launch. The first is usually the cause of the rest.
constexpr std::size_t kMostProblems = 8;

auto& problems = *new std::vector<Problem>;
auto& seen = *new std::set<std::tuple<std::string, SourceLine, SourceLine>>;
thread_local Findings* inspection = nullptr;

}  // namespace

std::string threadName(int number) {
    return words("thread ", text(indexOf(number, position.threads)));
}

std::string placeIn(const Region& region, Address address) {
    return words("byte ", std::intptr_t(address - region.begin), " of ", region.name);
}

Problem problemOf(const std::string& kind, const Thread& thread, const std::string& details) {
    const std::vector<SourceLine> lines = linesOf(thread.site);
    const uint3 block = position.block, index = thread.index;
    std::string message = words(placeOf(lines.front()), ": ", kind, ": block ", text(block), ", ",
                                threadName(thread.number), ": ", details);
    for (const SourceLine& caller : std::span(lines).subspan(1))
        message += words("\n    called from ", placeOf(caller));
    return {kind, lines.front(), {block.x, block.y, block.z}, {index.x, index.y, index.z}, message};
}

void report(const Problem& problem, const SourceLine& other) {
    const auto [first, second] = std::minmax(problem.where, other);
    if (problems.size() < kMostProblems && seen.emplace(problem.kind, first, second).second)
        problems.push_back(problem);
}

void report(const std::string& kind, const Thread& thread, const std::string& details,
            std::optional<Site> other) {
    report(problemOf(kind, thread, details), other ? linesOf(*other).front() : SourceLine());
}

void reportRefusal(const std::string& reason) {
    const SourceLine where = linesOf(siteOfHost()).front();
    report({"launch", where, {}, {}, placeOf(where) + ": launch: a GPU would refuse " + reason});
}

cudaError_t handInReports(cudaError_t error) {
    seen.clear();
    const std::vector<Problem> found = std::exchange(problems, {});
    if (found.empty()) return cudaSuccess;
    if (inspecting()) {
        inspection->problems.insert(inspection->problems.end(), found.begin(), found.end());
    } else {  // a launch with chevrons returns nothing, so its author might never ask
        for (const Problem& problem : found) std::cerr << problem.message << '\n';
    }
    return refuse(
        error, words("the emulator reports \"", found[0].kind, "\" at ", placeOf(found[0].where)));
}

void handInTraffic(const std::vector<Traffic>& rows) {
    std::vector<Traffic>& all = inspection->traffic;
    const auto key = [](const Traffic& row) { return std::tie(row.where, row.what); };
    for (const Traffic& row : rows) {
        auto place = std::ranges::lower_bound(all, key(row), {}, key);
        if (place == all.end() || key(*place) != key(row))
            place = all.insert(place, {row.where, row.what});
        place->requests += row.requests, place->cost += row.cost, place->least += row.least;
    }
}

bool inspecting() { return inspection != nullptr; }

namespace {

Findings inspectEmulated(const std::function<void()>& work) {
    Findings findings;
    struct Scope {
        Findings* outer;
        ~Scope() { inspection = outer; }
    } const scope{std::exchange(inspection, &findings)};
    try {
        work();
    } catch (const Error&) {
        if (findings.problems.empty()) throw;
    }
    if (!findings.problems.empty()) cudaGetLastError();
    return findings;
}

std::string tableOf(const std::vector<Traffic>& traffic) {
    constexpr std::size_t kMostRows = 12;
    std::vector<Traffic> rows = traffic;
    std::ranges::stable_sort(rows, std::greater(), &Traffic::cost);
    rows.resize(std::min(rows.size(), kMostRows));
    std::ranges::stable_sort(rows, {}, &Traffic::where);
    std::size_t width = 0;
    for (const Traffic& row : rows) width = std::max(width, placeOf(row.where).size());

    std::ostringstream table;
    table << std::fixed << std::setprecision(1);
    const auto start = [&](const std::string& place, const std::string& what,
                           const auto& requests) {
        table << std::left << std::setw(int(width) + 2) << place << std::setw(14) << what
              << std::right << std::setw(9) << requests << "  ";
    };
    if (!rows.empty()) start("line", "access", "requests"), table << "for each request\n";
    for (const auto& [where, what, requests, cost, least] : rows) {
        const bool shared = what.starts_with("shared");
        const double each = double(cost) / double(requests),
                     needed = double(least) / double(requests);
        start(placeOf(where), what, requests);
        table << std::setw(4) << each << (shared ? " passes" : " sectors");
        if (cost > least && shared)
            table << ", of which " << each - needed << " are bank conflicts";
        if (cost > least && !shared) table << ", where " << needed << " would hold the bytes";
        table << '\n';
    }
    return table.str();
}

const bool kAdded = (inspect = inspectEmulated, trafficTable = tableOf, true);

}  // namespace

}  // namespace tensorf::inline linked::detail::emulator
