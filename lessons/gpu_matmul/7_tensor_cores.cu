// Step 7: tensor cores.
// One mma instruction has a warp multiply 16 × 16 values by 16 × 8. The price is precision: factors
// are F16, with 11 significant bits and nothing beyond 65,504, though the sums stay floats. All
// else is step 6 again, with a warp in the place of a thread, and a copy that needs no registers.
// fast/instructions.cuh has the instructions, and emulator/instructions.cpp spells them out.
#include "fast/registry.h"
#include "lessons/gpu_matmul/padded_halves.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kRows = 128, kColumns = 256;  // a block's tile: these cores are hard to feed
constexpr int kDepth = 32;
constexpr int kStages = 3;  // one is multiplied while two are on their way
constexpr int kOwn = 64;    // a warp's tile is 64 × 64, which is 128 sums for each lane
constexpr int kThreads = (kRows / kOwn) * (kColumns / kOwn) * gpu::kWarpSize;

/// 16 bytes of padding put the eight rows that loadMatrices reads together into different banks.
struct alignas(16) Stage {
    __half a[kRows][kDepth + 8];
    __half b[kDepth][kColumns + 8];
};

/// Starts the copy of a tile, 16 bytes for each thread at a time.
template <int kHeight, int kPitch>
__device__ void fetch(__half (&tile)[kHeight][kPitch], const __half* from, Index width) {
    constexpr int kAcross = (kPitch - 8) / 8;
    const int row = int(threadIdx.x) / kAcross, column = int(threadIdx.x) % kAcross * 8;
    for (int i = 0; i < kHeight; i += kThreads / kAcross)
        gpu::copyAsync<16>(&tile[row + i][column], from + (row + i) * width + column);
}

/// This lane's part of the warp's 4 × 8 results of 16 × 8.
using WarpSums = float[kOwn / 16][kOwn / 8][4];

/// `top` and `left` are the warp's, in the block's tile.
__device__ void multiply(const Stage& stage, int top, int left, WarpSums& sums) {
    const int row = gpu::laneOfThread() % 16, column = gpu::laneOfThread() / 16 * 8;
#pragma unroll
    for (int step = 0; step < kDepth; step += 16) {
        unsigned a[kOwn / 16][4], b[kOwn / 16][4];  // squares of 16 × 16, spread over the warp
        for (int i = 0; i < kOwn / 16; ++i) {
            gpu::loadMatrices(a[i], &stage.a[top + 16 * i + row][step + column]);
            gpu::loadMatricesTransposed(b[i], &stage.b[step + row][left + 16 * i + column]);
        }
        for (int i = 0; i < kOwn / 16; ++i)
            for (int j = 0; j < kOwn / 8; ++j)
                gpu::mmaF16(sums[i][j], a[i], {b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]});
    }
}

/// Of each 16 × 8 result, four lanes share a row. A lane has two neighbours, and the two 8 below.
__device__ void store(const WarpSums& sums, float* c, Index m, Index n, Corner corner) {
    const int lane = gpu::laneOfThread();
#pragma unroll
    for (int i = 0; i < kOwn / 16; ++i)
#pragma unroll
        for (int j = 0; j < kOwn / 8; ++j)
            for (int each = 0; each < 4; ++each) {
                const Index row = corner.top + (16 * i + lane / 4 + each / 2 * 8);
                const Index column = corner.left + (8 * j + lane % 4 * 2 + each % 2);
                if (row < m && column < n) c[row * n + column] = sums[i][j][each];
            }
}

/// a has rows of `depth` values and b of `width`, both padded. c (m, n) is not.
__global__ void __launch_bounds__(kThreads)
    tensorCoreKernel(const __half* a, const __half* b, Index depth, Index width, float* c, Index m,
                     Index n) {
    extern __shared__ Stage stages[];
    const Corner corner = cornerOfTile(n, kRows, kColumns);
    const int warp = int(threadIdx.x) / gpu::kWarpSize, rounds = int(depth / kDepth);
    const int top = warp / (kColumns / kOwn) * kOwn, left = warp % (kColumns / kOwn) * kOwn;
    const auto fetchRound = [&](int round) {
        if (round < rounds) {
            const Index start = Index{round} * kDepth;
            fetch(stages[round % kStages].a, a + corner.top * depth + start, depth);
            fetch(stages[round % kStages].b, b + start * width + corner.left, width);
        }
        gpu::commitCopies();  // even of nothing, so that the count of groups stays right
    };

    WarpSums sums = {};
    for (int round = 0; round < kStages - 1; ++round) fetchRound(round);
    for (int round = 0; round < rounds; ++round) {
        gpu::awaitCopies<kStages - 2>();  // this thread's share of the round has come
        __syncthreads();                  // and everyone's, and the last round's stage is free
        fetchRound(round + kStages - 1);
        multiply(stages[round % kStages], top, left, sums);
    }
    store(sums, c, m, n, {corner.top + top, corner.left + left});
}

void tensorCores(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const Index height = roundUp(m, kRows), width = roundUp(n, kColumns),
                depth = roundUp(k, kDepth);
    const PaddedHalves left(a, m, k, height, depth), right(b, k, n, depth, width);
    CHECKED(gpu::launchLarge(tensorCoreKernel, (height / kRows) * (width / kColumns), kThreads,
                             kStages * sizeof(Stage), nullptr, left.data(), right.data(), depth,
                             width, c, m, n));
}

const Registered kEntry("matmul-gpu-mma", Side::Gpu, tensorCores,
                        {.precision = Precision::F16,
                         .whyUnavailable = whyNoTensorCores,
                         .flopsPerByte = 2 * flopsPerByteOf(kRows, kColumns)});

}  // namespace
