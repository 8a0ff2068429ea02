// Problems in words, and where they go: to inspect if it is running, else into the launch's error.
#pragma once

#include <optional>

#include "emulator/memory.h"
#include "emulator/scheduler.h"

namespace tensorf::inline linked::detail::emulator {

/// A problem at the thread's `site`, in the running block.
Problem problemOf(const std::string& kind, const Thread& thread, const std::string& details);

/// One problem of a kind is kept for each line, or pair of lines.
void report(const Problem& problem, const SourceLine& other = {});
void report(const std::string& kind, const Thread& thread, const std::string& details,
            std::optional<Site> other = {});
void reportRefusal(const std::string& reason);

/// Ends a launch: returns `error` if anything was reported.
cudaError_t handInReports(cudaError_t error);
void handInTraffic(const std::vector<Traffic>& rows);
bool inspecting();

template <class Triple>
std::string text(const Triple& xyz) {
    return words("(", xyz.x, ", ", xyz.y, ", ", xyz.z, ")");
}

std::string threadName(int number);                          // "thread (3, 1, 0)"
std::string placeIn(const Region& region, Address address);  // "byte 12 of tile"

}  // namespace tensorf::inline linked::detail::emulator
