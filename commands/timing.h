// Timing that can be trusted on a busy machine: contestants take turns, and medians count.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

template <class Work>
double secondsOf(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Contestant {
    std::string name;
    std::function<double(Index calls)> time;  // does its work so many times; returns the seconds
};

/// A contestant timed by the clock on the wall.
template <class Work>
Contestant onWallClock(std::string name, Work work) {
    return {std::move(name), [work](Index calls) mutable {
                return secondsOf([&] {
                    for (Index call = 0; call < calls; ++call) work();
                });
            }};
}

struct Timing {
    std::string name;
    double microseconds;  // the median for one call
    double spread;        // from the first quartile to the third, as a share of the median
};

/// Gives each contestant about `seconds`, in short turns.
std::vector<Timing> race(const std::vector<Contestant>& contestants, double seconds);

using Machine = std::vector<std::pair<std::string, std::string>>;

struct Comparison {
    std::string name;
    Timing ours;
    std::vector<Timing> peers;
    double shareOfLimit = 0;  // 0 where no limit applies
    double error = -1;  // of our result against double precision, relatively; -1 if not measured
    double peerError = -1;

    /// From a race that ours entered first.
    Comparison(std::string caseName, const std::vector<Timing>& timings)
        : name(std::move(caseName)),
          ours(timings.front()),
          peers(timings.begin() + 1, timings.end()) {}

    const Timing& peer() const {
        return *std::min_element(peers.begin(), peers.end(), [](const Timing& a, const Timing& b) {
            return a.microseconds < b.microseconds;
        });
    }
    double ratio() const { return peer().microseconds / ours.microseconds; }
};

}  // namespace tensorf::inline linked::detail
