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

/// Describes the lines of fast/swizzle.cuh in shared memory, aligned to 1,024 bytes: one for each
/// row of a, or column of b. The address counts in pieces, so adding 2 moves on by a step along k.
__device__ inline std::uint64_t describeTile(std::uint32_t address) {
    constexpr std::uint64_t kEightRows = std::uint64_t{1024 / 16} << 32;
    constexpr std::uint64_t kSwizzled = std::uint64_t{1} << 62;  // in rows of 128 bytes
    return kSwizzled | kEightRows | 1 << 16 | address / 16;
}

/// The same for a b whose lines are 64 columns of one of its rows. The next 64 lie `apart` bytes
/// on.
__device__ inline std::uint64_t describeRows(std::uint32_t address, int apart) {
    return describeTile(address) + (std::uint64_t(apart / 16 - 1) << 16);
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
#define FOUR(as, i) as(c[i]), as(c[(i) + 1]), as(c[(i) + 2]), as(c[(i) + 3])
#define SIXTEEN(as, i) FOUR(as, i), FOUR(as, (i) + 4), FOUR(as, (i) + 8), FOUR(as, (i) + 12)
#define SUMS(as, i) SIXTEEN(as, i), SIXTEEN(as, (i) + 16)
#define TO_15 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define TO_31 \
    TO_15 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TO_63                                                                                \
    TO_31                                                                                    \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48," \
    " %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TO_127                                                                                 \
    TO_63                                                                                      \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80,"   \
    " %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97,"    \
    " %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112," \
    " %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WGMMA(kind, sums, factors, add, options)                                              \
    "{ .reg .pred p; setp.ne.b32 p, " add ", 0; wgmma.mma_async.sync.aligned." kind " {" sums \
    "}, " factors ", p" options "; }"
#define FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{add})
#define PRODUCT(kind, options, as)                                                             \
    if constexpr (kColumns == 32)                                                              \
        asm volatile(WGMMA("m64n32" kind, TO_15, "{%16, %17, %18, %19}, %20", "%21", options)  \
                     : SIXTEEN(as, 0)                                                          \
                     : FACTORS);                                                               \
    else if constexpr (kColumns == 64)                                                         \
        asm volatile(WGMMA("m64n64" kind, TO_31, "{%32, %33, %34, %35}, %36", "%37", options)  \
                     : SUMS(as, 0)                                                             \
                     : FACTORS);                                                               \
    else                                                                                       \
        asm volatile(WGMMA("m64n128" kind, TO_63, "{%64, %65, %66, %67}, %68", "%69", options) \
                     : SUMS(as, 0), SUMS(as, 32)                                               \
                     : FACTORS)

// These start c = a·b, or c += a·b, for 32, 64 or 128 columns and the 32 bytes along k that mma
// takes. Each warp has 16 rows of a and of c, in the registers where mma has them.

template <int kColumns>
__device__ void startF16(float* c, const unsigned (&a)[4], std::uint64_t b, bool add) {
    PRODUCT("k16.f32.f16.f16", ", 1, 1, 0", CHANGED_FLOAT);
}

template <int kColumns>
__device__ void startTf32(float* c, const unsigned (&a)[4], std::uint64_t b, bool add) {
    PRODUCT("k8.f32.tf32.tf32", ", 1, 1", CHANGED_FLOAT);
}

template <int kColumns>
__device__ void startS8(int* c, const unsigned (&a)[4], std::uint64_t b, bool add) {
    PRODUCT("k32.s32.s8.s8", "", "+r");
}

/// The same for 256 columns of F16, with a in shared memory too, and b as describeRows has it.
__device__ inline void startFromShared(float* c, std::uint64_t a, std::uint64_t b, bool add) {
    asm volatile(WGMMA("m64n256k16.f32.f16.f16", TO_127, "%128, %129", "%130", ", 1, 1, 0, 1")
                 : SUMS(CHANGED_FLOAT, 0), SUMS(CHANGED_FLOAT, 32), SUMS(CHANGED_FLOAT, 64),
                   SUMS(CHANGED_FLOAT, 96)
                 : "l"(a), "l"(b), "r"(int{add}));
}

/// Keeps the compiler from moving a use of these sums across this point. It costs no instruction.
template <int kColumns, class Sum>
__device__ void pin(Sum* c) {
#pragma unroll
    for (int i = 0; i < kColumns / 2; i += 16)
        // NOLINTNEXTLINE(bugprone-branch-clone): they differ in the kind of register
        if constexpr (std::is_same_v<Sum, int>)
            asm volatile("" : SIXTEEN("+r", i)::"memory");
        else
            asm volatile("" : SIXTEEN(CHANGED_FLOAT, i)::"memory");
}

#undef FOUR
#undef SIXTEEN
#undef SUMS
#undef TO_15
#undef TO_31
#undef TO_63
#undef TO_127
#undef WGMMA
#undef FACTORS
#undef PRODUCT

/// Products read shared memory by another path than loads do. This lets them see the writes
/// that the thread has made or seen.
__device__ inline void showWritesToProducts() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Comes between writing registers and starting a product that uses them.
__device__ inline void beforeProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Makes a group of the products since the last call.
__device__ inline void commitProducts() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all groups but the newest few.
template <int kPending>
__device__ void awaitGroups() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

__device__ inline void awaitProducts() { commitProducts(), awaitGroups<0>(); }

// __syncthreads for some of a block's threads. A warp may count as there without waiting.

__device__ inline void arriveAtBarrier(int number, unsigned threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
__device__ inline void awaitBarrier(int number, unsigned threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// Whether any thread of the warpgroup says so. It takes the barrier of that number.
__device__ inline bool anyInWarpgroup(int number, bool vote) {
    int any = 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0; bar.red.or.pred p, %1, 128, p; selp.b32 %0, 1, 0, "
        "p; }"
        : "=r"(any)
        : "r"(number), "r"(int{vote})
        : "memory");
    return __any_sync(kAllLanes, any) != 0;  // which shows the compiler that the lanes agree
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
