// What the emulator tells: lines by addr2line, variables by nm, problems, and the table of traffic.
#include "emulator/report.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>
#include <iomanip>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace tensorf::inline linked::detail::emulator {

[[gnu::weak]] extern const DeviceVariable kFirstVariable[] asm("__start_device_variables");
[[gnu::weak]] extern const DeviceVariable kEndOfVariables[] asm("__stop_device_variables");

/// The C library's way from a module's number and an offset to a thread_local variable.
Address addressOnCore(const std::array<std::size_t, 2>& place) asm("__tls_get_addr");

// ---- The source ----

namespace {

// None of these is ever destroyed, because a kernel may run in a static object's destructor.
auto& stacks = *new std::vector<std::vector<Address>>;           // each site's return addresses
auto& lineAt = *new std::map<Address, std::vector<SourceLine>>;  // several, if a call was inlined

/// The program or shared library that an address lies in.
const link_map* moduleOf(Address address) {
    Dl_info unused;
    void* module = nullptr;
    dladdr1(std::bit_cast<void*>(address), &unused, &module, RTLD_DL_LINKMAP);
    return static_cast<const link_map*>(module);
}

/// What `tool FILE arguments` prints.
std::istringstream outputOf(const char* tool, const link_map& module,
                            const std::string& arguments) {
    std::string file = words("/proc/", getpid(), "/exe"), output;
    if (module.l_name[0] != 0) file = words("'", module.l_name, "'");
    if (std::ranges::count(file, '\'') > 2)
        throw std::runtime_error(words(module.l_name, ": a quote in a library's path"));
    FILE* pipe = popen(words(tool, file, arguments, " 2>/dev/null").c_str(), "r");
    char part[4096];
    while (pipe != nullptr && fgets(part, sizeof part, pipe) != nullptr) output += part;
    if (pipe != nullptr) pclose(pipe);
    return std::istringstream(output);
}

/// Leaves out the system's headers, ours, the copy functions that a compiler writes itself, and the
/// lambda that calls a kernel by its name (cuda_chevrons.h).
SourceLine authorsLine(const std::string& function, const std::string& place) {
    const std::size_t colon = place.rfind(':');
    const std::filesystem::path path =
        std::filesystem::path(place.substr(0, colon)).lexically_normal();
    const std::string file = path;
    for (const char* part :
         {"/usr/", "/include/c++/", "emulator/include/", "emulator/program/", "fast/cuda.cuh"})
        if (file.find(part) != std::string::npos) return {};
    for (const char* part : {"aSERKS", "aSEOS", "C2ERKS", "C2EOS", "C1ERKS", "C1EOS", "spfp_E"})
        if (function.find(part) != std::string::npos) return {};
    if (colon == std::string::npos || path.parent_path().filename() == "emulator") return {};
    return {file, int(std::strtol(&place[colon + 1], nullptr, 10))};
}

/// "kernel(float*)::tile[abi:shared]" gives "tile".
std::string sharedNameOf(const std::string& symbol) {
    const std::unique_ptr<char, void (*)(void*)> whole(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    std::string name = whole ? whole.get() : symbol;
    name = name.substr(0, name.rfind('['));
    return name.substr(name.rfind(':') + 1);
}

struct Symbols {
    std::vector<Variable> variables;
    std::vector<Region> shared, sharedOfCore;  // the latter from the start of a core's own memory
    std::deque<std::string> names;
    std::size_t localNumber = 0;  // by which the C library knows the module's thread_local memory
};

const Symbols& symbolsBeside(const void* code) {
    static auto& known = *new std::map<const link_map*, Symbols>;
    static auto& modules = *new std::map<const void*, const link_map*>;
    const link_map*& module = modules[code];
    if (module == nullptr) module = moduleOf(Address(code));
    Symbols& all = known[module];
    if (!all.variables.empty()) return all;

    dlinfo(const_cast<link_map*>(module), RTLD_DI_TLS_MODID, &all.localNumber);
    std::istringstream output = outputOf("nm -n -f sysv --defined-only ", *module, "");
    for (std::string line; std::getline(output, line);) {
        const bool ofCore = line.find(" TLS|") != std::string::npos;
        if (!ofCore && line.find(" OBJECT|") == std::string::npos) continue;
        std::ranges::replace(line, '|', ' ');
        std::string symbol, home, type;
        Address begin = 0, size = 0;
        if (!(std::istringstream(line) >> symbol >> std::hex >> begin >> home >> type >> size))
            continue;
        if (!ofCore) begin += module->l_addr;
        const bool guard = symbol.starts_with("_ZGV");  // says whether the variable is set up
        if (!guard && symbol.find("B6shared") != std::string::npos)
            (ofCore ? all.sharedOfCore : all.shared)
                .push_back({begin, begin + size, true,
                            all.names.emplace_back(sharedNameOf(symbol)).c_str()});
        else if (!ofCore && home.find_first_of("bBdDuV") == 0)
            all.variables.push_back(
                {begin, begin + size, symbol.find("B7managed") != std::string::npos});
    }
    if (all.variables.empty())
        throw std::runtime_error(
            "the emulator's checks need nm, and a program that is not stripped; "
            "TENSORF_CHECKS=0 turns them off");
    return all;
}

/// As siteOf, but in host code, which need not have frame pointers.
Site siteOfHost() {
    void* addresses[12];
    std::vector<Address>& stack = stacks.emplace_back();
    for (void* address : std::span(addresses, backtrace(addresses, std::size(addresses))))
        stack.push_back(Address(address));
    return Site(stacks.size() - 1);
}

}  // namespace

Site siteOf(const Thread& thread, const Frame* frame, int tag) {
    static auto& sites = *new std::unordered_map<std::uint64_t, Site>;
    const std::uint64_t hash = thread.placeOf(frame) + tag;
    if (const auto found = sites.find(hash); found != sites.end()) return found->second;
    failTrial();  // reports come in the order of these numbers
    for (auto& stack = stacks.emplace_back(); frame != thread.outermost; frame = frame->caller)
        stack.push_back(frame->returnAddress);
    return sites[hash] = Site(stacks.size() - 1);
}

Site siteOf(const Thread& thread) {
    return siteOf(thread, &thread == running ? thisFrame() : &thread.innermost, 0);
}

void prepareLines(std::span<const Site> sites) {
    std::map<const link_map*, std::vector<Address>> wanted;
    for (const Site site : sites)
        for (const Address address : stacks[site])
            if (lineAt.try_emplace(address).second) wanted[moduleOf(address)].push_back(address);
    for (const auto& [module, addresses] : wanted) {
        if (module == nullptr) continue;
        std::ostringstream list;  // a return address lies just past its call
        for (const Address address : addresses)
            list << ' ' << std::hex << address - 1 - module->l_addr;
        // It prints each address, and then a function and a place for each call that is there.
        std::istringstream output = outputOf("addr2line -a -f -i -e ", *module, list.str());
        std::size_t count = 0;
        for (std::string function, place; std::getline(output, function);) {
            if (function.starts_with("0x"))
                ++count;
            else if (std::getline(output, place) && count > 0)
                lineAt[addresses[count - 1]].push_back(authorsLine(function, place));
        }
    }
}

std::vector<SourceLine> linesOf(Site site) {
    prepareLines({&site, 1});
    std::vector<SourceLine> found;
    for (const Address address : stacks[site])
        for (const SourceLine& line : lineAt[address])
            if (line.line > 0) found.push_back(line);
    if (found.empty()) found.emplace_back();
    return found;
}

SourceLine lineOf(const HostStack& stack) {
    std::vector<Address>& addresses = stacks.emplace_back();
    for (void* address : stack) {  // the C library's own lines may be installed too
        const link_map* module = moduleOf(Address(address));
        const std::string_view file = module == nullptr ? "/lib" : module->l_name;
        if (!file.starts_with("/lib") && !file.starts_with("/usr/"))
            addresses.push_back(Address(address));
    }
    return linesOf(Site(stacks.size() - 1)).front();
}

const void* kernelOf(Site site) {
    prepareLines({&site, 1});
    Address found = 0;
    for (const Address address : stacks[site])
        if (std::ranges::any_of(lineAt[address], &SourceLine::line)) found = address;
    return std::bit_cast<const void*>(found);
}

std::string functionAt(const void* code) {
    std::string name;
    if (const link_map* module = moduleOf(Address(code)))
        std::getline(outputOf("addr2line -C -f -e ", *module,
                              words(" ", std::hex, Address(code) - module->l_addr)),
                     name);
    return name;
}

std::string placeOf(const SourceLine& where) {
    return where.line == 0 ? "an unknown line" : words(where.file, ":", where.line);
}

const std::vector<Variable>& variablesBeside(const void* code) {
    return symbolsBeside(code).variables;
}

std::vector<Region> sharedBeside(const void* code) {
    const Symbols& symbols = symbolsBeside(code);
    std::vector<Region> all = symbols.shared;
    for (const Region& variable : symbols.sharedOfCore) {
        const Address begin = addressOnCore({symbols.localNumber, variable.begin});
        all.push_back({begin, begin + variable.end - variable.begin, true, variable.name});
    }
    if (!symbols.sharedOfCore.empty()) std::ranges::sort(all, {}, &Region::begin);
    return all;
}

std::span<const DeviceVariable> deviceVariables() { return {+kFirstVariable, +kEndOfVariables}; }

// ---- Problems ----

namespace {

/// For a launch. The first is usually the cause of the rest.
constexpr std::size_t kMostProblems = 8;

auto& problems = *new std::vector<Problem>;
auto& seen = *new std::set<std::tuple<std::string, SourceLine, SourceLine>>;
thread_local Findings* inspection = nullptr;

}  // namespace

std::string threadName(int number) { return words("thread ", text(indexOf(number, blockSize))); }

std::string placeIn(const Region& region, Address address) {
    return words("byte ", std::intptr_t(address - region.begin), " of ", region.name);
}

Problem problemOf(const std::string& kind, const Thread& thread, const std::string& details) {
    const std::vector<SourceLine> lines = linesOf(siteOf(thread));
    const uint3 block = blockNow, index = thread.index;
    std::string message = words(placeOf(lines.front()), ": ", kind, ": block ", text(block), ", ",
                                threadName(thread.number), ": ", details);
    for (const SourceLine& caller : std::span(lines).subspan(1))
        message += words("\n    called from ", placeOf(caller));
    return {kind, lines.front(), {block.x, block.y, block.z}, {index.x, index.y, index.z}, message};
}

void report(const Problem& problem) {
    const auto [first, second] = std::minmax(problem.where, problem.other);
    const auto ofItsKind = std::ranges::count(problems, problem.kind, &Problem::kind);
    if ((problems.size() < kMostProblems || ofItsKind == 0) &&
        seen.emplace(problem.kind, first, second).second)
        problems.push_back(problem);
}

void report(const std::string& kind, const Thread& thread, const std::string& details) {
    if (awaitEarlierBlocks()) report(problemOf(kind, thread, details));
}

const std::vector<Problem>& problemsOfLaunch() { return problems; }

void noteOnce(const std::string& text) {
    static auto& noted = *new std::set<std::string>;
    if (noted.insert(text).second) std::fprintf(stderr, "emulator: %s\n", text.c_str());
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
        for (const Problem& problem : found) publish(problem);
    }
    return refuse(
        error, words("the emulator reports \"", found[0].kind, "\" at ", placeOf(found[0].where)));
}

