#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

Tensorf<2> matrix(Index rows, const std::vector<float>& values, Place place = Place::Cpu) {
    return on(place, Tensorf<2>::wrap(values.data(), {rows, std::ssize(values) / rows}));
}

}  // namespace

TEST_ON_BOTH_SIDES("matmul gives a product worked by hand") {
    const Tensorf<2> c = matrix(2, {1, 1, 1, 1}, place);
    matmul(matrix(2, {1, 2, 3, 4, 5, 6}, place), matrix(3, {7, 8, 9, 10, 11, 12}, place), c,
           {.alpha = 2, .beta = 3});
    c.copyToCpu();
    CHECK(std::vector(c.data(), c.data() + 4) == std::vector<float>{119, 131, 281, 311});
}

TEST_ON_BOTH_SIDES("matmul matches double precision on any shape, layout, alpha and beta") {
    for (unsigned seed = 0; seed < tries(300, place); ++seed) {
        CAPTURE(seed);
        CHECK(tryMatmul(seed, place) == "");
    }
}

TEST_ON_BOTH_SIDES("matmul takes empty operands, and an empty sum leaves beta times c") {
    const Tensorf<2> c = matrix(1, {2, 4}, place), poison = on(place, poisoned(1, 2));
    const Tensorf<2> a({1, 0}, place), b({0, 2}, place);
    matmul(a, b, c, {.beta = 0.5});
    matmul(a, b, poison);
    matmul(b, c.transpose(), Tensorf<2>({0, 1}, place));
    CHECK(on(Place::Cpu, c)(0, 1) == 2);
    CHECK(on(Place::Cpu, poison)(0, 1) == 0);
}

TEST_ON_BOTH_SIDES("with alpha 0 the factors are not read") {
    const Tensorf<2> a = on(place, poisoned(2, 2)), c = matrix(2, {2, 4, 6, 8}, place);
    matmul(a, a, c, {.alpha = 0, .beta = 0.5});
    matmul(a, a.reshape(1, 2, 2), c.reshape(1, 2, 2), {.alpha = 0, .beta = 0.5});
    affine(a, a, Tensorf<1>({2}, place), c, {.alpha = 0, .beta = 0.5});
    CHECK(on(Place::Cpu, c)(1, 1) == 1);
}

TEST_CASE("TF32 is used only when it is asked for, and only for that call [GPU]") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("the emulator's cuBLAS takes no short cuts");
    Random random(1);
    const Tensorf<2> a = random.tensor(256, 256), c({256, 256}, Place::Device);
    const Tensorf<2> onGpu = on(Place::Device, a);
    Expected expected = product(a, a, a, 1, 0);
    matmul(onGpu, onGpu, c, {.precision = Precision::TF32});
    const Tensorf<2> rough = c.clone();
    matmul(onGpu, onGpu, c);
    CHECK(expected.mismatch(c) == "");
    WARN_MESSAGE(expected.mismatch(rough) != "", "this GPU seems to have no TF32");
    for (double& tolerance : std::span(expected.tolerance.data(), c.size())) tolerance *= 512;
    CHECK(expected.mismatch(rough) == "");
}

TEST_CASE("operands that do not fit are refused with their shapes, before anything is written") {
    const Tensorf<2> x(64, 784), w(256, 784), y = poisoned(64, 256);
    CHECK_FAILS(matmul(x, w, y),
                "matmul: a is (64, 784) and b is (256, 784), so the inner sizes differ (784 and "
                "256). Did you mean to transpose b?");
    CHECK_FAILS(matmul(x, w.transpose(), y.transpose()), "c is (256, 64), but must be (64, 256)");
    CHECK_FAILS(affine(x, w, Tensorf<1>(255), y), "bias is (255), but must be (256)");
    CHECK_FAILS(affine(x, w.transpose(), Tensorf<1>(256), y), "w is (784, 256)");
    CHECK_FAILS(relu(x, y), "y is (64, 256), but must be (64, 784)");
    CHECK_FAILS(softmax(x, y), "y is (64, 256)");
    CHECK_FAILS(argmax(x, Tensor<Index, 1>(3)), "labels is (3)");
    CHECK_FAILS(argmax(Tensorf<2>(3, 0), Tensor<Index, 1>(3)), "no largest value");
    CHECK(std::isnan(y(0, 0)));
}

TEST_CASE("an output may lie between an input's rows, but not on them") {
    const Tensorf<2> x = matrix(2, {1, 2, 0, 0, 3, 4, 0, 0}), left = x.range(1, 0, 2);
    matmul(left, left, x.range(1, 2, 4));
    CHECK(x(1, 3) == 22);
    CHECK_FAILS(matmul(left, left, x.range(1, 1, 3)),
                "the output c (2, 2) overlaps the input a (2, 2)");
    CHECK_FAILS(relu(left, left.transpose()), "overlaps");
    const float* constant = x.data();
    CHECK_FAILS(relu(left, Tensorf<2>::wrap(constant, {2, 2})), "wraps const memory");
}

