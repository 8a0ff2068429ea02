// The GPU's name, its clock and the limits that it sets; and the table of all its benchmarks.
#include "commands/bench/peers/gpu.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

constexpr int kRoofThreads = 256, kRoofSteps = 4096, kRoofSums = 16;
constexpr unsigned kCachedPieces = 1024;  // 16 kB, which every first-level cache holds

// Neither kernel's total is ever negative, but the compiler cannot know, and so keeps the work.

__global__ void multiplyAddKernel(float factor, float* never) {
    float sums[kRoofSums];
    for (int i = 0; i < kRoofSums; ++i) sums[i] = float(threadIdx.x + i);
#pragma unroll 16
    for (int step = 0; step < kRoofSteps; ++step)
        for (float& sum : sums) sum = fmaf(sum, factor, 1.0f);
    float total = 0;
    for (const float sum : sums) total += sum;
    if (total < 0) *never = total;
}

/// Goes round and round `count` pieces, a power of two.
__global__ void rereadKernel(const float4* pieces, unsigned count, float* never) {
    float total = 0;
#pragma unroll 8
    for (unsigned step = 0; step < kRoofSteps; ++step) {
        const float4 piece = pieces[(step * kRoofThreads + threadIdx.x) & (count - 1)];
        total += (piece.x + piece.y) + (piece.z + piece.w);
    }
    if (total < 0) *never = total;
}

}  // namespace

void describeGpu(Bench& bench) {
    if (std::ranges::any_of(bench.machine, [](const auto& fact) { return fact.first == "gpu"; }))
        return;
    cudaDeviceProp properties{};
    CHECKED(cudaGetDeviceProperties(&properties, gpuMemory().currentDevice()));
    bench.machine.insert(bench.machine.end(), {{"gpu", properties.name},
                                               {"cublaslt", std::to_string(cublasLtGetVersion())}});
}

Contestant onStreamClock(std::string name, const std::function<void()>& pass) {
    return {std::move(name), [pass](Index calls) {
                pass();  // keeps the GPU busy while the CPU queues the rest
                return secondsOnDevice(nullptr, [&] {
                    for (Index call = 0; call < calls; ++call) pass();
                });
            }};
}

static Roofs roofsOfGpu(double seconds) {
    const int blocks = 32 * attributeOfGpu(cudaDevAttrMultiProcessorCount);
    const Grid grid{.blocks = dim3(blocks), .threads = dim3(kRoofThreads)};
    const Tensorf<1> from({kBeyondCaches / 8}, Place::Device), to(from.shape(), Place::Device);
    const auto rate = [&](double amount, const std::function<void()>& pass) {
        return amount / bestSeconds(onStreamClock("", pass), 4, seconds);
    };
    const auto multiply = [&] { CHECKED(launch(multiplyAddKernel, grid, 0.5f, to.data())); };
    const auto reread = [&] {
        const auto* pieces = reinterpret_cast<const float4*>(from.data());
        CHECKED(launch(rereadKernel, grid, pieces, kCachedPieces, to.data()));
    };
    const auto copy = [&] { gpuMemory().copy(to.data(), from.data(), kBeyondCaches / 2, nullptr); };
    const double steps = double(blocks) * kRoofThreads * kRoofSteps;
    return {rate(steps * 2 * kRoofSums, multiply), rate(steps * sizeof(float4), reread),
            rate(kBeyondCaches, copy)};  // a copy reads one half and writes the other
}

[[maybe_unused]] static const bool kAdded = (gpuBenchmarks = {.describe = describeGpu,
                                                              .roofs = roofsOfGpu,
                                                              .onStreamClock = onStreamClock,
                                                              .matmul = benchMatmul,
                                                              .mlp = benchMlp,
                                                              .sweep = sweepMlp,
                                                              .correlate = benchCorrelate,
                                                              .beamform = benchBeamform},
                                             true);

}  // namespace tensorf::inline linked::detail::gpu
