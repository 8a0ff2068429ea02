// The functions that a kernel can call: arithmetic, warps, atomics, groups and wmma. With an
// argument, it makes a mistake.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <cuda_profiler_api.h>
#include <math_constants.h>
#include <mma.h>
#include <nvtx3/nvToolsExt.h>

#include <cstring>

#include "expect.cuh"

namespace cg = cooperative_groups;
using namespace nvcuda;
#define CHECK EXPECT_IN_KERNEL

__device__ bool near(double a, double b, double error) { return fabs(a - b) <= error * fabs(b); }

/// A program may have an atomic of its own, under a name that CUDA has for other types.
__device__ float atomicMax(float* address, float value) {
    return __int_as_float(atomicMax((int*)address, __float_as_int(value)));
}

__global__ void arithmetic(float one, float* sine) {
    const float tiny = 0x1p-30f;
    CHECK(__fadd_ru(one, tiny) == 1 + 0x1p-23f && __fadd_rn(one, tiny) == 1);
    CHECK(__fsub_rz(one, tiny) == 1 - 0x1p-24f && __fadd_rd(-one, -tiny) == -1 - 0x1p-23f);
    CHECK(__ddiv_ru(one, 3) - __ddiv_rd(one, 3) == 0x1p-54 && __fmaf_ru(one, one, tiny) > 1);
    CHECK(__float2int_rn(2.5f * one) == 2 && __float2int_ru(2.1f * one) == 3);
    CHECK(__float2int_rd(-0.5f * one) == -1 && __float2uint_rz(-one) == 0);
    CHECK(__float2int_rz(1e20f * one) == 2147483647 && __float2int_rn(CUDART_NAN_F * one) == 0);
    CHECK(__int2float_ru(16777217) == 16777218 && __double2float_rz(0.1) < 0.1);
    CHECK(sinpif(3 * one) == 0 && cospi(1.0) == -1 && near(sinpi(1.25), -CUDART_SQRT_HALF, 1e-15));
    CHECK(near(erfinv(0.5), 0.4769362762044699, 1e-14) &&
          near(erfinv(1e-20), 0.886226925452758e-20, 1e-14));
    CHECK(near(normcdfinv(0.975), 1.959963984540054, 1e-14) &&
          near(erfc(erfcinv(1e-100)), 1e-100, 1e-11));
    CHECK(near(rsqrt(4 * one), 0.5, 1e-6) && near(norm3df(2, 3, 6), 7, 1e-6) &&
          normcdff(0) == 0.5f);
    CHECK(__saturatef(2 * one) == 1 && min(CUDART_NAN_F, one) == 1 && max(-1, 1U) == ~0U);
    CHECK(__brev(6) == 0x60000000 && __clzll(1) == 63 && __mulhi(-2, 1 << 30) == -1);
    CHECK(__mul24(0x1ffffff, 3) == -3 && __sad(-2, 5, 1) == 8 && __fns(0xf0, 0, 2) == 5);
    CHECK(__funnelshift_l(0x80000000, 1, 1) == 3 && __umul64hi(1ULL << 63, 6) == 3);
    CHECK(near(cuCimagf(cuCdivf(make_cuComplex(-5, 10), make_cuComplex(1, 2))), 4, 1e-6));
    CHECK(__half2float(hsqrt(__int2half_rn(9))) == 3 &&
          __half_as_ushort(__hneg(half(one))) == 0xbc00);
    CHECK(__high2float(__hmax2(__floats2half2_rn(1, 2), __float2half2_rn(1.5f))) == 2);
    sincosf(CUDART_PIO2_F * one, sine, sine + 1);
    CHECK(near(sine[0], 1, 1e-6) && near(__powf(2, 3 * one), 8, 1e-5));
    for (const clock_t start = clock(); clock() - start < 100000;) __nanosleep(10);
}

