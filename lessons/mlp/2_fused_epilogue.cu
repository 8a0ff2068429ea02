// Step 2: fuse the epilogue.
// Step 1 stored each sum only to load it again, add a bias and store it once more. The thread that
// has the sum in a register can finish it there. That saves a launch, a store and a load.
// Read 3_skipping_zeros.cu next.
#include "fast/cuda.cuh"
#include "lessons/mlp/network.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kThreads = 256;           // of a block
constexpr Index kMostBlocks = 1 << 16;  // these fill any GPU; beyond, a thread takes several items

/// x (batch, inputs)   y (batch, outputs)
/// The bounds allow a thread 64 registers, and the compiler fills them with loads made early.
__global__ void __launch_bounds__(kThreads, 4)
    fusedLayerKernel(Dense layer, const float* x, float* y, Index batch) {
    // lab: fusion
    const Index inputs = layer.inputs, outputs = layer.outputs;
    for (Index item = gpu::firstItem(); item < batch * outputs; item += gpu::itemStep()) {
        const Index row = item / outputs, output = item % outputs;
        float sum = 0;
        for (Index i = 0; i < inputs; ++i)
            sum += x[row * inputs + i] * layer.weight[i * outputs + output];
        y[item] = activate(layer.activation, sum + layer.bias[output]);
    }
    // lab: end
}

void fusedLayer(const Dense& layer, const float* x, float* y, Index batch) {
    const unsigned blocks = std::min(ceilDiv(batch * layer.outputs, kThreads), kMostBlocks);
    fusedLayerKernel<<<blocks, kThreads>>>(layer, x, y, batch);
    CHECKED(cudaGetLastError());
}

Forward prepare(std::span<const LayerView> layers) {
    return eachLayer(layers, Place::Device, fusedLayer);
}

const Registered kEntry("mlp-gpu-epilogue", Side::Gpu, prepare);

}  // namespace
