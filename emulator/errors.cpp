// The statuses that CUDA's calls return, and the reports of mistakes in host code.
#include <execinfo.h>

#include <atomic>
#include <map>
#include <optional>
#include <utility>

#include "emulator/launch_record.h"
#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

thread_local cudaError_t latest = cudaSuccess, explained = cudaSuccess;
thread_local char lastWords[4096];  // no std::string: destructors that run later may fail too
std::atomic<cudaError_t> sticky = cudaSuccess;

struct Failure {
    HostStack stack;
    std::string details;
    std::optional<Problem> refusal{};  // of a launch, in place of those two
};

/// A ticket is a serial number times this, plus the error. A negative one is for all up to there.
constexpr long kErrors = 1000;
constexpr std::size_t kMostFailures = 100;

// These are made at their first use and never destroyed, since static objects make calls too.
auto& unseen() {
    static auto& failures = *new std::map<long, Failure>;
    return failures;
}
auto& published() {
    static auto& problems = *new std::vector<Problem>;
    return problems;
}

long serial = 0;
thread_local long lastKept = 0;

void keep(const Failure& failure) {
    lastKept = ++serial;
    if (unseen().size() < kMostFailures) unseen()[lastKept] = failure;
}

bool isNew(const std::string& kind, const SourceLine& where) {
    return std::ranges::none_of(published(), [&](const Problem& earlier) {
        return earlier.kind == kind && earlier.where == where;
    });
}

bool isRepeat(const Problem& problem) {
    return std::ranges::any_of(published(), [&](const Problem& earlier) {
        return earlier.kind == problem.kind && std::minmax(earlier.where, earlier.other) ==
                                                   std::minmax(problem.where, problem.other);
    });
}

void print(const Problem& problem) {
    std::fprintf(stderr, "%s\n", problem.message.c_str());
    published().push_back(problem);
}

std::pair<const char*, const char*> nameAndText(cudaError_t error) {
#define CASE(name, value, text) \
    case name: return {#name, text};
    switch (error) { TENSORF_ERRORS(CASE) }
    return {"unrecognized error code", "unrecognized error code"};
}

}  // namespace

// ---- Statuses ----

cudaError_t refuse(cudaError_t error, const std::string& details) {
    std::snprintf(lastWords, sizeof lastWords, "%s", details.c_str());
    return latest = explained = error;
}

cudaError_t stickyError() {
    if (ownMain) return sticky;
    const bool fault = latest == cudaErrorLaunchFailure || latest == cudaErrorAssert;
    return fault ? latest : cudaSuccess;
}

void forgetErrors() { sticky = latest = cudaSuccess; }

cudaError_t withGpuStatus(const std::function<cudaError_t()>& work) {
    const cudaError_t before = latest;
    cudaError_t status = work();
    if (!ownMain || status == cudaSuccess || lastLaunch().kernel == nullptr) return status;
    const std::vector<Problem>& found = lastLaunch().problems;
    for (const Problem& problem : found) {
        const bool gpuRunsOn =
            problem.kind == "race" || problem.kind == "unwritten" || problem.kind == "conversion";
        if (gpuRunsOn) continue;
        if (problem.kind == "launch") return status;
        if (problem.kind == "misaligned") status = cudaErrorMisalignedAddress;
        if (problem.kind == "out of bounds" || problem.kind == "host pointer")
            status = cudaErrorIllegalAddress;
        reportUnseenFailures();  // one may be the cause, and from now on the fault hides it
        return sticky = status;
    }
    return found.empty() ? status : (latest = before, cudaSuccess);
}

long keepFailure(cudaError_t error) {
    const Lock lock;
    const bool refusedLaunch =  // which publish has just kept
        error == cudaErrorInvalidConfiguration || error == cudaErrorLaunchOutOfResources;
    if (ownMain && error != sticky && !refusedLaunch)
        keep({hostStack(),
              words(lastWords, "; nothing looks at its status, ", cudaGetErrorName(error))});
    return (error == sticky ? 0 : lastKept * kErrors) + error;
}

long ticketForLastError(bool reset) {
    const cudaError_t error = sticky != cudaSuccess ? sticky.load() : latest;
    if (error == cudaSuccess) return 0;
    const Lock lock;
    const long covered = latest == cudaSuccess ? 0 : serial;
    if (reset) latest = cudaSuccess;
    return -(covered * kErrors + error);
}

cudaError_t redeem(long ticket) {
    const Lock lock;
    const long number = std::abs(ticket) / kErrors;
    unseen().erase(ticket < 0 ? unseen().begin() : unseen().lower_bound(number),
                   unseen().upper_bound(number));
    return cudaError_t(std::abs(ticket) % kErrors);
}

// ---- Reports ----

HostStack hostStack() {
    HostStack stack{};
    backtrace(stack.data(), int(stack.size()));
    return stack;
}

/// A GPU tells a program of a refused launch, so that is a mistake only if it does not ask.
void publish(const Problem& problem) {
    if (ownMain && problem.kind == "launch") return keep({{}, "", problem});
    if (!ownMain || !isRepeat(problem)) print(problem);  // a loop may launch a thousand times
}

const std::vector<Problem>& allProblems() { return published(); }

void reportAtHost(const std::string& kind, const std::string& details, const HostStack& stack,
                  const SourceLine& other) {
    const Lock lock;

    const SourceLine where = lineOf(stack);
    if (isNew(kind, where))
        print({kind, where, {}, {}, words(placeOf(where), ": ", kind, ": ", details), other});
}

void reportUnseenFailures() {
    for (const auto& [number, failure] : std::exchange(unseen(), {})) {
        if (!failure.refusal)
            reportAtHost("failed call", failure.details, failure.stack);
        else if (isNew(failure.refusal->kind, failure.refusal->where))
            print(*failure.refusal);
    }
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

const char* cudaGetErrorName(cudaError_t error) { return nameAndText(error).first; }

/// The engine puts this into its exceptions, so it gets the details.
const char* cudaGetErrorString(cudaError_t error) {
    const bool detailed = !ownMain && error != cudaSuccess && error == explained;
    return detailed ? lastWords : nameAndText(error).second;
}