TEST_CASE("an output follows its inputs only if it is wholly overwritten [GPU]") {
    if (!needGpu()) return;
    const Tensorf<2> a = matrix(2, {1, 2, 3, 4}, Place::Device), c(2, 2), wide(2, 3);
    CHECK_FAILS(matmul(a, c, Tensorf<2>(2, 2)),
                "a (2, 2) is on the GPU, but b (2, 2) is on the CPU");
    CHECK_FAILS(matmul(a, a, c, {.beta = 1}), "call c.copyToDevice() first");
    CHECK_FAILS(matmul(a, a, wide.range(1, 0, 2)), "call c.copyToDevice() first");
    CHECK_FAILS(matmul(a, a, Tensorf<2>::wrap(wide.data(), {2, 2})), "copyFrom");
    matmul(a, a, c);
    CHECK(c.onDevice());
    CHECK(on(Place::Cpu, c)(1, 1) == 22);
    relu(matrix(2, {1, 2, 3, -4}), c);
    CHECK(c(1, 1) == 0);
}

TEST_ON_BOTH_SIDES("affine matches double precision, also on slices that are not aligned") {
    for (unsigned seed = 0; seed < tries(300, place);
         ++seed) {  // more shapes than the GPU's plans hold
        CAPTURE(seed);
        Random random(seed);
        const Index batch = random.size(), inputs = random.size(), outputs = random.size();
        const std::vector<Layer> layer = randomLayers({inputs, outputs}, random);
        const Tensorf<2> x = random.tensor(batch, inputs);
        const Guarded in(x, random, place), w(layer[0].weight, random, place);
        const Guarded bias(layer[0].bias.reshape(1, -1), random, place);
        const Guarded y(poisoned(batch, outputs), random, place);
        affine(in.view, w.view, bias.view.slice(0), y.view, {.activation = layer[0].activation});
        CHECK(network(layer, x).mismatch(y.view) == "");
        CHECK(y.guardsIntact());
    }
}

TEST_ON_BOTH_SIDES("relu clears negative values and keeps a NaN, in place too") {
    const Tensorf<2> x = matrix(1, {-1, 2, kNan, -INFINITY}, place);
    relu(x, x);
    x.copyToCpu();
    CHECK(x(0, 0) == 0);
    CHECK(x(0, 1) == 2);
    CHECK(std::isnan(x(0, 2)));
    CHECK(x(0, 3) == 0);
}

TEST_ON_BOTH_SIDES("softmax matches double precision where exp alone would overflow") {
    for (unsigned seed = 0; seed < 40; ++seed) {
        CAPTURE(seed);
        Random random(seed);
        const Index rows = random.size(), classes = random.size();
        const double shift = 500.0 * double(random.below(3) - 1);
        const Tensorf<2> x(rows, classes);
        for (float& score : std::span(x.data(), x.size()))
            score = float(shift + 4 * random.value());
        const Expected expected = probabilities(x);
        for (Index i = 0; i < x.size(); ++i)  // tighter than a lesson's
            expected.tolerance.data()[i] = 24 * kRounding * expected.value.data()[i];
        const Guarded in(x, random, place), out(poisoned(rows, classes), random, place);
        softmax(in.view, out.view);
        softmax(in.view, in.view);
        CHECK(expected.mismatch(out.view) == "");
        CHECK(expected.mismatch(in.view) == "");
        CHECK(out.guardsIntact());
    }
}

TEST_ON_BOTH_SIDES("softmax gives minus infinity no share, and a NaN spoils only its row") {
    const Tensorf<2> x = matrix(2, {-INFINITY, 3, kNan, 3}, place);
    softmax(x, x);
    x.copyToCpu();
    CHECK(x(0, 0) == 0);
    CHECK(x(0, 1) == 1);
    CHECK(std::isnan(x(1, 1)));
}

TEST_ON_BOTH_SIDES("argmax takes the first of equals, and a NaN before any number") {
    const Tensorf<2> x =
        matrix(4, {-3, -2, -1, 1, 5, 5, 9, kNan, kNan, -INFINITY, -INFINITY, -INFINITY});
    for (const Layout layout : {Layout::Rows, Layout::PaddedColumns}) {
        const Tensor<Index, 1> labels(4);
        argmax(Guarded(x, layout, place).view, labels);
        labels.copyToCpu();
        CHECK(std::vector(labels.data(), labels.data() + 4) == std::vector<Index>{2, 1, 1, 0});
    }
}
