// What the radio commands share: what they are asked, what they report, and a whole correlation.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/settings.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

/// Channels begin to end - 1, as --channels gives them. Without an end: up to the last.
struct ChannelRange {
    Index begin = 0;
    std::optional<Index> end;
};

/// The arguments of correlate and beamform. An empty name means no such file.
struct RadioRequest {
    std::string recording, weights, output, plot;
    ChannelRange channels;
    bool complex128 = false;
};

/// What was read, where and how fast. Channels and frequencies are those selected.
struct RadioRun {
    std::string file, format, sampleType;
    Index times = 0, firstChannel = 0, channels = 0, inputs = 0;
    std::optional<double> firstHz, stepHz;
    std::vector<std::string> warnings;
    std::string kernel;  // empty: the engine's own choice
    bool onGpu = false, emulated = false;
    std::optional<double> seconds{};  // none for an emulated GPU
};

struct CorrelationSummary {
    RadioRun run;
    std::vector<double> power{};  // each input's mean |x|²
    std::array<Index, 2> pair{};  // the inputs that are most alike,
    double coherence = 0;         // and how much: up to 1, or 0 if no two are alike at all
};

struct BeamSummary {
    RadioRun run;
    std::vector<double> power{};  // each beam's mean |y|²
};

std::string describe(const RadioRun& run);  // the first lines of a summary
std::string titleOf(const RadioRun& run);   // of a plot
void warnUnlessFinite(const RadioRun& run, const std::vector<double>& power);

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
