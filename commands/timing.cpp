// The race of commands/timing.h.
#include "commands/timing.h"

#include <cmath>

namespace tensorf::inline linked::detail {

std::vector<Timing> race(const std::vector<Contestant>& contestants, double seconds) {
    // Many short turns, so that a slow spell of the machine falls on every contestant alike.
    constexpr int kLeastTurns = 21;
    constexpr double kTurnSeconds = 0.01;
    int turns = seconds == 0 ? 1 : std::max(kLeastTurns, int(seconds / kTurnSeconds));
    const double turnSeconds = seconds / turns;

    double longest = turnSeconds;
    std::vector<Index> calls;  // that fill a turn; finding them out is also the warm-up
    for (const Contestant& contestant : contestants) {
        Index count = 1;
        double taken = contestant.time(count);
        while (taken < turnSeconds / 2) taken = contestant.time(count *= 2);
        longest = std::max(longest, taken / double(count));
        calls.push_back(Index(std::max(1.0, std::round(double(count) * turnSeconds / taken))));
    }

    if (seconds > 0) turns = std::max(kLeastTurns, int(seconds / longest));

    std::vector<std::vector<double>> samples(contestants.size());
    for (int turn = 0; turn < turns; ++turn)
        for (std::size_t i = 0; i < contestants.size(); ++i)
            samples[i].push_back(1e6 * contestants[i].time(calls[i]) / double(calls[i]));

    std::vector<Timing> timings;
    for (std::size_t i = 0; i < contestants.size(); ++i) {
        std::vector<double>& times = samples[i];
        std::sort(times.begin(), times.end());
        const double median = times[turns / 2];
        timings.push_back(
            {contestants[i].name, median, (times[turns * 3 / 4] - times[turns / 4]) / median});
    }
    return timings;
}

}  // namespace tensorf::inline linked::detail
