// A picture of the whole sky from a telescope's correlations. docs/radio.md has the mathematics.
#pragma once

#include <numbers>

#include "commands/results.h"
#include "io/array.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

constexpr double kLightSpeed = 299'792'458, kTurn = 2 * std::numbers::pi;

inline double upOf(Direction s) { return std::sqrt(std::max(0.0, 1 - s.l * s.l - s.m * s.m)); }

struct Telescope {
    std::vector<Input> inputs;
    double firstHz = 0, stepHz = 0;  // of the channels

    double hz(Index channel) const { return firstHz + double(channel) * stepHz; }

    /// The turn of phase that undoes this input's delay, for a wave from `towards`.
    Cf32 weight(Direction towards, Index channel, Index input) const {
        const Input& antenna = inputs.at(input);
        const double nearer =
            towards.l * antenna.east + towards.m * antenna.north + upOf(towards) * antenna.up;
        return Cf32(std::polar(1.0, kTurn * hz(channel) * (antenna.delay - nearer / kLightSpeed)));
    }
};

/// A square of pixels with the horizon inscribed. It is the sky as you see it lying on your
/// back, so north is at the top and east on the left.
struct SkyImage {
    Tensor<double, 2> sigma;  // (side, side), as in Peak; NaN below the horizon

    /// These two count pixels, from the middle of the first.
    Direction direction(double row, double column) const {
        const double radius = double(sigma.shape(0) - 1) / 2;
        return {1 - column / radius, 1 - row / radius};
    }
    double pixel(double lOrM) const { return (1 - lOrM) * double(sigma.shape(0) - 1) / 2; }

    /// Between the pixels too.
    double at(Direction towards) const {
        if (!(towards.l * towards.l + towards.m * towards.m <= 1)) return NAN;
        const double y = pixel(towards.m), x = pixel(towards.l);
        double sum = 0, weights = 0;
        for (Index row = Index(y); row <= Index(y) + 1 && row < sigma.shape(0); ++row)
            for (Index column = Index(x); column <= Index(x) + 1 && column < sigma.shape(1);
                 ++column) {
                if (std::isnan(sigma(row, column))) continue;
                const double near =
                    (1 - std::abs(y - double(row))) * (1 - std::abs(x - double(column)));
                sum += near * sigma(row, column), weights += near;
            }
        return weights > 0 ? sum / weights : NAN;
    }
};

// ---- image.cpp ----

/// The power of a beam in every direction, less what each input adds by itself:
///   I(s) = Σf Σ(i ≠ j, both good, same polarisation) conj(w_i) · c[f][i][j] · w_j
/// Reads the lower triangles of c (channels, inputs, inputs). Throws if there is nothing to see.
SkyImage imageSky(const Tensor<Cf64, 3>& c, const Telescope& telescope);

/// The highest point, then every other summit that stands at least 3 sigma high, the higher first.
std::vector<Peak> findPeaks(const SkyImage& image);

// ---- simulation.cpp ----

struct Simulation {
    Telescope telescope;
    std::vector<Direction> sources;  // from north to south
    Tensor<Ci8, 3> samples;          // (times, channels, inputs)

    /// Whether there is a peak at each source, and no other.
    bool isFoundIn(const std::vector<Peak>& peaks) const;
};

Simulation simulateSky();

// ---- drawing.cpp ----

/// In 19 lines of ASCII, from m = 0.9 to -0.9.
std::string drawSky(const SkyImage& image);

/// With its horizon, and a ring around each of the peaks.
void plotSky(const std::string& path, const SkyImage& image, const std::vector<Peak>& peaks,
             const std::string& title, const std::string& subtitle);

}  // namespace tensorf::inline linked::detail
