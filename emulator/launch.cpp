// A launch: run the blocks, and hand in the report.
//
// Blocks that are checked run in order, or on all cores if a trial shows that this comes to the
// same (trial.cpp). A file compiled with TENSORF_OPTIMISE=1 has each kernel a second time,
// optimised and without checks. Blocks that run in that form are spread over all cores too.
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <thread>
#include <utility>

#include "emulator/checks.h"
#include "emulator/replay.h"
#include "emulator/twins.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A shared variable like any other, except that each launch says where it ends.
__shared__ std::byte dynamicShared[kMostSharedBytes + (64 << 10)];
constinit thread_local std::byte* dynamicSharedOfCore = dynamicShared;
bool dynamicSharedIsBound = false;  // to a name outside any function, which all cores would share

// ---- Cores ----

constexpr std::uint64_t kNoBlock = UINT64_MAX;

struct Core {
    std::atomic<std::uint64_t> block = kNoBlock;  // that it runs, or an earlier one
    Clock::duration waited{};                     // for earlier blocks
    Scheduler scheduler;
    alignas(1024) std::byte shared[kMostSharedBytes];  // a helper's dynamic shared memory

    /// Throws std::system_error if there is no thread to be had, such as under `ulimit -u`.
    std::jthread help(const cudaLaunchConfig_t& config, const std::function<void()>& work) {
        return std::jthread([=, this] {
            dynamicSharedOfCore = shared;
            scheduler.prepare(config);
            work();
        });
    }
};

/// More would need more stacks than Linux lets a process map.
auto& cores = *new std::array<Core, 16>;
constinit thread_local Core* ownCore = nullptr;  // null while one core does all
std::atomic<bool> needsOrder, hasAtomics;

/// Returns false if one of them has ended the launch.
bool outlastEarlierBlocks() {
    if (ownCore != nullptr)
        for (const Core& other : cores)
            while (other.block < ownCore->block) {
                const Clock::time_point start = Clock::now();
                std::this_thread::yield();
                ownCore->waited += Clock::now() - start;
            }
    return stoppedBy == cudaSuccess;
}

/// Whether that is surely shared memory: the dynamic kind, or among the thread_local variables.
bool isOfCore(Address address) {
    thread_local Address begin = 0, bytes = 0;
    const auto findOurs = [](dl_phdr_info* module, std::size_t, void*) {
        for (const auto& part : std::span(module->dlpi_phdr, module->dlpi_phnum))
            if (part.p_type == PT_TLS &&
                Address(&begin) - Address(module->dlpi_tls_data) < part.p_memsz)
                begin = Address(module->dlpi_tls_data), bytes = part.p_memsz;
        return 0;
    };
    if (bytes == 0) dl_iterate_phdr(findOurs, nullptr);
    return address - begin < bytes || address - Address(dynamicSharedOfCore) < kMostSharedBytes;
}

std::size_t coresToUse() {
    constexpr std::size_t kAddressesForCore = 1 << 30;  // its stacks, and its part of malloc
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
    return std::clamp<std::size_t>(min(CPU_COUNT(&allowed), addressesLeft() / kAddressesForCore), 1,
                                   cores.size());
}

/// At a terminal, a line that tells how far a long launch has come.
class Progress {
public:
    ~Progress() {
        if (shown_) std::fputs("\r\033[K", stderr);
    }

    void show(std::uint64_t block) {
        static const bool kAtTerminal = isatty(STDERR_FILENO) != 0;
        if (!kAtTerminal || Clock::now() < due_) return;
        // With the cursor back at the start, whatever is printed next covers the line.
        std::fputs(words("emulator: block ", block, " of ", volume(gridSize), "\r").c_str(),
                   stderr);
        due_ = Clock::now() + 250ms, shown_ = true;
    }

private:
    Clock::time_point due_ = Clock::now() + 1s;
    bool shown_ = false;
};

// ---- How much is checked ----

/// How much Checks::work all launches of one kernel with one size may do: at first a few seconds'
/// worth. Then only a launch's first and last blocks are checked, until as much is spent again. A
/// program may have dozens of kernels, so the more it has spent, the less each one gets.
std::int64_t allowanceAfter(std::int64_t spentByProgram) {
    constexpr std::int64_t kFirst = 64 << 20, kMostHalvings = 4;
    return kFirst >> std::min(spentByProgram / (kFirst / 2), kMostHalvings);
}
std::int64_t workOfProgram = 0;

