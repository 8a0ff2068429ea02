// Mlp: a multilayer perceptron. Each layer is a matrix product, a bias and an activation, and
// the network is the layers one after another: see layerByLayer. Read kernels.cu next.
#pragma once

#include <vector>

#include "debug.h"
#include "fast/cpu_mlp.h"
#include "fast/gpu.h"
#include "fast/per_thread.h"
#include "ops.h"

namespace tensorf::inline linked {

struct Layer {
    Tensorf<2> weight;  // (outputs, inputs), as in PyTorch
    Tensorf<1> bias;    // (outputs)
    Activation activation = Activation::None;
};

/// What one forward pass at a time needs for itself. With it, forward allocates no tensor and
/// waits for nothing, so it can be captured in a CUDA graph.
struct Workspace {
    Tensorf<1> memory;  // contiguous and beside the input; cuBLAS gets what workspaceSize leaves
    Stream stream = nullptr;
};

/// The weights never change and forward is const, so threads can share one Mlp.
class Mlp {
public:
    /// Copies the weights, from either side.
    explicit Mlp(const std::vector<Layer>& layers) {
        if (layers.empty()) detail::fail("Mlp: a network needs at least one layer");
        for (const Layer& layer : layers) {
            layers_.push_back(copyOf(layer, Place::Cpu));
            checkLastLayer();
            packed_.append(detail::view(layers_.back().weight), detail::view(layers_.back().bias),
                           layer.activation);
        }
    }

    Index inputs() const { return layers_.front().weight.shape(1); }
    Index outputs() const { return layers_.back().weight.shape(0); }

    /// A copy of the layers, on the CPU.
    std::vector<Layer> layers() const {
        std::vector<Layer> copies;
        copies.reserve(layers_.size());
        for (const Layer& layer : layers_) copies.push_back(copyOf(layer, Place::Cpu));
        return copies;
    }

    /// Puts the weights on the GPU as well, so that forward takes inputs on either side.
    /// Returns false if there is no GPU. Call it before threads share the network.
    bool copyToDevice() {
        if (!detail::gpu::available()) return false;
        if (!deviceLayers_.empty()) return true;
        std::vector<Layer> copies;
        copies.reserve(layers_.size());
        for (const Layer& layer : layers_) copies.push_back(copyOf(layer, Place::Device));
        for (const auto& [weight, bias, activation] : copies)
            devicePointers_.push_back({weight.data(), bias.data(), int(weight.shape(1)),
                                       int(weight.shape(0)), activation});
        deviceLayers_ = std::move(copies);
        return true;
    }

    /// y = the last layer's outputs, computed where x is.
    ///   x (batch, inputs)   y (batch, outputs)
    void forward(const Tensorf<2>& x, Tensorf<2> y, const ForwardOptions& options = {}) const {
        const bool fused = prepare(x, y, options);
        // Each thread keeps its own memory for each processor, and replaces it only to grow.
        constexpr Index kForCublas = 1 << 20;  // lets it split a long sum among blocks
        auto& workspace =
            detail::perThread<Workspace>(x.onDevice() ? detail::gpu::currentDevice() : -1);
        Index size = workspaceSize(x.shape(0)) + (x.onDevice() ? kForCublas : 0);
        if (fused && !x.onDevice()) size = packed_.scratchSize(x.shape(0));
        if (workspace.memory.size() < size)
            workspace.memory = Tensorf<1>({size}, x.onDevice() ? Place::Device : Place::Cpu);
        run(x, y, workspace, fused, options);
    }

    void forward(const Tensorf<2>& x, Tensorf<2> y, const Workspace& workspace,
                 const ForwardOptions& options = {}) const {
        const Tensorf<1>& memory = workspace.memory;
        if (memory.size() < workspaceSize(x.shape(0)) || memory.stride(0) != 1)
            detail::fail("forward: a batch of ", x.shape(0), " needs a workspace of ",
                         workspaceSize(x.shape(0)), " contiguous floats, but this one has ",
                         memory.size(), " with stride ", memory.stride(0));
        detail::prepareOperands("forward", {{"x", x}}, {"workspace.memory", memory},
                                detail::Output::Overwritten);
        if (detail::overlap(strided(y), strided(memory)))
            detail::fail("forward: y overlaps the workspace");
        run(x, y, workspace, prepare(x, y, options), options);
    }

