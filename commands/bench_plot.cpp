// The picture of `tensorf bench mlp --sweep`.
#include "bench/mlp.h"
#include "commands/chart.h"
#include "commands/commands.h"

namespace tensorf::inline linked::detail {

void plotSweep(const Sweep& sweep, const std::string& gpu, const std::string& path) {
    const std::vector<double> batches(sweep.batches.begin(), sweep.batches.end());
    const auto linesOf = [&](const std::map<std::string, std::vector<double>>& values) {
        std::vector<Series> lines;
        lines.reserve(values.size());
        for (const auto& [name, y] : values) lines.push_back({name, batches, y});
        return lines;
    };
    double longest = 10;
    for (const auto& [name, times] : sweep.times) longest = std::max(longest, times.back());

    Canvas canvas(1200, 1120);
    drawHeading(canvas, "Time against batch", sweep.name + ", f32, " + gpu);
    const Axis batch{"batch", 1, batches.back(), Scale::Log};
    const Axis time{"microseconds", 1, std::pow(10, std::ceil(std::log10(longest))), Scale::Log};
    drawLines(canvas, {{110, 140, 1040, 520}, "", batch, time}, linesOf(sweep.times));
    drawLines(canvas,
              {{110, 790, 1040, 250},
               "The chain's time over ours, on our worst network",
               batch,
               {"ratio", 0, 4}},
              linesOf(sweep.leastRatios));
    canvas.save(path);
}

}  // namespace tensorf::inline linked::detail
