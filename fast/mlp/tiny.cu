// A tiny network in floats, without tensor cores: for so few inputs, making their operands would
// take longer than the products do, and lose more than a float's own rounding.
//
// A warp holds its strip as rows.cuh has it. Four lanes share two rows, and pass each other inputs.
#include "fast/mlp/kernels.h"
#include "fast/mlp/strip.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kTinyWarps = 8;

/// With zeros as padding.
template <int kWidth>
struct TinyLayer {
    float weights[kWidth][kWidth], bias[kWidth];  // (inputs, outputs)
    Activation activation;
    int outputs;

    __device__ void load(const LayerView& layer) {
        for (int i = int(threadIdx.x); i < kWidth * kWidth; i += int(blockDim.x)) {
            const int in = i / kWidth, out = i % kWidth;
            weights[in][out] =
                in < layer.inputs() && out < layer.outputs() ? layer.weight(out, in) : 0;
            if (in == 0) bias[out] = out < layer.outputs() ? layer.bias(out) : 0;
        }
        if (threadIdx.x == 0) activation = layer.activation, outputs = int(layer.outputs());
    }

    /// For the first kCount pieces of the outputs.
    template <int kCount>
    __device__ Chunk<float> apply(const Chunk<float>& x) const {
        float4 sums[2][kCount] = {};
#pragma unroll
        for (int in = 0; in < kWidth; ++in)
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const float own = sameBits<Piece<float>>(x.pieces[half][in / 16]).values[in % 4];
                const float input = __shfl_sync(kAllLanes, own, in / 4 % 4, 4);
#pragma unroll
                for (int i = 0; i < kCount; ++i) {
                    const float4 w = fourOf(weights[in], i);
                    float4& sum = sums[half][i];
                    sum = {fmaf(input, w.x, sum.x), fmaf(input, w.y, sum.y),
                           fmaf(input, w.z, sum.z), fmaf(input, w.w, sum.w)};
                }
            }
        const float floor = activation.kind == Activation::Relu ? 0 : -INFINITY;
        const auto finish = [&](float sum, float add) {
            return __float_as_uint(largerOrNan(overflowMarked(sum + add), floor));
        };
        Chunk<float> y{};
#pragma unroll
        for (int i = 0; i < 2 * kCount; ++i) {
            const float4 sum = sums[i % 2][i / 2], b = fourOf(bias, i / 2);
            y.pieces[i % 2][i / 2] = {finish(sum.x, b.x), finish(sum.y, b.y), finish(sum.z, b.z),
                                      finish(sum.w, b.w)};
        }
        return y;
    }

    __device__ static float4 fourOf(const float* values, int piece) {
        return *reinterpret_cast<const float4*>(values + columnOfPiece<float>(piece));
    }
};

static_assert(sizeof(TinyLayer<16>) % sizeof(float4) == 0);

template <int kWidth>
__global__ void __launch_bounds__(kTinyWarps* kWarpSize, 2)
    tinyKernel(const __grid_constant__ Outside<float> x, const __grid_constant__ Outside<float> y,
               const LayerView* layers, int depth) {
    extern __shared__ float4 tinyMemory[];
    auto* own = reinterpret_cast<TinyLayer<kWidth>*>(tinyMemory);
#pragma unroll 1
    for (int i = 0; i < depth; ++i) own[i].load(LayerView(layers[i]));
    __syncthreads();
    awaitEarlierKernel();
    const Index step = Index{gridDim.x} * kTinyWarps * kRows;
    const auto load = [&](Index row) {
        return x.load(x.rowAt(row + rowOfLane()), x.rowAt(row + rowOfLane() + 8), 0);
    };
    Index row = (Index{gridDim.x} * warpOfThread() + blockIdx.x) * kRows;
#pragma unroll 1
    for (Chunk<float> next = load(row); row < x.rows; row += step) {
        Chunk<float> values = next;
        if (row + step < x.rows) next = load(row + step);
#pragma unroll 1
        for (int i = 0; i < depth; ++i) {
            values = kWidth > 16 && own[i].outputs <= 16
                         ? own[i].template apply<1>(values)
                         : own[i].template apply<kWidth / 16>(values);
            if (isCostly(own[i].activation))
                activateOutputs<kWidth>(&values, own[i].activation, own[i].outputs);
        }
        y.store(row, 0, y.columns, values);
    }
}

}  // namespace

bool runIfTiny(std::span<const LayerView> layers, const LayerView* sameOnDevice, const Pass& pass) {
    constexpr std::size_t kMostLayers = (48 << 10) / sizeof(TinyLayer<32>);
    Index widest = layers[0].inputs();
    for (const LayerView& layer : layers)
        widest = std::max(widest, layer.isLinear() ? layer.outputs() : INT_MAX);
    const auto* rows = std::get_if<InAndOut<float>>(&pass.rows);
    if (rows == nullptr || widest > 32 || layers.size() > kMostLayers) return false;
    const Grid grid{.blocks = unsigned(std::min<Index>(ceilDiv(batchOf(pass), Index{4} * kRows),
                                                       Index{2} * processorCount())),
                    .threads = kTinyWarps * kWarpSize,
                    .stream = pass.stream,
                    .sharedBytes = layers.size() *
                                   (widest > 16 ? sizeof(TinyLayer<32>) : sizeof(TinyLayer<16>)),
                    .startsEarly = compiledFor() >= 90};
    CHECKED(launch(widest > 16 ? tinyKernel<32> : tinyKernel<16>, grid, Outside<float>(rows->x),
                   Outside<float>(rows->y), sameOnDevice, int(layers.size())));
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
