// tensorf sky: what it is asked, and what it finds.
#pragma once

#include <optional>
#include <string>
#include <vector>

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

/// A place in the sky: the east (l) and north (m) parts of a unit vector that points at it.
struct Direction {
    double l = 0, m = 0;
};

struct Peak {
    double l = 0, m = 0;
    double sigma = 0;  // its height above the image's mean, in the image's standard deviations
};

/// As JSON: {"peak": {l, m, sigma}}, and for a simulation "planted": [{l, m}] and
/// "found": [{l, m, sigma}] too.
struct SkyResult {
    Peak peak;
    std::vector<Direction> planted;  // both empty for a recording
    std::vector<Peak> found;
};

/// Returns kWrongCall for options that do not go together, and 1 if a simulation loses a source.
int sky(const SkyRequest& request, const Settings& settings);

}  // namespace tensorf::inline linked::detail
