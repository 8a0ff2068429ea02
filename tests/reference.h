// Random operands in awkward layouts, held against the answers of commands/check/reference.h.
// Include the engine first: this serves the linked library and the single header alike.
#pragma once

#include <limits>
#include <vector>

#include "commands/check/reference.h"

namespace reference {

using namespace tensorf;
using namespace tensorf::detail::checking;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// How many random cases to try. The emulator checks every access, so it gets fewer.
inline unsigned tries(unsigned count, Place place) {
    return place == Place::Device && detail::gpu::emulated() ? count / 10 : count;
}

template <class T, int N>
Tensor<T, N> on(Place place, const Tensor<T, N>& tensor) {
    const Tensor<T, N> copy(tensor.shape(), place);
    copy.copyFrom(tensor);
    return copy;
}

enum class Layout { Rows, Columns, PaddedRows, PaddedColumns, Scattered, Count };

/// A matrix as a view into a larger one, whose other elements must stay as they are. The padded
/// layouts start at an address that is not aligned.
struct Guarded {
    static constexpr float kGuard = 7e30f;  // so large that reading one spoils a result
    Tensorf<1> whole;
    Tensorf<2> view;

    Guarded(const Tensorf<2>& values, Layout layout, Place place) {
        const bool byColumns = layout == Layout::Columns || layout == Layout::PaddedColumns;
        const Index rows = values.shape(byColumns ? 1 : 0),
                    columns = values.shape(byColumns ? 0 : 1);
        const Index pad = layout == Layout::Rows || layout == Layout::Columns ? 0 : 3;
        const Index step = layout == Layout::Scattered ? 2 : 1, margin = 64 + pad;
        const Index size = rows * (columns + pad) * step;
        whole = Tensorf<1>(size + 2 * margin);
        std::fill_n(whole.data(), whole.size(), kGuard);
        whole = on(place, whole);
        const Tensorf<3> cells =
            whole.range(0, margin, margin + size).reshape(rows, columns + pad, step);
        view = cells.transpose(0, 2).slice(0).transpose().range(1, 0, columns);
        if (byColumns) view = view.transpose();
        view.copyFrom(values);
    }

    Guarded(const Tensorf<2>& values, Random& random, Place place)
        : Guarded(values, Layout(random.below(Index(Layout::Count))), place) {}

    bool guardsIntact() const {
        const Tensorf<1> all = on(Place::Cpu, whole);
        return std::count(all.data(), all.data() + all.size(), kGuard) == all.size() - view.size();
    }
};

inline Tensorf<2> poisoned(Index rows, Index columns) {
    const Tensorf<2> result(rows, columns);
    std::fill_n(result.data(), result.size(), kNan);
    return result;
}

// The two properties below return what went wrong, or nothing.

/// matmul on a random shape, with random layouts, alpha and beta.
inline std::string tryMatmul(unsigned seed, Place place) {
    Random random(seed);
    const Index m = seed % 40 == 0 ? 515 : random.size(), n = random.size(), k = random.size();
    const double alpha = random.below(2) == 0 ? 1 : -0.75, beta = 0.5 * double(random.below(3));
    const Tensorf<2> a = random.tensor(m, k), b = random.tensor(k, n);
    const Tensorf<2> c = beta == 0 ? poisoned(m, n) : random.tensor(m, n);
    const Guarded left(a, random, place), right(b, random, place), out(c, random, place);
    matmul(left.view, right.view, out.view, {.alpha = alpha, .beta = beta});
    if (!out.guardsIntact()) return "matmul wrote outside c";
    return product(a, b, c, alpha, beta).mismatch(out.view);
}

constexpr Activation kActivations[]{
    Activation::None,        Activation::Relu, {Activation::LeakyRelu, 0.2f},
    {Activation::Elu, 0.5f}, Activation::Gelu, Activation::GeluTanh,
    Activation::Silu,        Activation::Tanh, Activation::Sigmoid};

/// Up to five layers of any type, in any order, with weights that keep the values near 1.
inline std::vector<Layer> mixedLayers(Random& random) {
    std::vector<Layer> layers(1 + random.below(5));
    Index width = random.size();
    for (Layer& layer : layers) {
        const bool linear = random.below(2) == 0;
        const Index outputs = linear ? random.size() : width;
        layer = {random.tensor(linear ? outputs : 1, width), random.tensor(outputs),
                 kActivations[random.below(std::ssize(kActivations))],
                 linear ? LayerType::Linear : LayerType(1 + random.below(4)), 0.01f};
        for (float& weight : std::span(layer.weight.data(), layer.weight.size()))
            weight *= linear ? 3 / std::sqrt(float(width)) : 2;
        width = outputs;
    }
    return layers;
}

/// A network's forward pass on inputs of which a random share is zero, in random layouts.
inline std::string tryForward(const std::vector<Layer>& layers, Index batch, Kernel kernel,
                              Random& random, Place place) {
    const Tensorf<2> x = random.tensor(batch, layers.front().weight.shape(1));
    const Index zerosInFour = random.below(4);
    for (float& value : std::span(x.data(), x.size()))
        if (random.below(4) < zerosInFour) value = 0;
    Mlp net(layers);
    if (place == Place::Device) net.copyToDevice();
    const Guarded in(x, random, place), out(poisoned(batch, net.outputs()), random, place);
    net.forward(in.view, out.view, {.kernel = kernel});
    if (!out.guardsIntact()) return "forward wrote outside y";
    return network(layers, x).mismatch(out.view);
}

inline std::string tryForward(const std::vector<Index>& widths, Index batch, Kernel kernel,
                              Random& random, Place place) {
    return tryForward(randomLayers(widths, random), batch, kernel, random, place);
}

inline std::string tryForward(unsigned seed, Kernel kernel, Place place) {
    Random random(seed);
    std::vector<Index> widths(2 + random.below(4));
    for (Index& width : widths) width = random.size();
    return tryForward(widths, random.size(), kernel, random, place);
}

}  // namespace reference
