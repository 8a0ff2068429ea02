// Step 1: layer by layer.
// A layer is a product, which BLAS does, and then a pass for the bias and the activation. Every
// layer writes its whole output to memory before the next reads it, BLAS repacks the weights in
// every call, and it multiplies by zeros as by any other number. Read 3_skipping_zeros.cpp next.
#include "lessons/mlp/network.h"
#include "ops.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

void twoPasses(const Dense& layer, const float* x, float* y, Index batch) {
    const Matrix weight = contiguous(layer.weight, layer.inputs, layer.outputs);
    const Vector bias = rowOf(contiguous(layer.bias, 1, layer.outputs), 0);
    const Matrix out = contiguous(y, batch, layer.outputs);
    cpuGemm(asGemm(contiguous(x, batch, layer.inputs), weight, out).value(), 1.0f, 0.0f);
    plain::biasAndActivate(out, bias, out, layer.activation);
}

Forward prepare(std::span<const LayerView> layers) {
    return eachLayer(layers, Place::Cpu, twoPasses);
}

const Registered kEntry("mlp-cpu-layers", Side::Cpu, prepare);

}  // namespace
