// What the commands find, and its form as JSON. The keys are public: see docs/commands.md.
#pragma once

#include <string>
#include <vector>

#include "commands/timing.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

struct Verdict;             // commands/check/checker.h
struct CorrelationSummary;  // commands/radio.h
struct BeamSummary;
struct Model;      // io/model.h
struct SkyResult;  // commands/sky.h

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

std::string toJson(const std::vector<Classification>& results, const std::string& kernel);
std::string toJson(const Evaluation& result);
std::string toJson(const Model& model);
std::string toJson(const CorrelationSummary& summary);
std::string toJson(const BeamSummary& summary);
std::string toJson(const SkyResult& result);
std::string toJson(const std::vector<Verdict>& verdicts);
std::string toJson(const Machine& machine, const std::vector<Comparison>& results);

}  // namespace tensorf::inline linked::detail
