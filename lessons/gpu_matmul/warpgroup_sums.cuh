// Step 8's product. Only Hopper has the instruction. Other GPUs and the emulator get a twin made of
// step 7's mma, which also spells out what the instruction does.
#pragma once

#include "lessons/gpu_matmul/fragments.cuh"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for Hopper
#include "fast/hopper/warpgroup.cuh"
#endif

namespace tensorf::inline linked::detail::lessons {

/// This lane's part of a warp's row of squares. `start` adds one square of a, times a row of b in
/// shared memory. The four warps of a warpgroup must call it together, and with the same b. Until
/// `await`, nobody may touch a, b or the sums. Whoever wrote b calls `publishCopies` before the
/// barrier.
struct RowOfSums {
    static constexpr int kSquares = 8;  // 64 sums for each lane leave room for four warpgroups
    float values[kSquares / 4][32] = {};

    __device__ float* square(int j) { return &values[j / 4][j % 4 * 8]; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    __device__ static void publishCopies() { gpu::showWritesToProducts(); }

    __device__ void start(const uint4& a, const Square (&b)[kSquares]) {
        gpu::beforeProducts();
        gpu::startProduct<kSquares / 4>(values, {a.x, a.y, a.z, a.w},
                                        gpu::describeSquares(gpu::sharedAddress(b)), true);
    }

    __device__ void await() {
        gpu::awaitProducts();
        for (auto& some : values) gpu::pin(some);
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

}  // namespace tensorf::inline linked::detail::lessons