void addTraffic(std::vector<Traffic>& all, const Traffic& row) {
    const auto key = [](const Traffic& each) { return std::tie(each.where, each.what); };
    auto sum = std::ranges::lower_bound(all, key(row), {}, key);
    if (sum == all.end() || key(*sum) != key(row)) sum = all.insert(sum, {row.where, row.what});
    if (double(row.cost) * double(sum->requests) >= double(sum->cost) * double(row.requests))
        sum->example = row.example, sum->width = row.width;
    sum->requests += row.requests, sum->cost += row.cost, sum->least += row.least;
}

void handInTraffic(const std::vector<Traffic>& rows) {
    for (const Traffic& row : rows) addTraffic(inspection->traffic, row);
}

void countLaunch() {
    if (inspecting()) ++inspection->launches;
}

bool inspecting() { return inspection != nullptr; }

// ---- The entries of emulator/inspection.h ----

namespace {

Findings inspectEmulated(const std::function<void()>& work) {
    Findings findings;
    struct Scope {
        Findings* outer;
        ~Scope() { inspection = outer; }
    } const scope{std::exchange(inspection, &findings)};
    try {
        work();
    } catch (const std::runtime_error&) {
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
    for (const auto& [where, what, requests, cost, least, example, bytes] : rows) {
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
