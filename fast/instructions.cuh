// The instructions for tensor cores and asynchronous copies, one named function each. What they
// do is spelt out by their twins in C++: emulator/instructions.cpp.
#pragma once

#include <cstdint>

// They came with sm_80. Kernels that use them are compiled for older GPUs too, but not launched.
// NOLINTBEGIN(*unused-parameter*,*branch-clone): clang-tidy sees them as those GPUs do.
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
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

#define MMA(types, sum)                                   \
    PTX("mma.sync.aligned." types                         \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                               \
        : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])      \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__device__ inline void mmaF16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}
__device__ inline void mmaBf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}
__device__ inline void mmaTf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}
__device__ inline void mmaS8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

/// a - b, for two pairs of F16.
__device__ inline unsigned subtractHalves(unsigned a, unsigned b) {
    unsigned difference = 0;
    PTX("sub.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    return difference;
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
    if constexpr (kSize == 16)  // only this size may go past the first cache too
        PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(to)), "l"(from),
            "r"(bytes)
            : "memory");
    else
        PTX("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(sharedAddress(to)), "l"(from),
            "n"(kSize), "r"(bytes)
            : "memory");
}

/// Makes a group of this thread's copies since the last call.
__device__ inline void commitCopies() { PTX("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
__device__ void awaitCopies() {
    PTX("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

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
