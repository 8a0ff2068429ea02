// What steps 9 and 10 share: operands of F16 as cuBLAS gets them, and Hopper's ways to move and
// multiply whole boxes of them. Other GPUs and the emulator get twins, which spell those ways out.
#pragma once

#include "fast/gpu_kernels.cuh"
#include "fast/registry.h"
#include "fast/scratch.cuh"
#include "fast/swizzle.cuh"
#include "lessons/gpu_matmul/tiles.cuh"
#ifndef TENSORF_EMULATED
#include <cuda.h>
#include <dlfcn.h>

#include "fast/hopper/ring.cuh"
#include "fast/hopper/warpgroup.cuh"
#endif

namespace tensorf::inline linked::detail::lessons {

constexpr int kBox = 64;  // a box is 64 rows of 64 F16, and each row is a line of fast/swizzle.cuh
using Box = gpu::Line[kBox];

/// A block's tile is 128 × 256. Eight warps take 16 rows each, which is 128 sums for a lane.
constexpr int kTileRows = 2 * kBox, kTileColumns = 4 * kBox, kMultipliers = kTileRows / 16;

/// What one round multiplies: 64 values along k.
struct Boxes {
    Box a[kTileRows / kBox], b[kTileColumns / kBox];
};

/// A matrix, and the same in the copy engine's words: a tensor map.
struct Source {
#ifndef TENSORF_EMULATED
    alignas(64) std::byte map[128]{};
#endif
    View<__half, 2> values;

