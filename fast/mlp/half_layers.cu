// A network on F16 layer by layer, through cuBLASLt: for what the fused kernels do not take.
#include <cuda_fp16.h>

#include "fast/mlp/activations.cuh"
#include "fast/mlp/network.cuh"
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// cuBLASLt has no epilogue for most activations.
__global__ void activateKernel(Activation activation, View<__half, 2> rows) {
    for (Index item = firstItem(); item < rows.shape[0] * rows.shape[1]; item += itemStep()) {
        __half& value = rows(item / rows.shape[1], item % rows.shape[1]);
        value = activate(activation, float(value));
    }
}

/// A later tanh or ReLU could turn an overflow's infinity into a plausible number, but not a NaN.
__global__ void markOverflowKernel(uint4* pieces, Index count) {
    for (Index item = firstItem(); item < count; item += itemStep()) {
        const uint4 piece = pieces[item];
        unsigned words[] = {piece.x, piece.y, piece.z, piece.w}, any = 0;
        for (unsigned& word : words) {
            const unsigned topExponents = ((word & 0x7c007c00) + 0x04000400) & 0x80008000;
            word |= topExponents >> 6, any |= topExponents;  // a mantissa bit makes it a NaN
        }
        if (any != 0) pieces[item] = {words[0], words[1], words[2], words[3]};
    }
}

void runLayer(const Network& network, std::size_t i, View<F16, 2> x, View<F16, 2> y,
              const MatmulOptions& options) {
    const LayerView& layer = network.layers[i];
    if (!layer.isLinear()) return rowLayer(layer, x, y, options.stream);
    const auto& [weight, bias] = network.halves[i];
    // Only sums in F16 can overflow before the activation.
    Activation activation = layer.activation;
    activation.strict = options.precision == Precision::F16Sums;
    const bool apart = isCostly(activation) || activation.strict;
    products(Products<F16>{x, transposed(view(weight)), y, view(bias),
                           apart ? Activation() : activation},
             options);
    const Grid grid = threadPerItem(y.shape[0] * y.shape[1], options.stream);
    if (apart) CHECKED(launch(activateKernel, grid, activation, seenAs<__half>(y)));
}

void requireFiniteRows(View<F16, 2> rows, const std::string& name, Stream stream) {
    requireFinite(Tensor<F16, 2>::wrap(rows.data, rows.shape, rows.stride, Place::Device), name,
                  stream);
}

}  // namespace

void halfLayers(const Network& network, const Pass& pass) {
    const bool checkFinite = pass.options.checkFinite;
    const auto [x, y] = std::get<InAndOut<F16>>(pass.rows);
    const Index batch = x.shape[0];
    Index widest = 0;
    for (const LayerView& layer : network.layers) widest = std::max(widest, layer.outputs());
    const Index room = batch * roundUp(widest, 8);  // for one layer's outputs
    std::span<float> floats = pass.workspace;
    if (floats.empty()) {
        Tensorf<1>& own = perThreadAndDevice<Workspace>().memory;
        if (own.size() < room + kForCublas) own = Tensorf<1>({room + kForCublas}, Place::Device);
        floats = {own.data(), std::size_t(own.size())};
    }
    const std::span workspace = std::as_writable_bytes(floats);
    MatmulOptions options{
        .precision = pass.options.precision, .stream = pass.stream, .workspace = workspace};
    const Scratch hidden(2 * room * sizeof(F16), options);

    if (checkFinite) requireFiniteRows(x, "the input", pass.stream);
    View<F16, 2> in = x;
    for (std::size_t i = 0; i < network.layers.size(); ++i) {
        const LayerView& layer = network.layers[i];
        const bool last = i + 1 == network.layers.size();
        const Index pitch = roundUp(layer.outputs(), 8), pieces = batch * pitch / 8;
        const View<F16, 2> out = last
                                     ? y
                                     : View<F16, 2>{static_cast<F16*>(hidden.data()) + i % 2 * room,
                                                    {batch, layer.outputs()},
                                                    {pitch, 1}};
        if (!last && pitch > layer.outputs())  // the padding is looked at too
            gpuMemory().setBytes(out.data, 0, batch * pitch * Index{sizeof(F16)}, pass.stream);
        runLayer(network, i, in, out, options);
        if (checkFinite)
            requireFiniteRows(out, "the output of layer " + std::to_string(i), pass.stream);
        if (!last)
            CHECKED(launch(markOverflowKernel, threadPerItem(pieces, pass.stream),
                           reinterpret_cast<uint4*>(out.data), pieces));
        in = out;
    }
}

}  // namespace tensorf::inline linked::detail::gpu
