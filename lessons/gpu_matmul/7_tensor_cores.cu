// Step 7: tensor cores.
// One mma instruction has a warp multiply 16 × 16 values by 16 × 8. The price is precision: factors
// are F16, with 11 significant bits and nothing beyond 65,504, though the sums stay floats. The
// tiles are step 6's, with a warp in the place of a thread and a square in the place of a value.
// These cores are so fast that the operands are packed first, and the pipeline is four tiles deep.
// Read fragments.cuh first, and 8_warpgroups.cu next. emulator/instructions.cpp spells mma out.
#include "fast/registry.h"
#include "lessons/gpu_matmul/fragments.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kRows = 256, kColumns = 128;  // a block's tile: these cores are hard to feed
constexpr int kOwn = 4;     // a warp's tile is 4 × 4 squares, which is 128 sums for each lane
constexpr int kSteps = 2;   // squares along k between two barriers
constexpr int kStages = 4;  // one is multiplied while three are on their way
constexpr int kAcross = kColumns / 16 / kOwn;
constexpr int kThreads = kRows / 16 / kOwn * kAcross * gpu::kWarpSize;

struct Stage {
    Square a[kSteps][kRows / 16], b[kSteps][kColumns / 16];
};

/// Where this warp's tile starts in the block's, in squares.
__device__ int firstRow() { return int(threadIdx.x) / gpu::kWarpSize / kAcross * kOwn; }
__device__ int firstColumn() { return int(threadIdx.x) / gpu::kWarpSize % kAcross * kOwn; }

/// This lane's part of the warp's factors for one step.
struct Factors {
    uint4 a[kOwn], b[kOwn];

    __device__ Factors(const Stage& stage, int step) {
        for (int i = 0; i < kOwn; ++i) {
            a[i] = stage.a[step][firstRow() + i].lanes[gpu::laneOfThread()];
            b[i] = stage.b[step][firstColumn() + i].lanes[gpu::laneOfThread()];
        }
    }
};

struct Sums {
    float squares[kOwn][kOwn][8] = {};

    __device__ void add(const Factors& factors) {
        for (int i = 0; i < kOwn; ++i)
            for (int j = 0; j < kOwn; ++j) addProduct(squares[i][j], factors.a[i], factors.b[j]);
    }

    __device__ void store(float* c, Index m, Index n, Corner corner) const {
#pragma unroll
        for (Index i = 0; i < kOwn; ++i)
#pragma unroll
            for (Index j = 0; j < kOwn; ++j)
                storeSquare(
                    squares[i][j], c, m, n,
                    {corner.top + 16 * (firstRow() + i), corner.left + 16 * (firstColumn() + j)});
    }
};

__global__ void __launch_bounds__(kThreads)
    tensorCoreKernel(const Square* a, const Square* b, int rounds, float* c, Index m, Index n) {
    extern __shared__ Stage stages[];
    const Corner corner = cornerOfTile(n, kRows, kColumns);
    const auto fetchRound = [&](int round) {  // after the end, the last one again
        Stage& stage = stages[round % kStages];
        fetch<kThreads>(stage.a, a + corner.top / 16 * rounds * kSteps, min(round, rounds - 1));
        fetch<kThreads>(stage.b, b + corner.left / 16 * rounds * kSteps, min(round, rounds - 1));
        gpu::commitCopies();
    };
    const auto awaitRound = [] {
        gpu::awaitCopies<kStages - 2>();  // this thread's share of the oldest round has come
        __syncthreads();                  // and everyone's, and the stage before it is free
    };
    for (int round = 0; round < kStages - 1; ++round) fetchRound(round);
    awaitRound();

    // Factors are loaded a step early, so the tensor cores have work even across a barrier.
    Sums sums;
    Factors now(stages[0], 0);
    for (int round = 0; round < rounds; ++round)
#pragma unroll
        for (int step = 1; step <= kSteps; ++step) {
            if (step == kSteps) awaitRound();
            const Factors next(stages[(round + step / kSteps) % kStages], step % kSteps);
            if (step == 1) fetchRound(round + kStages - 1);
            sums.add(now);
            now = next;
        }
    gpu::awaitCopies<0>();
    sums.store(c, m, n, corner);
}

void tensorCores(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const Index rounds = ceilDiv(k, Index{16} * kSteps);
    const Packed<Factor::Left, kRows> left(contiguous(a, m, k), rounds * kSteps);
    const Packed<Factor::Right, kColumns> right(transposed(contiguous(b, k, n)), rounds * kSteps);

    const unsigned blocks = ceilDiv(m, kRows) * ceilDiv(n, kColumns);
    constexpr int kBytes = kStages * sizeof(Stage);  // a block gets more than 48 KiB only by asking
    CHECKED(cudaFuncSetAttribute(tensorCoreKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kBytes));
    tensorCoreKernel<<<blocks, kThreads, kBytes>>>(left.data(), right.data(), int(rounds), c, m, n);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-mma", Side::Gpu, tensorCores,
                        {.precision = Precision::F16,
                         .whyUnavailable = whyNoTensorCores,
                         .flopsPerByte = 2 * flopsPerByteOf(kRows, kColumns)});

}  // namespace
