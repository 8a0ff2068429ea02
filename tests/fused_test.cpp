// Each of the GPU's fused kernels, in each arithmetic, whichever the engine would choose.
#include "tests/fused.h"
#include "io/model.h"
#include "io/npy.h"

using namespace reference;
using namespace detail;

namespace {

double relativeError(const Tensorf<2>& found, const Tensor<double, 2>& exact) {
    double wrong = 0, all = 0;
    for (Index i = 0; i < exact.size(); ++i) {
        wrong += std::pow(found.data()[i] - exact.data()[i], 2);
        all += std::pow(exact.data()[i], 2);
    }
    return std::sqrt(wrong / all);
}

/// Each value's tolerance is its worst case, which for a wide network is loose. So where `overall`
/// is given, the error of all values together must be below it too, in TF32 and F16.
void checkAllArithmetics(const std::vector<Layer>& layers, const Tensorf<2>& x,
                         const std::vector<FusedKernel>& kernels, Index offset,
                         double overall = 0) {
    const OnGpu net(layers);
    const Expected exact = network(layers, x), rough = network(layers, x, Precision::TF32),
                   inHalves = network(layers, converted<float>(converted<F16>(x)), Precision::F16,
                                      0x1p-11);
    for (const FusedKernel kernel : kernels) {
        CAPTURE(int(kernel));
        const auto check = [&](const std::optional<Tensorf<2>>& y, const Expected& expected,
                               double most) {
            CHECK(expected.mismatch(y.value()) == "");
            if (most > 0) CHECK(relativeError(*y, exact.value) < most);
        };
        check(net.forward<float>(kernel, x, Precision::F32, offset), exact, overall / 1000);
        check(net.forward<float>(kernel, x, Precision::TF32, offset), rough, overall);
        check(net.forward<F16>(kernel, x, Precision::F32, offset), inHalves, overall);
    }
}

/// Holds each kernel's error beside that of the layers one by one, which is cuBLAS's.
void checkAsAccurateAsCublas(const std::vector<Layer>& layers, const Tensorf<2>& x,
                             const std::vector<FusedKernel>& kernels = kernelsHere()) {
    const Tensor<double, 2> exact = network(layers, x).value;
    Mlp net(layers);
    net.copyToDevice();
    const Tensorf<2> y(x.shape(0), net.outputs());
    net.forward(on(Place::Device, x), y, {.kernel = Kernel::Layers});
    const double cublas = relativeError(on(Place::Cpu, y), exact);
    const OnGpu fused(layers);
    for (const FusedKernel kernel : kernels)
        if (const auto ours = fused.forward<float>(kernel, x, Precision::F32)) {
            CAPTURE(int(kernel));
            CHECK(relativeError(*ours, exact) <= 2 * cublas);
        }
    net.forward(on(Place::Device, x), y);
    CHECK(relativeError(on(Place::Cpu, y), exact) <= 2 * cublas);
}

}  // namespace

TEST_CASE("each fused kernel is right on any mixture of layers, in each arithmetic [GPU]") {
    const std::vector<FusedKernel> kernels = kernelsHere();
    for (unsigned seed = 0; !kernels.empty() && seed < tries(60, Place::Device); ++seed) {
        CAPTURE(seed);
        Random random(seed);
        const std::vector<Layer> layers = mixedLayers(random);
        const Index batch = gpu::emulated() ? 1 + random.below(40) : random.size();
        checkAllArithmetics(layers, random.tensor(batch, layers[0].weight.shape(1)), kernels,
                            seed % 2);
    }
}

