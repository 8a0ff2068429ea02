// Step 10: a warp that only fetches.
// In step 9 a block starts by waiting for its first boxes, and ends by storing while nothing is on
// its way. Here a ninth warp does all the fetching, and a block stays for tile after tile. That
// warp waits for nothing but a free stage, so it is well into the next tile while the others still
// store the last. Read fast/hopper/mlp_tiles.cu next.
#include "lessons/gpu_matmul/boxes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kThreads = (kMultipliers + 1) * gpu::kWarpSize;

__global__ void __launch_bounds__(kThreads)
    fetchingWarpKernel(const __grid_constant__ Source a, const __grid_constant__ Source b, float* c,
                       int count) {
    extern __shared__ __align__(1024) Boxes boxes[];
    const Index m = a.values.shape[0], n = b.values.shape[1];
    const int rounds = int(ceilDiv(a.values.shape[1], kBox));
    const auto tiles = unsigned(ceilDiv(m, kTileRows) * ceilDiv(n, kTileColumns));
    Stages stages(boxes, count);

    if (gpu::warpOfThread() == kMultipliers) {
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x)
            for (int round = 0; round < rounds; ++round)
                stages.fetch(a, b, cornerOfTile(n, kTileRows, kTileColumns, tile), round);
        return;
    }
    float sums[128] = {};
    for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        // With no fetching to do in between, a round can start before the last has ended.
        for (int round = 0; round < rounds; ++round) {
            stages.start(sums, round > 0);
            if (round > 0) stages.release<1>(sums);
        }
        stages.release<0>(sums);
        storeSums(sums, c, m, n, cornerOfTile(n, kTileRows, kTileColumns, tile));
    }
}

void fetchingWarp(View<F16, 2> a, View<F16, 2> b, float* c) {
    const Index tiles = ceilDiv(a.shape[0], kTileRows) * ceilDiv(b.shape[1], kTileColumns);
    const Index blocks =
        ceilDiv(tiles, ceilDiv(tiles, gpu::processorCount()));  // with equal shares
    const int count = stagesHere();
    CHECKED(gpu::launchLarge(fetchingWarpKernel, blocks, kThreads,
                             count * std::size_t{kBytesForStage}, nullptr, Source(a), Source(b), c,
                             count));
}

const Registered kEntry("matmul-gpu-roles", Side::Gpu, afterRounding<fetchingWarp>,
                        kOnHalves<fetchingWarp>);

}  // namespace
