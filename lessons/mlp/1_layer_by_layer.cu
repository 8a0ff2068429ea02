// Step 1: layer by layer.
// A layer is a product, and then a pass that adds the bias and applies the activation. Both are the
// engine's plain kernels, from kernels.cu. Three layers are six launches, and each hands its result
// on through global memory. Read 2_fused_epilogue.cu next.
#include "lessons/mlp/network.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

void twoLaunches(const Dense& layer, const float* x, float* y, Index batch) {
    const Matrix weight = contiguous(layer.weight, layer.inputs, layer.outputs);
    const Vector bias = rowOf(contiguous(layer.bias, 1, layer.outputs), 0);
    const Matrix out = contiguous(y, batch, layer.outputs);
    table(true).plain.matmul(contiguous(x, batch, layer.inputs), weight, out, {});
    table(true).plain.biasAndActivate(out, bias, out, layer.activation, nullptr);
}

Forward prepare(std::span<const LayerView> layers) {
    return eachLayer(layers, Place::Device, twoLaunches);
}

const Registered kEntry("mlp-gpu-layers", Side::Gpu, prepare);

}  // namespace
