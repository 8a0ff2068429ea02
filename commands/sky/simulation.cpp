// A made-up telescope under a made-up sky.
#include <random>

#include "commands/sky/sky.h"

namespace tensorf::inline linked::detail {

namespace {

// Few, so that the emulated GPU gets through them in seconds.
constexpr Index kAntennas = 32, kChannels = 2, kTimes = 32;

constexpr double kRadius = 16;  // metres: the array is about 6 wavelengths across
constexpr double kSourceVolts = 9, kNoiseVolts = 18;
constexpr double kTolerance = 0.03;  // a fifth of a beam's width

std::int8_t digitised(float volts) {
    return std::int8_t(std::lround(std::clamp(volts, -128.f, 127.f)));
}

}  // namespace

bool Simulation::isFoundIn(const std::vector<Peak>& peaks) const {
    for (const Direction source : sources) {
        const auto isThere = [&](Peak peak) {
            return std::hypot(peak.l - source.l, peak.m - source.m) < kTolerance;
        };
        if (std::none_of(peaks.begin(), peaks.end(), isThere)) return false;
    }
    return peaks.size() == sources.size();
}

Simulation simulateSky() {
    // The standard fixes this generator's numbers, but not those of its distributions.
    std::mt19937 random(1);
    const auto uniform = [&] { return (double(random()) + 0.5) / 0x1p32; };
    const auto hiss = [&](double volts) {
        const double size = volts * std::sqrt(-2 * std::log(uniform()));  // makes it Gaussian
        return Cf32(std::polar(size, kTurn * uniform()));
    };

    // Antennas stand like a sunflower's seeds, since rows would show each source several times.
    Telescope telescope{{}, 60e6, 1e6};
    for (Index i = 0; i < kAntennas; ++i) {
        const double angle = kTurn * std::numbers::phi * double(i);
        const Cf64 place = std::polar(kRadius * std::sqrt((double(i) + 0.5) / kAntennas), angle);
        telescope.inputs.push_back({place.real(), place.imag(), 0, 500e-9 * uniform()});
    }

    // A source is noise too, but every antenna hears the same noise, each at its own phase.
    const std::vector<Direction> sources{{0.35, 0.5}, {-0.45, 0.1}, {0.15, -0.5}};
    const Tensor<Ci8, 3> x(kTimes, kChannels, kAntennas);
    for (Index time = 0; time < kTimes; ++time)
        for (Index f = 0; f < kChannels; ++f) {
            std::vector<Cf32> heard(kAntennas);
            for (const Direction source : sources) {
                const Cf32 wave = hiss(kSourceVolts);
                for (Index i = 0; i < kAntennas; ++i)
                    heard[i] += wave * std::conj(telescope.weight(source, f, i));
            }
            for (Index i = 0; i < kAntennas; ++i) {
                const Cf32 volts = heard[i] + hiss(kNoiseVolts);
                x(time, f, i) = {digitised(volts.real()), digitised(volts.imag())};
            }
        }
    return {telescope, sources, x};
}

}  // namespace tensorf::inline linked::detail