constexpr const char* kLeftOut =
    "a kernel has run so long that from here on at most the first and the last block of its "
    "launches are checked, or their start; TENSORF_CHECKS=all checks them all";

/// Of Checks::work, for a core: enough to be worth waking it; little enough to keep few marks.
constexpr std::int64_t kLeastWorkOnTrial = 1 << 15, kWorkOnTrial = 1 << 18;

struct History {
    std::int64_t work = 0, workAtEdges = 0;                 // within the allowance; after it
    std::int64_t nextTrial = 0, pause = kLeastWorkOnTrial;  // in `work`
    bool hadProblems = false;
    LaunchRecord lastChecked;
};

std::string_view settingOfChecks() {
    const char* setting = std::getenv("TENSORF_CHECKS");
    return inspecting() ? "all" : setting == nullptr ? "" : setting;
}

// ---- One launch ----

class Launch {
public:
    Launch(const cudaLaunchConfig_t& config, const Call& call);
    cudaError_t run(bool together);

private:
    Region dynamicRegion() const;
    Checks makeChecks() const;
    void runBlocks(bool together);
    void runChecked();
    bool tryAllCores(Checks& own, std::int64_t workLeft);
    bool runTrial(Checks& own, std::span<Core> team, std::uint64_t count, std::int64_t workLeft);
    void runCooperative();
    void runUnchecked(std::uint64_t end);
    void spreadBlocks(std::uint64_t end);
    void takeBlocks(Core& core, std::uint64_t end);

    const cudaLaunchConfig_t& config_;
    const Call& call_;
    Call checkedCall_;
    std::vector<std::max_align_t> checkedArguments_;
    const std::uint64_t blocks_ = volume(config_.gridDim);
    bool optimised_;
    History* history_;
    const std::int64_t allowance_ = allowanceAfter(workOfProgram);
    Progress progress_;
    alignas(64) std::atomic<std::uint64_t> next_ = 0;
};

/// The arguments may point to functions. Mostly the kernel is among them, and then the optimised
/// `run` can call its checked form, which is faster.
Launch::Launch(const cudaLaunchConfig_t& config, const Call& call)
    : config_(config),
      call_(call),
      checkedCall_(call),
      checkedArguments_(call.bytes / sizeof(std::max_align_t) + 1) {
    std::memcpy(checkedArguments_.data(), call.arguments, call.bytes);
    const std::span bytes = std::as_writable_bytes(std::span(checkedArguments_));
    const Address checkedRun = checkedFormOf(Address(call.run));
    optimised_ = checkedRun != Address(call.run);
    checkedCall_.run = std::bit_cast<decltype(call.run)>(checkedRun);
    checkedCall_.arguments = bytes.data();
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Address)) {
        Address word = 0;
        std::memcpy(&word, &bytes[at], sizeof word);
        const Address checked = checkedFormOf(word);
        std::memcpy(&bytes[at], &checked, sizeof word);
        if (checked != word && word == Address(call.kernel)) checkedCall_.run = call.run;
    }

    static auto& histories = *new std::map<std::pair<const void*, std::uint64_t>, History>;
    history_ = &histories[{call.kernel, ownMain ? blocks_ * volume(config.blockDim) : 0}];
}

cudaError_t Launch::run(bool together) {
    stoppedBy = cudaSuccess;
    const std::string_view setting = settingOfChecks();
    if (setting == "0" || (ownMain && setting != "all" && history_->work >= allowance_))
        runUnlessIdle(config_, call_, [&] { runBlocks(together); });
    else
        endStreak(), runBlocks(together);
    lastLaunch().kernel = call_.kernel;
    if (stoppedBy == cudaErrorMemoryAllocation)
        throw std::runtime_error("the emulator has no memory for a thread's stack");
    return handInReports(stoppedBy != cudaSuccess ? stoppedBy.load() : cudaErrorLaunchFailure);
}

void Launch::runBlocks(bool together) {
    hasAtomics = false;
    needsOrder = history_->hadProblems || (dynamicSharedIsBound && config_.dynamicSmemBytes > 0);
    cores[0].scheduler.prepare(config_);
    LaunchRecord& record = lastLaunch() = {};
    record.sharedBytes = config_.dynamicSmemBytes;
    if (together)
        runCooperative();
    else if (settingOfChecks() == "0")
        runUnchecked(blocks_);
    else
        runChecked();
    record.blocks = config_.gridDim, record.threads = config_.blockDim;
    record.problems = problemsOfLaunch();
    history_->hadProblems |= !record.problems.empty();
}

