// The network's own kernels, as choice.cu calls them. Each runs a segment: some linear layers in a
// row.
#pragma once

#include "fast/gpu_kernels.cuh"
#include "fast/mlp/packing.h"

namespace tensorf::inline linked::detail::gpu::mlp {

constexpr int kMostSteps = 16;

/// A kernel gets it by value.
struct Segment {
    const float* constants;
    int depth;
    std::array<Step, kMostSteps> steps;

    std::span<const Step> all() const { return std::span(steps).first(depth); }
    constexpr int constantCount() const { return steps[depth - 1].end - steps[0].inputScales; }
};

inline Arithmetic arithmeticOf(const Pass& pass) {
    if (std::holds_alternative<InAndOut<F16>>(pass.rows)) return Arithmetic::Half;
    return pass.options.precision == Precision::F32 ? Arithmetic::Split : Arithmetic::Rounded;
}

/// Returns run.operator()<the pass's arithmetic>(its x and y).
template <class Run>
auto withArithmetic(const Pass& pass, const Run& run) {
    if (const auto* halves = std::get_if<InAndOut<F16>>(&pass.rows))
        return run.template operator()<Arithmetic::Half>(*halves);
    const auto& floats = std::get<InAndOut<float>>(pass.rows);
    return arithmeticOf(pass) == Arithmetic::Split
               ? run.template operator()<Arithmetic::Split>(floats)
               : run.template operator()<Arithmetic::Rounded>(floats);
}

// A kernel for several says how many of the layers, from the first on, it can take for this pass.

/// A layer of any size, and the narrow ones that follow it (cut.cu and strips.cu).
int depthInStrips(const Segment& most, const Pass& pass);
void runInStrips(const Segment& segment, const Pass& pass);

/// Hopper, for large batches (fast/hopper/mlp_tiles.cu).
int depthOnTiles(const Segment& most, const Pass& pass);
void runOnTiles(const Segment& segment, const Pass& pass);

}  // namespace tensorf::inline linked::detail::gpu::mlp
