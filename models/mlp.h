// Mlp: a multilayer perceptron. Each layer is a matrix product, a bias and an activation, and
// the network is the layers one after another: see layerByLayer. Read kernels.cu next.
#pragma once

#include <vector>

#include "debug.h"
#include "fast/cpu_mlp.h"
#include "fast/gpu.h"
#include "fast/halves.h"
#include "fast/per_thread.h"
#include "models/layer.h"
#include "ops.h"

namespace tensorf::inline linked {

/// What one forward pass at a time needs for itself. With it, forward allocates no tensor and
/// waits for nothing, so it can be captured in a CUDA graph. (F16 on the CPU does not use it.)
struct Workspace {
    Tensorf<1> memory;  // contiguous and beside the input; cuBLAS gets what workspaceSize leaves
    Stream stream = nullptr;
};

/// The weights never change and forward is const, so threads can share one Mlp.
class Mlp {
public:
    /// Copies the weights, from either side.
    explicit Mlp(const std::vector<Layer>& layers) : layers_(detail::checkedCopiesOf(layers)) {
        for (const Layer& layer : layers_) packed_.append(detail::view(layer));
    }

    Index inputs() const { return layers_.front().weight.shape(1); }
    Index outputs() const { return layers_.back().bias.size(); }

    /// A copy of the layers, on the CPU, with the ones and zeros that were left out.
    std::vector<Layer> layers() const { return detail::copiesOf(layers_, Place::Cpu); }

    /// Puts the weights on the GPU as well, so that forward takes inputs on either side.
    /// Returns false if there is no GPU. Call it before threads share the network.
    bool copyToDevice() {
        if (!detail::gpu::available()) return false;
        if (!deviceLayers_.empty()) return true;
        std::vector<Layer> copies = detail::copiesOf(layers_, Place::Device);
        onGpu_ = detail::gpu::prepareNetwork(detail::viewsOf(layers_), detail::viewsOf(copies));
        deviceLayers_ = std::move(copies);
        return true;
    }

    /// y = the last layer's outputs, computed where x is.
    ///   x (batch, inputs)   y (batch, outputs)
    template <detail::OneOf<float, F16> T>
    void forward(const Tensor<T, 2>& x, Tensor<T, 2> y, const ForwardOptions& options = {}) const {
        const bool fused = prepare(x, y, options);
        // Each thread keeps its own memory for each processor, and replaces it only to grow.
        auto& workspace =
            detail::perThread<Workspace>(x.onDevice() ? detail::gpu::currentDevice() : -1);
        Index size = workspaceSize(x.shape(0)) + (x.onDevice() ? detail::gpu::kForCublas : 0);
        if (fused && !x.onDevice()) size = packed_.scratchSize(x.shape(0));
        if (workspace.memory.size() < size)
            workspace.memory = Tensorf<1>({size}, x.onDevice() ? Place::Device : Place::Cpu);
        run(x, y, workspace, fused, options);
    }

    template <detail::OneOf<float, F16> T>
    void forward(const Tensor<T, 2>& x, Tensor<T, 2> y, const Workspace& workspace,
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
            if (layers[i].type == LayerType::Linear)
                affine(in, layers[i].weight, layers[i].bias, out, step);
            else if (x.onDevice())
                detail::gpu::rowLayer(detail::view(layers[i]), detail::view(in), detail::view(out),
                                      step.stream);
            else
                rowLayerOnCpu(detail::view(layers[i]), detail::view(in), detail::view(out));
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

    template <class T>
    void run(const Tensor<T, 2>& x, const Tensor<T, 2>& y, const Workspace& workspace, bool fused,
             const ForwardOptions& options) const {
        using namespace detail;
        if (x.shape(0) == 0) return;
        const gpu::Pass pass{gpu::InAndOut<T>{view(x), view(y)}, options.precision,
                             workspace.stream};
        if (fused && x.onDevice() && gpu::fusedMlp(*onGpu_, pass, options.kernel == Kernel::Auto))
            return;
        if constexpr (std::is_same_v<T, float>) {
            if (fused && !x.onDevice())
                return packed_.forward(view(x), view(y), view(workspace.memory));
            layerByLayer(x, y, workspace, options);
        } else if (x.onDevice()) {
            gpu::halfLayers(*onGpu_, pass, spareBytes(workspace, 0), options.checkFinite);
        } else {
            throughFloats(x, y,
                          [&](const auto& in, const auto& out) { forward(in, out, options); });
            if (options.checkFinite) requireFinite(y, "forward: the output, as F16,", nullptr);
        }
    }

    /// Checks the operands, and returns whether to try a fused kernel.
    template <class T>
    bool prepare(const Tensor<T, 2>& x, const Tensor<T, 2>& y,
                 const ForwardOptions& options) const {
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
        if (options.checkFinite || options.kernel == Kernel::Layers) return false;
        return x.onDevice() || options.kernel == Kernel::Fused || packed_.isFaster(batch);
    }

    std::vector<Layer> layers_, deviceLayers_;
    detail::PackedMlp packed_;  // the weights again, in the order that the CPU's kernel reads them
    std::shared_ptr<const detail::gpu::Network> onGpu_;  // and again, for the GPU's
};

}  // namespace tensorf::inline linked
