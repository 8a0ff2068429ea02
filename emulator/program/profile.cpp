// TENSORF_REPORT=FILE: checks the file before main, adds up each piece of work as it is timed, and
// writes the report when the program ends, however it ends.
#include "emulator/program/profile.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "emulator/report.h"
#include "emulator/twins.h"

// The folders that tensorf-nvcc compiled in, each with a 0 at its end. The linker gives the bounds.
extern "C" [[gnu::weak]] const char __start_source_folders[], __stop_source_folders[];

namespace tensorf::inline linked::detail::emulator {

namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostLaunches = 100;  // of a kernel, that are listed one by one
constexpr const char* kUnchecked =
    "TENSORF_CHECKS=0 checks and counts no access, so a kernel's time is a guess from its threads.";

struct Recording {
    fs::path report, startFolder;
    pid_t process = getpid();  // a child that is forked leaves the report alone
    Profile profile{};
    std::map<Address, std::size_t> placeOfKernel{};  // by its checked form, which a kernel launches
};
Recording* recording = nullptr;  // never destroyed: a static object's destructor may still launch

// ---- While the program runs ----

/// "scale<float>", from "void scale<float>(float*, int)".
std::string nameOfKernel(const LaunchRecord& launch) {
    // If arguments are converted for a template, launch.kernel is only a stand-in.
    std::string name =
        functionAt(launch.footprints.empty() ? launch.kernel : kernelOf(launch.footprints[0].site));
    if (name.empty() || name == "??" || name.ends_with("::unknown")) return "a kernel";
    if (name.starts_with("void ")) name.erase(0, 5);
    const std::string_view nameless = "(anonymous namespace)::";
    while (name.find(nameless) != std::string::npos)
        name.erase(name.find(nameless), nameless.size());
    int depth = 0;  // within a template's arguments
    const auto opensParameters = [&](char next) {
        depth += int(next == '<') - int(next == '>');
        return next == '(' && depth == 0;
    };
    return {name.begin(), std::ranges::find_if(name, opensParameters)};
}

void add(Launches& sum, const Launches& more) {
    const auto sizes = [](const Launches& it) {
        return std::array{it.grid.x, it.grid.y, it.grid.z, it.block.x, it.block.y, it.block.z};
    };
    if (sum.count == 0) sum.grid = more.grid, sum.block = more.block;
    sum.varies = sum.varies || sizes(sum) != sizes(more);
    sum.count += more.count, sum.blocks += more.blocks, sum.checkedBlocks += more.checkedBlocks;
    sum.sectors += more.sectors, sum.passes += more.passes, sum.time += more.time;
}

void record(const LaunchRecord& launch) {
    std::vector<KernelProfile>& kernels = recording->profile.kernels;
    const auto [place, isNew] =
        recording->placeOfKernel.try_emplace(checkedFormOf(Address(launch.kernel)), kernels.size());
    KernelProfile& kernel = isNew ? kernels.emplace_back() : kernels[place->second];
    if (isNew) kernel.name = nameOfKernel(launch);
    Launches one{launch.blocks, launch.threads};
    one.count = 1, one.blocks = countOf(launch.blocks);
    one.checkedBlocks = launch.borrowed ? 0 : launch.checkedBlocks;
    one.time = timeOf(launch);
    for (const Traffic& row : launch.traffic) {
        (isShared(row) ? one.passes : one.sectors) +=
            std::llround(double(row.cost) * double(one.blocks) / double(launch.checkedBlocks));
        LineProfile& line = kernel.lines[{row.where, row.what}];
        line.seconds += timeOf(launch, row).total();
        if (launch.borrowed) continue;
        Traffic& sum = line.traffic;
        if (const double waste = double(row.cost) / double(row.least); waste > line.worstWaste)
            line.worstWaste = waste, sum.example = row.example, sum.width = row.width;
        sum.where = row.where, sum.what = row.what;
        sum.requests += row.requests, sum.cost += row.cost, sum.least += row.least;
    }
    add(kernel.all, one);
    if (kernel.first.size() < kMostLaunches) kernel.first.push_back(one);
}

double timeAndRecord(const Work& work) {
    const double seconds = secondsOf(work);
    if (work.kind == Work::kLaunch && wantsTraffic && lastLaunch().checkedBlocks == 0)
        noteOnce(kUnchecked);
    if (recording != nullptr && work.kind == Work::kLaunch) record(lastLaunch());
    if (recording != nullptr && work.kind != Work::kLaunch) {
        const char* way = work.kind == Work::kCopyToDevice ? " to the device"
                          : work.kind == Work::kCopyToHost ? " to the host"
                                                           : "";
        CallProfile& call =
            recording->profile.calls[words(work.name, way, work.pageable ? ", not pinned" : "")];
        ++call.count, call.bytes += std::int64_t(work.bytes), call.seconds += seconds;
    }
    return seconds;
}

// ---- At its end ----

/// A file's name is relative to where it was compiled, unless that has moved with the program.
void readSource(const std::string& file, Profile& profile) {
    const auto [source, isNew] = profile.sources.try_emplace(file);
    if (!isNew || file.empty()) return;
    std::error_code ignored;
    const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
    std::vector<fs::path> folders;
    for (const char* at = __start_source_folders; at < __stop_source_folders;
         at += std::strlen(at) + 1)
        folders.emplace_back(at);
    folders.insert(folders.end(), {program.parent_path(), recording->startFolder});
    for (const fs::path& folder : folders) {
        if (!fs::is_regular_file(folder / file, ignored)) continue;
        std::ifstream text(folder / file);
        for (std::string line; std::getline(text, line);)
            source->second.push_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
        if (fs::last_write_time(folder / file, ignored) > fs::last_write_time(program, ignored))
            profile.notes.push_back(
                file + " has changed since the program was built, so its lines may have moved.");
        break;
    }
    if (source->second.empty())
        profile.notes.push_back(file + " was not found, so only its lines' numbers are shown.");
}

void finish(Profile& profile) {
    profile.problems = allProblems();
    for (const Problem& problem : profile.problems)
        for (const SourceLine& side : {problem.where, problem.other})
            if (side.line > 0) readSource(side.file, profile);
    bool unchecked = false;
    for (const KernelProfile& kernel : profile.kernels) {
        for (const auto& line : kernel.lines) readSource(line.first.first.file, profile);
        const Launches& all = kernel.all;
        unchecked = unchecked || all.checkedBlocks == 0;
        if (all.checkedBlocks > 0 && all.checkedBlocks < all.blocks)
            profile.notes.push_back(words(
                kernel.name, ": only ", counted(all.checkedBlocks), " of ", counted(all.blocks),
                " blocks were checked. Its lines' counts are theirs; its totals are scaled up."));
    }
    if (unchecked) profile.notes.emplace_back(kUnchecked);
}

// ---- Before it starts ----

/// Empties the file, so that an earlier run's report is never taken for this one's.
std::string whyUnusable(const fs::path& report) {
    if (report.extension() != ".html" && report.extension() != ".json")
        return "the name must end in .html or .json";
    std::error_code ignored;
    if (fs::exists(report, ignored)) {
        if (!fs::is_regular_file(report, ignored)) return "that is not an ordinary file";
        std::string line;
        std::getline(std::ifstream(report), line);
        if (fs::file_size(report, ignored) > 0 && !line.starts_with(kPageOpening) &&
            !line.starts_with(kJsonOpening))
            return "that file exists and is not a report; remove it, or choose another name";
    }
    return std::ofstream(report) ? "" : words("it cannot be written: ", std::strerror(errno));
}

[[gnu::constructor(200)]] void start() {
    modelledSeconds = timeAndRecord;
    const char* name = std::getenv("TENSORF_REPORT");
    if (name == nullptr || name[0] == 0) return;
    if (const std::string reason = whyUnusable(name); !reason.empty()) {
        std::fprintf(stderr, "TENSORF_REPORT=%s: %s\n", name, reason.c_str());
        std::_Exit(2);
    }
    std::error_code ignored;
    recording = new Recording{fs::absolute(name, ignored), fs::current_path(ignored)};
    recording->profile.program = program_invocation_short_name;
    wantsTraffic = true;
}

}  // namespace

void writeReport(int signal) {
    if (recording == nullptr || std::exchange(recording->process, 0) != getpid()) return;
    if (signal != 0) {
        alarm(10);  // little is safe after a crash, so this ends an attempt that hangs
        recording->profile.notes.push_back(
            words("The program ended early: ", strsignal(signal),
                  ". A kernel that was running then is not counted."));
    }
    std::locale::global(std::locale::classic());  // the program's might put commas in numbers
    finish(recording->profile);
    std::ofstream file(recording->report);
    file << (recording->report.extension() == ".json" ? jsonOf : htmlOf)(recording->profile);
    file.close();
    if (!file) std::perror(words("TENSORF_REPORT=", recording->report.string()).c_str());
}

}  // namespace tensorf::inline linked::detail::emulator
