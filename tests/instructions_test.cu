// CUDA's built-ins and the instructions of fast/instructions.cuh. The same tests pass on a GPU and
// under the emulator, which is how the twins are held to the real thing.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <numeric>
#include <random>

#include "fast/cuda.cuh"
#include "library/engine.h"
#include "tests/support.h"

using namespace tensorf::detail::gpu;

namespace {

template <class T>
Tensor<T, 2> onDevice(Index rows, Index columns) {
    return Tensor<T, 2>({rows, columns}, Place::Device);
}

/// FNV-1a.
template <class T>
std::uint32_t hashOf(const Tensor<T, 2>& values) {
    values.copyToCpu();
    std::uint32_t hash = 2166136261U;
    for (const std::byte byte : std::as_bytes(std::span(values.data(), values.size())))
        hash = (hash ^ std::uint32_t(byte)) * 16777619U;
    return hash;
}

__global__ void positionKernel(int* out) {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    extern __shared__ unsigned numbers[];
    numbers[thread] = block * 1000 + thread;
    const int odd = __syncthreads_count(int(thread % 2));
    const unsigned firstOfWarp = __shfl_sync(kAllLanes, thread, 0);
    int* mine = out + (block * 60 + thread) * std::size_t{3};
    mine[0] = int(numbers[59 - thread]), mine[1] = odd, mine[2] = int(firstOfWarp);
}

__global__ void warpKernel(detail::View<int, 2> out) {
    const int lane = int(threadIdx.x);
    out(0, lane) = __shfl_sync(kAllLanes, lane, 37, 8);
    out(1, lane) = __shfl_up_sync(kAllLanes, lane, 3, 16);
    out(2, lane) = __shfl_down_sync(kAllLanes, lane, 5);
    out(3, lane) = __shfl_xor_sync(kAllLanes, lane, 8, 8);
    out(4, lane) = int(__shfl_xor_sync(kAllLanes, lane * 1e10, 1) / 1e10);
    out(5, lane) = int(__ballot_sync(kAllLanes, lane % 3 == 0));
    out(6, lane) = __any_sync(kAllLanes, lane == 31) + 2 * __all_sync(kAllLanes, lane < 31);
    if (lane % 2 == 1) out(7, lane) = int(__ballot_sync(0xaaaaaaaa, lane < 8));
}

__global__ void atomicKernel(int* ints, float* sum) {
    const int i = int(blockIdx.x * blockDim.x + threadIdx.x);
    atomicAdd(sum, float(i));
    atomicSub(&ints[0], i), atomicMax(&ints[1], i), atomicMin(&ints[2], 5 - i);
    atomicOr(&ints[3], 1 << i % 7), atomicXor(&ints[4], i + 1);
    atomicInc(reinterpret_cast<unsigned*>(&ints[5]), 6U);
    if (atomicCAS(&ints[6], 0, 1) == 0) atomicAdd(&ints[7], 1);
}

__global__ void arithmeticKernel(const int* in, int* ints, float* floats) {
    ints[0] = __dp4a(in[0], in[1], 10);
    ints[1] = int(__dp4a(unsigned(in[0]), unsigned(in[1]), 10U));
    ints[2] = int(__byte_perm(in[0], in[1], 0x7042));
    ints[3] = int(subtractHalves(0x64813c00, 0x64804000));  // (1153, 1) - (1152, 2)
    const __half one = __float2half(float(in[2])), small = __float2half(0x1p-11f);
    floats[0] = __half2float(one + small);  // a tie
    floats[1] = __half2float(__hfma(one + one + one, small, one));
    floats[2] = __high2float(__hmul2(__floats2half2_rn(1, 300), __floats2half2_rn(1, 300)));
    floats[3] = __bfloat162float(__float2bfloat16(float(in[2]) + 0x1.8p-7f));
}

/// c = a·b + c through shared memory, as a tuned kernel would. A block takes one product.
///   a (16, 32 bytes)   b (8, 32 bytes), transposed   c (16, 8)
template <class Sum, void (*kMma)(Sum (&)[4], const unsigned (&)[4], const unsigned (&)[2])>
__global__ void mmaKernel(const uint4* a, const uint4* b, Sum* c) {
    __shared__ uint4 left[16][2], right[8][2];
    const std::size_t lane = threadIdx.x, block = blockIdx.x;
    copyAsync<16>(&left[lane / 2][lane % 2], a + 32 * block + lane);
    if (lane < 16) copyAsync<16>(&right[lane / 2][lane % 2], b + 16 * block + lane);
    commitCopies();
    awaitCopies<0>();
    __syncwarp();
    unsigned x[4], y[4];
    loadMatrices(x, &left[lane % 16][lane / 16]);
    loadMatrices(y, &right[lane % 8][lane / 8 % 2]);
    Sum* mine = c + 128 * block + 2 * lane;
    Sum sums[4] = {mine[0], mine[1], mine[64], mine[65]};
    const unsigned columns[2] = {y[0], y[1]};
    kMma(sums, x, columns);
    mine[0] = sums[0], mine[1] = sums[1], mine[64] = sums[2], mine[65] = sums[3];
}

template <class T, class Sum>
struct Products {
    static constexpr Index kCount = 64, kDepth = 32 / sizeof(T);
    Tensor<T, 2> a{16 * kCount, kDepth}, b{8 * kCount, kDepth};
    Tensor<Sum, 2> c{16 * kCount, 8};

