// tensorf sky: what it is asked, what it finds, and how a terminal shows it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/imaging.h"
#include "commands/radio.h"
#include "commands/settings.h"

namespace tensorf::inline linked::detail {

/// All are optional on the command line: sky itself says which are missing or do not fit.
struct SkyRequest {
    std::string recording;          // RECORDING; empty: simulate one
    std::string array;              // --array INPUTS.csv
    std::string output;             // -o, --output OUT.png; empty: draw in the terminal
    ChannelRange channels;          // --channels A:B
    std::optional<double> firstHz;  // --first-hz: the frequency of the recording's channel 0
    std::optional<double> stepHz;   // --step-hz: from one channel to the next; may be negative
};

struct SkyResult {
    Peak peak;
    std::vector<Direction> planted;  // both empty for a recording
    std::vector<Peak> found;
    std::string kernel;  // that correlated; empty: the engine's own choice
};

/// Returns kWrongCall for options that do not go together, and 1 if a simulation loses a source.
int sky(const SkyRequest& request, const Settings& settings);

/// The sky in 19 lines of ASCII, from m = 0.9 to -0.9. Beside each line stands a bar for the beam
/// of `sweep` that points there, if there is one.
std::string drawSky(const SkyImage& image, const std::vector<Direction>& sweep = {},
                    const std::vector<double>& power = {});

/// "(+0.35, +0.50) (-0.45, +0.10)", from north to south.
std::string listed(std::vector<Direction> places);
std::string listed(const std::vector<Peak>& peaks);

}  // namespace tensorf::inline linked::detail
