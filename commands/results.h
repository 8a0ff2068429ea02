// What the commands find. cli/json.cpp gives it as JSON, whose keys are public: see
// docs/commands.md.
#pragma once

#include <map>
#include <optional>

#include "tensor.h"

namespace tensorf::inline linked {
struct NamedTensor;  // io/named_tensors.h
}

namespace tensorf::inline linked::detail {

struct Model;    // io/model.h
struct Verdict;  // commands/check/checker.h

struct Classification {
    std::string file;
    std::string error;  // if it is not empty, the rest means nothing
    Index label = 0;
    std::vector<float> probabilities;
};

struct Evaluation {
    Index count = 0, correct = 0;
    std::vector<std::vector<Index>> confusion;  // [true label][predicted label]
    double seconds = 0;
    bool onGpu = false;
    std::string kernel{};  // empty: the engine's own choice
};

// ---- Language models ----

struct TextRun {
    std::string folder, weights;
    std::string kernel;  // empty: the engine's own choice
    bool onGpu = false, emulated = false;
};

/// There are no times for an emulated GPU, or if no token was made.
struct Generation {
    TextRun run;
    std::vector<Index> promptIds;
    std::uint64_t seed = 0;
    std::vector<Index> ids{};  // the new ones, without the end token
    std::string text{};        // theirs
    std::string stop{};        // "end", "tokens" or "context"
    std::optional<double> tokensPerSecond{}, promptSeconds{};
};

struct Score {
    TextRun run;
    std::string file;
    Index tokens = 0, windows = 0;
    double meanSurprise = 0;  // -log p, of every token but the first
    std::optional<double> tokensPerSecond{};
};

// ---- Radio ----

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

/// A place in the sky: the east (l) and north (m) parts of a unit vector that points at it.
/// Straight up is (0, 0), and the horizon is the circle l² + m² = 1.
struct Direction {
    double l = 0, m = 0;
};

struct Peak {
    double l = 0, m = 0;
    double sigma = 0;  // its height above the image's mean, in the image's standard deviations
};

struct SkyResult {
    Peak peak;
    std::vector<Direction> planted;  // both empty for a recording
    std::vector<Peak> found;
    std::string kernel;  // that correlated; empty: the engine's own choice
};

// ---- Benchmarks ----

struct Timing {
    std::string name;
    double microseconds;  // the median for one call
    double spread;        // from the first quartile to the third, as a share of the median
};

using Machine = std::vector<std::pair<std::string, std::string>>;

struct Comparison {
    std::string name;
    Timing ours;
    std::vector<Timing> peers;
    double shareOfLimit = 0;  // 0 where no limit applies
    double error = -1;  // of our result against double precision, relatively; -1 if not measured
    double peerError = -1;
    double tokensPerSecond = 0;  // for a language model

    /// From a race that ours entered first.
    Comparison(std::string caseName, const std::vector<Timing>& timings)
        : name(std::move(caseName)),
          ours(timings.front()),
          peers(timings.begin() + 1, timings.end()) {}

    const Timing& peer() const {
        return *std::min_element(peers.begin(), peers.end(), [](const Timing& a, const Timing& b) {
            return a.microseconds < b.microseconds;
        });
    }
    double ratio() const { return peer().microseconds / ours.microseconds; }
};

// ---- As JSON ----

std::string toJson(const std::vector<Classification>& results, const std::string& kernel);
std::string toJson(const Evaluation& result);
std::string toJson(const Model& model);
std::string toJson(const std::string& file, const std::map<std::string, NamedTensor>& tensors);
std::string toJson(const Generation& result);
std::string toJson(const Score& result);
std::string toJson(const CorrelationSummary& summary);
std::string toJson(const BeamSummary& summary);
std::string toJson(const SkyResult& result);
std::string toJson(const std::vector<Verdict>& verdicts);
std::string toJson(const Machine& machine, const std::vector<Comparison>& results);

}  // namespace tensorf::inline linked::detail
