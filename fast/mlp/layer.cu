// One layer by itself: for what the tensor-core kernels do not take.
#include <cuda_fp16.h>

#include "fast/mlp/network.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

__global__ void activateKernel(Activation activation, View<__half, 2> rows) {
    for (Index item = firstItem(); item < rows.shape[0] * rows.shape[1]; item += itemStep()) {
        __half& value = rows(item / rows.shape[1], item % rows.shape[1]);
        value = activate(activation, float(value));
    }
}

/// cuBLASLt has no epilogue for most activations, and its ReLU would hide an overflow of the sum.
void linear(const Network::Layer& layer, Matrix x, Matrix y, const MatmulOptions& options) {
    const Activation activation = layer.floats.activation;
    products(Products<float>{x, transposed(layer.floats.weight), y, layer.floats.bias, {}},
             options);
    if (activation.strict || activation != Activation::None)
        tryTable(true, &Entries::biasAndActivate, y, Vector{}, y, activation, options.stream);
}

/// An input may have overflowed F16, and then the sums are infinite. Where cuBLASLt's activation
/// could hide that, a strict one follows it.
void linear(const Network::Layer& layer, View<F16, 2> x, View<F16, 2> y,
            const MatmulOptions& options) {
    Activation activation = layer.floats.activation;
    activation.strict = options.precision == Precision::F16Sums || layer.mayHideInfinity;
    View<F16, 2> weight = view(layer.weight);
    View<F16, 1> bias = view(layer.bias);
    weight.shape = {y.shape[1], x.shape[1]}, bias.shape = {y.shape[1]};  // as padded as they are
    products(Products<F16>{x, transposed(weight), y, bias,
                           activation.strict ? Activation() : activation},
             options);
    if (activation.strict)
        CHECKED(launch(activateKernel, threadPerItem(y.shape[0] * y.shape[1], options.stream),
                       activation, seenAs<__half>(y)));
}

}  // namespace

void runLayer(const Network::Layer& layer, const Pass& pass, const MatmulOptions& options) {
    if (batchOf(pass) > INT_MAX) fail("forward: cuBLAS cannot take a batch of ", batchOf(pass));
    const auto run = [&](const auto& rows) {
        layer.floats.isLinear() ? linear(layer, rows.x, rows.y, options)
                                : rowLayer(layer.floats, rows.x, rows.y, pass.stream);
    };
    std::visit(run, pass.rows);
}

}  // namespace tensorf::inline linked::detail::gpu
