// Step 1: layer by layer.
// A layer is a product, which BLAS does, and then a pass for the bias and the activation. Every
// layer writes its whole output to memory before the next reads it, BLAS repacks the weights in
// every call, and it multiplies by zeros as by any other number. Read 3_skipping_zeros.cpp next.
#include "lessons/mlp/cpu_chain.h"
#include "ops.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

/// y (batch, outputs) = activation(x (batch, inputs) · weightᵀ + bias)
void blasLayer(const LayerView& layer, Matrix x, Matrix y) {
    cpuGemm(asGemm(x, transposed(layer.weight), y).value(), 1.0f, 0.0f);
    plain::biasAndActivate(y, layer.bias, y, layer.activation);
}

Forward prepare(std::span<const LayerView> layers) {
    return lessons::chainOnCpu({layers.begin(), layers.end()}, blasLayer);
}

const Registered kEntry("mlp-cpu-layers", Side::Cpu, prepare);

}  // namespace
