// The layers that are not linear, on their own: a warp takes a row, as in kernels.cu's softmax.
#include "fast/cuda.cuh"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

__global__ void rowLayerKernel(LayerView layer, Matrix x, Matrix y) {
    for (Index row = firstItem() / kWarpSize; row < x.shape[0]; row += itemStep() / kWarpSize)
        rowLayerAt(layer, WholeWarp(), rowOf(x, row), rowOf(y, row));
}

}  // namespace

void rowLayer(const LayerView& layer, Matrix x, Matrix y, Stream stream) {
    CHECKED(launch(rowLayerKernel, threadPerItem(x.shape[0] * kWarpSize, stream), layer, x, y));
}

}  // namespace tensorf::inline linked::detail::gpu