    template <class Draw>
    explicit Products(Draw draw) {
        std::generate_n(a.data(), a.size(), [&] { return T(draw()); });
        std::generate_n(b.data(), b.size(), [&] { return T(draw()); });
        std::generate_n(c.data(), c.size(), [&] { return Sum(draw()); });
    }

    Tensor<Sum, 2> run(void (*kernel)(const uint4*, const uint4*, Sum*)) const {
        const Tensor<T, 2> left = a.clone(), right = b.clone();
        const Tensor<Sum, 2> out = c.clone();
        left.copyToDevice(), right.copyToDevice(), out.copyToDevice();
        CHECKED(launch(kernel, {kCount, kWarpSize}, reinterpret_cast<const uint4*>(left.data()),
                       reinterpret_cast<const uint4*>(right.data()), out.data()));
        out.copyToCpu();
        return out;
    }
};

/// Whole numbers from -128 to 127, whose products and sums are exact in every type.
template <class T, class Sum>
Index wrongSums(void (*kernel)(const uint4*, const uint4*, Sum*)) {
    std::mt19937 random(1);
    const Products<T, Sum> all([&] { return int(random() % 256) - 128; });
    const Tensor<Sum, 2> found = all.run(kernel);
    Index wrong = 0;
    for (Index row = 0; row < found.shape(0); ++row)
        for (Index column = 0; column < 8; ++column) {
            double sum = all.c(row, column);
            for (Index k = 0; k < all.kDepth; ++k)
                sum += double(all.a(row, k)) * double(all.b(row / 16 * 8 + column, k));
            wrong += found(row, column) != sum;
        }
    return wrong;
}

/// Numbers with all their digits, from 2^least to 2^most, and some zeros.
template <class T>
std::uint32_t hashOfRounding(void (*kernel)(const uint4*, const uint4*, float*), int least,
                             int most) {
    std::mt19937 random(2);
    const Products<T, float> all([&] {
        const int digits = int(random() % (1 << 24)) - (1 << 23);
        const int exponent = least + int(random() % (most - least + 1));
        return digits % 16 == 0 ? 0 : std::ldexp(double(digits), exponent - 23);
    });
    return hashOf(all.run(kernel));
}

__global__ void transposeKernel(unsigned* out) {
    __shared__ __align__(16) std::uint16_t tiles[32][8];
    for (int i = 0; i < 8; ++i) tiles[threadIdx.x][i] = std::uint16_t(threadIdx.x * 8 + i);
    __syncwarp();
    unsigned words[4];
    loadMatricesTransposed(words, tiles[threadIdx.x]);
    for (int i = 0; i < 4; ++i) out[i * 32 + threadIdx.x] = words[i];
}

/// Two groups of copies, the second cut short.
__global__ void copyKernel(const int* from, int* to) {
    __shared__ __align__(16) int staged[8];
    copyAsync<4>(&staged[0], from + 7);
    copyAsync<4>(&staged[1], from, 0);
    copyAsync<8>(&staged[2], from + 2);
    commitCopies();
    copyAsync<16>(&staged[4], from + 4, 8);
    commitCopies();
    awaitCopies<1>();
    for (int i = 0; i < 4; ++i) to[i] = staged[i];
    awaitCopies<0>();
    for (int i = 4; i < 8; ++i) to[i] = staged[i];
}

bool needSm80() {
    if (!needGpu()) return false;
    if (entries().compiledFor() < 80) skip("needs a GPU and a build for sm_80 or later");
    return entries().compiledFor() >= 80;
}

}  // namespace

TEST_CASE("grids and blocks have three dimensions, and warps run along x first [GPU]") {
    if (!needGpu()) return;
    const auto out = onDevice<int>(Index{24} * 60, 3);
    CHECKED(launch(positionKernel, {{2, 3, 4}, {5, 4, 3}, nullptr, 60 * sizeof(int)}, out.data()));
    out.copyToCpu();
    Index wrong = 0;
    for (int i = 0; i < 24 * 60; ++i)
        wrong += out(i, 0) != i / 60 * 1000 + 59 - i % 60 || out(i, 1) != 30 ||
                 out(i, 2) != (i % 60 < 32 ? 0 : 32);
    CHECK(wrong == 0);
}

