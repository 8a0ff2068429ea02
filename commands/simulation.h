// A made-up telescope under a made-up sky, for the demo and for `tensorf sky` with no recording.
#pragma once

#include "commands/imaging.h"

namespace tensorf::inline linked::detail {

struct Simulation {
    Telescope telescope;
    std::vector<Direction> sources;  // from north to south
    Tensor<Ci8, 3> samples;          // (times, channels, inputs)

    /// Whether there is a peak at each source, and no other.
    bool isFoundIn(const std::vector<Peak>& peaks) const;

    /// A path from north to south that crosses every source, in steps of 0.1 in m.
    std::vector<Direction> sweep() const;

    /// Whether, of the beams along that path, each that points at a source outdoes its neighbours.
    bool isHeardIn(const std::vector<double>& power) const;
};

/// The same on every call.
Simulation simulateSky();

}  // namespace tensorf::inline linked::detail