TEST_CASE("each fused kernel takes layers of any width [GPU]") {
    const std::vector<FusedKernel> kernels = kernelsHere();
    if (kernels.empty()) return;
    Random random(1);
    std::vector<std::vector<Index>> networks{{1100, 24, 512, 8}, {200, 40, 64, 9}};
    if (!gpu::emulated())
        networks.insert(networks.end(), {{48, 512, 256, 128, 24},
                                         {784, 256, 128, 10},
                                         {3001, 449, 320, 200},
                                         {64, 512, 192, 512},
                                         {130, 1024, 1100, 600}});
    for (const auto& widths : networks) {
        CAPTURE(widths[0]);
        checkAllArithmetics(scaledLayers(widths, random), random.tensor(19, widths[0]), kernels, 0,
                            2e-3);
    }
}

TEST_CASE("a narrow network is right for each count of outputs, whatever it ends in [GPU]") {
    if (kernelsHere().empty()) return;
    Random random(3);
    for (const Index outputs : {8, 16, 24, 32})
        for (const Activation last : {Activation::None, Activation::Relu}) {
            CAPTURE(outputs);
            std::vector<Index> widths(outputs / 4 - 1, 40 - outputs);  // one layer, or up to 7
            widths.push_back(outputs);
            std::vector<Layer> layers = scaledLayers(widths, random);
            layers.back().activation = last;
            checkAllArithmetics(layers, random.tensor(gpu::emulated() ? 41 : 1001, widths[0]),
                                {FusedKernel::Portable}, 0, 2e-3);
        }
    for (const Index width : {56, 128}) {
        CAPTURE(width);
        std::vector<Layer> layers = scaledLayers({width, width, width, 10}, random);
        layers.back().activation = Activation::None;
        checkAllArithmetics(layers, random.tensor(gpu::emulated() ? 41 : 30'001, width),
                            {FusedKernel::Portable}, 0, 2e-3);
    }
}

TEST_CASE("weights that do not fit on the chip serve round after round, pruned or not [GPU]") {
    if (kernelsHere().empty()) return;
    Random random(4);
    const Index batch = gpu::emulated() ? 16 * 13 * 4 : 30'001, inputs = 1000, outputs = 40;
    for (const bool pruned : {false, true}) {
        CAPTURE(pruned);
        const std::vector<Layer> layers = scaledLayers({inputs, outputs}, random);
        const Tensorf<2> x = random.tensor(batch, inputs);
        // Half the outputs see only inputs that are far smaller than their neighbours.
        for (Index in = 0; pruned && in < inputs; in += 2) {
            for (Index out = 0; out < outputs; out += 2) layers[0].weight(out, in) = 0;
            for (Index row = 0; row < batch; row += 3) x(row, in + 1) *= 1e-12f;
        }
        layers[0].bias.zero();
        const auto y = OnGpu(layers).forward<float>(FusedKernel::Portable, x, Precision::F32);
        CHECK(network(layers, x).mismatch(y.value()) == "");
    }
}

TEST_CASE("each fused kernel is right on a batch that takes many rounds [GPU]") {
    std::vector<FusedKernel> kernels = kernelsHere();
    if (kernels.empty()) return;
    Random random(2);
    const Index batch = gpu::emulated() ? 77 : 70'001;
    checkAllArithmetics(scaledLayers({8, 16, 8}, random), random.tensor(batch, 8), kernels, 0);
    CHECK(tryForward({9, 30, 7}, batch, Kernel::Auto, random, Place::Device) == "");
    checkAllArithmetics(scaledLayers({70, 3, 270, 3}, random), random.tensor(batch / 2, 70),
                        kernels, 1);
}

TEST_CASE("in floats, the fused kernels are as accurate as cuBLAS at any scale [GPU]") {
    if (kernelsHere().empty()) return;
    const bool small = gpu::emulated();
    // The size of the inputs, and a factor for the first layer's weights.
    const std::array<float, 2> cases[] = {{1, 1},      {1e-20f, 1},    {1e20f, 1},
                                          {1e-37f, 1}, {1e-41f, 1},    {1e-41f, 1e30f},
                                          {3e37f, 1},  {3e38f, 1e-30f}};
    for (const auto& sizes : cases) {
        const float size = sizes[0], factor = sizes[1];
        CAPTURE(size);
        CAPTURE(factor);
        Random random(3);
        std::vector<Layer> layers = scaledLayers(
            small ? std::vector<Index>{130, 40, 10} : std::vector<Index>{784, 256, 128, 10},
            random);
        const Tensorf<2> x = random.tensor(small ? 16 : 1024, layers[0].weight.shape(1));
        for (float& value : std::span(x.data(), x.size())) value *= size;
        for (float& weight : std::span(layers[0].weight.data(), layers[0].weight.size()))
            weight *= factor;
        for (const Layer& layer : layers)
            for (float& bias : std::span(layer.bias.data(), layer.bias.size()))
                bias *= size * factor;
        checkAsAccurateAsCublas(layers, x);
    }
}

TEST_CASE("a fused sum overflows no sooner than one of floats [GPU]") {
    const std::vector<FusedKernel> kernels = kernelsHere();
    if (kernels.empty()) return;
    // The first output has large weights, but for the inputs that are large. The second has small
    // ones.
    constexpr float kSmall = 0x1.802p-120f;  // more bits than F16 has, but 600 add up exactly
    for (const Index inputs : {100, 600}) {
        const Layer layer{Tensorf<2>(2, inputs), Tensorf<1>(2)};
        const Tensorf<2> x(17, inputs);
        layer.weight.slice(0).fill(1.f / 1024), layer.weight.slice(1).fill(1.f / 2048);
        layer.weight(0, 0) = 256;
        x.fill(1), x.slice(1).fill(kSmall);
        x.slice(9).range(0, 70, inputs).fill(3e38f);  // in the same lanes as the small row
        for (const FusedKernel kernel : kernels)
            for (const Precision precision : {Precision::F32, Precision::TF32}) {
                CAPTURE(int(kernel));
                const Tensorf<2> y = OnGpu({layer}).forward<float>(kernel, x, precision).value();
                const double most = precision == Precision::F32 ? 2e-6 : 2e-3;
                CHECK(y(9, 0) / 3e38 * 1024 == doctest::Approx(inputs - 70).epsilon(most));
                CHECK(y(9, 1) / 3e38 * 2048 == doctest::Approx(inputs - 70).epsilon(most));
                CHECK(y(1, 1) / double{kSmall} * 2048 == doctest::Approx(inputs).epsilon(most));
            }
    }
}

TEST_CASE("an outlier costs no other weight its bits, nor a huge input a tiny one [GPU]") {
    const Layer layer{Tensorf<2>(2, 32), Tensorf<1>(2)};
    const Tensorf<2> x(2, 32);
    layer.weight.fill(1), layer.weight(0, 0) = 1024, layer.weight(1, 0) = 1.2e-5f,
                                          layer.weight(1, 1) = 0;
    x(0, 0) = 1, x(1, 1) = 1e35f, x(1, 2) = 5e-31f;
    for (const FusedKernel kernel : kernelsHere()) {
        const Tensorf<2> y = OnGpu({layer}).forward<float>(kernel, x, Precision::F32).value();
        CHECK(y(0, 1) / 1.2e-5f == doctest::Approx(1).epsilon(2e-7));
        CHECK(y(1, 1) / 5e-31f == doctest::Approx(1).epsilon(2e-7));
    }
}

TEST_CASE("a network with few terms in each sum is as accurate as cuBLAS, at any width [GPU]") {
    if (!needGpu()) return;
    Random random(12);
    const bool small = gpu::emulated();
    for (const Index width : {Index{7}, Index{70}, Index{small ? 130 : 1001}}) {
        CAPTURE(width);
        const std::vector<Layer> layers = scaledLayers({width + 2, width, width, 9}, random);
        for (const Layer& layer : layers) {
            for (float& weight : std::span(layer.weight.data(), layer.weight.size()))
                if (random.below(width) >= 4) weight = 0;
            layer.weight.range(1, 0, 1).zero(), layer.bias.zero();
        }
        const Tensorf<2> x = random.tensor(small ? 37 : width > 100 ? 301 : 20'001, width + 2);
        checkAsAccurateAsCublas(layers, x, {});

        Mlp net(layers);
        net.copyToDevice();
        const Tensorf<2> y(x.shape(0), 9);
        x(5, 0) = INFINITY;  // which every weight ignores
        net.forward(on(Place::Device, x), y);
        CHECK(summary(y).nonFinite == 9);
        CHECK(summary(y.slice(5)).nonFinite == 9);
    }
}

TEST_CASE("the error is within twice cuBLAS's on both sides of the limit on few terms [GPU]") {
    if (!needGpu()) return;
    Random random(14);
    const bool small = gpu::emulated();
    for (const Index width : small ? std::vector<Index>{32} : std::vector<Index>{32, 48, 600})
        for (const Index terms : {16, 21, 26}) {
            CAPTURE(width);
            CAPTURE(terms);
            const std::vector<Layer> layers =
                scaledLayers({width, width, width < 100 ? width : 32, 32}, random);
            for (const Layer& layer : layers) {
                for (float& weight : std::span(layer.weight.data(), layer.weight.size()))
                    if (random.below(width) >= terms) weight = 0;
                layer.bias.zero();
            }
            for (const Index batch : {small ? 40 : 300, small ? 130 : 4300})
                checkAsAccurateAsCublas(layers, random.tensor(batch, width), {});
        }
}

TEST_CASE("the error is within twice cuBLAS's on one-hot rows, as on full ones [GPU]") {
    if (!needGpu()) return;
    Random random(16);
    const auto check = [&](const std::vector<Index>& widths, Index keepsOneIn, bool biased) {
        CAPTURE(widths[1]);
        const std::vector<Layer> layers = scaledLayers(widths, random);
        for (const Layer& layer : layers) {
            for (float& weight : std::span(layer.weight.data(), layer.weight.size()))
                if (random.below(keepsOneIn) != 0) weight = 0;
            for (float& bias : std::span(layer.bias.data(), layer.bias.size()))
                bias *= biased ? 0.01f : 0;
        }
        for (const Index batch : {gpu::emulated() ? 40 : 300, gpu::emulated() ? 130 : 4300})
            for (const Index terms : {1, 4, 400}) {
                const Tensorf<2> x(batch, widths[0]), values = random.tensor(batch, terms);
                for (Index i = 0; i < values.size(); ++i)
                    x(i / terms, random.below(widths[0])) = values.data()[i];
                checkAsAccurateAsCublas(layers, x, {});
            }
    };
    for (const Index outputs : {10, 100}) check({200, outputs}, 1, false);
    for (const Index hidden : {9, 16, 64}) check({200, hidden, 10}, 1, hidden == 16);
    check({200, 128, 32, 16}, 4, false);
}

TEST_CASE("a few rows are right where small layers come before one that blocks share [GPU]") {
    if (!needGpu()) return;
    Random random(15);
    const std::vector<Layer> layers = scaledLayers({9, 30, 21, 270, 1001, 5}, random);
    for (const Index batch : {1, 7})
        checkAllArithmetics(layers, random.tensor(batch, 9), {FusedKernel::Floats}, 1);
}

TEST_CASE(
    "a few rows are right with one dense output in a sparse layer, or very many inputs [GPU]") {
    if (!needGpu()) return;
    Random random(13);
    const std::vector<Layer> skewed = scaledLayers({90, 90, 6}, random);
    skewed[0].weight.range(0, 1, 90).range(1, 3, 90).zero();
    for (const Index batch : {Index{1}, Index{5}, Index{gpu::emulated() ? 70 : 3000}})
        checkAllArithmetics(skewed, random.tensor(batch, 90), {FusedKernel::Floats}, 1);
    checkAllArithmetics(scaledLayers({13'001, 9}, random), random.tensor(3, 13'001),
                        {FusedKernel::Floats}, 0, 2e-3);
}

TEST_CASE("rounding does not add up in a deep network, and whole numbers stay exact [GPU]") {
    const std::vector<FusedKernel> kernels = kernelsHere();
    if (kernels.empty()) return;
    Random random(8);
    for (const Index width : {8, 24, 100})
        checkAsAccurateAsCublas(scaledLayers(std::vector<Index>(9, width), random),
                                random.tensor(gpu::emulated() ? 32 : 1024, width));
    const Layer layer{Tensorf<2>(1, 100), Tensorf<1>(1)};
    const Tensorf<2> x(1, 100);
    for (Index i = 0; i < 100; ++i) layer.weight(0, i) = 3, x(0, i) = float(i + 1);
    for (const FusedKernel kernel : kernels)
        CHECK(OnGpu({layer}).forward<float>(kernel, x, Precision::F32).value()(0, 0) == 3 * 5050);
}

TEST_CASE("inputs in wildly different units lose nothing, if the weights undo the units [GPU]") {
    if (kernelsHere().empty()) return;
    Random random(4);
    const std::vector<Layer> layers = scaledLayers({100, 40, 10}, random);
    const Tensorf<2> x = random.tensor(gpu::emulated() ? 16 : 1024, 100);
    for (Index i = 0; i < 100; ++i) {
        const float unit = std::pow(10.0f, float(i % 25 - 12));
        for (Index row = 0; row < x.shape(0); ++row) x(row, i) *= unit;
        for (Index out = 0; out < 40; ++out) layers[0].weight(out, i) /= unit;
    }
    checkAsAccurateAsCublas(layers, x);
}

TEST_CASE("a small input keeps its precision beside a huge one that its output ignores [GPU]") {
    if (!needGpu()) return;
    // The first output is weight·huge + 1.1·small. The second has ordinary weights.
    for (const auto& [weight, huge, small] :
         {std::array{0.0f, 1.7e12f, 0.3f}, {1e-12f, 1e12f, 0.3f}, {0.0f, 1e20f, 1e-20f}}) {
        const Layer layer{Tensorf<2>(2, 40), Tensorf<1>(2)};
        layer.weight.fill(1.1f), layer.weight(0, 0) = weight;
        Mlp net({layer});
        net.copyToDevice();
        const Tensorf<2> x(300, 40), y(300, 2);
        x(299, 0) = huge, x(299, 1) = small;
        for (const Kernel kernel : {Kernel::Auto, Kernel::Fused}) {
            net.forward(on(Place::Device, x), y, {.kernel = kernel});
            CHECK(on(Place::Cpu, y)(299, 0) / (weight * huge + 1.1f * small) ==
                  doctest::Approx(1).epsilon(2e-7));
        }
    }
}

TEST_CASE("a huge weight may meet a tiny input, and a tiny weight a huge one [GPU]") {
    if (!needGpu()) return;
    for (const float huge : {1e15f, 1e20f})
        for (const Index row : {0, 1}) {  // of the tiny weight
            const Layer layer{Tensorf<2>(2, 40), Tensorf<1>(2)};
            const Tensorf<2> x(300, 40), y(300, 2);
            layer.weight(0, 0) = x(0, 1) = huge, layer.weight(row, 1) = x(0, 0) = 1 / huge;
            x(1, 1) = 1e-20f;  // over the huge weight, its product is below all floats
            Mlp net({layer});
            net.copyToDevice();
            net.forward(on(Place::Device, x), y, {.kernel = Kernel::Fused});
            const Tensorf<2> found = on(Place::Cpu, y);
            CHECK(found(0, 0) + found(0, 1) == doctest::Approx(2));
            CHECK(found(1, row) * huge * 1e20f == doctest::Approx(1).epsilon(1e-4));
        }
}

TEST_CASE("a pruned layer loses no input, however small it is beside the others [GPU]") {
    Random random(9);
    const std::vector<Layer> layers = scaledLayers({70, 300}, random);
    for (float& weight : std::span(layers[0].weight.data(), layers[0].weight.size()))
        if (random.below(30) != 0) weight = 0;
    layers[0].bias.zero();
    const Tensorf<2> x = random.tensor(gpu::emulated() ? 20 : 20'000, 70);
    for (float& value : std::span(x.data(), x.size() / 2))
        value = std::ldexp(value, int(random.below(120)) - 60);
    const Expected exact = network(layers, x);
    for (const FusedKernel kernel : kernelsHere())
        CHECK(exact.mismatch(OnGpu(layers).forward<float>(kernel, x, Precision::F32).value()) ==
              "");
}

TEST_CASE("a wide LayerNorm with a ReLU, between two products, is right [GPU]") {
    if (!needGpu()) return;
    Random random(11);
    std::vector<Layer> layers = scaledLayers({20, 3000, 5}, random);
    layers.insert(layers.begin() + 1,
                  {.activation = Activation::Relu, .type = LayerType::LayerNorm});
    CHECK(tryForward(Mlp(layers).layers(), 17, Kernel::Auto, random, Place::Device) == "");
}

TEST_CASE("a network deeper than one launch takes is right [GPU]") {
    Random random(10);
    if (const std::vector<FusedKernel> kernels = kernelsHere(); !kernels.empty())
        checkAsAccurateAsCublas(scaledLayers(std::vector<Index>(36, 20), random),
                                random.tensor(gpu::emulated() ? 16 : 1024, 20));
}

TEST_CASE("the engine's own choice is right on either side of each of its thresholds [GPU]") {
    if (!needGpu()) return;
    Random random(7);
    const bool small = gpu::emulated();
    std::vector<Index> widths{9, 5};
    SUBCASE("with hidden rows of whole pieces") {
        if (!small) widths = {200, 400, 7};
    }
    SUBCASE("with hidden rows that are padded") {
        widths = small ? std::vector<Index>{9, 131, 5} : std::vector<Index>{100, 301, 150, 30};
    }
    Mlp net(scaledLayers(widths, random));
    net.copyToDevice();
    const Tensorf<2> all = random.tensor(small ? 33 : 26'000, net.inputs()),
                     expected(all.shape(0), net.outputs());
    net.forward(all, expected);
    for (const Index batch : {2, 3, 8, 9, 33, 200, 2000, 4000, 8500, 17'000, 20'000, 26'000}) {
        if (batch > all.shape(0)) break;
        CAPTURE(batch);
        const Tensorf<2> x = all.range(0, 0, batch), y = poisoned(batch, net.outputs());
        const Tensor<F16, 2> halves = converted<F16>(y);
        forwardViaDevice(net, converted<F16>(x), halves);
        net.forward(on(Place::Device, x), y);
        const Tensor<double, 2> exact = converted<double>(expected.range(0, 0, batch));
        CHECK(relativeError(on(Place::Cpu, y), exact) < 1e-6);
        CHECK(relativeError(converted<float>(halves), exact) < 2e-3);
    }
}

TEST_CASE("a model whose logits reach -1,695 is as accurate fused as through cuBLAS [GPU]") {
    const auto folder = needData("models/mnist_dfdx");
    if (!folder || kernelsHere().empty()) return;
    const Mlp net = loadMlp(*folder + "/mnist.safetensors", {.activation = "relu"});
    const Tensorf<2> digits = loadNpy<float, 2>(*folder + "/inputs.npy"),
                     x(gpu::emulated() ? 16 : 1024, net.inputs());
    for (Index row = 0; row < x.shape(0); ++row)
        x.slice(row).copyFrom(digits.slice(row % digits.shape(0)));
    checkAsAccurateAsCublas(net.layers(), x);
}
