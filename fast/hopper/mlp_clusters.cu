// A whole network in one launch, for small batches, on GPUs with clusters (sm_90 to sm_110).
//
// A small batch is little arithmetic: its time goes into launches and into waiting for memory.
// So the kernel asks for everything at once. Each block of a cluster takes a share of every
// layer's outputs, and orders all of their weights into its shared memory as it starts. Then:
//
//     a block waits until a layer's weights and inputs, for a few rows, have been delivered
//     a warp computes four outputs, its lanes splitting the sum
//     and delivers them to every block of the cluster, as the next layer's inputs
//
// A layer that is not linear needs whole rows. Every block has them, as the next linear layer's
// inputs, so every block works it out for itself. Everything moves in fours, as float4s: "quads"
// below.
#include <cuda_fp16.h>

#include <bit>

#include "fast/hopper/cluster.cuh"
#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kBlocks = 8;      // in a cluster: the most that every such GPU allows
constexpr int kBlockWarps = 8;  // in a block: a quad each covers 256 outputs in one go
constexpr int kThreads = kBlockWarps * kWarpSize;
constexpr int kMostLayers = 16;
constexpr int kMostRows = 8;  // for a cluster: a lane holds four sums for each

/// x or y. Whether it holds floats or F16 is left to run time, which halves the kernels to compile.
struct Outer {
    void* data;
    std::array<Index, 2> shape, stride;
    bool halves;

    template <class T>
    Outer(const View<T, 2>& rows)
        : data(rows.data), shape(rows.shape), stride(rows.stride), halves(sizeof(T) == 2) {}

    template <class T>
    __device__ T& at(Index row, int i) const {
        return static_cast<T*>(data)[row * stride[0] + i * stride[1]];
    }
};

/// A linear layer, and its place in shared memory. No two share memory, so none must wait to
/// overwrite.
struct Stage {
    const float4 *weight, *bias;
    int outputs, inputQuads;
    int share;  // output quads for each block
    int start;  // of inputs (rows, inputQuads), weights (4·share, inputQuads) and bias (share)
    Activation activation;
    int othersFrom, othersTo;  // the layers that are not linear, just before it
};

struct Plan {
    int depth, rows, sharedQuads;
    const LayerView* layers;    // on the device
    Stage stages[kMostLayers];  // if others end the network, the last has no outputs
};

__device__ int warp() { return int(threadIdx.x / kWarpSize); }
__device__ int blockInCluster() { return int(blockIdx.x % kBlocks); }
__device__ Index firstRow(int rows) { return Index{blockIdx.x / kBlocks} * rows; }

/// This block's part of a stage.
struct Part {
    int first, count;  // output quads
    float4 *inputs, *weights, *bias;

    __device__ Part(const Stage& stage, int rows, float4* shared)
        : first(blockInCluster() * stage.share),
          count(max(0, min(stage.share, (stage.outputs + 3) / 4 - first))),
          inputs(shared + stage.start),
          weights(inputs + rows * stage.inputQuads),
          bias(weights + 4 * stage.share * stage.inputQuads) {}
};

__device__ void orderWeights(const Stage& stage, const Part& part, int rows, Mailbox* mailbox) {
    const int weights = 4 * part.count * stage.inputQuads;
    expectBytes(mailbox, (rows * stage.inputQuads + weights + part.count) * int(sizeof(float4)));
    if (part.count == 0) return;
    order(part.weights, stage.weight + 4 * part.first * stage.inputQuads, weights, mailbox);
    order(part.bias, stage.bias + part.first, part.count, mailbox);
}

/// The bits of four neighbours of x, with zeros for what lies outside it.
template <class Bits>
__device__ uint4 loadQuad(const Outer& x, Index row, int quad) {
    const auto at = [&](int i) -> unsigned {
        return row < x.shape[0] && i < x.shape[1] ? x.at<Bits>(row, i) : 0;
    };
    return {at(4 * quad), at(4 * quad + 1), at(4 * quad + 2), at(4 * quad + 3)};
}

