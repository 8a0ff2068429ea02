// The check that every load makes: do the file's weights give the outputs that it records?
#pragma once

#include <vector>

#include "models/mlp.h"

namespace tensorf::inline linked::detail {

constexpr Index kMostCheckSamples = 256, kMostCheckValues = 1 << 25;
constexpr double kSelfCheckTolerance = 1e-4;  // of the largest output; rounding makes about 1e-6

struct SelfCheck {
    Tensorf<2> inputs, outputs;  // the samples that were run: (samples, inputs), (samples, outputs)
    Index inFile = 0;            // samples; a very large network runs only the first few
    double error = 0;            // the worst, as a share of the largest output
};

/// One row through the network, in double precision. It shares no code with ops.h or fast/, so a
/// broken kernel is never blamed on the file. Every layer must have its weight and its bias.
std::vector<double> referenceForward(const std::vector<Layer>& layers, const Tensorf<1>& input);

/// Throws if the samples are missed, or could not show a fault.
SelfCheck runSelfCheck(const std::vector<Layer>& layers, const Tensorf<2>& inputs,
                       const Tensorf<2>& outputs);

}  // namespace tensorf::inline linked::detail
