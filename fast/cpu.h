// The CPU's tuned kernels, in the form of the table's entries (ops.h).
#pragma once

#include "ops.h"

namespace tensorf::inline linked::detail {

/// Enters them.
bool addCpuKernels();

/// The fused network (cpu_mlp.cpp).
bool prepareFusedOnCpu(std::span<const LayerView> layers, Fused* kernel);

/// These two take any shape that is not empty (cpu_correlate.cpp, cpu_beamform.cpp).
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

inline std::array<Index, 3> shapeOf(const AnySamples& samples) {
    return std::visit([](const auto& x) { return x.shape; }, samples);
}

// They decline where their vectors would be nearly empty, and the plain loops are as fast.

inline bool correlateUnlessTiny(const AnySamples& x, const Results& c, Stream stream) {
    return shapeOf(x)[0] >= 8 && tunedCorrelate(x, c, stream);
}

inline bool beamformUnlessTiny(const Weights& w, const AnySamples& x, const Results& y,
                               Stream stream) {
    const auto [times, channels, inputs] = shapeOf(x);
    return inputs > 0 && (times >= 4 || inputs >= 64) && tunedBeamform(w, x, y, stream);
}

}  // namespace tensorf::inline linked::detail
