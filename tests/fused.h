// Runs one of the GPU's fused kernels, whichever the engine would choose.
#pragma once

#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

namespace reference {

using detail::gpu::FusedKernel;

template <class To, class From>
Tensor<To, 2> converted(const Tensor<From, 2>& from) {
    const Tensor<To, 2> to(from.shape());
    const Tensor<From, 2> onCpu = on(Place::Cpu, from);
    detail::convertRows(detail::view(to), detail::view(onCpu));
    return to;
}

struct OnGpu {
    std::vector<Layer> layers;
    mutable std::array<detail::Fused, 3> kernels{};

    explicit OnGpu(const std::vector<Layer>& source)
        : layers(detail::copiesOf(source, Place::Device, 4)) {}

    bool run(FusedKernel kernel, const detail::Pass& pass) const {
        detail::Fused& fused = kernels[int(kernel)];
        if (!fused) fused = detail::gpu::entries().fusedBy(kernel, detail::viewsOf(layers));
        return fused(pass);
    }

    /// Nothing if the kernel declines. With an offset, rows are neither aligned nor contiguous.
    template <class T>
    std::optional<Tensorf<2>> forward(FusedKernel kernel, const Tensorf<2>& x, Precision precision,
                                      Index offset = 0) const {
        const auto [batch, inputs] = x.shape();
        const Index outputs = layers.back().bias.size();
        const Tensor<T, 2> in({batch, offset + inputs}, Place::Device),
            out({batch + 1, offset + outputs}, Place::Device);
        in.fill(kNan), out.fill(kNan);
        const auto from = in.range(1, offset, offset + inputs),
                   to = out.range(0, 0, batch).range(1, offset, offset + outputs);
        from.copyFrom(converted<T>(x));
        if (!run(kernel, {detail::InAndOut<T>{detail::view(from), detail::view(to)},
                          {.precision = precision}}))
            return std::nullopt;
        Tensorf<2> y = converted<float>(to);
        to.fill(kNan);
        CHECK(summary(out).nonFinite == out.size());  // nothing beside y was written
        return y;
    }
};

/// By the driver's word, and not that of the code under test.
inline bool isOnHopper() {
    static const bool kHopper =
        !detail::gpu::emulated() &&
        shell("nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sort -u").out == "9.0\n";
    return kHopper;
}

/// The kernels that this GPU has.
inline std::vector<FusedKernel> kernelsHere() {
    if (!needGpu()) return {};
    const OnGpu smallest({{Tensorf<2>(1, 1), Tensorf<1>(1)}});
    std::vector<FusedKernel> kernels;
    for (const auto kernel : {FusedKernel::Portable, FusedKernel::Floats, FusedKernel::Tiles})
        if (smallest.forward<float>(kernel, Tensorf<2>(1, 1), Precision::F32))
            kernels.push_back(kernel);
    if (isOnHopper() && detail::gpu::entries().compiledFor() == 90) CHECK(kernels.size() == 3);
    return kernels;
}

inline std::vector<Layer> scaledLayers(const std::vector<Index>& widths, Random& random) {
    std::vector<Layer> layers = randomLayers(widths, random);
    for (const Layer& layer : layers)
        for (float& weight : std::span(layer.weight.data(), layer.weight.size()))
            weight *= 2 / std::sqrt(float(layer.weight.shape(1)));
    return layers;
}

}  // namespace reference