    explicit Source(View<F16, 2> matrix) : values(gpu::seenAs<__half>(matrix)) {
#ifndef TENSORF_EMULATED
        if (gpu::thisGpu() != 90) return;
        static const auto kEncode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
            dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuTensorMapEncodeTiled"));
        const cuuint64_t sizes[] = {cuuint64_t(matrix.shape[1]), cuuint64_t(matrix.shape[0])},
                         pitch = matrix.stride[0] * sizeof(F16);
        const cuuint32_t box[] = {kBox, kBox}, steps[] = {1, 1};
        if (kEncode == nullptr ||
            kEncode(reinterpret_cast<CUtensorMap*>(map), CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2,
                    matrix.data, sizes, &pitch, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                    CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
            fail("the driver makes no tensor map for a matrix of ", text(matrix.shape));
#endif
    }
};

/// Calls copy(box, source, row, column) for the boxes of a round.
template <class Copy>
__device__ void eachBox(const Source& a, const Source& b, Corner corner, int round,
                        const Copy& copy) {
    for (int i = 0; i < kTileRows / kBox; ++i) copy(i, a, int(corner.top) + i * kBox, round * kBox);
    for (int j = 0; j < kTileColumns / kBox; ++j)
        copy(kTileRows / kBox + j, b, round * kBox, int(corner.left) + j * kBox);
}

// Stages in shared memory, which are used in turn. A whole warp calls each function.
//   fetch      waits until the next stage is free, and has it filled
//   start      waits until the next stage is full, and starts to add its product to the warp's sums
//   release    waits for all but the newest kPending products, and frees the oldest stage
constexpr int kBytesForStage = sizeof(Boxes) + 16;  // with its two barriers

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for Hopper
class Stages {
public:
    __device__ Stages(Boxes* memory, int count)
        : toFill_(gpu::sharedAddress(memory), gpu::sharedAddress(memory + count), count),
          toRead_(toFill_),
          toFree_(toFill_) {
        if (threadIdx.x == 0) toFill_.setUp(kMultipliers);
        __syncthreads();
    }

    __device__ void fetch(const Source& a, const Source& b, Corner corner, int round) {
        if (gpu::laneOfThread() == 0)
            toFill_.fill([&](std::uint32_t stage, std::uint32_t barrier) {
                eachBox(a, b, corner, round, [&](int box, const Source& from, int row, int column) {
                    gpu::orderBox(stage + box * sizeof(Box), from.map, row, column, barrier);
                });
            });
        __syncwarp();
    }

    __device__ void start(float (&sums)[128], bool add) {
        const std::uint32_t stage = toRead_.read(), own = threadIdx.x / gpu::kWarpgroupSize;
        const std::uint64_t a = gpu::describeTile(stage + own * sizeof(Box)),
                            b = gpu::describeRows(stage + sizeof(Boxes::a), sizeof(Box));
        gpu::beforeProducts();
#pragma unroll
        for (int step = 0; step < kBox / 16; ++step)  // a moves on by two pieces, b by 16 lines
            gpu::startFromShared(sums, a + 2 * step, b + 16 * 8 * step, add || step > 0);
        gpu::commitProducts();
    }

    template <int kPending>
    __device__ void release(float (&sums)[128]) {
        gpu::awaitGroups<kPending>();
        if (kPending == 0) gpu::pin<kTileColumns>(sums);
        toFree_.release();
    }

private:
    gpu::Ring<sizeof(Boxes)> toFill_, toRead_, toFree_;
};
#else
class Stages {
public:
    __device__ Stages(Boxes* memory, int count)
        : stages_(memory), counters_(reinterpret_cast<int*>(memory + count)), count_(count) {
        if (int(threadIdx.x) < 2 * count) counters_[threadIdx.x] = 0;
        __syncthreads();
    }

    __device__ void fetch(const Source& a, const Source& b, Corner corner, int round) {
        const int stage = filled_ % count_;
        await(2 * stage + 1, filled_++ / count_ * kMultipliers);
        eachBox(a, b, corner, round, [&](int box, const Source& from, int row, int column) {
            for (int i = gpu::laneOfThread(); i < 8 * kBox; i += gpu::kWarpSize)
                *gpu::pieceAt(reinterpret_cast<Box*>(stages_ + stage)[box], i / 8, i % 8) =
                    pieceOf(from.values, row + i / 8, column + i % 8 * 8);
        });
        signal(2 * stage);
    }

    __device__ void start(float (&sums)[128], bool add) {
        Boxes& stage = stages_[read_ % count_];
        await(read_ % count_ * 2, read_ / count_ + 1);
        ++read_;
#pragma unroll
        for (float& sum : sums) sum = add ? sum : 0;
        const int lane = gpu::laneOfThread(),
                  row = int(threadIdx.x) / gpu::kWarpSize * 16 + lane % 16;
        for (int step = 0; step < kBox / 16; ++step) {
            unsigned a[4], b[4];
            gpu::loadMatrices(a,
                              gpu::pieceAt(stage.a[row / kBox], row % kBox, 2 * step + lane / 16));
#pragma unroll
            for (int j = 0; j < kTileColumns / 8; j += 2) {
                gpu::loadMatricesTransposed(
                    b, gpu::pieceAt(stage.b[j / 8], 16 * step + lane % 16, j % 8 + lane / 16));
                gpu::mmaF16(reinterpret_cast<float(*)[4]>(sums)[j], a, {b[0], b[1]});
                gpu::mmaF16(reinterpret_cast<float(*)[4]>(sums)[j + 1], a, {b[2], b[3]});
            }
        }
    }

    template <int kPending>
    __device__ void release(float (&/*sums*/)[128]) {
        signal(freed_++ % count_ * 2 + 1);
    }

private:
    __device__ static uint4 pieceOf(const View<__half, 2>& from, Index row, Index column) {
        if (row < from.shape[0] && column + 8 <= from.shape[1])
            return *reinterpret_cast<const uint4*>(&from(row, column));
        __half values[8];
        for (int i = 0; i < 8; ++i)
            values[i] = row < from.shape[0] && column + i < from.shape[1] ? from(row, column + i)
                                                                          : __half(0.0f);
        return gpu::sameBits<uint4>(values);
    }

    // Each stage counts how often it was filled, and how many warps were done with it.

    __device__ void signal(int counter) const {
        __syncwarp();
        __threadfence_block();
        if (gpu::laneOfThread() == 0) atomicAdd(counters_ + counter, 1);
    }
    __device__ void await(int counter, int least) const {
        while (gpu::laneOfThread() == 0 && atomicAdd(counters_ + counter, 0) < least) {
        }
        __threadfence_block();
        __syncwarp();
    }

    Boxes* stages_;
    int* counters_;
    int count_, filled_ = 0, read_ = 0, freed_ = 0;
};
#endif

/// A lane has pairs of neighbours, 8 columns apart, in a row and in the one 8 below it.
__device__ inline void storeSums(const float (&sums)[128], float* c, Index m, Index n,
                                 Corner corner) {
    const Index left = corner.left + Index{gpu::laneOfThread() % 4} * 2;
    const int columns = int(min(n - left, Index{kTileColumns}));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const Index row =
            corner.top + threadIdx.x / gpu::kWarpSize * 16 + gpu::laneOfThread() / 4 + 8 * half;
        if (row >= m) return;
        float* to = c + row * n + left;
#pragma unroll
        for (int j = 0; j < kTileColumns; j += 8) {
            const float2 pair{sums[j / 2 + 2 * half], sums[j / 2 + 2 * half + 1]};
            if (n % 2 == 0 && j < columns) __stcs(reinterpret_cast<float2*>(to + j), pair);
            if (n % 2 != 0 && j < columns) to[j] = pair.x;
            if (n % 2 != 0 && j + 1 < columns) to[j + 1] = pair.y;
        }
    }
}

/// Four where there is room, as on Hopper, and two on a GeForce.
inline int stagesHere() { return std::min(4, gpu::sharedRoom() / kBytesForStage); }

// ---- For callers with floats. The copy engine wants rows that start at multiples of 16 bytes ----

static __global__ void roundKernel(Matrix from, View<__half, 2> to) {
    for (Index i = gpu::firstItem(); i < from.shape[0] * from.shape[1]; i += gpu::itemStep())
        to(i / from.shape[1], i % from.shape[1]) = from(i / from.shape[1], i % from.shape[1]);
}

template <HalfMatmulFunction kProduct>
void afterRounding(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const gpu::Scratch memory((m * roundUp(k, 8) + k * roundUp(n, 8)) * sizeof(F16), nullptr);
    const View<F16, 2> left{static_cast<F16*>(memory.data()), {m, k}, {roundUp(k, 8), 1}},
        right{left.data + m * left.stride[0], {k, n}, {roundUp(n, 8), 1}};
    CHECKED(gpu::launch(roundKernel, gpu::threadPerItem(m * k, nullptr), contiguous(a, m, k),
                        gpu::seenAs<__half>(left)));
    CHECKED(gpu::launch(roundKernel, gpu::threadPerItem(k * n, nullptr), contiguous(b, k, n),
                        gpu::seenAs<__half>(right)));
    kProduct(left, right, c);
}

template <HalfMatmulFunction kProduct>
constexpr KernelTraits kOnHalves{.precision = Precision::F16,
                                 .whyUnavailable = whyNoTensorCores,
                                 .flopsPerByte = 2 * flopsPerByteOf(kTileRows, kTileColumns),
                                 .onHalves = kProduct};

}  // namespace tensorf::inline linked::detail::lessons
