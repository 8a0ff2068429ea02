// Step 3: skip the zeros.
// Four fifths of a digit's pixels are zero, and a ReLU leaves most hidden values zero too. Such an
// input adds nothing, so its whole row of weights need not be read. All the threads of a block work
// on one row of the batch, so they skip the same inputs, and no warp is split.
// The work is in sparse_row.cuh. Read that, then 4_one_launch.cu.
#include "lessons/mlp/sparse_row.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

/// x (batch, inputs)   y (batch, outputs)
__global__ void __launch_bounds__(kRowThreads, 4)
    sparseLayerKernel(Dense layer, const float* x, float* y) {
    const Index row = blockIdx.x;
    sparseRow(layer, x + row * layer.inputs, y + row * layer.outputs);
}

void sparseLayer(const Dense& layer, const float* x, float* y, Index batch) {
    sparseLayerKernel<<<batch, kRowThreads>>>(layer, x, y);  // a block for each row
    CHECKED(cudaGetLastError());
}

Forward prepare(std::span<const LayerView> layers) {
    return eachLayer(layers, Place::Device, sparseLayer);
}

const Registered kEntry("mlp-gpu-sparse", Side::Gpu, prepare);

}  // namespace
