// Mlp: a multilayer perceptron. Each layer is a matrix product, a bias and an activation, and
// the network is the layers one after another: see layerByLayer. Read kernels.cu next.
#pragma once

#include <cxxabi.h>

#include <map>
#include <utility>

#include "ops.h"

extern "C" void _tlv_atexit(void (*)(void*), void*);  // NOLINT: macOS's own, for perThread

namespace tensorf::inline linked {

/// A linear layer is y = activation(x·weightᵀ + bias). The other types keep the width:
/// y[i] = activation(g(x)[i]·weight[0][i] + bias[i]), with the g that LayerType gives.
struct Layer {
    Tensorf<2> weight{};  // (outputs, inputs), as in PyTorch; else (1, outputs), or empty for ones
    Tensorf<1> bias{};    // (outputs), or empty for zeros
    Activation activation{};
    LayerType type = LayerType::Linear;
    float epsilon = 1e-5f;  // what LayerNorm adds to the variance
};

/// How Mlp::forward runs.
enum class Kernel {
    Auto,    // whichever of the two is faster
    Layers,  // one call of affine for each layer
    Fused,   // the table's kernels, for many layers at once; Layers if there are none that can
};

struct ForwardOptions {
    Kernel kernel = Kernel::Auto;
    Precision precision = Precision::F32;
    bool checkFinite = false;  // go layer by layer, and throw at the first NaN or infinity
};

/// What one forward pass at a time needs for itself. With it and y beside x, and without
/// checkFinite, forward allocates no tensor and waits for nothing, so CUDA can record it and replay
/// it as a "graph".
struct Workspace {
    Tensorf<1> memory;  // contiguous and beside the input; cuBLAS gets what workspaceSize leaves
    Stream stream = nullptr;
};

namespace detail {

template <class T>
struct InAndOut {
    View<T, 2> x, y;
};

/// One forward pass of at least one row, as the table's fused kernel gets it.
struct Pass {
    std::variant<InAndOut<float>, InAndOut<F16>> rows;
    ForwardOptions options{};
    Stream stream = nullptr;
    std::span<float> workspace{};  // empty if the caller gave none
};

/// Floats of workspace that let cuBLAS split a long sum among blocks.
constexpr Index kForCublas = 1 << 20;

/// The calling thread's own T for a key, such as a GPU's number; freed when the thread ends.
/// A plain thread_local would be used after its end by a destructor that runs later still, such as
/// a static object's. Here that destructor gets a new T.
template <class T>
T& perThread(int key) {
    thread_local std::map<int, T>* objects = nullptr;
    if (objects == nullptr) {
        objects = new std::map<int, T>;
        const auto atEnd = [](void*) { delete std::exchange(objects, nullptr); };
#ifdef __APPLE__
        _tlv_atexit(atEnd, nullptr);
#else
        static char inThisLibrary;  // which must then stay loaded
        abi::__cxa_thread_atexit(atEnd, nullptr, &inThisLibrary);
#endif
    }
    return (*objects)[key];
}

/// Layer i, as a kernel sees it. Only the network's own outputs may be infinite.
inline LayerView viewOf(const std::vector<Layer>& layers, std::size_t i) {
    const auto& [weight, bias, activation, type, epsilon] = layers[i];
    LayerView result{view(weight), view(bias), activation, type, epsilon};
    result.activation.strict = i + 1 < layers.size() || activation != Activation::None;
    return result;
}

/// With a multiple of 4, zeros follow each axis, so that a tuned kernel can load 16 bytes at a
/// time.
inline Layer copyOf(const Layer& layer, Place place, Index multiple = 1) {
    const auto [rows, width] = layer.weight.shape();
    const Tensorf<2> weight({roundUp(rows, multiple), roundUp(width, multiple)}, place);
    const Tensorf<1> bias({roundUp(layer.bias.size(), multiple)}, place);
    Layer copy = layer;
    copy.weight = weight.range(0, 0, rows).range(1, 0, width);
    copy.bias = bias.range(0, 0, layer.bias.size());
    copy.weight.copyFrom(layer.weight);
    copy.bias.copyFrom(layer.bias);
    return copy;
}

inline std::vector<Layer> copiesOf(std::vector<Layer> layers, Place place, Index multiple = 1) {
    for (Layer& layer : layers) layer = copyOf(layer, place, multiple);
    return layers;
}

/// A copy of layer i, which follows `width` values, with the ones and zeros that it may leave out.
inline Layer checkedCopyOf(Layer layer, std::size_t i, Index width) {
    const bool linear = layer.type == LayerType::Linear;
    if (!linear && layer.weight.size() == 0) {
        layer.weight = Tensorf<2>(1, width);
        layer.weight.fill(1);
    }
    const auto [rows, inputs] = layer.weight.shape();
    const Index outputs = linear ? rows : inputs;
    if (layer.bias.size() == 0) layer.bias = Tensorf<1>(outputs);

    if (layer.weight.size() == 0 || layer.bias.size() != outputs || (!linear && rows != 1))
        fail("layer ", i, " has weights of ", text(layer.weight.shape()), " and a bias of ",
             text(layer.bias.shape()), ", but needs ",
             linear ? "(outputs, inputs)" : "(1, outputs)", " and (outputs), not empty");
    if (inputs != width)
        fail("layer ", i, " takes ", inputs, " inputs, but ",
             i == 0 ? "the network" : std::string("layer ").append(std::to_string(i - 1)),
             " gives ", width);
    if (!isFinite(layer.activation.alpha) || !isFinite(layer.epsilon) || layer.epsilon < 0)
        fail("layer ", i, " has an alpha of ", layer.activation.alpha, " and an epsilon of ",
             layer.epsilon, ", but both must be finite, and epsilon not negative");

    // A tuned kernel may skip inputs that are zero, which is right only if 0·weight is 0.
    layer = copyOf(layer, Place::Cpu, 4);
    const auto finite = [](float value) { return isFinite(value); };
    if (!std::all_of(layer.weight.data(), &layer.weight(rows - 1, inputs - 1) + 1, finite) ||
        !std::all_of(layer.bias.data(), layer.bias.data() + outputs, finite))
        fail("layer ", i, " has a weight or bias that is not finite (NaN or infinity)");
    return layer;
}

inline std::vector<LayerView> viewsOf(const std::vector<Layer>& layers) {
    std::vector<LayerView> views(layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) views[i] = viewOf(layers, i);
    return views;
}

template <class T>
void requireFinite(const Tensor<T, 2>& values, const std::string& name, Stream stream) {
    const Tensor<T, 2> onCpu(values.shape());
    if (values.onDevice()) gpuMemory().wait(stream);
    onCpu.copyFrom(values);
    for (Index row = 0; row < onCpu.shape(0); ++row)
        for (Index i = 0; i < onCpu.shape(1); ++i)
            if (const float value = onCpu(row, i); !isFinite(value))
                fail("forward: ", name, " is not finite at (", row, ", ", i, "); it is ", value);
}

}  // namespace detail

/// The weights never change and forward is const, so threads can share one Mlp.
class Mlp {
public:
    /// Copies the weights, from either side.
    explicit Mlp(const std::vector<Layer>& layers) {
        using namespace detail;
        if (layers.empty()) fail("Mlp: a network needs at least one layer");
        Index width = 0;  // the first layer that has a size tells how many inputs there are
        for (const Layer& layer : layers)
            if (width == 0)
                width = layer.weight.size() > 0 ? layer.weight.shape(1) : layer.bias.size();
        widest_ = width;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            width = cpu_.layers.emplace_back(checkedCopyOf(layers[i], i, width)).bias.size();
            widest_ = std::max(widest_, width);
        }
        tryTable(false, &Entries::network, viewsOf(cpu_.layers), &cpu_.fused);
    }