/// Apart from the load, or the thread would wait for it there.
__device__ float4 valuesOf(const Outer& x, uint4 quad) {
    const auto value = [&](unsigned bits) {
        return x.halves ? __half2float(__ushort_as_half(bits)) : __uint_as_float(bits);
    };
    return {value(quad.x), value(quad.y), value(quad.z), value(quad.w)};
}

__device__ float addProducts(float sum, float4 x, float4 w) {
    return fmaf(x.w, w.w, fmaf(x.z, w.z, fmaf(x.y, w.y, fmaf(x.x, w.x, sum))));
}

/// Adds up each of kCount rows across the warp, and leaves lane l the totals of row number
/// l / (32 / kCount). In each step a lane keeps half of its rows and hands its partner the others,
/// which takes far fewer shuffles than five for every row.
template <int kCount, int kDistance = kWarpSize / 2>
__device__ void totalAcrossWarp(float (*sums)[4]) {
    constexpr int kHalf = kCount / 2, kKept = kCount == 1 ? 1 : kHalf;
    const bool upper = (laneOfThread() & kDistance) != 0;
#pragma unroll
    for (int row = 0; row < kKept; ++row)
#pragma unroll
        for (int o = 0; o < 4; ++o) {
            const float low = sums[row][o], high = sums[row + kHalf][o];
            sums[row][o] =
                (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kDistance);
        }
    if constexpr (kDistance > 1) totalAcrossWarp<kKept, kDistance / 2>(sums);
}

/// A warp takes one of the stage's input rows through the layers before it. As a call, this long
/// code stays out of the way of a network that does not need it.
__device__ __noinline__ void runOthers(const LayerView* first, const LayerView* end,
                                       float* values) {
    const auto at = [&](Index i) -> float& { return values[i]; };
    for (; first != end; ++first) rowLayerAt(*first, WholeWarp(), at, at);
}

/// A warp's work: one quad of the part's outputs, for the row that totalAcrossWarp gives this lane.
template <int kRows, int kPaddedRows>
__device__ float4 outputQuad(const Stage& stage, const Part& part, int quad) {
    const int width = stage.inputQuads;
    const float4* weights = part.weights + 4 * quad * width;
    const float4 bias = part.bias[quad];
    float sums[kPaddedRows][4] = {};
#pragma unroll 2
    for (int i = laneOfThread(); i < width; i += kWarpSize) {
        float4 w[4];
#pragma unroll
        for (int o = 0; o < 4; ++o) w[o] = weights[o * width + i];
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
            const float4 x = part.inputs[row * width + i];
#pragma unroll
            for (int o = 0; o < 4; ++o) sums[row][o] = addProducts(sums[row][o], x, w[o]);
        }
    }
    totalAcrossWarp<kPaddedRows>(sums);
    const float4 y =
        activated(stage.activation, overflowMarked({sums[0][0] + bias.x, sums[0][1] + bias.y,
                                                    sums[0][2] + bias.z, sums[0][3] + bias.w}));
    const auto finish = [&](int o, float value) {
        return 4 * (part.first + quad) + o < stage.outputs ? value : 0;
    };
    return {finish(0, y.x), finish(1, y.y), finish(2, y.z), finish(3, y.w)};
}

__device__ void storeQuad(const Outer& y, Index row, int quad, float4 value) {
    const float values[] = {value.x, value.y, value.z, value.w};
#pragma unroll
    for (int o = 0; o < 4; ++o)
        if (row < y.shape[0] && 4 * quad + o < y.shape[1]) {
            if (y.halves)
                y.at<__half>(row, 4 * quad + o) = values[o];
            else
                y.at<float>(row, 4 * quad + o) = values[o];
        }
}

