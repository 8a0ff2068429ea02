// Step 3: skip the zeros.
// Most of a digit's pixels are zero, and so are most of a ReLU's outputs. An input's weights lie
// side by side, and a zero's need not even be loaded. The sums start from the bias, and a row is
// activated while it is in the cache, which is all of step 2 on a CPU. Read fast/cpu_mlp.cpp next.
#include "fast/simd.h"
#include "lessons/mlp/network.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kSums = 8;  // independent vectors, enough to keep the multiply-add units busy
constexpr Index kPanel = Index{kSums} * kLanes;  // outputs that are summed together

/// Lists where x is not zero. A NaN is not zero, so it reaches the outputs. An `if` would often be
/// mispredicted, so every index is written, and only some are kept.
std::span<const int> nonZeros(const float* x, Index inputs, int* list) {
    std::size_t count = 0;
    for (int in = 0; in < inputs; ++in) list[count] = in, count += x[in] != 0;
    return {list, count};
}

/// y (outputs) = x (inputs) · weight + bias, from the listed inputs alone.
void sparseRow(const Dense layer, const float* x, std::span<const int> listed, float* y) {
    Index out = 0;
    for (; out + kPanel <= layer.outputs; out += kPanel) {
        Vec sums[kSums];
        for (Index v = 0; v < kSums; ++v) sums[v] = load(layer.bias + out + v * kLanes);
        for (const int in : listed) {
            const float* weights = layer.weight + in * layer.outputs + out;
            for (Index v = 0; v < kSums; ++v)
                sums[v] = multiplyAdd(x[in], load(weights + v * kLanes), sums[v]);
        }
        for (Index v = 0; v < kSums; ++v) store(y + out + v * kLanes, sums[v]);
    }
    for (; out < layer.outputs; ++out) {  // those that fill no panel
        float sum = layer.bias[out];
        for (const int in : listed) sum += x[in] * layer.weight[in * layer.outputs + out];
        y[out] = sum;
    }
}

void sparseLayer(const Dense& layer, const float* x, float* y, Index batch) {
    std::vector<int> list(layer.inputs);
    const Activation activation = layer.activation;
    for (Index row = 0; row < batch; ++row, x += layer.inputs, y += layer.outputs) {
        sparseRow(layer, x, nonZeros(x, layer.inputs, list.data()), y);
        for (float& value : std::span(y, layer.outputs)) value = activate(activation, value);
    }
}

Forward prepare(std::span<const LayerView> layers) {
    return eachLayer(layers, Place::Cpu, sparseLayer);
}

const Registered kEntry("mlp-cpu-sparse", Side::Cpu, prepare);

}  // namespace
