// Step 5: wide loads.
// A warp issues one instruction at a time, so each load, and each sum of an address, takes the turn
// of a multiply-add. A float4 brings four values for one instruction. With 16 × 8 sums, six loads
// feed 128 multiply-adds. The parts are in wide_tiles.cuh. Read that, then 6_pipelining.cu.
#include "fast/registry.h"
#include "lessons/gpu_matmul/wide_tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;
using namespace tensorf::detail::lessons::wide;

namespace {

__global__ void __launch_bounds__(kThreads) wideKernel(Product product) {
    __shared__ Tiles tiles;
    const Corner corner = cornerOfTile(product.n, kRows, kColumns);

    Sums sums;
    for (Index start = 0; start < product.k; start += kDepth) {
        Fetched(product, corner, start).putIn(tiles);
        __syncthreads();
        sums.add(tiles);
        __syncthreads();
    }
    sums.store(product, corner);
}

void wideLoads(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const unsigned blocks = ceilDiv(m, kRows) * ceilDiv(n, kColumns);
    wideKernel<<<blocks, kThreads>>>(Product{a, b, c, m, n, k});
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-wide", Side::Gpu, wideLoads,
                        {.flopsPerByte = flopsPerByteOf(kRows, kColumns)});

}  // namespace
