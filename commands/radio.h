// What the radio commands share: a choice of channels, and a recording's correlation.
#pragma once

#include <optional>
#include <string>

#include "commands/settings.h"
#include "samples.h"

namespace tensorf::inline linked::detail {

/// Channels begin to end - 1, as --channels gives them. Without an end: up to the last.
struct ChannelRange {
    Index begin = 0;
    std::optional<Index> end;
};

struct Integration {
    Tensor<Cf64, 3> matrix;  // (channels, inputs, inputs), full Hermitian
    Index times = 0;
    Index firstChannel = 0;
    std::optional<double> firstHz, stepHz;  // of the selected channels
};

/// Correlates a whole recording. Warnings and a progress bar go to standard error.
Integration integrate(const std::string& path, const ChannelRange& channels,
                      const Settings& settings);

}  // namespace tensorf::inline linked::detail