__global__ void warps() {
    __shared__ float largest;
    __shared__ __half count;
    __shared__ unsigned bits;
    const int lane = threadIdx.x;
    if (lane == 0) largest = 0, count = 0.f, bits = 0;
    __syncthreads();
    atomicMax(&largest, float(lane));
    atomicAdd(&count, __float2half(0.5f));
    atomicOr_block(&bits, 1U << lane);
    __syncthreads();
    CHECK(largest == 31 && __half2float(count) == 16 && bits == ~0U);
    int same = 0;
    CHECK(__match_any_sync(~0U, lane % 4) == 0x11111111U << lane % 4);
    CHECK(__match_all_sync(~0U, lane / 31, &same) == 0 && !same);
    CHECK(__match_all_sync(~0U, 2.5, &same) == ~0U && same);
    CHECK(__reduce_add_sync(~0U, lane) == 496 && __reduce_min_sync(~0U, 5 - lane) == -26);
    if (lane < 4) CHECK(__reduce_or_sync(0xf, 2U << lane) == 30);
}

/// As the PTX manual defines them. Blocks have 8 x 8 threads.
__global__ void specialRegisters() {
    const unsigned me = (8 * threadIdx.y + threadIdx.x) % 32;
    unsigned lane, warp, processor[2], mask[5];
    long long before, after;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(before)::"memory");
    asm("mov.u32 %0, %laneid;" : "=r"(lane));
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(warp));
    asm volatile("mov.u32 %0, %%smid;" : "=r"(processor[0]));
    asm("mov.u32 %0, %%nsmid;\n\t" : "=r"(*(processor + 1)));
    asm("mov.u32 %0, %%lanemask_eq;" : "=r"(mask[0]));
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask[1]));
    asm("mov.u32 %0, %%lanemask_le;" : "=r"(mask[2]));
    asm("mov.u32 %0, %%lanemask_gt;" : "=r"(mask[3]));
    asm("mov.u32 %0, %%lanemask_ge;"  // over two lines
        : "=r"(mask[4]));
    CHECK(lane == me && __match_any_sync(~0U, warp) == ~0U && processor[0] < processor[1]);
    CHECK(mask[0] == 1U << me && mask[1] == (1U << me) - 1 && mask[2] == (2U << me) - 1);
    CHECK(mask[3] == ~1U << me && mask[4] == ~0U << me);
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(after)::"memory");
    CHECK(after > before);
}

__device__ __align__(8) int pair[2] = {5, 6};

__global__ void pipeline() {
    __shared__ __align__(8) int tile[4];
    __pipeline_memcpy_async(tile, pair, 8), __pipeline_commit();
    __pipeline_memcpy_async(tile + 2, pair, 8, 4), __pipeline_commit();
    __pipeline_wait_prior(1);
    CHECK(tile[0] == 5 && tile[1] == 6);
    __pipeline_wait_prior(0);
    CHECK(tile[2] == 5 && tile[3] == 0);
}

__device__ int sumOf(cg::thread_group group, int* room, int value) {
    room[group.thread_rank()] = value;
    group.sync();
    int sum = 0;
    for (unsigned i = 0; i < group.size(); ++i) sum += room[i];
    group.sync();
    return sum;
}

