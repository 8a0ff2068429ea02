// Inline PTX, as the PTX manual defines it. With an argument, a load goes past its array.
#include <cuda_fp16.h>

#include "expect.cuh"

#define CHECK EXPECT_IN_KERNEL

#define ADD(to, x) asm volatile("add.s32 %0, %0, %1;\n\t" : "+r"(to) : "r"(x))

__global__ void integers(int seven) {
    int a, b, c;
    long long wide;
    asm("mul.lo.s32 %0, %2, -3;  // a comment\n\tshr.s32 %1, %0, 2;"
        : "=r"(a), "=r"(b)
        : "r"(seven));
    CHECK(a == -21 && b == -6);
    if (seven > 0)
        ADD(a, seven * (1 + 1));
    else
        ADD(a, 1);
    CHECK(a == -7);
    asm("mul.wide.s32 %0, %1, 0x40000000;" : "=l"(wide) : "r"(a));
    CHECK(wide == -(7LL << 30));
    asm("mul.hi.u32 %0, %3, 4; shl.b32 %1, %3, 32; not.b32 %2, %3;"
        : "=r"(a), "=r"(b), "=r"(c)
        : "r"(-seven));
    CHECK(a == 3 && b == 0 && c == 6);
    asm("clz.b32 %0, %3; popc.b32 %1, %3; brev.b32 %2, %3;"
        : "=r"(a), "=r"(b), "=r"(c)
        : "r"(seven));
    CHECK(a == 29 && b == 3 && unsigned(c) == 0xe0000000);
    asm("{ .reg .pred %%p, q;\n .reg .u32 t;\n"
        "setp.lt.s32 %%p, %2, 0; setp.lt.u32 q, %2, 0;"
        "selp.s32 %0, 10, 20, %%p; mov.u32 t, %%ntid.y; mov.u32 %1, 0;"
        "@q add.u32 %1, %1, 100; @!q mad.lo.u32 %1, t, t, 5; }"
        : "=r"(a), "=r"(b)
        : "r"(-seven));
    CHECK(a == 10 && b == 14);
}

__global__ void reals(float half) {
    float x, y;
    int whole, nearest;
    asm("fma.rn.f32 %0, %2, 3.0, 0f40000000; ex2.approx.f32 %1, %2;"
        : "=f"(x), "=f"(y)
        : "f"(half));
    CHECK(x == 3.5f && fabsf(y * y - 2) < 1e-5f);
    asm("cvt.rzi.s32.f32 %0, %2; cvt.rni.s32.f32 %1, %2;" : "=r"(whole), "=r"(nearest) : "f"(-x));
    CHECK(whole == -3 && nearest == -4);
    asm("cvt.rn.f32.s32 %0, %1;" : "=f"(x) : "r"(whole));
    CHECK(x == -3);
    asm("{ .reg .f32 in1; mul.f32 in1, %1, 0dc014000000000000;"
        // "neg.f32 in1, in1;"
        "cvt.rni.f32.f32 %0, in1; }" /* "x" */
        : "=f"(x)
        : "f"(half));
    CHECK(x == -2);
}

__device__ __align__(16) int numbers[8] = {1, 2, 3, 4, 5, 6, 7, -8};
__device__ struct alignas(16) Point { float x, y, z; } points[2];
static_assert(sizeof points == 32, "a type keeps its alignment");

__global__ void memory(int offset) {
    __shared__ __align__(16) int tile[8];
    const auto address = unsigned(__cvta_generic_to_shared(tile));
    int4 v;
    asm volatile("ld.global.nc.v4.s32 {%0, %1, %2, %3}, [%4+16];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(numbers + offset));
    asm volatile("st.shared.v2.s32 [%0 + 8], {%1, %2};" ::"r"(address), "r"(v.w), "r"(v.x)
                 : "memory");
    asm volatile("cp.async.cg.shared.global [%0], [%1], %2, 8;" ::"r"(address + 16), "l"(numbers),
                 "n"(16)
                 : "memory");
    asm volatile("cp.async.commit_group; cp.async.wait_group 0; bar.sync 0;" ::: "memory");
    CHECK(tile[2] == -8 && tile[3] == 5 && tile[5] == 2 && tile[6] == 0);
    asm volatile(
        "{ .reg .u64 wide; .reg .u32 at; cvta.to.shared.u64 wide, %2; cvt.u32.u64 at, wide;"
        "atom.shared.add.s32 %0, [at+8], 3; ld.shared.s8 %1, [at+8]; }"
        : "=r"(v.x), "=r"(v.y)
        : "l"(tile)
        : "memory");
    CHECK(v.x == -8 && v.y == -5);
    asm volatile(
        "{ .reg .pred skip; setp.ne.s32 skip, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, "
        "skip; cp.async.wait_all; }" ::"r"(address),
        "l"(numbers), "r"(offset)
        : "memory");
    CHECK(tile[0] == 1);
}

/// (16, 16) · (16, 8), from a tile whose rows are those of a and then those of b.
__global__ void warp() {
    __shared__ __align__(16) __half tile[32][16];
    const int lane = int(threadIdx.x);
    for (int k = 0; k < 16; ++k) tile[lane][k] = float((lane * 3 + k * k) % 7 - 3);
    __syncwarp();
    unsigned a[4], b[2];
    float c[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(unsigned(__cvta_generic_to_shared(&tile[lane % 16][lane / 16 * 8]))));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1])
                 : "r"(unsigned(__cvta_generic_to_shared(tile[16 + lane % 16]))));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32\n\t"
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
        : "=f"(c[0]), "=f"(c[1]), "=f"(c[2]), "=f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "f"(1.f));
    for (int i = 0; i < 4; ++i) {
        float sum = 1;
        for (int k = 0; k < 16; ++k)
            sum += float(tile[lane / 4 + i / 2 * 8][k]) * float(tile[16 + k][lane % 4 * 2 + i % 2]);
        CHECK(c[i] == sum);
    }
    int later;
    asm volatile("shfl.sync.down.b32 %0, %1, 2, 0x181f, -1;" : "=r"(later) : "r"(lane));
    CHECK(later == (lane % 8 < 6 ? lane + 2 : lane));
    asm volatile("shfl.sync.down.b32 %0, %1, 1, 15, -1;" : "=r"(later) : "r"(lane));
    CHECK(later == (lane < 15 ? lane + 1 : lane));
    asm volatile("shfl.sync.up.b32 %0, %1, 1, 31, -1;" : "=r"(later) : "r"(lane));
    CHECK(later == lane);
}

int main(int count, char**) {
    asm volatile(".balign 4; nop;" ::: "memory");  // the host's own
    integers<<<1, dim3(1, 3)>>>(7);
    reals<<<1, 1>>>(0.5f);
    memory<<<1, 1>>>(count > 1 ? 4 : 0);
    warp<<<1, 32>>>();
    return verdict();
}
