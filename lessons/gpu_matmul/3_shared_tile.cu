// Step 3: share a tile.
// In step 2 every thread read its own row and column from global memory: 2k loads for k
// multiply-adds. The threads of a block need the same rows and columns, so they load a tile
// together, once, and read it from shared memory. Read 4_register_tile.cu next.
#include "fast/registry.h"
#include "lessons/gpu_matmul/tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kTile = 32;  // a thread for each output: 1,024, the most that a block may have

/// c (m, n) = a (m, k) · b (k, n)
__global__ void sharedTileKernel(const float* a, const float* b, float* c, Index m, Index n,
                                 Index k) {
    // lab: shared-tile
    __shared__ float aTile[kTile][kTile];
    __shared__ float bTile[kTile][kTile];
    const auto [top, left] = cornerOfTile(n, kTile, kTile);
    const Index x = threadIdx.x, y = threadIdx.y;  // a warp is one y, and every x
    const Index row = top + y, column = left + x;

    float sum = 0;
    for (Index start = 0; start < k; start += kTile) {
        aTile[y][x] = valueOrZero(a, m, k, row, start + x);
        bTile[y][x] = valueOrZero(b, k, n, start + y, column);
        __syncthreads();  // the tiles are whole before anyone reads them
        for (int i = 0; i < kTile; ++i) sum += aTile[y][i] * bTile[i][x];
        __syncthreads();  // and everyone has read them before they are replaced
    }
    if (row < m && column < n) c[row * n + column] = sum;
    // lab: end
}

void sharedTile(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const unsigned blocks = ceilDiv(m, kTile) * ceilDiv(n, kTile);  // one for each tile of c
    sharedTileKernel<<<blocks, dim3(kTile, kTile)>>>(a, b, c, m, n, k);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-shared", Side::Gpu, sharedTile,
                        {.flopsPerByte = flopsPerByteOf(kTile, kTile)});

}  // namespace
