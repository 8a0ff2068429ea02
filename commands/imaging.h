// From correlations to a picture of the sky. docs/radio.md explains the mathematics.
#pragma once

#include "io/array.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

/// A place in the sky: the east (l) and north (m) parts of a unit vector that points at it.
/// Straight up is (0, 0), and the horizon is the circle l² + m² = 1.
struct Direction {
    double l = 0, m = 0;
};

struct Peak {
    double l = 0, m = 0;
    double sigma = 0;  // its height above the image's mean, in the image's standard deviations
};

struct Telescope {
    std::vector<Input> inputs;
    double firstHz = 0, stepHz = 0;  // of the channels

    double hz(Index channel) const { return firstHz + double(channel) * stepHz; }

    /// The turn of phase that undoes this input's delay, for a wave from `towards`.
    Cf32 weight(Direction towards, Index channel, Index input) const;
};

/// A square of pixels with the horizon inscribed. It is the sky as you see it lying on your
/// back, so north is at the top and east on the left.
struct SkyImage {
    Tensor<double, 2> sigma;  // (side, side), as in Peak; NaN below the horizon

    /// These two count pixels, from the middle of the first.
    Direction direction(double row, double column) const;
    double pixel(double lOrM) const { return (1 - lOrM) * double(sigma.shape(0) - 1) / 2; }

    /// Between the pixels too.
    double at(Direction towards) const;
};

/// The power of a beam in every direction, less what each input adds by itself:
///   I(s) = Σf Σ(i ≠ j, both good, same polarisation) conj(w_i) · c[f][i][j] · w_j
/// Reads the lower triangles of c (channels, inputs, inputs). Throws if there is nothing to see.
SkyImage imageSky(const Tensor<Cf64, 3>& c, const Telescope& telescope);

/// The highest point, then every other summit that stands at least so high, the higher first.
std::vector<Peak> findPeaks(const SkyImage& image, double leastSigma = 3);

}  // namespace tensorf::inline linked::detail
