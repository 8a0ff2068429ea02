// Step 8: let the tensor cores read shared memory.
// In step 7 every factor passes through registers, and each small product takes a warp's turn.
// Hopper's wgmma has four warps, a warpgroup, multiply 64 rows by a whole tile of b where it lies,
// while their threads go on. Other GPUs and the emulator get a twin made of step 7's mma, which
// also spells out what the instruction does. Read 9_copy_engine.cu next.
#include "fast/registry.h"
#include "lessons/gpu_matmul/fragments.cuh"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for Hopper
#include "fast/hopper/warpgroup.cuh"
#endif

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

/// This lane's part of a warp's row of squares. `start` adds one square of a, times a row of b in
/// shared memory. The four warps of a warpgroup must call it together, and with the same b. Until
/// `await`, nobody may touch a, b or the sums. Whoever wrote b calls `publishCopies` before the
/// barrier.
struct RowOfSums {
    static constexpr int kSquares = 8;  // 64 sums for each lane leave room for four warpgroups
    float values[8 * kSquares] = {};

    __device__ float* square(int j) { return &values[8 * j]; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    __device__ static void publishCopies() { gpu::showWritesToProducts(); }

    __device__ void start(const uint4& a, const Square (&b)[kSquares]) {
        gpu::beforeProducts();
        gpu::startF16<16 * kSquares>(values, {a.x, a.y, a.z, a.w},
                                     gpu::describeSquares(gpu::sharedAddress(b)), true);
    }

    __device__ void await() {
        gpu::awaitProducts();
        gpu::pin<16 * kSquares>(values);
    }
#else
    __device__ static void publishCopies() {}

    __device__ void start(const uint4& a, const Square (&b)[kSquares]) {
#pragma unroll
        for (int j = 0; j < kSquares; ++j) {
            unsigned words[4];
            gpu::loadMatrices(words, &b[j].lanes[gpu::laneOfThread()]);
            addProduct(square(j), a, {words[0], words[1], words[2], words[3]});
        }
    }

    __device__ void await() {}
#endif
};

constexpr int kRows = 256;  // a warp has 16 rows, and all the columns
constexpr int kColumns = 16 * RowOfSums::kSquares;
constexpr int kSteps = 4;   // squares along k between two barriers
constexpr int kStages = 3;  // of b: one is multiplied while two are on their way
constexpr int kWarps = kRows / 16, kThreads = kWarps * gpu::kWarpSize;

struct Stage {
    Square b[kSteps][kColumns / 16];
};

/// No other warp needs this warp's squares of a, so they go straight to its registers.
struct OwnRows {
    uint4 a[kSteps];

    __device__ OwnRows(const Square* panel, int round) {
        const Square* first = panel + Index{round} * kSteps * kWarps + threadIdx.x / gpu::kWarpSize;
        for (Index step = 0; step < kSteps; ++step)
            a[step] = first[step * kWarps].lanes[gpu::laneOfThread()];
    }
};

__global__ void __launch_bounds__(kThreads)
    warpgroupKernel(const Square* a, const Square* b, int rounds, float* c, Index m, Index n) {
    extern __shared__ Stage tiles[];
    const Corner corner = cornerOfTile(n, kRows, kColumns);
    a += corner.top / 16 * rounds * kSteps, b += corner.left / 16 * rounds * kSteps;
    const auto fetchRound = [&](int round) {  // after the end, the last one again
        fetch<kThreads>(tiles[round % kStages].b, b, min(round, rounds - 1));
        gpu::commitCopies();
    };
    for (int round = 0; round < kStages - 1; ++round) fetchRound(round);

    RowOfSums sums;
    OwnRows next(a, 0);
    for (int round = 0; round < rounds; ++round) {
        const OwnRows now = next;
        gpu::awaitCopies<kStages - 2>();
        sums.publishCopies();
        __syncthreads();
        next = OwnRows(a, min(round + 1, rounds - 1));
#pragma unroll
        for (int step = 0; step < kSteps; ++step)
            sums.start(now.a[step], tiles[round % kStages].b[step]);
        fetchRound(round + kStages - 1);  // the tensor cores are at work meanwhile
        sums.await();
    }
    gpu::awaitCopies<0>();

    const Index top = corner.top + Index{threadIdx.x / gpu::kWarpSize} * 16;
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j)
        storeSquare(sums.square(j), c, m, n, {top, corner.left + Index{16} * j});
}

void warpgroups(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const Index rounds = ceilDiv(k, Index{16} * kSteps), depth = rounds * kSteps;
    const Packed<Factor::Left, kRows> left(contiguous(a, m, k), depth);
    const Packed<Factor::RightInPlace, kColumns> right(transposed(contiguous(b, k, n)), depth);

    const unsigned blocks = ceilDiv(m, kRows) * ceilDiv(n, kColumns);
    constexpr int kBytes = kStages * sizeof(Stage);
    CHECKED(
        cudaFuncSetAttribute(warpgroupKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
    warpgroupKernel<<<blocks, kThreads, kBytes>>>(left.data(), right.data(), int(rounds), c, m, n);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("matmul-gpu-wgmma", Side::Gpu, warpgroups,
                        {.precision = Precision::F16,
                         .whyUnavailable = whyNoTensorCores,
                         .flopsPerByte = 2 * flopsPerByteOf(kRows, kColumns)});

}  // namespace