/// Sets up the mailboxes and fills the first with the cluster's rows of x. The blocks split the
/// reading of x too: it may lie in the CPU's memory, across a slow link.
template <int kRows>
__device__ void start(const Plan& plan, const Outer& x, float4* shared, Mailbox* mailboxes) {
    const int width = plan.stages[0].inputQuads, share = (kRows * width + kBlocks - 1) / kBlocks;
    const int end = min(kRows * width, (blockInCluster() + 1) * share);
    const auto read = [&](int item) {
        const Index row = item < end ? firstRow(kRows) + item / width : x.shape[0];
        return x.halves ? loadQuad<std::uint16_t>(x, row, item % width)
                        : loadQuad<std::uint32_t>(x, row, item % width);
    };
    if (laneOfThread() == 0)
        for (int i = warp(); i < plan.depth; i += kBlockWarps)
            orderWeights(plan.stages[i], Part(plan.stages[i], kRows, shared), kRows, &mailboxes[i]);
    __syncwarp();
    arriveInCluster();

    awaitEarlierKernel();
    int item = blockInCluster() * share + int(threadIdx.x);
    uint4 input = read(item);
    awaitCluster();  // now every block is running, and has its mailboxes
    for (; item < end; input = read(item += kThreads))
        for (int block = 0; block < kBlocks; ++block)
            deliver(block, shared + item, valuesOf(x, input), mailboxes);
}

template <int kRows>
__device__ void runNetwork(const Plan& plan, const Outer& x, const Outer& y) {
    extern __shared__ float4 shared[];
    __shared__ Mailbox mailboxes[kMostLayers];  // each counts one layer's weights and inputs
    start<kRows>(plan, x, shared, mailboxes);

    constexpr int kPaddedRows = int(std::bit_ceil(unsigned{kRows}));
    constexpr int kCopies = kWarpSize / kPaddedRows;  // lanes that end up with the same row
    const int row = laneOfThread() / kCopies, copy = laneOfThread() % kCopies;
#pragma unroll 1  // this code runs once, so every further instruction is a miss in their cache
    for (int i = 0; i < plan.depth; ++i) {
        const Stage stage = plan.stages[i];
        const Part part(stage, kRows, shared);
        const bool last = i == plan.depth - 1;
        const Stage& next = plan.stages[last ? i : i + 1];
        float4* out = shared + next.start + row * next.inputQuads + part.first;
        awaitDelivery(&mailboxes[i]);
        if (stage.othersFrom < stage.othersTo) {
            float4* own = part.inputs + warp() * stage.inputQuads;
            if (warp() < kRows)
                runOthers(plan.layers + stage.othersFrom, plan.layers + stage.othersTo, &own->x);
            __syncthreads();
            if (stage.outputs == 0 && warp() < kRows && warp() == blockInCluster())
                for (int quad = laneOfThread(); quad < stage.inputQuads; quad += kWarpSize)
                    storeQuad(y, firstRow(kRows) + warp(), quad, own[quad]);
        }
#pragma unroll 1
        for (int quad = warp(); quad < part.count; quad += kBlockWarps) {
            const float4 value = outputQuad<kRows, kPaddedRows>(stage, part, quad);
            if (row >= kRows) continue;
            if (last && copy == 0) storeQuad(y, firstRow(kRows) + row, part.first + quad, value);
#pragma unroll 1
            for (int block = copy; !last && block < kBlocks; block += kCopies)
                deliver(block, out + quad, value, &mailboxes[i + 1]);
        }
    }
}

// The file is compiled for other GPUs too. They get an empty kernel, which is never launched.
template <int kRows>
__global__ void __launch_bounds__(kThreads)
    mlpKernel(Outer x, Outer y, const __grid_constant__ Plan plan) {
    if constexpr (hasFastClusters(kCompilingFor)) runNetwork<kRows>(plan, x, y);
}

constexpr std::array kKernels{mlpKernel<1>, mlpKernel<2>, mlpKernel<3>, mlpKernel<4>,
                              mlpKernel<5>, mlpKernel<6>, mlpKernel<7>, mlpKernel<kMostRows>};

