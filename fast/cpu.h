// The CPU's tuned kernels, in the form of the table's entries (ops.h).
#pragma once

#include "fast/float_mode.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

/// The fused network (cpu_mlp.cpp).
bool prepareFusedOnCpu(std::span<const LayerView> layers, Fused* kernel);

/// These two take any shape that is not empty (cpu_correlate.cpp, cpu_beamform.cpp).
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

/// A layer as ops.h does it, but with no subnormal floats to slow it down.
inline bool affineWithoutSubnormals(const LayerView& layer, Matrix x, Matrix y,
                                    const MatmulOptions& options) {
    const WithoutSubnormals flushing;
    if (!tryTable(false, &Entries::matmul, x, transposed(layer.weight), y, options)) return false;
    plain::biasAndActivate(y, layer.bias, y, layer.activation);
    return true;
}

/// All that depends on the width of a vector. A package has one set for each (library/any/).
struct CpuKernels {
    int vectorBits;
    decltype(&prepareFusedOnCpu) network;
    decltype(&tunedCorrelate) correlate;
    decltype(&tunedBeamform) beamform;
};
extern CpuKernels cpuKernels;

/// Enters them in the table.
bool addCpuKernels();

inline std::array<Index, 3> shapeOf(const AnySamples& samples) {
    return std::visit([](const auto& x) { return x.shape; }, samples);
}

// Where the vectors would be nearly empty, the plain loops are as fast.
inline bool isTinyCorrelation(const AnySamples& x) { return shapeOf(x)[0] < 8; }
inline bool areTinyBeams(const AnySamples& x) {
    const auto [times, channels, inputs] = shapeOf(x);
    return inputs == 0 || (times < 4 && inputs < 64);
}

}  // namespace tensorf::inline linked::detail
