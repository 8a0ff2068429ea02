// Step 4: a tile in registers.
// Step 3 still makes two loads for each multiply-add; they only come from nearer by. A thread that
// keeps 8 × 8 sums loads 8 values of a and 8 of b, and multiplies every pair: a quarter of a load
// for each multiply-add. Read 5_wide_loads.cu next.
#include "fast/registry.h"
#include "lessons/gpu_matmul/tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kSide = 16;            // a block is 16 × 16 threads
constexpr int kOwn = 8;              // a thread's 64 sums leave it registers for the rest
constexpr int kTile = kSide * kOwn;  // so a block's tile is 128 × 128
constexpr int kThreads = kSide * kSide;
static_assert(kThreads <= 1024, "a block can have no more");

/// c (m, n) = a (m, k) · b (k, n). A thread has every 16th row and column of the tile, so that
/// neighbouring threads still have neighbouring columns.
__global__ void __launch_bounds__(kThreads, 2)
    registerTileKernel(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    // lab: gpu-tile
    __shared__ float aTile[kTile][kSide];
    __shared__ float bTile[kSide][kTile];
    const auto [top, left] = cornerOfTile(n, kTile, kTile);
    const int x = int(threadIdx.x), y = int(threadIdx.y);

    float sums[kOwn][kOwn] = {};
    for (Index start = 0; start < k; start += kSide) {
        for (int i = 0; i < kTile; i += kSide) {
            aTile[i + y][x] = valueOrZero(a, m, k, top + i + y, start + x);
            bTile[y][i + x] = valueOrZero(b, k, n, start + y, left + i + x);
        }
        __syncthreads();
        for (int step = 0; step < kSide; ++step) {
            float aOwn[kOwn], bOwn[kOwn];
            for (int i = 0; i < kOwn; ++i) aOwn[i] = aTile[i * kSide + y][step];
            for (int j = 0; j < kOwn; ++j) bOwn[j] = bTile[step][j * kSide + x];
            for (int i = 0; i < kOwn; ++i)
                for (int j = 0; j < kOwn; ++j) sums[i][j] += aOwn[i] * bOwn[j];
        }
        __syncthreads();
    }

    for (int i = 0; i < kOwn; ++i)
        for (int j = 0; j < kOwn; ++j) {
            const Index row = top + (i * kSide + y), column = left + (j * kSide + x);
            if (row < m && column < n) c[row * n + column] = sums[i][j];
        }
    // lab: end
}

void registerTile(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const unsigned blocks = ceilDiv(m, kTile) * ceilDiv(n, kTile);
    registerTileKernel<<<blocks, dim3(kSide, kSide)>>>(a, b, c, m, n, k);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-registers", Side::Gpu, registerTile,
                        {.flopsPerByte = flopsPerByteOf(kTile, kTile)});

}  // namespace
