// One layer by itself: for what the tensor-core kernels do not take.
#include <cuda_fp16.h>

#include "fast/mlp/activations.cuh"
#include "fast/mlp/network.cuh"
#include "fast/mlp/rows.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

__global__ void activateKernel(Activation activation, View<__half, 2> rows) {
    for (Index item = firstItem(); item < rows.shape[0] * rows.shape[1]; item += itemStep()) {
        __half& value = rows(item / rows.shape[1], item % rows.shape[1]);
        value = activate(activation, float(value));
    }
}

/// A warp for each output, in floats. The weights' rows are whole pieces, with zeros as padding.
template <class T>
__global__ void fewRowsKernel(View<T, 2> weight, View<T, 1> bias, Activation activation,
                              View<T, 2> x, View<T, 2> y) {
    constexpr int kIn = mlp::kInPiece<T>, kAtOnce = 1024 / kIn / kWarpSize;
    const Index out = min(firstItem() / kWarpSize, y.shape[1] - 1), row = blockIdx.y;
    const auto* pieces = reinterpret_cast<const uint4*>(&weight(out, 0));
    const float add = bias(out);
    float sum = 0;
    for (Index first = laneOfThread(); first - laneOfThread() < ceilDiv(x.shape[1], kIn);
         first += Index{kAtOnce} * kWarpSize) {
        uint4 own[kAtOnce];
#pragma unroll
        for (Index i = 0; i < kAtOnce; ++i)
            own[i] = (first + i * kWarpSize) * kIn < x.shape[1] ? pieces[first + i * kWarpSize]
                                                                : uint4{};
        awaitEarlierKernel();
        const bool inPieces = x.stride[1] == 1 && x.shape[1] % kIn == 0 &&
                              reinterpret_cast<std::uintptr_t>(&x(row, 0)) % 16 == 0;
        mlp::Piece<T> inputs[kAtOnce];
#pragma unroll
        for (Index i = 0; i < kAtOnce; ++i) {
            const Index in = (first + i * kWarpSize) * kIn;
            if (inPieces)
                inputs[i] = sameBits<mlp::Piece<T>>(
                    in < x.shape[1] ? uint4{*reinterpret_cast<const uint4*>(&x(row, 0) + in)}
                                    : uint4{});
            else
#pragma unroll
                for (int j = 0; j < kIn; ++j)
                    inputs[i].values[j] = in + j < x.shape[1] ? x(row, in + j) : T(0.0f);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce * kIn; ++i)
            sum = fmaf(inputs[i / kIn].values[i % kIn],
                       sameBits<mlp::Piece<T>>(own[i / kIn]).values[i % kIn], sum);
    }
    sum = WholeWarp::total(sum) + add;
    if (laneOfThread() == 0 && out == firstItem() / kWarpSize)
        y(row, out) = activate(activation, sum);
}

template <class InKernel, class T>
void fewRows(View<T, 2> weight, View<T, 1> bias, Activation activation, View<T, 2> x, View<T, 2> y,
             Stream stream) {
    constexpr int kWarps = 4;
    const Grid grid{.blocks = dim3(unsigned(ceilDiv(y.shape[1], kWarps)), unsigned(y.shape[0])),
                    .threads = kWarps * kWarpSize,
                    .stream = stream,
                    .startsEarly = compiledFor() >= 90};
    CHECKED(launch(fewRowsKernel<InKernel>, grid, seenAs<InKernel>(weight), seenAs<InKernel>(bias),
                   activation, seenAs<InKernel>(x), seenAs<InKernel>(y)));
}

/// cuBLASLt has no epilogue for most activations, and its ReLU would hide an overflow of the sum.
void linear(const Network::Layer& layer, Matrix x, Matrix y, bool few,
            const MatmulOptions& options) {
    const Activation activation = layer.floats.activation;
    if (few)
        return fewRows<float>(layer.floats.weight, layer.floats.bias, activation, x, y,
                              options.stream);
    products(Products<float>{x, transposed(layer.floats.weight), y, layer.floats.bias, {}},
             options);
    if (activation.strict || activation != Activation::None)
        tryTable(true, &Entries::biasAndActivate, y, Vector{}, y, activation, options.stream);
}

/// An input may have overflowed F16, and then the sums are infinite. Where cuBLASLt's activation
/// could hide that, a strict one follows it.
void linear(const Network::Layer& layer, View<F16, 2> x, View<F16, 2> y, bool few,
            const MatmulOptions& options) {
    Activation activation = layer.floats.activation;
    if (few)
        return fewRows<__half>(view(layer.weight), view(layer.bias), activation, x, y,
                               options.stream);
    activation.strict = options.precision == Precision::F16Sums || layer.mayHideInfinity;
    products(Products<F16>{x, transposed(view(layer.weight)), y, view(layer.bias),
                           activation.strict ? Activation() : activation},
             options);
    if (activation.strict)
        CHECKED(launch(activateKernel, threadPerItem(y.shape[0] * y.shape[1], options.stream),
                       activation, seenAs<__half>(y)));
}

}  // namespace

void runLayer(const Network::Layer& layer, const Pass& pass, const MatmulOptions& options) {
    if (batchOf(pass) > INT_MAX) fail("forward: cuBLAS cannot take a batch of ", batchOf(pass));
    const bool few = hasFewRows(pass) && pass.options.kernel != Kernel::Layers;
    const auto run = [&](const auto& rows) {
        layer.floats.isLinear() ? linear(layer, rows.x, rows.y, few, options)
                                : rowLayer(layer.floats, rows.x, rows.y, pass.stream);
    };
    std::visit(run, pass.rows);
}

}  // namespace tensorf::inline linked::detail::gpu
