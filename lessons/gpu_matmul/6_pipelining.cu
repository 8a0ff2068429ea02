// Step 6: load the next tile while this one is multiplied.
// Step 5 asks global memory for a tile, and then waits some hundreds of cycles for it. But a load
// holds a thread up only when its value is used. So ask for the next tile, multiply this one, and
// only then put the next into shared memory. With room for two tiles, nobody overwrites what
// another still reads, and one barrier does for two. Read 7_tensor_cores.cu next.
#include "fast/registry.h"
#include "lessons/gpu_matmul/wide_tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;
using namespace tensorf::detail::lessons::wide;

namespace {

__global__ void __launch_bounds__(kThreads) pipelinedKernel(Product product) {
    __shared__ Tiles tiles[2];
    const Corner corner = cornerOfTile(product.n, kRows, kColumns);
    Fetched(product, corner, 0).putIn(tiles[0]);

    Sums sums;
    int current = 0;
    for (Index start = 0; start < product.k; start += kDepth) {
        __syncthreads();  // the current tiles are whole, and the others are free
        const Fetched next(product, corner, start + kDepth);  // zeros, after the last
        sums.add(tiles[current]);
        current = 1 - current;
        next.putIn(tiles[current]);
    }
    sums.store(product, corner);
}

void pipelined(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const unsigned blocks = ceilDiv(m, kRows) * ceilDiv(n, kColumns);
    pipelinedKernel<<<blocks, kThreads>>>(Product{a, b, c, m, n, k});
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-pipelined", Side::Gpu, pipelined,
                        {.flopsPerByte = flopsPerByteOf(kRows, kColumns)});

}  // namespace
