// The fused network on the CPU. It beats a chain of BLAS calls in three ways:
//
//  - The weights are packed once. BLAS repacks them on every call.
//  - A small group of rows goes through all the layers, so hidden values never leave the cache,
//    and the bias and a ReLU are applied in registers.
//  - Zeros are skipped: each block takes the sparse or the dense kernel, by counting them.
#include <bit>

#include "fast/cpu.h"
#include "fast/cpu_dense.h"
#include "fast/cpu_epilogue.h"
#include "fast/cpu_pack.h"
#include "fast/threads.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

namespace {

struct PackedLayer {
    LayerView view;      // of the two below; a linear layer's weight has only its shape
    Tensorf<1> weights;  // blocks (cpu_dense.h), in the order in which they are used
    Tensorf<1> bias;     // padded with zeros to whole vectors, as the blocks are
};

// ---- A block of rows that are mostly zeros, as a digit's pixels and a ReLU's outputs are ----
//
// A zero input adds nothing, so its weights need not even be loaded. A mask has a bit for each
// input that is not zero, and the loop jumps from one set bit to the next.

using Mask = std::uint64_t;

Mask nonZeroMask(const float* x, Index depth) {
    Mask mask = 0;
    Index k = 0;
#pragma GCC unroll 8
    for (; k + kLanes <= depth; k += kLanes) mask |= nonZeroLanes(load(x + k)) << k;
    for (; k < depth; ++k) mask |= Mask{x[k] != 0} << k;
    return mask;
}

template <int kVectors>
void sparseRows(const Block block, Index rows, const Mask* masks) {
    const bool onlyAdds = block.start == block.y && !block.relu;
    for (Index row = 0; row < rows; ++row) {
        if (masks[row] == 0 && onlyAdds) continue;  // such as the blank top of a picture
        const float* x = block.x + row * block.xStride;
        Vec sums[kVectors] = {};
        for (Mask left = masks[row]; left != 0; left &= left - 1) {  // clears the lowest set bit
            const Index k = std::countr_zero(left);
            const float* weights = block.weights + k * kVectors * kLanes;
#pragma GCC unroll 8
            for (Index v = 0; v < kVectors; ++v)
                sums[v] = multiplyAdd(x[k], load(weights + v * kLanes), sums[v]);
        }
        finishRow(block, row, 0, sums);
    }
}

void sparseBlock(const Block& block, Index rows, const Mask* masks) {
    withConstant<kPanelVectors>(block.vectors,
                                [&]<int kVectors>() { sparseRows<kVectors>(block, rows, masks); });
}

// ---- A layer ----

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

// ---- The network ----

class PackedMlp {
public:
    void append(const LayerView& layer);
    bool forward(const Pass& pass) const;

private:
    struct Split {
        int threads;
        Index groupRows;
    };
    Split split(Index batch) const;
    void forwardGroup(Matrix x, Matrix y, float* scratch) const;

    std::vector<PackedLayer> layers_;
    Index rowSize_ = 0, weightCount_ = 0;  // the first: floats for a row of any layer
};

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
        if (layer.view.isLinear()) {
            const Index stride = paddedRow(layer.bias.size());
            runLayer(layer, x.data, x.stride[0], next, stride, rows);
            x = {next, {rows, layer.view.outputs()}, {stride, 1}};
            std::swap(next, spare);
        } else {
            rowLayerInPlace(layer.view, x);
        }
        const bool isMarked = layer.view.isLinear() && layer.view.activation == Activation::Relu;
        if (!isMarked && &layer != &layers_.back()) markOverflowInRows(x);
    }
    copyMatrix(y, x);
}

bool PackedMlp::forward(const Pass& pass) const {
    const auto* rows = std::get_if<InAndOut<float>>(&pass.rows);
    if (rows == nullptr) return false;
    const Matrix x = rows->x, y = rows->y;
    const Index batch = x.shape[0];
    // One row through more than 4 MB of weights is bound by memory, which BLAS reads faster, and
    // on every core.
    if (pass.options.kernel == Kernel::Auto && batch == 1 && weightCount_ > 1 << 20) return false;

    const WithoutSubnormals flushing;
    // Each thread has two rows for each of its group's: never more than a Workspace holds.
    const Split plan = split(batch);
    const Index perThreadFloats = 2 * plan.groupRows * rowSize_;
    float* scratch = pass.workspace.data();
    if (pass.workspace.empty()) {
        Tensorf<1>& own = perThread<Workspace>(-1).memory;
        if (own.size() < plan.threads * perThreadFloats)
            own = Tensorf<1>(plan.threads * perThreadFloats);
        scratch = own.data();
    }
    parallelFor(ceilDiv(batch, plan.groupRows), plan.threads, [&](Index group, Index thread) {
        const Index first = group * plan.groupRows;
        forwardGroup(part(x, first, 0, plan.groupRows, x.shape[1]),
                     part(y, first, 0, plan.groupRows, y.shape[1]),
                     scratch + thread * perThreadFloats);
    });
    return true;
}

}  // namespace

/*inline*/ bool prepareFusedOnCpu(std::span<const LayerView> layers, Fused* kernel) {
    PackedMlp net;
    for (const LayerView& layer : layers) net.append(layer);
    *kernel = std::bind_front(&PackedMlp::forward, std::move(net));
    return true;
}

}  // namespace tensorf::inline linked::detail