    Index inputs() const { return cpu_.layers.front().weight.shape(1); }
    Index outputs() const { return cpu_.layers.back().bias.size(); }

    /// A copy of the layers, on the CPU, with the ones and zeros that were left out.
    std::vector<Layer> layers() const { return detail::copiesOf(cpu_.layers, Place::Cpu); }

    /// Puts the weights on the GPU as well, so that forward takes inputs on either side.
    /// Returns false if there is no GPU. Call it before threads share the network.
    bool copyToDevice() {
        using namespace detail;
        if (!hasGpu() || !gpu_.layers.empty()) return hasGpu();
        Placed copy{copiesOf(cpu_.layers, Place::Device, 4)};
        tryTable(true, &Entries::network, viewsOf(copy.layers), &copy.fused);
        gpu_ = std::move(copy);
        return true;
    }

    /// y = the last layer's outputs, computed where x is.
    ///   x (batch, inputs)   y (batch, outputs)
    template <detail::OneOf<float, F16> T>
    void forward(const Tensor<T, 2>& x, Tensor<T, 2> y, const ForwardOptions& options = {}) const {
        run(x, y, nullptr, options);
    }

    template <detail::OneOf<float, F16> T>
    void forward(const Tensor<T, 2>& x, Tensor<T, 2> y, const Workspace& workspace,
                 const ForwardOptions& options = {}) const {
        using namespace detail;
        const Tensorf<1>& memory = workspace.memory;
        if (memory.size() < workspaceSize(x.shape(0)) || memory.stride(0) != 1)
            fail("forward: a batch of ", x.shape(0), " needs a workspace of ",
                 workspaceSize(x.shape(0)), " contiguous floats, but this one has ", memory.size(),
                 " with stride ", memory.stride(0));
        prepareOperands("forward", {{"x", x}}, {"workspace.memory", memory}, Output::Overwritten);
        if (overlap(strided(y), strided(memory))) fail("forward: y overlaps the workspace");
        run(x, y, &workspace, options);
    }

