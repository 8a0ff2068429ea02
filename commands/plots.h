// The pictures of `correlate --plot`, `beamform --plot` and `sky`, as PNG files.
#pragma once

#include <optional>
#include <string>

#include "commands/imaging.h"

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

/// The sky with its horizon, and a ring around each of the peaks.
void plotSky(const std::string& path, const SkyImage& image, const std::vector<Peak>& peaks,
             const std::string& title, const std::string& subtitle);

/// For captions: "1 input" or "2 inputs", and "312 channels from 52.06 to 59.5 MHz".
std::string counted(Index count, const std::string& noun);
std::string bandOf(Index channels, std::optional<double> firstHz, std::optional<double> stepHz);

}  // namespace tensorf::inline linked::detail
