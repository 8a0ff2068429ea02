// The fused network on the CPU. It beats a chain of BLAS calls in three ways:
//
//  - The weights are packed once. BLAS repacks them on every call.
//  - A small group of rows goes through all the layers, so hidden values never leave the cache,
//    and the bias and a ReLU are applied in registers.
//  - Zeros are skipped: each block takes the sparse or the dense kernel, by counting them.
#include "fast/cpu_mlp.h"

#include "fast/blas.h"
#include "fast/cpu_dense.h"
#include "fast/cpu_epilogue.h"
#include "fast/cpu_pack.h"
#include "fast/cpu_sparse.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

/// Enough rows to repay fetching the weights, and few enough for their values to stay in cache.
constexpr Index kGroupRows = 96;

constexpr Index kLineFloats = 16;  // in a cache line

/// Waking a thread takes about as long as this many multiply-adds.
constexpr Index kWorkPerThread = 1'000'000;

/// The sparse kernel loads a weight for every multiply-add, so it wins only below this share of
/// non-zero inputs.
constexpr double kSparseShare = 0.75;

/// On a narrow panel the dense kernel gets faster, but the sparse one only waits for its few sums.
/// A single row has no tile to share weights in, and is always sparse.
bool sparseIsFaster(Index nonZeros, Index rows, const Block& block) {
    const double share = kSparseShare * double(block.vectors) / kPanelVectors;
    return rows == 1 || double(nonZeros) < share * double(rows * block.depth);
}

/// y = activation(x·wᵀ + bias) for a group of rows.
void runLayer(const PackedLayer& layer, const float* x, Index xStride, float* y, Index yStride,
              Index rows) {
    const Index inputs = layer.view.inputs(), width = layer.bias.size();
    const bool relu = layer.view.activation == Activation::Relu;
    const float* weights = layer.weights.data();
    for (Index input = 0; input < inputs; input += kBlockDepth) {
        const Index depth = std::min(kBlockDepth, inputs - input);
        const bool first = input == 0, last = input + depth == inputs;

        // Nothing can start before the masks are known, so the next block's inputs are sent for.
        const Index nextEnd = std::min(input + 2 * kBlockDepth, inputs);
        Mask masks[kGroupRows];
        Index nonZeros = 0;
        for (Index row = 0; row < rows; ++row) {
            const float* values = x + row * xStride;
            for (Index k = input + depth; k < nextEnd; k += kLineFloats)
                __builtin_prefetch(values + k);
            masks[row] = nonZeroMask(values + input, depth);
            nonZeros += std::popcount(masks[row]);
        }

        for (Index output = 0; output < width; output += kPanelWidth) {
            const Index panel = std::min(kPanelWidth, width - output);
            const Block block{.x = x + input,
                              .xStride = xStride,
                              .weights = weights,
                              .depth = depth,
                              .vectors = panel / kLanes,
                              .start = (first ? layer.bias.data() : y) + output,
                              .startStride = first ? 0 : yStride,
                              .y = y + output,
                              .yStride = yStride,
                              .relu = last && relu};
            if (sparseIsFaster(nonZeros, rows, block))
                sparseBlock(block, rows, masks);
            else
                denseBlock(block, rows);
            weights += depth * panel;
        }
    }
    if (!relu) activateRows(layer.view.activation, {y, {rows, width}, {yStride, 1}});
}

/// Rows an odd number of cache lines apart fall into different sets of the cache.
Index paddedRow(Index width) { return (ceilDiv(width, kLineFloats) | 1) * kLineFloats; }

void packBlocks(Matrix weight, float* packed) {
    const auto [outputs, inputs] = weight.shape;
    for (Index input = 0; input < inputs; input += kBlockDepth)
        for (Index output = 0; output < outputs; output += kPanelWidth) {
            const Matrix block = part(transposed(weight), input, output, kBlockDepth, kPanelWidth);
            const Index panel = roundUp(block.shape[1], kLanes);
            copyMatrix({packed, block.shape, {panel, 1}}, block);
            packed += block.shape[0] * panel;
        }
}

}  // namespace

void PackedMlp::append(const LayerView& layer) {
    const Index inputs = layer.inputs(), width = roundUp(layer.outputs(), kLanes);
    PackedLayer packed{layer, Tensorf<1>(layer.isLinear() ? inputs * width : width),
                       Tensorf<1>(width)};
    packed.view.weight = {packed.weights.data(), layer.weight.shape, {0, 1}};
    packed.view.bias = {packed.bias.data(), layer.bias.shape, {1}};
    for (Index out = 0; out < layer.outputs(); ++out) packed.bias[out] = layer.bias(out);
    if (layer.isLinear())
        packBlocks(layer.weight, packed.weights.data());
    else
        copyMatrix(packed.view.weight, layer.weight);
    layers_.push_back(packed);
    rowSize_ = std::max({rowSize_, paddedRow(inputs), paddedRow(width)});
    weightCount_ += packed.weights.size();
}

PackedMlp::Split PackedMlp::split(Index batch) const {
    const Index worthwhile =
        std::clamp<Index>(batch * weightCount_ / kWorkPerThread, 1, std::max<Index>(batch, 1));
    const Index threads = worthwhile == 1 ? 1 : std::min<Index>(worthwhile, threadCount());
    return {int(threads), std::min(kGroupRows, batch / threads)};
}

Index PackedMlp::scratchSize(Index batch) const {
    const auto [threads, groupRows] = split(batch);
    return 2 * groupRows * threads * rowSize_;
}

void PackedMlp::forwardGroup(Matrix x, Matrix y, float* scratch) const {
    const Index rows = x.shape[0];
    float *next = scratch, *spare = scratch + rows * rowSize_;
    // The products want a row's inputs side by side, and the other layers overwrite theirs.
    if (x.stride[1] != 1 || !layers_.front().view.isLinear()) {
        const Matrix gathered{spare, x.shape, {rowSize_, 1}};
        copyMatrix(gathered, x);
        x = gathered;
    }
    for (const PackedLayer& layer : layers_) {
        if (!layer.view.isLinear()) {
            rowLayerInPlace(layer.view, x);
            continue;
        }
        const Index stride = paddedRow(layer.bias.size());
        runLayer(layer, x.data, x.stride[0], next, stride, rows);
        x = {next, {rows, layer.view.outputs()}, {stride, 1}};
        std::swap(next, spare);
    }
    copyMatrix(y, x);
}

void PackedMlp::forward(Matrix x, Matrix y, Vector scratch) const {
    const Index batch = x.shape[0];
    const Split plan = split(batch);
    parallelFor(ceilDiv(batch, plan.groupRows), plan.threads, [&](Index group, Index thread) {
        const Index first = group * plan.groupRows;
        forwardGroup(part(x, first, 0, plan.groupRows, x.shape[1]),
                     part(y, first, 0, plan.groupRows, y.shape[1]),
                     &scratch(2 * plan.groupRows * thread * rowSize_));
    });
}

}  // namespace tensorf::inline linked::detail