    /// In floats: two rows for each input, because a layer reads one and writes the other. A tuned
    /// kernel pads each to an odd number of cache lines, which spreads the rows over the cache.
    Index workspaceSize(Index batch) const {
        return 2 * batch * (detail::ceilDiv(widest_, 16) | 1) * 16;
    }

private:
    /// The network as its definition reads.
    ///   the workspace:  │ outputs of even layers │ outputs of odd layers │ spare, for cuBLAS │
    void layerByLayer(const Tensorf<2>& x, const Tensorf<2>& y, const Workspace& workspace,
                      const ForwardOptions& options) const {
        using namespace detail;
        const std::vector<Layer>& layers = (x.onDevice() ? gpu_ : cpu_).layers;
        const Index batch = x.shape(0), half = workspaceSize(batch) / 2;
        const std::span memory(workspace.memory.data(), workspace.memory.size());
        const Stream stream = workspace.stream;
        AffineOptions step{.precision = options.precision,
                           .stream = stream,
                           .workspace = std::as_writable_bytes(memory.subspan(2 * half))};

        if (options.checkFinite) requireFinite(x, "the input", stream);
        Tensorf<2> in = x;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            const Layer& layer = layers[i];
            const Index width = layer.bias.size(), start = i % 2 == 0 ? 0 : half;
            const Tensorf<2> out =
                i + 1 == layers.size()
                    ? y
                    : workspace.memory.range(0, start, start + batch * width).reshape(batch, width);
            step.activation = viewOf(layers, i).activation;
            if (layer.type == LayerType::Linear)
                affine(in, layer.weight, layer.bias, out, step);
            else if (!tryTable(x.onDevice(), &Entries::rowLayer, viewOf(layers, i), view(in),
                               view(out), stream))
                fail("forward: layer ", i, " is not linear, and needs the library's kernels");
            if (options.checkFinite)
                requireFinite(out, "the output of layer " + std::to_string(i), stream);
            in = out;
        }
    }

    template <class T>
    void run(const Tensor<T, 2>& x, const Tensor<T, 2>& y, const Workspace* given,
             const ForwardOptions& options) const {
        using namespace detail;
        if (x.shape(1) != inputs())
            fail("forward: x is ", text(x.shape()), ", but the network takes ", inputs(),
                 " inputs");
        requireShape("forward", "y", y, {x.shape(0), outputs()});
        const Placed& side = x.onDevice() ? gpu_ : cpu_;
        if (side.layers.empty())
            fail(
                "forward: x is on the GPU, but the weights are not; call net.copyToDevice() first");
        prepareOperands("forward", {{"x", x}, {"the first weight", side.layers[0].weight}},
                        {"y", y}, Output::Overwritten);
        if (x.shape(0) == 0) return;

        Pass pass{InAndOut<T>{view(x), view(y)}, options};
        if (given != nullptr) {
            pass.stream = given->stream;
            pass.workspace = std::span(given->memory.data(), given->memory.size());
        }
        if constexpr (std::is_same_v<T, float>) {
            const bool mayFuse = options.kernel != Kernel::Layers && !options.checkFinite;
            if (!(mayFuse && side.fused && side.fused(pass)))
                layerByLayer(x, y, given != nullptr ? *given : ownWorkspace(x), options);
        } else if (!(side.fused && side.fused(pass))) {
            forwardThroughFloats(*this, x, y, options);  // whoever defines F16 brings this
        }
    }

    /// Each thread keeps its own memory for each processor, and replaces it only to grow.
    const Workspace& ownWorkspace(const Tensorf<2>& x) const {
        using namespace detail;
        auto& workspace = perThread<Workspace>(x.onDevice() ? gpuMemory().currentDevice() : -1);
        const Index size = workspaceSize(x.shape(0)) + (x.onDevice() ? kForCublas : 0);
        if (workspace.memory.size() < size)
            workspace.memory = Tensorf<1>({size}, x.onDevice() ? Place::Device : Place::Cpu);
        return workspace;
    }

    /// The network on one processor.
    struct Placed {
        std::vector<Layer> layers;
        detail::Fused fused{};  // empty unless the table has such a kernel
    };

    Placed cpu_, gpu_;
    Index widest_ = 0;  // of the inputs and of every layer's outputs
};

}  // namespace tensorf::inline linked