Region Launch::dynamicRegion() const {
    const auto begin = Address(dynamicSharedOfCore);
    return {begin, begin + config_.dynamicSmemBytes, true, "dynamic shared memory"};
}

Checks Launch::makeChecks() const {
    return {
        checkedCall_, dynamicRegion(),
        std::size_t(hasAskedForSharedBytes(call_.kernel) ? kMostSharedBytes : kUsualSharedBytes)};
}

void Launch::runChecked() {
    Checks own = makeChecks();
    const bool limited = ownMain && settingOfChecks() != "all";
    Scheduler& scheduler = cores[0].scheduler;
    LaunchRecord& record = lastLaunch();
    while (next_ < blocks_ && stoppedBy == cudaSuccess) {
        const bool atEdge = next_ == 0 || next_ == blocks_ - 1;
        std::int64_t& spent =
            atEdge && history_->work >= allowance_ ? history_->workAtEdges : history_->work;
        if (limited && spent >= allowance_) {
            noteOnce(kLeftOut);
            needsOrder = needsOrder || !problemsOfLaunch().empty();
            runUnchecked(history_->workAtEdges < allowance_ ? blocks_ - 1 : blocks_);
            continue;
        }
        progress_.show(next_);
        const std::int64_t before = own.work();
        if (tryAllCores(own, limited ? allowance_ - history_->work : INT64_MAX)) {
            spent += own.work() - before;
            continue;
        }
        own.startBlock(next_);
        scheduler.barriers = scheduler.warpSteps = 0;
        if (limited) own.mostWork = before + allowance_;
        checks = &own;
        scheduler.runBlock(next_++, checkedCall_, false);
        if (std::exchange(checks, nullptr) == nullptr) noteOnce(kLeftOut), forgetWhatIsFresh();
        ++record.checkedBlocks, spent += own.work() - before;
        record.barriers += scheduler.barriers, record.warpSteps += scheduler.warpSteps;
    }
    own.finish(record);
    workOfProgram += own.work();
    if (record.checkedBlocks == 0) record = history_->lastChecked;  // its counts are the best guess
    if (limited) (history_->lastChecked = record).footprints.clear();
    history_->lastChecked.borrowed = true;
}

/// Returns whether that has done some blocks. Each failure in a row doubles the pause before the
/// next trial, so failures take a small part of the time.
bool Launch::tryAllCores(Checks& own, std::int64_t workLeft) {
    if (!ownMain || inspecting() || needsOrder || hasAtomics || workLeft <= 0) return false;
    if (own.work() < kLeastWorkOnTrial || history_->work < history_->nextTrial) return false;
    const std::int64_t each = own.work() / lastLaunch().checkedBlocks + 1;
    const std::uint64_t left = std::min<std::uint64_t>(blocks_ - next_, workLeft / each);
    const std::uint64_t mostCores = left / (kLeastWorkOnTrial / each + 1);
    if (mostCores < 2) return false;
    const std::span team = std::span(cores).first(min(coresToUse(), mostCores));
    const std::uint64_t count = std::min(left, team.size() * (kWorkOnTrial / each + 1));
    const bool passed = team.size() > 1 && runTrial(own, team, count, workLeft);
    history_->pause = passed ? kLeastWorkOnTrial : 2 * history_->pause;
    if (!passed) history_->nextTrial = history_->work + history_->pause;
    return passed;
}

bool Launch::runTrial(Checks& own, std::span<Core> team, std::uint64_t count,
                      std::int64_t workLeft) {
    LaunchRecord& record = lastLaunch();
    const std::int64_t mostWork = 16 * (kWorkOnTrial + own.work() / record.checkedBlocks);
    std::vector<std::unique_ptr<Checks>> parts(team.size());
    std::vector<Races> lent(team.size());
    const auto runPart = [&](std::size_t i) {
        checks = (parts[i] = std::unique_ptr<Checks>(new Checks(makeChecks()))).get();
        checks->races = std::move(lent[i]);
        checks->startPart(mostWork);
        const std::uint64_t end = next_ + count * (i + 1) / team.size();
        for (auto at = next_ + count * i / team.size(); at < end && stoppedBy == cudaSuccess; ++at)
            checks->startBlock(at), team[i].scheduler.runBlock(at, checkedCall_, false);
        checks->endPart();
        if (clockWasRead()) awaitEarlierBlocks();
    };
    onTrial = true;
    std::vector<std::jthread> helpers;
    for (std::size_t i = 0; i < team.size(); ++i) try {
            own.races.lend(lent[i], team.size() - i);
            helpers.push_back(team[i].help(config_, [&, i] { runPart(i); }));
        } catch (const std::system_error&) {
            awaitEarlierBlocks();
        }
    helpers.clear();
    onTrial = false;
    std::erase(parts, nullptr);
    const bool passed = own.settle(parts, next_, workLeft);
    for (const Core& core : team.first(passed ? team.size() : 0))
        record.barriers += core.scheduler.barriers, record.warpSteps += core.scheduler.warpSteps;
    if (passed) next_ += count, record.checkedBlocks += std::int64_t(count);
    cores[0].scheduler.prepare(config_);
    return passed;
}

