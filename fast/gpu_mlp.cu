// A whole network in one launch, for small batches, on GPUs with clusters (sm_90 and later).
//
// A small batch is little arithmetic: its time goes into launches and into waiting for memory.
// One multiprocessor would be slow to read all the weights, so a cluster of blocks shares them:
//
//     every block holds all the inputs of a layer, for a few rows, in its shared memory
//     every warp of the cluster computes two of the outputs, its lanes splitting the sum
//     and delivers them to every block, as the next layer's inputs
//
// Weights do not depend on the data, so a warp fetches its next ones before it waits for inputs.
#include "fast/cluster.cuh"
#include "fast/cuda.cuh"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

#ifndef KB
#define KB 8
#define KW 16
#define KO 2
#endif
constexpr int kBlocks = KB;  // the largest cluster that every such GPU can run
constexpr int kWarps = KW;   // in a block; more would leave too few registers for the weights
constexpr int kClusterWarps = kBlocks * kWarps;
constexpr int kOutputs = KO;  // for a warp at a time: each input that it reads is used twice
constexpr int kLoads = 8;     // 16-byte loads in flight, for each lane and output
constexpr int kLoadWidth = 4 * kWarpSize, kChunk = kLoads * kLoadWidth;  // in inputs
constexpr int kMostLayers = 16, kMostRows = 8;

struct Network {
    DeviceLayer layers[kMostLayers];
    int depth;
};

/// A lane's share of the weights of kOutputs outputs, for one chunk of the inputs.
struct Weights {
    float4 values[kOutputs][kLoads];
    float bias;  // of the output that this lane ends up with
};

__device__ int lane() { return int(threadIdx.x % kWarpSize); }
__device__ int padded(int width) { return int(paddedWidth(width)); }

/// A warp's outputs lie kClusterWarps apart, so that a narrow layer still uses every block.
__device__ int laneOutput(int first) {
    return first + lane() / (kWarpSize / kOutputs) * kClusterWarps;
}

__device__ void fetch(Weights& weights, const DeviceLayer& layer, int first, int chunk) {
#pragma unroll
    for (int o = 0; o < kOutputs; ++o) {
        const int output = first + o * kClusterWarps;
        const float* row = layer.weight + Index{output} * padded(layer.inputs);
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const int input = chunk + i * kLoadWidth + 4 * lane();
            weights.values[o][i] = output < layer.outputs && input < layer.inputs
                                       ? __ldg(reinterpret_cast<const float4*>(row + input))
                                       : float4{};
        }
    }
    weights.bias = laneOutput(first) < layer.outputs ? __ldg(layer.bias + laneOutput(first)) : 0;
}

///   in (kRows, width)   sums (kOutputs, kRows)
template <int kRows>
__device__ void accumulate(float* sums, const Weights& weights, const float* in, int width,
                           int chunk) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
        const int input = chunk + i * kLoadWidth + 4 * lane();
        if (input >= width) break;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
            const float4 x = *reinterpret_cast<const float4*>(in + row * width + input);
#pragma unroll
            for (int o = 0; o < kOutputs; ++o) {
                const float4 w = weights.values[o][i];
                float& sum = sums[o * kRows + row];
                sum = fmaf(x.w, w.w, fmaf(x.z, w.z, fmaf(x.y, w.y, fmaf(x.x, w.x, sum))));
            }
        }
    }
}

/// Adds up each of kCount values across the warp. Lane l gets total number l / (32 / kCount).
/// In each step a lane keeps half of its values and hands its partner the other half, which takes
/// about kCount shuffles in all instead of 5 · kCount.
template <int kCount, int kDistance = kWarpSize / 2>
__device__ float totalAcrossWarp(float* values) {
    if constexpr (kDistance == 0) {
        return values[0];
    } else {
        constexpr int kHalf = kCount / 2, kKept = kCount == 1 ? 1 : kHalf;
        const bool upper = (lane() & kDistance) != 0;
#pragma unroll
        for (int i = 0; i < kKept; ++i) {
            const float low = values[i], high = values[i + kHalf];
            values[i] =
                (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kDistance);
        }
        return totalAcrossWarp<kKept, kDistance / 2>(values);
    }
}

/// Copies the cluster's rows of x to shared memory, with zeros for what lies outside x.
template <int kRows>
__device__ void stageInputs(float* in, Matrix x, Index firstRow) {
    const int width = padded(int(x.shape[1]));
#pragma unroll 2
    for (int i = int(threadIdx.x); i < width; i += kWarps * kWarpSize) {
        float column[kRows];  // all the loads first, so that they wait together
#pragma unroll
        for (int row = 0; row < kRows; ++row)
            column[row] =
                firstRow + row < x.shape[0] && i < x.shape[1] ? __ldg(&x(firstRow + row, i)) : 0;
#pragma unroll
        for (int row = 0; row < kRows; ++row) in[row * width + i] = column[row];
    }
}

