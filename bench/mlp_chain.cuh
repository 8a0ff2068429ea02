// The two sides of the GPU's MLP benchmarks, and their inputs on the device.
#pragma once

#include "bench/graph.cuh"
#include "bench/mlp.h"
#include "commands/check/reference.h"
#include "fast/cublaslt.cuh"

namespace tensorf::inline linked::detail::gpu {

constexpr Index kLargestBatch = 262'144;

template <class T>
using GpuForward = std::function<void(const Tensor<T, 2>& x, const Tensor<T, 2>& y)>;

template <class To, class From>
Tensor<To, 2> convertedOn(Place place, const Tensor<From, 2>& source) {
    const Tensor<From, 2> from(source.shape());
    from.copyFrom(source);
    const Tensor<To, 2> to(from.shape()), placed(from.shape(), place);
    convertRows(view(to), view(from));
    placed.copyFrom(to);
    return placed;
}

/// A graph holds so many passes that launching it takes no time beside them.
inline int passesInGraph(Index batch) { return int(std::clamp<Index>(400'000 / batch, 3, 32)); }

/// A workload in one precision. Its pool is repeated to hold the largest batch three times, so
/// that no cache still has a batch when its turn comes again.
template <class T>
struct DeviceWorkload {
    const Workload& workload;
    Precision precision;
    Stream stream;
    Mlp net = workload.net;
    Tensor<T, 2> pool{{roundUp(3 * kLargestBatch, kPoolRows), net.inputs()}, Place::Device};
    Tensor<T, 2> results{{kLargestBatch, net.outputs()}, Place::Device};
    Tensor<std::byte, 1> forCublas{{kWorkspaceBytes}, Place::Device};
    Workspace workspace{
        Tensorf<1>({net.workspaceSize(kLargestBatch) + kWorkspaceBytes / 4}, Place::Device),
        stream};
    Tensor<double, 2> exact =
        checking::network(net.layers(), workload.pool.range(0, 0, kExactRows)).value;

    static constexpr Index kExactRows = 256;

    DeviceWorkload(const Workload& source, Precision multipliesIn, Stream on)
        : workload(source), precision(multipliesIn), stream(on) {
        net.copyToDevice();
        const Tensor<T, 2> once = convertedOn<T>(Place::Device, workload.pool);
        for (Index first = 0; first < pool.shape(0); first += kPoolRows)
            pool.range(0, first, first + kPoolRows).copyFrom(once);
    }

    std::string precisionName() const {
        return sizeof(T) == 2 ? "f16" : precision == Precision::F32 ? "f32" : "tf32";
    }

    GpuForward<T> ours() const {
        return [this](const Tensor<T, 2>& x, const Tensor<T, 2>& y) {
            net.forward(x, y, workspace, {.precision = precision});
        };
    }

    /// The peer: a cuBLASLt call for each layer, with bias and ReLU in its epilogue, and with the
    /// fastest of cuBLASLt's suggestions, found by timing them all.
    GpuForward<T> chain(Index batch) const {
        std::vector<TunedLayer> layers;
        Tensor<T, 2> in = pool.range(0, 0, batch);
        for (const Layer& source : net.layers()) {
            layers.push_back(tuned(source, in));
            in = layers.back().out;
        }
        return [this, layers](const Tensor<T, 2>& x, const Tensor<T, 2>& y) {
            for (std::size_t i = 0; i < layers.size(); ++i)
                run(layers[i], i == 0 ? x : layers[i - 1].out,
                    i + 1 == layers.size() ? y : layers[i].out);
        };
    }

    /// The root mean square of y's error over that of the exact result, for the pool's first rows.
    /// Throws if it is too large for the precision, or if any row is unlike the CPU's result.
    double errorOf(const std::string& name, const Tensor<T, 2>& y) const {
        const bool rough = sizeof(T) == 2 || precision != Precision::F32;
        const Tensorf<2> found = convertedOn<float>(Place::Cpu, y);
        workload.check(name, found.clone(), rough ? 5e-3f : 1e-5f);
        double wrong = 0, all = 0;
        for (Index i = 0; i < std::min(found.size(), exact.size()); ++i) {
            wrong += std::pow(found.data()[i] - exact.data()[i], 2);
            all += std::pow(exact.data()[i], 2);
        }
        return std::sqrt(wrong / all);
    }

    /// Checks a forward pass, and returns its error and its entry for a race.
    std::pair<double, Contestant> enter(const std::string& name, const GpuForward<T>& forward,
                                        Index batch) const {
        const Tensor<T, 2> y = results.range(0, 0, batch);
        y.zero(stream);
        forward(pool.range(0, 0, batch), y);
        gpuMemory().wait(stream);
        const double error = errorOf(name, y);
        // Sixteen rows keep the alignment that the peer planned for.
        Rotation rows{.batch = roundUp(batch, 16), .rows = pool.shape(0)};
        const auto pass = [&] {
            const Index first = rows.next();
            forward(pool.range(0, first, first + batch), y);
        };
        return {error, onDeviceClock(name, stream, pass, passesInGraph(batch))};
    }

    Comparison compare(const GpuForward<T>& peer, Index batch, double seconds) const {
        const auto [ourError, first] = enter("tensorf", ours(), batch);
        const auto [peerError, second] = enter("cuBLASLt chain", peer, batch);
        Comparison result(
            "gpu " + workload.name + ", " + precisionName() + ", batch " + std::to_string(batch),
            race({first, second}, seconds));
        result.error = ourError, result.peerError = peerError;
        return result;
    }

private:
    struct TunedLayer {
        Tensor<T, 2> weight, bias, out;
        std::shared_ptr<LtLayer<T>> lt{};
        LtAlgorithm algorithm{};

        Gemm<T> product(const Tensor<T, 2>& x, const Tensor<T, 2>& y) const {
            return asGemm(view(x), transposed(view(weight)), view(y)).value();
        }
    };

    void run(const TunedLayer& layer, const Tensor<T, 2>& x, const Tensor<T, 2>& y) const {
        layer.lt->run(
            layer.product(x, y), layer.bias.data(), layer.algorithm,
            {.stream = stream, .workspace = {forCublas.data(), std::size_t(forCublas.size())}});
    }

    TunedLayer tuned(const Layer& source, const Tensor<T, 2>& in) const {
        const Index batch = in.shape(0), outputs = source.bias.size();
        TunedLayer layer{convertedOn<T>(Place::Device, source.weight),
                         convertedOn<T>(Place::Device, source.bias.reshape(1, outputs)),
                         Tensor<T, 2>({batch, outputs}, Place::Device)};
        const Gemm<T> product = layer.product(in, layer.out);
        layer.lt = std::make_shared<LtLayer<T>>(product, source.activation, precision);
        const auto algorithms =
            layer.lt->algorithms(product, layer.bias.data(), kWorkspaceBytes, kMostLtAlgorithms);
        if (algorithms.empty()) fail("bench: cuBLASLt has no algorithm for ", workload.name);
        std::vector<double> seconds;
        const int passes = passesInGraph(batch);
        for (const LtAlgorithm& algorithm : algorithms) {
            layer.algorithm = algorithm;
            const auto once = [&] { run(layer, in, layer.out); };
            seconds.push_back(onDeviceClock("", stream, once, passes).time(Index{2} * passes));
        }
        layer.algorithm = algorithms[std::ranges::min_element(seconds) - seconds.begin()];
        return layer;
    }
};

template <class Action>
void inEachPrecision(const Workload& workload, Stream stream, const Action& action) {
    action(DeviceWorkload<float>(workload, Precision::F32, stream));
    action(DeviceWorkload<float>(workload, Precision::TF32, stream));
    action(DeviceWorkload<F16>(workload, Precision::F32, stream));  // summed in floats
}

}  // namespace tensorf::inline linked::detail::gpu
