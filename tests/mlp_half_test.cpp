// Networks on F16, which must never hide an overflow.
#include "tests/fused.h"

using namespace reference;
using namespace detail;

TEST_ON_BOTH_SIDES("forward takes F16, on every path") {
    Random random(5);
    for (const Kernel kernel : {Kernel::Auto, Kernel::Layers, Kernel::Fused})
        for (unsigned seed = 0; seed < tries(20, place); ++seed) {
            const std::vector<Layer> layers = mixedLayers(random);
            Mlp net(layers);
            if (place == Place::Device) net.copyToDevice();
            const auto x = converted<F16>(random.tensor(1 + random.below(40), net.inputs()));
            const Tensor<F16, 2> y(x.shape(0), net.outputs());
            net.forward(on(place, x), y, {.kernel = kernel});
            CHECK(network(layers, converted<float>(x), Precision::F16, 0x1p-11)
                      .mismatch(converted<float>(y)) == "");
        }
}

TEST_CASE("an overflow of F16 never passes for a result, not even through tanh [GPU]") {
    if (!needGpu()) return;
    // The hidden values are 1000·x and 1, so the output is tanh(1000·x / 2¹⁴ - 6).
    std::vector<Layer> layers{{Tensorf<2>(2, 1), Tensorf<1>(2), Activation::Relu},
                              {Tensorf<2>(1, 2), Tensorf<1>(1), Activation::Tanh}};
    layers[0].weight(0, 0) = 1000, layers[0].bias[1] = 1;
    layers[1].weight(0, 0) = 0x1p-14f, layers[1].weight(0, 1) = -6;
    const Tensorf<2> x(2, 1);
    x(0, 0) = 1, x(1, 0) = 100;
    const auto checkResult = [](const Tensorf<2>& y) {
        CHECK(y(0, 0) == doctest::Approx(std::tanh(1000 * 0x1p-14 - 6)).epsilon(1e-3));
        CHECK((std::isnan(y(1, 0)) || std::abs(y(1, 0) - std::tanh(1e5 * 0x1p-14 - 6)) < 1e-3));
    };
    const OnGpu fused(layers);
    for (const FusedKernel kernel : kernelsHere())
        checkResult(fused.forward<F16>(kernel, x, Precision::F32).value());
    Mlp net(layers);
    net.copyToDevice();
    const Tensor<F16, 2> in = on(Place::Device, converted<F16>(x)), y(2, 1);
    net.forward(in, y, {.kernel = Kernel::Layers});
    checkResult(converted<float>(y));
    CHECK_FAILS(net.forward(in, y, {.checkFinite = true}),
                "the output of layer 0 is not finite at (1, 0)");
}

TEST_CASE(
    "an overflow of F16 passes through ReLUs whose weights have both signs or are zero [GPU]") {
    if (!needGpu()) return;
    Random random(6);
    for (const auto& [width, unread] :
         {std::pair{32, false}, {64, false}, {256, false}, {256, true}}) {
        const std::vector<Layer> layers = scaledLayers({8, width, width, width, 8}, random);
        if (unread) layers[1].weight.range(1, 0, 2).zero();
        for (const Index out : {0, 1}) layers[0].weight(out, 0) = 1000;  // two infinities give NaNs
        Mlp net(layers);
        net.copyToDevice();
        const Tensorf<2> row(1, 8);
        row(0, 0) = 1000;
        const Tensor<double, 2> exact = network(layers, row).value;
        for (const Index batch : {Index{1}, Index{20}, Index{gpu::emulated() ? 33 : 9000}})
            for (const Kernel kernel : {Kernel::Auto, Kernel::Layers}) {
                const Tensor<F16, 2> x(batch, 8), y(batch, 8);
                x(0, 0) = 1000;
                net.forward(on(Place::Device, x), y, {.kernel = kernel});
                // A kernel that keeps its hidden values in floats has the true result.
                const Tensorf<2> found = converted<float>(y);
                CHECK((unread || summary(found).nonFinite > 0));
                for (Index i = 0; i < 8; ++i)
                    CHECK((!std::isfinite(found(0, i)) ||
                           found(0, i) == doctest::Approx(exact(0, i)).epsilon(1e-3)));
            }
    }
}

TEST_CASE("an overflow of F16 does not vanish in a layer that is not linear [GPU]") {
    const std::vector<FusedKernel> kernels = kernelsHere();
    if (kernels.empty()) return;
    // relu(-1000·x / 8192 + 20), as Linear, BatchNorm and ReLU would give it.
    const std::vector<Layer> layers{
        {Tensorf<2>(1, 1), Tensorf<1>(1)},
        {Tensorf<2>(1, 1), Tensorf<1>(1), Activation::Relu, LayerType::Scale}};
    layers[0].weight(0, 0) = -1000, layers[1].weight(0, 0) = 0x1p-13f, layers[1].bias[0] = 20;
    const Tensorf<2> x(1, 1);
    x(0, 0) = 100;
    for (const FusedKernel kernel : kernels) {
        const float y = OnGpu(layers).forward<F16>(kernel, x, Precision::F32).value()(0, 0);
        CHECK((std::isnan(y) || std::abs(y - 7.793) < 0.01));
    }
}

TEST_CASE("on the CPU, checkFinite sees an output that F16 cannot hold") {
    const Layer layer{Tensorf<2>(1, 1), Tensorf<1>(1)};
    layer.bias[0] = 1e5f;
    CHECK_FAILS(
        Mlp({layer}).forward(Tensor<F16, 2>(1, 1), Tensor<F16, 2>(1, 1), {.checkFinite = true}),
        "the output, as F16, is not finite");
}