template <int kRows>
__device__ void runNetwork(const Network& net, Matrix x, Matrix y) {
    extern __shared__ float4 rowsOfEveryLayer[];  // no layer reuses another's, so none must wait
    __shared__ Mailbox mailboxes[kMostLayers];    // number i counts the outputs of layer i
    constexpr int kCopies = kWarpSize / (kOutputs * kRows);  // lanes that hold the same total
    const int row = lane() / kCopies % kRows, copy = lane() % kCopies;
    const int warp = int(threadIdx.x / kWarpSize * kBlocks + blockIdx.x % kBlocks);
    const Index firstRow = Index{blockIdx.x / kBlocks} * kRows;

    if (int(threadIdx.x) < net.depth - 1)
        expectBytes(&mailboxes[threadIdx.x],
                    kRows * padded(net.layers[threadIdx.x].outputs) * int(sizeof(float)));
    arriveAtCluster();
    Weights weights;
    fetch(weights, net.layers[0], warp, 0);
    auto* in = reinterpret_cast<float*>(rowsOfEveryLayer);
    stageInputs<kRows>(in, x, firstRow);
    __syncthreads();
    waitForCluster();  // now every block is running, and has its mailboxes

    for (int i = 0;; ++i) {
        const DeviceLayer& layer = net.layers[i];
        const bool last = i == net.depth - 1;
        const int inputs = padded(layer.inputs), outputs = padded(layer.outputs);
        float* out = in + kRows * inputs;
        for (int first = warp; first < outputs; first += kOutputs * kClusterWarps) {
            float sums[kOutputs * kRows] = {};
            for (int chunk = 0; chunk < inputs; chunk += kChunk) {
                if (first != warp || chunk != 0) fetch(weights, layer, first, chunk);
                accumulate<kRows>(sums, weights, in, inputs, chunk);
            }
            const int output = laneOutput(first);
            float value = totalAcrossWarp<kOutputs * kRows>(sums) + weights.bias;
            if (output >= layer.outputs || (layer.activation == Activation::Relu && value < 0))
                value = 0;
            if (!last && output < outputs)
                for (int block = copy; block < kBlocks; block += kCopies)
                    deliver(block, out + row * outputs + output, value, &mailboxes[i]);
            if (last && copy == 0 && output < layer.outputs && firstRow + row < y.shape[0])
                y(firstRow + row, output) = value;
        }
        if (last) break;
        fetch(weights, net.layers[i + 1], warp, 0);
        awaitDelivery(&mailboxes[i]);
        in = out;
    }
}

// The file is compiled for older GPUs too. They get an empty kernel, which is never launched.
template <int kRows>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    mlpKernel(const __grid_constant__ Network net, Matrix x, Matrix y) {
#if __CUDA_ARCH__ >= 900
    runNetwork<kRows>(net, x, y);
#endif
}

using MlpKernel = void (*)(Network, Matrix, Matrix);

MlpKernel kernelFor(int rows) {
    return rows == 1   ? mlpKernel<1>
           : rows == 2 ? mlpKernel<2>
           : rows == 4 ? mlpKernel<4>
                       : mlpKernel<kMostRows>;
}

/// What the current GPU offers this kernel.
struct Limits {
    int clusters = 0;  // that can run at once; 0 on a GPU without them
    int sharedBytes = 0;

    Limits() {
        cudaFuncAttributes compiled{};
        CHECKED(cudaFuncGetAttributes(&compiled, kernelFor(1)));
        if (compiled.ptxVersion < 90) return;
        CHECKED(cudaDeviceGetAttribute(&sharedBytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                       currentDevice()));
        sharedBytes -= int(compiled.sharedSizeBytes);
        for (int rows = 1; rows <= kMostRows; rows *= 2) {
            CHECKED(cudaFuncSetAttribute(kernelFor(rows),
                                         cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes));
            if (kBlocks > 8)
                CHECKED(cudaFuncSetAttribute(kernelFor(rows),
                                             cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
        }
        const LaunchConfig config(
            {kBlocks, kWarps * kWarpSize, nullptr, std::size_t(sharedBytes), kBlocks});
        CHECKED(cudaOccupancyMaxActiveClusters(&clusters, kernelFor(kMostRows), &config));
    }
};

Index sharedBytesForRow(std::span<const DeviceLayer> layers) {
    Index floats = 0;
    for (const DeviceLayer& layer : layers) floats += paddedWidth(layer.inputs);
    return floats * Index{sizeof(float)};
}

/// The fewest rows for a cluster that let the whole batch run at once; 0 if the kernel cannot run.
int rowsPerCluster(std::span<const DeviceLayer> layers, Index batch) {
    const Limits& limits = perThreadAndDevice<Limits>();
    const Index rowsThatFit = limits.sharedBytes / sharedBytesForRow(layers);
    if (limits.clusters == 0 || layers.size() > kMostLayers || rowsThatFit == 0 ||
        batch > INT_MAX / kBlocks)
        return 0;
    int rows = 1;
    while (Index{rows} * limits.clusters < batch &&
           2 * rows <= std::min<Index>(kMostRows, rowsThatFit))
        rows *= 2;
    return rows;
}

}  // namespace

bool fusedMlp(std::span<const DeviceLayer> layers, Matrix x, Matrix y, Stream stream) {
    const int rows = rowsPerCluster(layers, x.shape[0]);
    if (rows == 0) return false;
    Network net{.layers = {}, .depth = int(layers.size())};
    std::copy(layers.begin(), layers.end(), net.layers);
    const Grid grid{.blocks = unsigned(ceilDiv(x.shape[0], rows) * kBlocks),
                    .threads = kWarps * kWarpSize,
                    .stream = stream,
                    .sharedBytes = std::size_t(rows * sharedBytesForRow(layers)),
                    .blocksInCluster = kBlocks};
    CHECKED(launch(kernelFor(rows), grid, net, x, y));
    return true;
}

bool fusedMlpIsFaster(std::span<const DeviceLayer> layers, Index batch, Precision) {
    const int rows = rowsPerCluster(layers, batch);
    return rows > 0 && batch <= 256;
}

}  // namespace tensorf::inline linked::detail::gpu
