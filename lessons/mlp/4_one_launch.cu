// Step 4: one launch.
// A layer must wait for the one before, and so far the end of a kernel was that wait. But a row
// needs only its own hidden values, and in step 3 one block makes them all. So the block can take
// its row through the whole network, with a barrier between layers, and keep them in shared memory.
// fast/mlp/strips.cu does the same for 16 rows at a time, on tensor cores.
#include "lessons/mlp/sparse_row.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr Index kWidest = 1024;  // two such rows take 8 kB, which leaves room for other blocks

/// The hidden rows of a wider network go to `spare` (batch, 2, widest), in global memory.
__global__ void __launch_bounds__(kRowThreads, 4)
    networkKernel(const Dense* layers, Index depth, const float* x, float* y, float* spare,
                  Index widest) {
    __shared__ float rows[2 * kWidest];
    const Index row = blockIdx.x;
    float* hidden = widest <= kWidest ? rows : spare + row * 2 * widest;

    const float* in = x + row * layers[0].inputs;
    for (Index i = 0; i < depth; ++i) {
        const Dense layer = layers[i];
        float* out = i + 1 == depth ? y + row * layer.outputs : hidden + i % 2 * widest;
        sparseRow(layer, in, out);
        __syncthreads();  // this layer's outputs are whole, and its inputs are free
        in = out;
    }
}

Forward prepare(std::span<const LayerView> layers) {
    const Network net(layers, Place::Device);
    const Index depth = std::ssize(layers), bytes = depth * Index{sizeof(Dense)};
    const std::shared_ptr<void> onDevice = gpuMemory().allocate(bytes, Place::Device);
    gpuMemory().copy(onDevice.get(), net.layers.data(), bytes, nullptr);

    return [net, depth, onDevice, spare = Tensorf<1>()](Matrix x, Matrix y) mutable {
        const Index batch = x.shape[0], needed = net.widest <= kWidest ? 0 : batch * 2 * net.widest;
        if (spare.size() < needed) spare = Tensorf<1>({needed}, Place::Device);
        networkKernel<<<batch, kRowThreads>>>(static_cast<const Dense*>(onDevice.get()), depth,
                                              x.data, y.data, spare.data(), net.widest);
        CHECKED(cudaGetLastError());
    };
}

const Registered kEntry("mlp-gpu-once", Side::Gpu, prepare);

}  // namespace
