// From addresses in the program to its source, and problems in words. Those go to inspect if it is
// running, and else into the launch's error.
#pragma once

#include "emulator/inspection.h"
#include "emulator/scheduler.h"

namespace tensorf::inline linked::detail::emulator {

// ---- The source ----

/// The site of one of a thread's frames. Sites with different tags are different.
Site siteOf(const Thread& thread, const Frame* frame, int tag);

/// Where a thread is, whether it runs or waits.
Site siteOf(const Thread& thread);

/// The lines of a site that its author wrote, innermost first. Never empty.
std::vector<SourceLine> linesOf(Site site);

/// Looks up many sites at once, which makes linesOf quick for them.
void prepareLines(std::span<const Site> sites);

/// The outermost of the author's code at a site, which is in the kernel; and its function's name.
const void* kernelOf(Site site);
std::string functionAt(const void* code);

/// "kernel.cu:12"
std::string placeOf(const SourceLine& where);
inline std::string placeOf(Site site) { return placeOf(linesOf(site).front()); }

struct Variable {
    Address begin, end;
    bool managed;
};

/// The static variables that can be written, by address, of the program or library with this code.
const std::vector<Variable>& variablesBeside(const void* code);

/// The same for the __shared__ ones, as the calling core has them.
std::vector<Region> sharedBeside(const void* code);

/// A __device__ or __constant__ variable, with the padding that gives it pages of its own.
struct DeviceVariable {
    Address begin;
    std::size_t bytes, isConstant;
};

/// Those of the files that were compiled with TENSORF_OPTIMISE=1.
std::span<const DeviceVariable> deviceVariables();

// ---- Problems ----

/// A problem where a thread of the running block is.
Problem problemOf(const std::string& kind, const Thread& thread, const std::string& details);

/// One problem of a kind is kept for each line, or pair of lines.
void report(const Problem& problem);
void report(const std::string& kind, const Thread& thread, const std::string& details);

/// For the running thread: reports, and ends the launch.
template <class... Parts>
[[noreturn, gnu::noinline]] void fault(const char* kind, const Parts&... details) {
    report(kind, *running, words(details...));
    stopLaunch();
}

void reportRefusal(const std::string& reason);

const std::vector<Problem>& problemsOfLaunch();

/// Tells what the checks leave out, which is no mistake of the program's.
void noteOnce(const std::string& text);

/// Adds a row to the one with its line and kind of access, and keeps the order of the source.
void addTraffic(std::vector<Traffic>& all, const Traffic& row);

/// Ends a launch: returns `error` if anything was reported.
cudaError_t handInReports(cudaError_t error);
void handInTraffic(const std::vector<Traffic>& rows);
void countLaunch();
bool inspecting();

template <class Triple>
std::string text(const Triple& xyz) {
    return words("(", xyz.x, ", ", xyz.y, ", ", xyz.z, ")");
}

std::string threadName(int number);                          // "thread (3, 1, 0)"
std::string placeIn(const Region& region, Address address);  // "byte 12 of tile"

}  // namespace tensorf::inline linked::detail::emulator
