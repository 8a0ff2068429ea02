// The layers that are not linear, on their own: a warp takes a row, as in kernels.cu's softmax.
#include <cuda_fp16.h>

#include "fast/cuda.cuh"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

template <class T>
__global__ void rowLayerKernel(LayerView layer, View<T, 2> x, View<T, 2> y) {
    for (Index row = firstItem() / kWarpSize; row < x.shape[0]; row += itemStep() / kWarpSize)
        rowLayerAt(layer, WholeWarp(), rowOf(x, row), rowOf(y, row));
}

/// `InKernel` is what the GPU calls a T.
template <class InKernel, class T>
void launchRows(const LayerView& layer, View<T, 2> x, View<T, 2> y, Stream stream) {
    CHECKED(launch(rowLayerKernel<InKernel>, threadPerItem(x.shape[0] * kWarpSize, stream), layer,
                   seenAs<InKernel>(x), seenAs<InKernel>(y)));
}

}  // namespace

void rowLayer(const LayerView& layer, Matrix x, Matrix y, Stream stream) {
    launchRows<float>(layer, x, y, stream);
}

void rowLayer(const LayerView& layer, View<F16, 2> x, View<F16, 2> y, Stream stream) {
    launchRows<__half>(layer, x, y, stream);
}

}  // namespace tensorf::inline linked::detail::gpu
