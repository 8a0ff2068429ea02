// Step 3: skip the zeros.
// Most of a digit's pixels are zero, and so are most of a ReLU's outputs. With the weights stored
// as (inputs, outputs), an input's weights lie side by side, and a zero's need not even be loaded.
// The sums stay in registers from the bias on, which is the CPU's step 2. Read fast/cpu_mlp.cpp
// next.
#include "fast/simd.h"
#include "lessons/mlp/cpu_chain.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

constexpr int kSums = 8;  // independent vectors, enough to keep the multiply-add units busy
constexpr Index kPanel = Index{kSums} * kLanes;  // outputs that are summed together

struct SparseLayer {
    LayerView original;
    Tensorf<3> panels;  // (panels, 1 + inputs, kPanel): the bias, then each input's weights

    Index outputs() const { return original.outputs(); }
};

SparseLayer packed(const LayerView& layer) {
    const Tensorf<3> panels(ceilDiv(layer.outputs(), kPanel), 1 + layer.inputs(), kPanel);
    for (Index out = 0; out < layer.outputs(); ++out) {
        panels(out / kPanel, 0, out % kPanel) = layer.bias(out);
        for (Index in = 0; in < layer.inputs(); ++in)
            panels(out / kPanel, 1 + in, out % kPanel) = layer.weight(out, in);
    }
    return {layer, panels};
}

/// Lists where x is not zero, and returns how often. A NaN is not zero, so it reaches the outputs.
/// An `if` would often be mispredicted, so every index is written, and only some are kept.
Index listNonZeros(const float* x, Index inputs, int* list) {
    Index count = 0;
    for (Index in = 0; in < inputs; ++in) list[count] = int(in), count += x[in] != 0;
    return count;
}

/// y (batch, outputs) = activation(x (batch, inputs) · weightᵀ + bias)
void sparseLayer(const SparseLayer& layer, Matrix x, Matrix y) {
    const Index inputs = x.shape[1], outputs = y.shape[1];
    std::vector<int> list(inputs);
    for (Index row = 0; row < x.shape[0]; ++row) {
        const float* values = &x(row, 0);
        const Index count = listNonZeros(values, inputs, list.data());
        for (Index first = 0; first < outputs; first += kPanel) {
            const float* panel = layer.panels.data() + first * (1 + inputs);
            Vec sums[kSums];
            for (Index v = 0; v < kSums; ++v) sums[v] = load(panel + v * kLanes);
            for (const Index in : std::span(list.data(), count))
                for (Index v = 0; v < kSums; ++v)
                    sums[v] = multiplyAdd(values[in], load(panel + (1 + in) * kPanel + v * kLanes),
                                          sums[v]);
            float results[kPanel];
            for (Index v = 0; v < kSums; ++v) store(results + v * kLanes, sums[v]);
            float* out = &y(row, first);
            for (Index i = 0; i < std::min(kPanel, outputs - first); ++i)
                out[i] = activate(layer.original.activation, results[i]);
        }
    }
}

Forward prepare(std::span<const LayerView> layers) {
    std::vector<SparseLayer> all(layers.size());
    std::ranges::transform(layers, all.begin(), packed);
    return lessons::chainOnCpu(all, sparseLayer);
}

const Registered kEntry("mlp-cpu-sparse", Side::Cpu, prepare);

}  // namespace