__global__ void groups() {
    __shared__ int room[64];
    const cg::thread_block block = cg::this_thread_block();
    const int me = threadIdx.y * 16 + threadIdx.x, rank = me % 8, first = me - rank;
    CHECK(int(block.thread_rank()) == me && cg::this_grid().thread_rank() == blockIdx.x * 64 + me);
    CHECK(sumOf(block, room, me) == 2016);
    CHECK(sumOf(cg::tiled_partition(block, 8), room + first, me) == 8 * first + 28);
    const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(cg::tiled_partition<32>(block));
    CHECK(int(tile.meta_group_rank()) == me % 32 / 8 && tile.meta_group_size() == 4);
    CHECK(tile.shfl(me, 3) == first + 3 && tile.shfl_xor(me, 1) == (me ^ 1));
    CHECK(tile.shfl_down(make_int3(0, 0, me), 2).z == (rank < 6 ? me + 2 : me));
    CHECK(tile.ballot(rank > 5) == 0xc0 && tile.any(rank == 7) && !tile.all(rank));
    CHECK(cg::reduce(tile, me, cg::greater<int>()) == first + 7);
    CHECK(cg::exclusive_scan(tile, rank) == rank * (rank - 1) / 2);
    const cg::coalesced_group side = cg::binary_partition(tile, rank % 3 == 0);
    CHECK(cg::reduce(side, rank, cg::plus<int>()) == (rank % 3 == 0 ? 9 : 19));

    if (me == 0) room[0] = 0;
    block.sync();
    if (me % 3 == 0) {  // however these are grouped, each is counted once
        const cg::coalesced_group here = cg::coalesced_threads();
        if (here.thread_rank() == 0) atomicAdd(room, int(here.size()));
    }
    block.sync();
    CHECK(room[0] == 22);
}

/// c = a·b + 1, where a is stored by rows, and b and c as `Layout` says.
template <int M, int N, int K, class Factor, class T, class Sum, class Layout>
__global__ void product(int leading) {
    __shared__ __align__(32) T a[32 * 32], b[32 * 32];
    __shared__ __align__(32) Sum c[32 * 32];
    const bool byRows = std::is_same<Layout, wmma::row_major>::value;
    const int me = threadIdx.x;
    for (int k = 0; k < K; ++k)
        a[me * 32 + k] = float((me + 2 * k) % 7 - 3),
                    b[byRows ? k * 32 + me : me * 32 + k] = float(me * k % 5);
    __syncwarp();
    wmma::fragment<wmma::matrix_a, M, N, K, Factor, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, M, N, K, Factor, Layout> right;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
    wmma::fill_fragment(sums, Sum(0.f));
    wmma::load_matrix_sync(left, a, leading);
    wmma::load_matrix_sync(right, b, 32);
    wmma::mma_sync(sums, left, right, sums);
    for (int i = 0; i < sums.num_elements; ++i) sums.x[i] += Sum(1.f);
    wmma::store_matrix_sync(c, sums, 32, byRows ? wmma::mem_row_major : wmma::mem_col_major);
    __syncwarp();
    for (int i = me; i < M * N; i += 32) {
        int row = i / N, column = i % N, expected = 1;
        for (int k = 0; k < K; ++k) expected += ((row + 2 * k) % 7 - 3) * (column * k % 5);
        CHECK(float(c[byRows ? row * 32 + column : column * 32 + row]) == expected);
    }
}

__global__ void trap() { __trap(); }

int main(int count, char** arguments) {
    const auto halves = product<16, 16, 16, half, half, float, wmma::col_major>;
    if (count > 1) {
        if (!strcmp(arguments[1], "trap"))
            trap<<<1, 1>>>();
        else
            halves<<<1, 32>>>(int(strtol(arguments[1], nullptr, 10)));
        return cudaDeviceSynchronize() != cudaSuccess;
    }
    float* sine = nullptr;
    cudaMalloc(&sine, 2 * sizeof(float));
    nvtxRangePushA("all");
    arithmetic<<<1, 1>>>(1, sine);
    warps<<<1, 32>>>();
    specialRegisters<<<3, dim3(8, 8)>>>(), pipeline<<<1, 1>>>();
    groups<<<2, dim3(16, 4)>>>();
    halves<<<1, 32>>>(32);
    product<32, 8, 16, half, half, half, wmma::row_major><<<1, 32>>>(32);
    product<8, 32, 16, __nv_bfloat16, __nv_bfloat16, float, wmma::row_major><<<1, 32>>>(32);
    product<16, 16, 8, wmma::precision::tf32, float, float, wmma::col_major><<<1, 32>>>(32);
    product<16, 16, 16, signed char, signed char, int, wmma::row_major><<<1, 32>>>(32);
    nvtxRangePop();
    return verdict();
}
