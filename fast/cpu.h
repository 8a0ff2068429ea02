// The CPU's tuned kernels, in the form of the table's entries (ops.h).
#pragma once

#include "fast/products.h"
#include "fast/threads.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

/// The fused network (cpu_mlp.cpp).
bool prepareFusedOnCpu(std::span<const LayerView> layers, Fused* kernel);

/// These two take any shape that is not empty (cpu_correlate.cpp, cpu_beamform.cpp).
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

/// One product that is not empty, of at least one term, on up to so many threads (cpu_product.cpp).
using HalfProducts = std::variant<Products<F16>, Products<Bf16>>;
void floatProduct(const Products<float>& one, const MatmulOptions& options, int threads);
void halfProduct(const HalfProducts& one, const MatmulOptions& options, int threads);

namespace language {
struct AnyStep;  // fast/language/steps.h
}

/// All that depends on the width of a vector. A package has one set for each (library/any/).
struct CpuKernels {
    int vectorBits;
    decltype(&prepareFusedOnCpu) network;
    decltype(&tunedCorrelate) correlate;
    decltype(&tunedBeamform) beamform;
    decltype(&floatProduct) product;
    decltype(&halfProduct) productOfHalves;
    bool (*languageStep)(const language::AnyStep&, Stream) = nullptr;  // the demo has none
};
extern CpuKernels cpuKernels;

/// With vectors of 128 bits, BLAS is the better bet for floats: it may find wider ones at run time,
/// or Apple's matrix unit.
inline bool blasIsFaster() { return cpuKernels.vectorBits < 256; }

/// A layer, by one of those products, with no subnormal floats to slow it down.
inline bool affineBy(decltype(&floatProduct) product, const LayerView& layer, Matrix x, Matrix y,
                     const MatmulOptions& options) {
    if (x.shape[1] == 0) return false;
    const WithoutSubnormals flushing;
    product({x, transposed(layer.weight), y, layer.bias, layer.activation}, options, threadCount());
    return true;
}

/// Enters them in the table.
bool addCpuKernels();

constexpr Index kLineBytes = 64, kLineFloats = kLineBytes / sizeof(float);  // of the cache

/// Rows an odd number of cache lines apart fall into different sets of the cache.
inline Index paddedRow(Index width) { return (ceilDiv(width, kLineFloats) | 1) * kLineFloats; }

/// Aligned memory that the calling thread keeps for its next call, since fresh pages would cost
/// more than a small operation. There is one buffer for each type and key.
template <class T>
T* keptMemory(Index count, int key = 0) {
    struct Kept {
        Tensor<T, 1> values;
    };
    Tensor<T, 1>& values = perThread<Kept>(key).values;
    if (values.size() < count) values = Tensor<T, 1>(count);
    return values.data();
}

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
