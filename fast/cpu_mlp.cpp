// The fused network on the CPU. It beats a chain of BLAS calls in three ways:
//
//  - The weights are packed once. BLAS repacks them on every call.
//  - A small group of rows goes through all the layers, so hidden values never leave the cache,
//    and the bias and a ReLU are applied in registers.
//  - Zeros are skipped: each block takes the sparse or the dense kernel, by counting them. Both add
//    the products in the same order, so a row's result does not depend on the rest of the batch.
#include "fast/cpu.h"
#include "fast/cpu_copy.h"
#include "fast/cpu_epilogue.h"
#include "fast/cpu_sparse.h"

namespace tensorf::inline linked::detail {

namespace {

struct PackedLayer {
    LayerView view;      // of the two below; a linear layer's weight has only its shape
    Tensorf<1> weights;  // blocks (cpu_dense.h), in the order in which they are used
    Tensorf<1> bias;     // padded with zeros to whole vectors, as the blocks are
};

// ---- A layer ----

/// Waking a thread takes about as long as this many multiply-adds.
constexpr Index kWorkPerThread = 1'000'000;

void denseRows(const Block& block, Index rows, Ahead ahead) {
    for (Index top = 0, end = 0; top < rows; top = end) {
        end = rows - top < 2 * kTileRows ? rows : top + kTileRows;
        for (Index row = top; row < end; ++row) ahead.fetch(block.x + row * block.xStride);
        denseBlock(block, top, end);
    }
}

/// y = activation(x·wᵀ + bias) for a group of rows. y has the padded width.
void runLayer(const PackedLayer& layer, const Matrix x, const Matrix y) {
    const auto [rows, width] = y.shape;
    const Index inputs = x.shape[1];
    const bool relu = layer.view.activation == Activation::Relu;
    const float* weights = layer.weights.data();
    // While one block's panels are done, each sends for its share of the next block's inputs.
    const Index share = roundUp(ceilDiv(kBlockDepth, ceilDiv(width, kPanelWidth)), kLineFloats);
    for (Index input = 0; input < inputs; input += kBlockDepth) {
        const Matrix own = part(x, 0, input, rows, kBlockDepth);
        const Index depth = own.shape[1], nextEnd = std::min(2 * kBlockDepth, inputs - input);
        const bool first = input == 0, last = input + depth == inputs;
        const bool isSparse = sparseIsFaster(own, width);
        SparseRows sparse;
        if (isSparse) sparse.find(own);

        for (Index output = 0, from = depth; output < width; output += kPanelWidth, from += share) {
            const Index panel = std::min(kPanelWidth, width - output);
            const Block block{.x = own.data,
                              .xStride = x.stride[0],
                              .weights = weights,
                              .weightStride = panel,
                              .depth = depth,
                              .vectors = panel / kLanes,
                              .start = (first ? layer.bias.data() : y.data) + output,
                              .startStride = first ? 0 : y.stride[0],
                              .y = y.data + output,
                              .yStride = y.stride[0],
                              .relu = last && relu};
            const Ahead ahead{from, std::min(from + share, nextEnd)};
            isSparse ? sparse.multiply(block, rows, ahead) : denseRows(block, rows, ahead);
            weights += depth * panel;
        }
    }
    if (!relu) activateRows(layer.view.activation, y);
}

void packBlocks(Matrix weight, float* packed) {
    const auto [outputs, inputs] = weight.shape;
    for (Index input = 0; input < inputs; input += kBlockDepth)
        for (Index output = 0; output < outputs; output += kPanelWidth) {
            const Matrix block = part(transposed(weight), input, output, kBlockDepth, kPanelWidth);
            const Index panel = roundUp(block.shape[1], kLanes);
            copyMatrix(Matrix{packed, block.shape, {panel, 1}}, block);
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
            const Index width = layer.bias.size(), stride = paddedRow(width);
            runLayer(layer, x, {next, {rows, width}, {stride, 1}});
            x = {next, {rows, layer.view.outputs()}, {stride, 1}};
            std::swap(next, spare);
        } else {
            rowLayerInPlace(layer.view, x);
        }
    }
    copyMatrix(y, x);
}

bool PackedMlp::forward(const Pass& pass) const {
    const auto* rows = std::get_if<InAndOut<float>>(&pass.rows);
    if (rows == nullptr) return false;
    const Matrix x = rows->x, y = rows->y;
    const Index batch = x.shape[0];
    // One row through more than 4 MB of weights is bound by memory. Layer by layer, every core
    // reads a part of them.
    if (pass.options.kernel == Kernel::Auto && batch == 1 && weightCount_ > 1 << 20 &&
        threadCount() > 1)
        return false;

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
