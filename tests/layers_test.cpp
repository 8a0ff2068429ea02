// The activations and the layers that are not linear, on every path.
#include "fast/cpu_epilogue.h"
#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

constexpr Kernel kKernels[] = {Kernel::Layers, Kernel::Fused};

/// Puts one row through some layers.
std::vector<float> through(const std::vector<Layer>& layers, std::vector<float> row, Kernel kernel,
                           Place place) {
    Mlp net(layers);
    if (place == Place::Device) net.copyToDevice();
    const Tensorf<2> y(1, net.outputs());
    net.forward(on(place, Tensorf<2>::wrap(row.data(), {1, std::ssize(row)})), y,
                {.kernel = kernel});
    y.copyToCpu();
    return {y.data(), y.data() + y.size()};
}

Layer identity(Index width, Activation activation = {}) {
    const Layer layer{.weight = Tensorf<2>(width, width), .activation = activation};
    for (Index i = 0; i < width; ++i) layer.weight(i, i) = 1;
    return layer;
}

/// Turns an input of 2 into (-2, 0.25, 3). Its weights are not zero, so every kernel takes it.
Layer giving(Activation activation = {}) {
    const Layer layer{.weight = Tensorf<2>(3, 1), .activation = activation};
    layer.weight(0, 0) = -1, layer.weight(1, 0) = 0.125f, layer.weight(2, 0) = 1.5f;
    return layer;
}

void checkClose(const std::vector<float>& found, const std::vector<double>& expected) {
    REQUIRE(found.size() == expected.size());
    for (std::size_t i = 0; i < found.size(); ++i)
        CHECK(found[i] == doctest::Approx(expected[i]).epsilon(1e-6));
}

}  // namespace

TEST_ON_BOTH_SIDES("each activation and layer type gives what PyTorch does") {
    const std::pair<Activation, std::vector<double>> activations[]{
        {Activation::LeakyRelu, {-0.02, 0.25, 3}},
        {{Activation::LeakyRelu, 0.2f}, {-0.4, 0.25, 3}},
        {Activation::Elu, {-0.86466472, 0.25, 3}},
        {{Activation::Elu, 0.5f}, {-0.43233236, 0.25, 3}},
        {Activation::Gelu, {-0.045500264, 0.14967658, 2.9959503}},
        {Activation::GeluTanh, {-0.045402306, 0.14967535, 2.9963626}},
        {Activation::Silu, {-0.23840584, 0.14054413, 2.8577224}},
        {Activation::Tanh, {-0.96402758, 0.24491866, 0.99505475}},
        {Activation::Sigmoid, {0.11920292, 0.5621765, 0.95257413}}};
    const std::pair<LayerType, std::vector<double>> types[]{
        {LayerType::Scale, {-2, 0.25, 3}},
        {LayerType::LayerNorm, {-1.1819503, -0.081513817, 1.2634642}},
        {LayerType::Softmax, {0.0062932308, 0.059708511, 0.93399826}},
        {LayerType::LogSoftmax, {-5.0682807, -2.8182807, -0.068280706}}};
    for (const Kernel kernel : kKernels) {
        for (const auto& [activation, expected] : activations)
            checkClose(through({giving(activation)}, {2}, kernel, place), expected);
        for (const auto& [type, expected] : types) {
            checkClose(through({giving(), {.type = type}}, {2}, kernel, place), expected);
            checkClose(through({{.type = type}, identity(3)}, {-2, 0.25, 3}, kernel, place),
                       expected);
        }
    }
}

TEST_ON_BOTH_SIDES("any mixture of layers and activations matches double precision") {
    for (const Kernel kernel : kKernels)
        for (unsigned seed = 0; seed < tries(120, place); ++seed) {
            CAPTURE(int(kernel));
            CAPTURE(seed);
            Random random(seed);
            const std::vector<Layer> layers = mixedLayers(random);
            CHECK(tryForward(layers, random.size(), kernel, random, place) == "");
        }
}

TEST_ON_BOTH_SIDES("softmax and LayerNorm stand huge values, and a row that is constant") {
    for (const Kernel kernel : kKernels) {
        const auto after = [&](LayerType type, const std::vector<float>& row) {
            return through({identity(3), {.type = type}}, row, kernel, place);
        };
        checkClose(after(LayerType::Softmax, {-1695, 1000, 1000}), {0, 0.5, 0.5});
        checkClose(after(LayerType::LogSoftmax, {-1695, 1000, -1e30f}), {-2695, 0, -1e30});
        checkClose(after(LayerType::LayerNorm, {7, 7, 7}), {0, 0, 0});
        checkClose(after(LayerType::LayerNorm, {1e6f - 64, 1e6f, 1e6f + 64}),
                   {-std::sqrt(1.5), 0, std::sqrt(1.5)});
        for (const LayerType type :
             {LayerType::Softmax, LayerType::LogSoftmax, LayerType::LayerNorm})
            CHECK(std::isnan(
                through({{.bias = Tensorf<1>(3), .type = type}}, {1, kNan, 2}, kernel, place)[0]));
    }
}

TEST_CASE("the vector activations keep the errors that the docs state, over all floats") {
    constexpr Index kCount = 1 << 16;  // 128 values of each sign and exponent
    const Tensorf<2> x(1, kCount);
    for (Index i = 0; i < kCount; ++i)
        x(0, i) = std::bit_cast<float>(std::uint32_t(i << 16 | (i * 40503 & 0xffff)));
    for (const Activation activation : kActivations) {
        CAPTURE(int(activation.kind));
        const Tensorf<2> y = x.clone();
        detail::activateRows(activation, detail::view(y));
        double worst = 0;
        for (Index i = 0; i < kCount; ++i) {
            const double expected = activated(activation, x(0, i));
            if (std::isnan(x(0, i)) && std::isnan(y(0, i))) continue;
            const double error = std::abs(y(0, i) - expected) / std::max(1.0, std::abs(expected));
            if (!(error <= worst) && !std::isnan(worst)) worst = error;
        }
        CHECK(worst <= 2e-7);
    }
}

TEST_CASE("tanh and ELU keep their relative accuracy near zero") {
    for (const Activation activation : {Activation::Tanh, Activation::Elu})
        CHECK(through({identity(1, activation)}, {-1e-20f}, Kernel::Fused, Place::Cpu)[0] ==
              -1e-20f);
}

TEST_CASE("what a layer leaves out is filled in, and what cannot fit is refused") {
    const Mlp net({{.type = LayerType::LayerNorm}, {.weight = Tensorf<2>(2, 5)}});
    CHECK(net.inputs() == 5);
    CHECK(net.layers()[0].weight(0, 4) == 1);
    CHECK(net.layers()[1].bias.size() == 2);
    CHECK_FAILS(Mlp({Layer{.type = LayerType::Softmax}}), "not empty");
    CHECK_FAILS(Mlp({Layer{.weight = Tensorf<2>(2, 2), .type = LayerType::Scale}}),
                "but needs (1, outputs)");
    CHECK_FAILS(Mlp({identity(3), {.weight = Tensorf<2>(1, 2), .type = LayerType::LayerNorm}}),
                "layer 1 takes 2 inputs, but layer 0 gives 3");
    CHECK_FAILS(Mlp({identity(3, {Activation::Elu, kNan})}), "both must be finite");
    CHECK_FAILS(Mlp({identity(3), {.type = LayerType::LayerNorm, .epsilon = -1}}), "not negative");
}