    /// In floats: two rows for each input, because a layer reads one and writes the other.
    Index workspaceSize(Index batch) const { return 2 * batch * packed_.rowSize(); }

private:
    /// The network as its definition reads.
    void layerByLayer(const Tensorf<2>& x, const Tensorf<2>& y, const Workspace& workspace,
                      const ForwardOptions& options) const {
        const std::vector<Layer>& layers = x.onDevice() ? deviceLayers_ : layers_;
        if (options.checkFinite) detail::requireFinite(x, "forward: the input", workspace.stream);
        AffineOptions step{.precision = options.precision,
                           .stream = workspace.stream,
                           .workspace = spareBytes(workspace, x.shape(0))};
        Tensorf<2> in = x;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            const Tensorf<2> out = i + 1 == layers.size() ? y : hidden(workspace, x.shape(0), i);
            step.activation = layers[i].activation;
            affine(in, layers[i].weight, layers[i].bias, out, step);
            if (options.checkFinite)
                detail::requireFinite(out, "forward: the output of layer " + std::to_string(i),
                                      workspace.stream);
            in = out;
        }
    }

    /// A workspace is │ outputs of even layers │ outputs of odd layers │ spare, for cuBLAS │
    Tensorf<2> hidden(const Workspace& workspace, Index batch, std::size_t layer) const {
        const Index width = layers_[layer].bias.size(),
                    start = layer % 2 == 0 ? 0 : workspaceSize(batch) / 2;
        return workspace.memory.range(0, start, start + batch * width).reshape(batch, width);
    }

    std::span<std::byte> spareBytes(const Workspace& workspace, Index batch) const {
        const std::span all(workspace.memory.data(), workspace.memory.size());
        return std::as_writable_bytes(all.subspan(workspaceSize(batch)));
    }

    void run(const Tensorf<2>& x, const Tensorf<2>& y, const Workspace& workspace, bool fused,
             const ForwardOptions& options) const {
        using namespace detail;
        if (x.shape(0) == 0) return;
        if (fused && !x.onDevice())
            return packed_.forward(view(x), view(y), view(workspace.memory));
        if (fused && gpu::fusedMlp(devicePointers_, view(x), view(y), workspace.stream)) return;
        layerByLayer(x, y, workspace, options);
    }

    /// Checks the operands, and returns whether to run the fused kernel.
    bool prepare(const Tensorf<2>& x, const Tensorf<2>& y, const ForwardOptions& options) const {
        using namespace detail;
        const Index batch = x.shape(0);
        if (x.shape(1) != inputs())
            fail("forward: x is ", text(x.shape()), ", but the network takes ", inputs(),
                 " inputs");
        requireShape("forward", "y", y, {batch, outputs()});
        if (x.onDevice() && deviceLayers_.empty())
            fail(
                "forward: x is on the GPU, but the weights are not; call net.copyToDevice() first");
        prepareOperands("forward", {{"x", x}}, {"y", y}, Output::Overwritten);
        if (x.onDevice())
            requireCurrentGpu("forward", {"the first weight", deviceLayers_[0].weight});
        if (options.checkFinite || !packed_.canRun()) return false;
        if (options.kernel != Kernel::Auto) return options.kernel == Kernel::Fused;
        if (!x.onDevice()) return packed_.isFaster(batch);
        return gpu::fusedMlpIsFaster(devicePointers_, batch, options.precision);
    }

    static Layer copyOf(const Layer& layer, Place place) {
        const auto room = [&](Index size) {
            return place == Place::Device ? detail::gpu::paddedWidth(size) : size;
        };
        const auto [rows, width] = layer.weight.shape();
        Layer copy{
            Tensorf<2>({room(rows), room(width)}, place).range(0, 0, rows).range(1, 0, width),
            Tensorf<1>({room(layer.bias.size())}, place).range(0, 0, layer.bias.size()),
            layer.activation};
        copy.weight.copyFrom(layer.weight);
        copy.bias.copyFrom(layer.bias);
        return copy;
    }

    void checkLastLayer() const {
        using namespace detail;
        const std::size_t i = layers_.size() - 1;
        const auto& [weight, bias, activation] = layers_[i];
        if (weight.size() == 0 || bias.size() != weight.shape(0))
            fail("layer ", i, " has weights of ", text(weight.shape()), " and a bias of ",
                 text(bias.shape()), ", but needs (outputs, inputs) and (outputs), not empty");
        if (i > 0 && weight.shape(1) != layers_[i - 1].weight.shape(0))
            fail("layer ", i, " takes ", weight.shape(1), " inputs, but layer ", i - 1, " gives ",
                 layers_[i - 1].weight.shape(0));
        // The fused kernel skips inputs that are zero, which is right only if 0·weight is 0.
        const auto finite = [](float value) { return std::isfinite(value); };
        if (!std::all_of(weight.data(), weight.data() + weight.size(), finite) ||
            !std::all_of(bias.data(), bias.data() + bias.size(), finite))
            fail("layer ", i, " has a weight or bias that is not finite (NaN or infinity)");
    }

    std::vector<Layer> layers_, deviceLayers_;
    detail::PackedMlp packed_;  // the weights again, in the order that the CPU's kernel reads them
    std::vector<detail::gpu::DeviceLayer> devicePointers_;
};

}  // namespace tensorf::inline linked
