// Hopper's own tensor-core instructions (sm_90a). Four neighbouring warps, a warpgroup, multiply
// together and go on while the product is computed. One named function for each instruction.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for sm_90a
constexpr bool kHasWarpgroups = true;
#else
constexpr bool kHasWarpgroups = false;
#endif

constexpr int kWarpgroupSize = 4 * kWarpSize;

/// Describes a tile of (64 outputs, 64 inputs) of F16 in shared memory, aligned to 1,024 bytes.
/// The address counts in pieces of 16 bytes, so adding 2 moves on by 16 inputs.
__device__ inline std::uint64_t describeTile(std::uint32_t address) {
    constexpr std::uint64_t kEightRows = std::uint64_t{1024 / 16} << 32;
    constexpr std::uint64_t kSwizzled = std::uint64_t{1} << 62;  // in rows of 128 bytes
    return kSwizzled | kEightRows | 1 << 16 | address / 16;
}

/// Describes squares of 16 outputs by 16 inputs that follow each other. Each is four blocks of 8 by
/// 8, and its two blocks for the same outputs are neighbours.
__device__ inline std::uint64_t describeSquares(std::uint32_t address) {
    constexpr std::uint64_t kToNextInputs = 128 / 16, kToNextOutputs = 256 / 16;
    return kToNextOutputs << 32 | kToNextInputs << 16 | address / 16;
}

#ifndef CHANGED_FLOAT
#define CHANGED_FLOAT "+f"  // to asm: a register that is read and written
#endif
#define FOUR(c, i)                                                                   \
    CHANGED_FLOAT((c)[i]), CHANGED_FLOAT((c)[(i) + 1]), CHANGED_FLOAT((c)[(i) + 2]), \
        CHANGED_FLOAT((c)[(i) + 3])
#define SUMS(c)                                                                             \
    FOUR(c, 0), FOUR(c, 4), FOUR(c, 8), FOUR(c, 12), FOUR(c, 16), FOUR(c, 20), FOUR(c, 24), \
        FOUR(c, 28)
#define FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{add})

/// Starts c = a·b, or c += a·b, for kTiles tiles of b that follow each other. Each warp has 16 rows
/// of a (64, 16) and of c (64, 64·kTiles), in the registers where mma has them.
template <int kTiles>
__device__ void startProduct(float (*c)[32], const unsigned (&a)[4], std::uint64_t b, bool add) {
    if constexpr (kTiles == 1)
        asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %37, 0;"
            "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
            "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
            "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
            "{%32, %33, %34, %35}, %36, p, 1, 1, 0; }"
            : SUMS(c[0])
            : FACTORS);
    else
        asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %69, 0;"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
            "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
            "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
            "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
            "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
            "{%64, %65, %66, %67}, %68, p, 1, 1, 0; }"
            : SUMS(c[0]), SUMS(c[1])
            : FACTORS);
}

/// Keeps the compiler from moving a use of these sums across this point. It costs no instruction.
__device__ inline void pin(float (&c)[32]) { asm volatile("" : SUMS(c)::"memory"); }

#undef FOUR
#undef SUMS
#undef FACTORS

/// Products read shared memory by another path than loads do. This lets them see a thread's writes.
__device__ inline void showWritesToProducts() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Comes between writing registers and starting a product that uses them.
__device__ inline void beforeProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void awaitProducts() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/// Unlike fmaxf, it keeps a NaN.
__device__ inline float largerOrNan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : CHANGED_FLOAT(a) : "f"(b));
    return a;
}

/// Two floats as a pair of F16, after a ReLU that keeps a NaN.
__device__ inline unsigned reluToHalves(float low, float high) {
    unsigned pair = 0;
    asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
}

// __syncthreads for some of a block's threads. A warp may count as there without waiting.

__device__ inline void arriveAtBarrier(int number, unsigned threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
__device__ inline void awaitBarrier(int number, unsigned threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// A warpgroup that needs few registers hands the rest to the others in its block.

template <int kCount>
__device__ void shrinkRegistersTo() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ void growRegistersTo() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

}  // namespace tensorf::inline linked::detail::gpu
