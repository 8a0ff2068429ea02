// A kernel of your own, in one file. Copy it, change it, and check it, with a GPU or without:
//
//     make check FILE=examples/my_kernel.cu CUDA=emulated
//
// Then take out a __syncthreads() or an edge's test, and see what is said. Read docs/check.md next.
#include "fast/cuda.cuh"
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

constexpr int kTile = 16;  // a block has a thread for each output of a tile: 256, or eight warps

/// c (m, n) = a (m, k) · b (k, n). The threads of a block need the same rows of a and columns of b,
/// so they load a tile of each together, and read it from shared memory.
__global__ void tiledKernel(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    __shared__ float aTile[kTile][kTile];
    __shared__ float bTile[kTile][kTile];
    const Index x = threadIdx.x, y = threadIdx.y;
    const Index row = Index{blockIdx.x} * kTile + y, column = Index{blockIdx.y} * kTile + x;

    float sum = 0;
    for (Index start = 0; start < k; start += kTile) {
        // Beyond an edge a thread loads zero. It cannot leave, because the others wait for it.
        aTile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        bTile[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
        __syncthreads();  // the tiles are whole before anyone reads them
        for (int i = 0; i < kTile; ++i) sum += aTile[y][i] * bTile[i][x];
        __syncthreads();  // and everyone has read them before they are replaced
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

void myMatmul(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    // The rows go along the grid's x, the only axis that may have more than 65,535 blocks.
    const gpu::Grid grid{.blocks = dim3(ceilDiv(m, kTile), ceilDiv(n, kTile)),
                         .threads = dim3(kTile, kTile)};
    CHECKED(gpu::launch(tiledKernel, grid, a, b, c, m, n, k));
}

const Registered kEntry("my-matmul", Side::Gpu, myMatmul);

}  // namespace
