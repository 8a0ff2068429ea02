// What is in order with what. streams.cpp keeps the clocks, and program/waits.cpp judges by them.
#pragma once

#include <atomic>

#include "emulator/launch_record.h"

namespace tensorf::inline linked::detail::emulator {

/// A vector clock: for each stream, how many of its jobs are certain to be over.
struct Moment {
    std::vector<std::int64_t> jobs;
    double seconds = 0;  // of the model

    std::int64_t jobsOf(std::size_t stream) const {
        return stream < jobs.size() ? jobs[stream] : 0;
    }

    /// Becomes the first moment that is after both.
    void join(const Moment& other) {
        jobs.resize(std::max(jobs.size(), other.jobs.size()));
        for (std::size_t i = 0; i < other.jobs.size(); ++i)
            jobs[i] = std::max(jobs[i], other.jobs[i]);
        seconds = std::max(seconds, other.seconds);
    }
};

constexpr std::uint32_t kNoSite = UINT32_MAX;  // in a footprint that is not a kernel's

/// A launch, copy or library call that has been done, though a GPU might not have begun it.
struct Job {
    std::size_t stream = 0;
    Moment end;
    const char* name = "the kernel";
    std::vector<Footprint> footprints;
    std::atomic<bool> speaksToHost = false;
};

/// Looks for missing waits. Only a program with its own main has one.
struct Watcher {
    virtual ~Watcher() = default;
    virtual void add(const Job& job) = 0;
    virtual void hostReached(const Moment& moment) = 0;
    virtual void forget(Address begin, Address end) = 0;  // memory that has been freed
    virtual void watchHost(bool on) = 0;                  // off while the device works

    /// For a segmentation fault: whether it was the watcher's doing, and the access can be retried.
    virtual bool caught(Address address, const HostStack& stack) = 0;
};
inline Watcher* watcher = nullptr;

/// Inside `work`, for a call that returns only when its job is done.
void makeHostWait();

}  // namespace tensorf::inline linked::detail::emulator
