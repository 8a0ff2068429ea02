// tensorf sky: what it is asked, and what it finds.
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

}  // namespace tensorf::inline linked::detail
