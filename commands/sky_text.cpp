// The sky in a terminal, for tensorf sky and for the demo.
#include <cmath>

#include "commands/sky.h"
#include "commands/terminal.h"

namespace tensorf::inline linked::detail {

std::string drawSky(const SkyImage& image, const std::vector<Direction>& sweep,
                    const std::vector<double>& power) {
    constexpr std::string_view kShades = ".:-=+*#%@";
    constexpr int kRadius = 10, kBar = 20;  // in lines; a character is half as wide as it is tall
    const double brightest = findPeaks(image).front().sigma;
    const double loudest = power.empty() ? 0 : *std::max_element(power.begin(), power.end());
    std::string drawing;
    for (int north = kRadius - 1; north > -kRadius; --north) {
        std::string line = north == 0 ? "  E" : "   ";
        for (int east = 2 * kRadius; east >= -2 * kRadius; --east) {
            const double sigma = image.at({east / (2.0 * kRadius), north / double(kRadius)});
            const double share = sigma > 0 ? std::min(sigma / brightest, 0.999) : 0;
            line += std::isnan(sigma) ? ' ' : kShades[std::size_t(share * kShades.size())];
        }
        line += north == 0 ? "W" : " ";
        for (std::size_t beam = 0; beam < sweep.size(); ++beam) {
            if (std::lround(sweep[beam].m * kRadius) != north) continue;
            const double share = power.at(beam) / loudest;
            line += "  " + listed(std::vector{sweep[beam]}) + " " +
                    std::string(share > 0 ? std::lround(std::min(share, 1.0) * kBar) : 0, '#');
        }
        drawing += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    }
    return drawing;
}

std::string listed(std::vector<Direction> places) {
    std::sort(places.begin(), places.end(), [](Direction a, Direction b) { return a.m > b.m; });
    std::string list;
    for (const Direction place : places)
        list += format("%s(%+.2f, %+.2f)", list.empty() ? "" : " ", place.l, place.m);
    return list;
}

std::string listed(const std::vector<Peak>& peaks) {
    std::vector<Direction> places;
    places.reserve(peaks.size());
    for (const Peak& peak : peaks) places.push_back({peak.l, peak.m});
    return listed(places);
}

}  // namespace tensorf::inline linked::detail
