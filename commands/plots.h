// The pictures that `correlate --plot` and `beamform --plot` draw, as PNG files.
#pragma once

#include <optional>
#include <string>

#include "tensor.h"

namespace tensorf::inline linked::detail {

struct Integration;  // commands/radio.h

/// The mean of |y|² for each beam, kept two ways. Neither grows with the recording's length.
struct BeamPower {
    Tensor<double, 2> byChannel;  // (beams, channels), over all times
    Tensor<double, 2> byTime;     // (beams, bins), over all channels and the times of one bin
    Index timesPerBin = 1;        // the last bin may hold fewer
    Index firstChannel = 0;       // the recording's number for channel 0 of byChannel
    std::optional<double> firstHz, stepHz;  // of that channel, and from one to the next
};

/// The amplitude and the phase of the matrix, and the inputs' spectra.
void plotCorrelations(const std::string& path, const Integration& integration,
                      const std::string& title);

/// Each beam's power: in all, by channel and by time.
void plotBeams(const std::string& path, const BeamPower& power, const std::string& title);

}  // namespace tensorf::inline linked::detail
