// The instructions for tensor cores and asynchronous copies, one named function each. What they
// do is spelt out by their twins in C++: emulator/instructions.cpp.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

// Kernels that use them are compiled for older GPUs too, but not launched. sm_75, the T4, has no
// Bf16 and no Tf32, and makes the others out of what it has.
// NOLINTBEGIN(*unused-parameter*,*branch-clone): clang-tidy sees them as those GPUs do.
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 750
#define PTX(...) asm volatile(__VA_ARGS__)
#else
#define PTX(...) __trap()
#pragma nv_diag_suppress 549, 550
#endif

namespace tensorf::inline linked::detail::gpu {

/// nvcc reads a file once for each GPU: 80 for sm_80. It is 0 while it reads the host's code.
#ifdef __CUDA_ARCH__
constexpr int kCompilingFor = __CUDA_ARCH__ / 10;
#else
constexpr int kCompilingFor = 0;
#endif

__device__ inline std::uint32_t sharedAddress(const void* pointer) {
    return std::uint32_t(__cvta_generic_to_shared(pointer));
}

// ---- c += a·b, by a whole warp: a (16, k), b (k, 8), with k values in 32 bytes ----

#define MMA(types, sum)                                       \
    if constexpr (kCompilingFor < 80)                         \
        __trap();                                             \
    else                                                      \
        PTX("mma.sync.aligned." types                         \
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
            "{%0, %1, %2, %3};"                               \
            : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])      \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__device__ inline void mmaF16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ == 750
    for (int k = 0; k < 2; ++k)
        PTX("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
#else
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
#endif
}
__device__ inline void mmaBf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}
__device__ inline void mmaTf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}
__device__ inline void mmaS8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ == 750
    for (int i = 0; i < 4; ++i)
        PTX("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])
            : "r"(a[i]), "r"(b[i / 2]));
#else
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
#endif
}

/// a - b, for two pairs of F16.
__device__ inline unsigned subtractHalves(unsigned a, unsigned b) {
    unsigned difference = 0;
    PTX("sub.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    return difference;
}

/// Unlike fmaxf, it keeps a NaN in a.
__device__ inline float largerOrNan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a < b ? b : a;
#endif
}

/// Two floats as a pair of F16, after a ReLU that keeps a NaN.
__device__ inline unsigned reluToHalves(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned pair = 0;
    asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
#else
    const __half2 pair = __floats2half2_rn(largerOrNan(low, 0), largerOrNan(high, 0));
    return reinterpret_cast<const unsigned&>(pair);
#endif
}

// ---- Four matrices of 8 × 8 16-bit values from shared memory. Each lane points to one row ----

#define LDMATRIX(how)                                                             \
    PTX("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
        : "r"(sharedAddress(row))                                                 \
        : "memory")

__device__ inline void loadMatrices(unsigned (&to)[4], const void* row) { LDMATRIX(""); }
__device__ inline void loadMatricesTransposed(unsigned (&to)[4], const void* row) {
    LDMATRIX(".trans");
}

// ---- From global to shared memory, past the registers, while the thread goes on ----

/// Copies the first `bytes` of kSize (4, 8 or 16), and fills the rest with zeros.
template <int kSize>
__device__ void copyAsync(void* to, const void* from, int bytes = kSize) {
    using Whole =
        std::conditional_t<kSize == 16, uint4, std::conditional_t<kSize == 8, uint2, int>>;
    if constexpr (kCompilingFor < 80) {  // the thread copies, and waits
        *static_cast<Whole*>(to) =
            bytes == kSize ? __ldg(static_cast<const Whole*>(from)) : Whole{};
        if (bytes < kSize) memcpy(to, from, bytes);
    } else if constexpr (kSize == 16)  // only this size may go past the first cache too
        PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(to)), "l"(from),
            "r"(bytes)
            : "memory");
    else
        PTX("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(sharedAddress(to)), "l"(from),
            "n"(kSize), "r"(bytes)
            : "memory");
}

/// Makes a group of this thread's copies since the last call.
__device__ inline void commitCopies() {
    if constexpr (kCompilingFor >= 80) PTX("cp.async.commit_group;" ::: "memory");
}

/// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
__device__ void awaitCopies() {
    if constexpr (kCompilingFor >= 80) PTX("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// __syncthreads, for warps that come to it at different places in the code.
__device__ inline void syncFromAnywhere() { PTX("barrier.sync 0;" ::: "memory"); }

/// A hint, on any GPU: the line is brought into the second-level cache.
__device__ inline void prefetchToCache(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// ---- From sm_90 on, a kernel may start before the one before it on the stream has ended ----

/// Waits until that kernel's results can be read, and lets the next kernel start in its turn. Until
/// then a thread may touch only what no kernel writes, and it never reads the rest with __ldg.
__device__ inline void awaitEarlierKernel() {
#if __CUDA_ARCH__ >= 900
    PTX("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace tensorf::inline linked::detail::gpu

// NOLINTEND(*unused-parameter*,*branch-clone)
#undef MMA
#undef LDMATRIX
#undef PTX