void Launch::runCooperative() {
    Checks own = makeChecks();
    const std::string_view setting = settingOfChecks();
    const std::int64_t allowance = setting == "0"                 ? 0
                                   : !ownMain || setting == "all" ? INT64_MAX
                                                                  : allowance_ - history_->work;
    runTogether(config_, checkedCall_, dynamicRegion(), own, allowance);
    if (setting != "0" && own.work() >= allowance)
        noteOnce(
            "a cooperative kernel has run so long that the rest is not checked; TENSORF_CHECKS=all "
            "checks it all");
    own.finish(lastLaunch());
    history_->work += own.work(), workOfProgram += own.work();
}

void Launch::runUnchecked(std::uint64_t end) {
    forgetWhatIsFresh();
    runOrReplay(config_, call_, next_, end, [&] { spreadBlocks(end); });
    next_ = end;
}

/// Starts on one core: most launches are over before another could have been woken.
void Launch::spreadBlocks(std::uint64_t end) {
    const bool fast = optimised_ && !needsCheckedForm(call_);
    const Clock::time_point start = Clock::now();
    while (next_ < end && stoppedBy == cudaSuccess) {
        progress_.show(next_);
        cores[0].scheduler.runBlock(next_++, fast ? call_ : checkedCall_, fast);
        if (!fast || needsOrder || next_ + 1 >= end || Clock::now() - start < 200us) continue;

        const std::span team = std::span(cores).first(min(coresToUse(), end - next_));
        for (Core& core : team) core.block = next_.load();
        std::vector<std::jthread> helpers;
        for (Core& core : team.subspan(1)) try {
                helpers.push_back(core.help(config_, [&, own = &core] { takeBlocks(*own, end); }));
            } catch (const std::system_error&) {  // fewer cores do it
                core.block = kNoBlock;
            }
        takeBlocks(cores[0], end);
    }
}

/// Once the order has mattered early in one block, it most likely will in all, and one core is
/// faster. A helper also leaves if it waits for a third of its time; the last ones leave first.
void Launch::takeBlocks(Core& core, std::uint64_t end) {
    ownCore = &core, core.waited = {};
    const Clock::time_point start = Clock::now();
    const auto grace = 1ms * (cores.data() + cores.size() - &core);
    while (!needsOrder && stoppedBy == cudaSuccess) {
        if (&core != cores.data() && core.waited > grace &&
            core.waited - grace > (Clock::now() - start) / 3)
            break;
        const std::uint64_t number = next_++;
        if (number >= end) break;
        core.block.store(number, std::memory_order_release);
        if (&core == cores.data()) progress_.show(number);
        core.scheduler.runBlock(number, call_, true);
    }
    core.block = kNoBlock;
    ownCore = nullptr;
}

}  // namespace

cudaError_t runLaunch(const cudaLaunchConfig_t& config, const Call& call, bool together) try {
    return Launch(config, call).run(together);
} catch (const std::runtime_error& error) {  // the emulator's own trouble, not the kernel's
    std::fprintf(stderr, "%s\n", error.what());
    return refuse(cudaErrorLaunchFailure, error.what());
}

bool awaitEarlierBlocks() {
    needsOrder = didMoreThanStore = true;
    if (onTrial) stoppedBy = cudaErrorLaunchFailure;
    return outlastEarlierBlocks();
}

bool awaitTurnOfAtomic(const void* address, bool late) {
    if (!hasAtomics) hasAtomics = true;
    failTrial();
    if (needsOrder && ownCore == nullptr) return true;
    if (isOfCore(Address(address))) return true;
    if (!late) needsOrder = true;
    return outlastEarlierBlocks();
}

void* DynamicShared::memory() {
    if (running == nullptr) dynamicSharedIsBound = true;
    return dynamicSharedOfCore;
}

}  // namespace tensorf::inline linked::detail::emulator