TEST_CASE("shuffles and votes follow their widths and masks [GPU]") {
    if (!needGpu()) return;
    const auto out = onDevice<int>(8, 32);
    CHECKED(launch(warpKernel, {1, kWarpSize}, detail::view(out)));
    out.copyToCpu();
    for (int lane = 0; lane < 32; ++lane) {
        CAPTURE(lane);
        CHECK(out(0, lane) == lane / 8 * 8 + 5);
        CHECK(out(1, lane) == (lane % 16 < 3 ? lane : lane - 3));
        CHECK(out(2, lane) == (lane > 26 ? lane : lane + 5));
        CHECK(out(3, lane) == (lane & ~8));  // an earlier group can be read, but not a later one
        CHECK(out(4, lane) == (lane ^ 1));
        CHECK(out(5, lane) == 0x49249249);
        CHECK(out(6, lane) == 1);
        CHECK(out(7, lane) == (lane % 2 == 1 ? 0xaa : 0));
    }
}

TEST_CASE("atomics lose nothing [GPU]") {
    if (!needGpu()) return;
    const auto ints = onDevice<int>(1, 8);
    const auto sum = onDevice<float>(1, 1);
    CHECKED(launch(atomicKernel, {4, 25}, ints.data(), sum.data()));
    ints.copyToCpu(), sum.copyToCpu();
    CHECK(sum(0, 0) == 4950);
    CHECK(std::vector(ints.data(), ints.data() + 8) ==
          std::vector{-4950, 99, -94, 127, 100, 2, 1, 1});
}

TEST_CASE("dp4a, byte_perm and halves give values worked by hand [GPU]") {
    if (!needSm80()) return;
    const Tensor<int, 1> in(3), ints({4}, Place::Device);
    const Tensorf<1> floats({4}, Place::Device);
    in[0] = int(0x80ff0201), in[1] = int(0x80037f05), in[2] = 1;
    in.copyToDevice();
    CHECKED(launch(arithmeticKernel, {1, 1}, in.data(), ints.data(), floats.data()));
    ints.copyToCpu(), floats.copyToCpu();
    CHECK(ints[0] == 10 + 5 + 2 * 127 - 3 + 128 * 128);
    CHECK(ints[1] == 10 + 5 + 2 * 127 + 255 * 3 + 128 * 128);
    CHECK(unsigned(ints[2]) == 0x800105ff);
    CHECK(ints[3] == 0x3c00bc00);
    CHECK(std::vector(floats.data(), floats.data() + 4) ==
          std::vector{1.f, 1 + 0x1p-9f, INFINITY, 1 + 0x1p-6f});
}

TEST_CASE("cp.async, ldmatrix and mma multiply matrices of each type [GPU]") {
    if (!needSm80()) return;
    CHECK(wrongSums<F16>(mmaKernel<float, mmaF16>) == 0);
    CHECK(wrongSums<Bf16>(mmaKernel<float, mmaBf16>) == 0);
    CHECK(wrongSums<float>(mmaKernel<float, mmaTf32>) == 0);
    CHECK(wrongSums<std::int8_t>(mmaKernel<int, mmaS8>) == 0);
}

// The hashes are of an H100's results.
TEST_CASE("mma rounds as an H100 does, to the last bit [GPU]") {
    if (!needSm80()) return;
    if (!emulated() && attributeOfGpu(cudaDevAttrComputeCapabilityMajor) != 9)
        return skip("other GPUs than Hopper round differently");
    CHECK(hashOfRounding<F16>(mmaKernel<float, mmaF16>, -3, 3) == 3919543016U);
    CHECK(hashOfRounding<F16>(mmaKernel<float, mmaF16>, -24, -8) == 2368442572U);
    CHECK(hashOfRounding<Bf16>(mmaKernel<float, mmaBf16>, -8, 8) == 3113512989U);
    CHECK(hashOfRounding<Bf16>(mmaKernel<float, mmaBf16>, -134, 0) == 1406623842U);
    CHECK(hashOfRounding<float>(mmaKernel<float, mmaTf32>, -3, 3) == 1694557242U);
    CHECK(hashOfRounding<float>(mmaKernel<float, mmaTf32>, -60, 60) == 3169114237U);
}

TEST_CASE("ldmatrix can transpose its tiles [GPU]") {
    if (!needSm80()) return;
    const auto out = onDevice<unsigned>(4, 32);
    CHECKED(launch(transposeKernel, {1, kWarpSize}, out.data()));
    out.copyToCpu();
    for (unsigned i = 0; i < 128; ++i) {
        const unsigned first = i / 32 * 64 + i % 4 * 16 + i % 32 / 4;  // the next is a row down
        CHECK(out.data()[i] == (first | (first + 8) << 16));
    }
}

TEST_CASE("cp.async fills with zeros, and its groups are awaited in order [GPU]") {
    if (!needSm80()) return;
    const Tensor<int, 1> from(8), to({8}, Place::Device);
    std::iota(from.data(), from.data() + 8, 10);
    from.copyToDevice();
    CHECKED(launch(copyKernel, {1, 1}, from.data(), to.data()));
    to.copyToCpu();
    CHECK(std::vector(to.data(), to.data() + 8) == std::vector{17, 0, 12, 13, 14, 15, 0, 0});
}