/// What the current GPU offers this kernel.
struct Limits {
    int clusters = 0;  // that can run at once; 0 on a GPU without them
    int sharedBytes = 0;

    Limits() {
        cudaFuncAttributes compiled{};
        CHECKED(cudaFuncGetAttributes(&compiled, kKernels[0]));
        // The two differ where the driver has compiled an older GPU's PTX.
        if (!hasFastClusters(compiled.ptxVersion) || !hasFastClusters(thisGpu())) return;
        CHECKED(cudaDeviceGetAttribute(&sharedBytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                       gpuMemory().currentDevice()));
        sharedBytes -= int(compiled.sharedSizeBytes);
        for (const auto kernel : kKernels)
            CHECKED(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         sharedBytes));
        const LaunchConfig config({kBlocks, kThreads, nullptr, std::size_t(sharedBytes), kBlocks});
        CHECKED(cudaOccupancyMaxActiveClusters(&clusters, kKernels.back(), &config));
    }
};

/// Nothing if it takes more than `sharedBytes`.
std::optional<Plan> layOut(std::span<const LayerView> layers, int rows, int sharedBytes) {
    if (layers.size() > kMostLayers) return std::nullopt;
    Plan plan{0, rows, 0, nullptr, {}};
    int from = 0, end = 0;  // of the layers in the stage
    for (const LayerView& layer : layers) {
        ++end;
        if (!layer.isLinear() && &layer != &layers.back()) continue;
        const Index outputs = layer.isLinear() ? layer.outputs() : 0;
        const Index width = ceilDiv(layer.inputs(), 4),
                    share = ceilDiv(outputs, Index{4} * kBlocks);
        const Index quads = plan.sharedQuads + rows * width + 4 * share * width + share;
        if (quads * Index{sizeof(float4)} > sharedBytes) return std::nullopt;
        plan.stages[plan.depth++] = {reinterpret_cast<const float4*>(layer.weight.data),
                                     reinterpret_cast<const float4*>(layer.bias.data),
                                     int(outputs),
                                     int(width),
                                     int(share),
                                     plan.sharedQuads,
                                     layer.activation,
                                     std::exchange(from, end),
                                     layer.isLinear() ? end - 1 : end};
        plan.sharedQuads = int(quads);
    }
    return plan;
}

/// The fewest rows for a cluster that let the whole batch run at once, or as many as fit.
std::optional<Plan> planFor(std::span<const LayerView> layers, Index batch) {
    const Limits& limits = perThreadAndDevice<Limits>();
    if (limits.clusters == 0 || batch > INT_MAX / kBlocks) return std::nullopt;
    for (Index rows = std::min<Index>(kMostRows, ceilDiv(batch, limits.clusters)); rows > 0; --rows)
        if (auto plan = layOut(layers, int(rows), limits.sharedBytes)) return plan;
    return std::nullopt;
}

}  // namespace

bool runOnClusters(std::span<const LayerView> layers, const LayerView* sameOnDevice,
                   const Pass& pass) {
    std::optional<Plan> plan = planFor(layers, batchOf(pass));
    if (!plan) return false;
    plan->layers = sameOnDevice;
    const Grid grid{.blocks = unsigned(ceilDiv(batchOf(pass), plan->rows) * kBlocks),
                    .threads = kThreads,
                    .stream = pass.stream,
                    .sharedBytes = plan->sharedQuads * sizeof(float4),
                    .blocksInCluster = kBlocks,
                    .startsEarly = true};
    const auto run = [&](const auto& rows) {
        CHECKED(launch(kKernels[plan->rows - 1], grid, Outer(rows.x), Outer(rows.y), *plan));
    };
    std::visit(run, pass.rows);
    return true;
}

Index rowsOnClusters(std::span<const LayerView> layers) {
    const Index clusters = perThreadAndDevice<Limits>().clusters;
    const std::optional<Plan> plan = planFor(layers, clusters * kMostRows);
    return plan ? clusters * plan->rows : 0;
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
