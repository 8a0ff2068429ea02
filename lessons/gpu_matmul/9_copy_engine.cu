// Step 9: let the copy engine fetch.
// Step 8 packs both matrices, so that its threads have nothing to work out when they fetch. Hopper
// has a unit for that: one thread names a box of a matrix, and it arrives in shared memory, with
// zeros beyond the edges and in the order that wgmma reads. So F16 operands are used where they
// lie, as cuBLAS uses them. Read boxes.cuh first, and 10_fetching_warp.cu next.
#include "lessons/gpu_matmul/boxes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kThreads = kMultipliers * gpu::kWarpSize;

__global__ void __launch_bounds__(kThreads)
    copyEngineKernel(const __grid_constant__ Source a, const __grid_constant__ Source b, float* c,
                     int count) {
    extern __shared__ __align__(1024) Boxes boxes[];
    const Index m = a.values.shape[0], n = b.values.shape[1];
    const int rounds = int(ceilDiv(a.values.shape[1], kBox));
    const Corner corner = cornerOfTile(n, kTileRows, kTileColumns);
    Stages stages(boxes, count);
    const auto fetchRound = [&](int round) {
        if (threadIdx.x < gpu::kWarpSize && round < rounds) stages.fetch(a, b, corner, round);
    };
    for (int round = 0; round < count - 1; ++round) fetchRound(round);

    float sums[128] = {};
    for (int round = 0; round < rounds; ++round) {
        stages.start(sums, true);
        fetchRound(round + count - 1);  // the tensor cores are at work meanwhile
        stages.release<0>(sums);
    }
    storeSums(sums, c, m, n, corner);
}

void copyEngine(View<F16, 2> a, View<F16, 2> b, float* c) {
    const Index tiles = ceilDiv(a.shape[0], kTileRows) * ceilDiv(b.shape[1], kTileColumns);
    const int count = stagesHere();
    CHECKED(gpu::launchLarge(copyEngineKernel, tiles, kThreads, count * std::size_t{kBytesForStage},
                             nullptr, Source(a), Source(b), c, count));
}

const Registered kEntry("matmul-gpu-tma", Side::Gpu, afterRounding<copyEngine>,
                        kOnHalves<copyEngine>);

}  // namespace
