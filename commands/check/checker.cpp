// The cases that each kind of kernel is tried on. Read rig.h first.
#include "commands/check/checker.h"

#include "commands/check/answers.h"
#include "commands/check/texts.h"

namespace tensorf::inline linked::detail {

namespace {

using namespace checking;

// For every kind the first case has whole tiles, and the next give a telling map.

// ---- A product ----

void tryCases(const MatmulEntry& kernel, Rig& rig) {
    std::vector<std::array<Index, 3>> shapes{{64, 64, 32},    // whole tiles
                                             {37, 29, 67},    // primes
                                             {20, 36, 68},    // whole float4s, but not whole tiles
                                             {257, 131, 5},   // and several of those
                                             {256, 128, 16},  // whole blocks, even of 256
                                             {512, 4, 8},     // a second whole tile of a
                                             {4, 256, 16},    // and of b
                                             {3, 5, 521},     // a long sum
                                             {15, 17, 33},   {33, 31, 17}, {63, 65, 7},
                                             {127, 3, 31},   {1, 67, 15},  {67, 1, 3},
                                             {13, 11, 1},    {1, 1, 1}};
    // Several of a cache's blocks, with rows that are not aligned and with rows that are.
    if (!rig.emulated()) shapes.insert(shapes.end(), {{197, 263, 523}, {516, 260, 132}});

    for (const auto& shape : shapes) {
        const Index m = shape[0], n = shape[1], k = shape[2];
        const Tensorf<2> a = rig.random.tensor(m, k), b = rig.random.tensor(k, n), c(m, n);
        const Matrix left = rig.input("a", a), right = rig.input("b", b), out = rig.output("c", c);
        if (!rig.passes("(m, n, k) = " + text(shape), product(a, b, c, 1, 0, rig.precision()),
                        [&] { requireTaken(kernel(left, right, out, {})); }))
            return;
    }
}

// ---- One layer: a product, a bias and an activation ----

void tryCases(const LayerEntry& kernel, Rig& rig) {
    const std::pair<Activation, const char*> activations[]{{Activation::Relu, ", ReLU"},
                                                           {Activation::None, ", no activation"},
                                                           {Activation::GeluTanh, ", GELU"}};
    const std::array<Index, 3> shapes[]{{32, 32, 32}, {17, 67, 29}, {15, 17, 33}, {3, 5, 131},
                                        {129, 7, 5},  {2, 257, 3},  {1, 31, 65},  {63, 1, 15},
                                        {33, 15, 1},  {1, 1, 1}};
    std::size_t turn = 0;
    for (const auto& shape : shapes) {
        const auto [batch, inputs, outputs] = shape;
        const auto [activation, name] = activations[turn++ % std::size(activations)];
        const Tensorf<2> x = rig.random.tensor(batch, inputs);
        const Layer layer{rig.random.tensor(outputs, inputs), rig.random.tensor(outputs),
                          activation};
        const LayerView placed{rig.input("weight", layer.weight), rig.input("bias", layer.bias),
                               activation};
        const Matrix in = rig.input("x", x), out = rig.output("y", Tensorf<2>(batch, outputs));
        if (!rig.passes("(batch, inputs, outputs) = " + text(shape) + name,
                        network({layer}, x, rig.precision()),
                        [&] { requireTaken(kernel(placed, in, out, {})); }))
            return;
    }
}

// ---- A whole network ----

/// Puts a layer on the kernel's side, with the padding that MlpFunction promises.
LayerView padded(const Layer& layer, const std::string& number, Rig& rig) {
    const auto [outputs, inputs] = layer.weight.shape();
    const Tensorf<2> weight(roundUp(outputs, 4), roundUp(inputs, 4));
    const Tensorf<1> bias(roundUp(outputs, 4));
    weight.range(0, 0, outputs).range(1, 0, inputs).copyFrom(layer.weight);
    bias.range(0, 0, outputs).copyFrom(layer.bias);
    LayerView placed{rig.input("weight" + number, weight), rig.input("bias" + number, bias),
                     layer.activation};
    placed.weight.shape = layer.weight.shape();
    placed.bias.shape = layer.bias.shape();
    return placed;
}

void tryCases(const MlpEntry& kernel, Rig& rig) {
    struct Case {
        Index batch;
        std::vector<Index> widths;
        Index zerosInFour;  // a kernel may take another path for inputs that are mostly zero
        Activation activation = Activation::Relu;  // of the first layer
    };
    std::vector<Case> cases{{16, {64, 32, 16}, 0},
                            {17, {37, 33, 10}, 3},
                            {7, {15, 129, 17, 5}, 0, Activation::Tanh},
                            {131, {5, 7, 3}, 1},
                            {1, {257, 31, 65}, 2},
                            {3, {3, 1, 63}, 0},
                            {33, {7, 13}, 0, {Activation::LeakyRelu, 0.25f}},
                            {2, {9, 4, 2}, 4},
                            {2, {3, 300, 5}, 0},
                            {1, {1, 1}, 0}};
    if (!rig.emulated()) cases.push_back({101, {784, 256, 10}, 3});

    for (const auto& [batch, widths, zerosInFour, activation] : cases) {
        std::vector<Layer> layers = randomLayers(widths, rig.random);
        layers.front().activation = activation;
        const Tensorf<2> x = rig.random.tensor(batch, widths.front()), y(batch, widths.back());
        for (float& value : std::span(x.data(), x.size()))
            if (rig.random.below(4) < zerosInFour) value = 0;
        std::vector<LayerView> placed(layers.size());
        for (std::size_t i = 0; i < layers.size(); ++i)
            placed[i] = padded(layers[i], std::to_string(i), rig);
        const Matrix in = rig.input("x", x), out = rig.output("y", y);
        if (!rig.passes("batch = " + std::to_string(batch) + ", widths = " + text(widths),
                        network(layers, x, rig.precision()),
                        [&] { prepared(kernel, placed)(in, out); }))
            return;
    }
}

// ---- Softmax ----

void tryCases(const SoftmaxEntry& kernel, Rig& rig) {
    // A float's exp overflows at 100, and is 0 at -200.
    constexpr float kLevels[]{0, 100, -200};
    const std::array<Index, 2> shapes[]{{32, 64},  {13, 37},  {9, 31}, {7, 33}, {3, 129},
                                        {259, 10}, {3, 1031}, {17, 1}, {1, 1}};
    for (const auto& shape : shapes) {
        const auto [batch, classes] = shape;
        const Tensorf<2> x(shape);
        for (Index row = 0; row < batch; ++row)
            for (Index i = 0; i < classes; ++i)
                x(row, i) = kLevels[row % 3] + 4 * rig.random.value();
        const Matrix in = rig.input("x", x), out = rig.output("y", Tensorf<2>(shape));
        if (!rig.passes("(batch, classes) = " + text(shape), probabilities(x),
                        [&] { requireTaken(kernel(in, out, nullptr)); }))
            return;
    }
}

// ---- Argmax ----

/// Each row gets its winner planted, so the answer is known without a search. Every score is
/// negative; some winners have an equal further on, and some are NaN.
void tryCases(const ArgmaxEntry& kernel, Rig& rig) {
    const std::array<Index, 2> shapes[]{{64, 32},  {37, 13},  {9, 31}, {7, 33}, {5, 129},
                                        {259, 10}, {3, 1031}, {17, 1}, {1, 1}};
    for (const auto& shape : shapes) {
        const auto [batch, classes] = shape;
        const Tensorf<2> x(shape);
        Expected expected(1, batch);
        for (Index row = 0; row < batch; ++row) {
            for (Index i = 0; i < classes; ++i) x(row, i) = rig.random.value() - 3;
            const Index winner = row == 0 ? classes - 1 : rig.random.below(classes);
            x(row, winner) = row % 8 == 7 ? NAN : -1;
            if (row % 2 == 1) x(row, winner + rig.random.below(classes - winner)) = x(row, winner);
            expected.value(0, row) = double(winner);
        }
        const Matrix in = rig.input("x", x);
        const View<Index, 1> labels = rig.output("labels", Tensor<Index, 1>(batch));
        if (!rig.passes("(batch, classes) = " + text(shape), expected,
                        [&] { requireTaken(kernel(in, labels, nullptr)); }))
            return;
    }
}

// ---- A correlator ----

void tryCases(const CorrelateEntry& kernel, Rig& rig) {
    std::vector<RadioCase<3>> cases{
        {{32, 1, 32}},  {{37, 2, 13}}, {{17, 3, 15}, {.alpha = 0.5, .beta = 2}},
        {{7, 1, 33}},   {{1, 1, 131}}, {{3, 67, 3}},
        {{4099, 1, 2}},  // sums beyond 2²⁴, which a float cannot keep exact
        {{200, 1, 40}},  // several stages of a pipeline
        {{1, 1, 1}}};
    if (!rig.emulated()) cases.push_back({{262'147, 1, 2}});  // and beyond an int

    for (const RadioCase<3>& one : cases) {
        const auto [times, channels, inputs] = one.shape;
        const Tensor<Ci8, 3> x = rig.random.samples(times, channels, inputs);
        const Tensorf<4> c = rig.random.tensor(channels, inputs, inputs, 2);
        const Samples<Ci8> in = rig.input("x", x);
        const Parts out = rig.output("c", c, one.options.beta != 0);
        if (!rig.passes("(times, channels, inputs) = " + one.name(),
                        correlations(view(x), view(c), one.options),
                        [&] { requireTaken(kernel(in, resultsIn(out, one.options), nullptr)); }))
            return;
    }
}

// ---- A beamformer ----

/// A row for each channel and beam, with real and imaginary parts side by side.
Expected beamsOf(Parts w, Samples<Ci8> x, Parts old, const RadioOptions& options,
                 Precision precision) {
    const auto [times, channels, inputs] = x.shape;
    const Index beams = w.shape[0];
    Expected result(channels * beams, times * 2);
    double *value = result.value.data(), *tolerance = result.tolerance.data();
    for (Index f = 0; f < channels; ++f)
        for (Index b = 0; b < beams; ++b)
            for (Index t = 0; t < times; ++t) {
                const ComplexSum terms = beamAt(asComplex(w), x, f, b, t);
                const Cf64 was = options.beta * valueOf(old, f, b, t),
                           sum = options.alpha * terms.value + was;
                const double magnitude = std::abs(options.alpha) * terms.magnitude + std::abs(was);
                for (const double part : {sum.real(), sum.imag()}) {
                    *value++ = part;
                    *tolerance++ = productTolerance(2 * inputs, magnitude, precision);
                }
            }
    return result;
}

void tryCases(const BeamformEntry& kernel, Rig& rig) {
    const RadioCase<4> cases[]{
        {{32, 1, 32, 16}}, {{13, 2, 37, 5}}, {{15, 3, 7, 17}, {.alpha = 0.5, .beta = 2}},
        {{131, 1, 15, 1}}, {{3, 1, 257, 2}}, {{2, 67, 3, 3}},
        {{33, 1, 1, 33}},  {{1, 1, 1, 1}}};
    for (const RadioCase<4>& one : cases) {
        const auto [times, channels, inputs, beams] = one.shape;
        const Tensor<Ci8, 3> x = rig.random.samples(times, channels, inputs);
        const Tensorf<4> w = rig.random.tensor(beams, channels, inputs, 2),
                         y = rig.random.tensor(channels, beams, times, 2);
        const Samples<Ci8> in = rig.input("x", x);
        const Parts weights = rig.input("w", w), out = rig.output("y", y, one.options.beta != 0);
        if (!rig.passes("(times, channels, inputs, beams) = " + one.name(),
                        beamsOf(view(w), view(x), view(y), one.options, rig.precision()), [&] {
                            requireTaken(kernel(asComplex(weights), in, resultsIn(out, one.options),
                                                nullptr));
                        }))
            return;
    }
}

std::string whyGpuFails() {
    if (!hasGpu()) return whyNoGpu() + "; `make CUDA=emulated` runs it on the CPU";
    try {
        gpuMemory().wait(nullptr);  // after a fault in a kernel, every call of the process fails
    } catch (const Error&) {
        return "the GPU refuses all work, as it does after a kernel's fault; check this one alone";
    }
    return "";
}

}  // namespace

Verdict checkKernel(const KernelEntry& kernel, unsigned seed) {
    Verdict verdict{kernel};
    if (kernel.side == Side::Gpu) verdict.whySkipped = whyGpuFails();
    if (!verdict.skipped() && kernel.traits.whyUnavailable != nullptr)
        verdict.whySkipped = kernel.traits.whyUnavailable();
    if (verdict.skipped()) return verdict;

    verdict.emulated = kernel.side == Side::Gpu && gpu::emulated();
    Rig rig(verdict, seed);
    std::visit([&](const auto& function) { tryCases(function, rig); }, kernel.function);
    return verdict;
}

}  // namespace tensorf::inline linked::detail
