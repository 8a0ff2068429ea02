#include "library/engine.h"

#include <thread>

#include "fast/debug.h"
#include "fast/threads.h"
#include "library/engine.h"
#include "tests/products.h"
#include "tests/support.h"

using namespace reference;

TEST_ON_BOTH_SIDES("batches of every type, layout and broadcast match their definition") {
    for (unsigned seed = 0; seed < tries(200, place); ++seed) {
        CAPTURE(seed);
        CHECK(tryBatch<float>(seed, place) == "");
        CHECK(tryBatch<double>(seed + 1000, place) == "");
        CHECK(tryBatch<F16>(seed + 2000, place) == "");
        CHECK(tryBatch<Bf16>(seed + 3000, place) == "");
    }
}

TEST_ON_BOTH_SIDES("affine of every type, layout and activation matches its definition") {
    for (unsigned seed = 0; seed < tries(200, place); ++seed) {
        CAPTURE(seed);
        CHECK(tryAffine<float>(seed, place) == "");
        CHECK(tryAffine<double>(seed + 1000, place) == "");
        CHECK(tryAffine<F16>(seed + 2000, place) == "");
        CHECK(tryAffine<Bf16>(seed + 3000, place) == "");
    }
}

TEST_ON_BOTH_SIDES("threads can multiply at once") {
    std::vector<std::string> problems(4);
    std::vector<std::thread> threads;
    threads.reserve(problems.size());
    for (unsigned id = 0; id < problems.size(); ++id)
        threads.emplace_back([&, id] {
            for (unsigned seed = 1; seed < 12; ++seed)
                problems[id] += tryAffine<F16>(seed, place) + tryBatch<float>(seed + id, place);
        });
    for (std::thread& thread : threads) thread.join();
    for (const std::string& problem : problems) CHECK(problem == "");
}

TEST_ON_BOTH_SIDES("in the cyclic form, operand i mod count serves product i") {
    const float left[] = {1, 2, 3, 4, 5}, right[] = {10, 100};
    const Tensorf<3> a = on(place, Tensorf<3>::wrap(left, {5, 1, 1})),
                     b = on(place, Tensorf<3>::wrap(right, {2, 1, 1})), c(5, 1, 1);
    CHECK_FAILS(matmul(a, b, c), "leading axes do not broadcast (5 and 2)");
    matmul(a, b, c, {.cyclic = true});
    c.copyToCpu();
    CHECK(std::vector(c.data(), c.data() + 5) == std::vector<float>{10, 200, 30, 400, 50});
}

TEST_ON_BOTH_SIDES("a batch may be empty, or hold more products than a grid has rows") {
    constexpr Index kCount = 70'001;
    const Tensorf<3> a(kCount, 4, 4), b({2, 4, 4}, place), c(kCount, 4, 4);
    for (Index i = 0; i < kCount; ++i) a(i, 3, 0) = float(i);
    b.slice(0).fill(1), b.slice(1).fill(2);
    matmul(a.range(0, 0, 0), Tensorf<2>(4, 4), c.range(0, 0, 0));
    for (const Index period : {1, 2}) {
        c.fill(kNan);
        matmul(on(place, a), b.range(0, 0, period), c, {.cyclic = true});
        c.copyToCpu();
        Index wrong = 0;
        for (Index i = 0; i < kCount; ++i) wrong += c(i, 3, 3) != float(i * (1 + i % period));
        CHECK(wrong == 0);
    }
}

TEST_ON_BOTH_SIDES(
    "F16 is summed in float, past where F16 itself would stop counting or overflow") {
    if (place == Place::Device && detail::gpu::emulated())
        return skip("too large for the emulator");
    const Tensor<F16, 2> a({8, 1 << 17}, place), c(8, 8);
    a.fill(1);
    matmul(a, a.transpose(), c, {.alpha = 0.125});
    CHECK(summary(c).min == 16384);
    CHECK(summary(c).nonFinite == 0);
    // The product is 98,304, which F16 cannot hold, but the bias brings it back.
    const Tensor<F16, 1> bias({9}, place);
    bias.fill(-49152);
    for (const Tensor<F16, 2>& y : {c, c.transpose()}) {
        affine(a, a, bias.range(0, 1, 9), y, {.alpha = 0.75});
        CHECK(summary(y).min == 49152);
        CHECK(summary(y).nonFinite == 0);
    }
}

TEST_CASE("F16 is summed in F16 on request, for that call only [GPU]") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("the emulator's cuBLAS takes no short cuts");
    const Tensor<F16, 2> a({256, 256}, Place::Device), c(256, 256);
    a.fill(32);  // the sum is 262,144
    matmul(a, a, c, {.alpha = 0.125, .precision = Precision::F16Sums});
    CHECK(findNonFinite(c));
    matmul(a, a, c, {.alpha = 0.125});
    CHECK(summary(c).mean == 32768);
}

TEST_CASE("a batch is one strided call wherever its matrices lie at even steps") {
    using Steps = std::optional<detail::PerOperand>;
    const auto steps = [](const auto& a, const auto& b, const auto& c) {
        return detail::batchOf(strided(a), strided(b), strided(c), true).evenSteps();
    };
    const Tensorf<4> x(2, 3, 4, 4), swapped = x.transpose(0, 1);
    CHECK(steps(x, x, x) == Steps({16, 16, 16}));
    CHECK(steps(x, Tensorf<2>(4, 4), x) == Steps({16, 0, 16}));
    CHECK(steps(swapped, swapped, swapped) == Steps({16, 16, 16}));
    CHECK(steps(x.range(1, 0, 1), x.range(1, 2, 3), Tensorf<4>(2, 1, 4, 4)) == Steps({48, 48, 16}));
    CHECK(!steps(x, x.slice(0), x));
    CHECK(!steps(x.slice(0), Tensorf<3>(2, 4, 4), x.slice(0)));
}

TEST_CASE("a batch that does not fit is refused with its shapes, before anything is written") {
    const Tensor<double, 3> a(2, 3, 4), b(2, 4, 5), c(2, 3, 5), square(2, 3, 3);
    c.fill(7);
    CHECK_FAILS(matmul(a, a, c),
                "a is (2, 3, 4) and b is (2, 3, 4), so the inner sizes differ (4 and 3)");
    CHECK_FAILS(matmul(a, b, c.slice(0)), "c must be (2, 3, 5), not (3, 5)");
    CHECK_FAILS(matmul(a.slice(0), b.slice(0), c), "c must be (3, 5), not (2, 3, 5)");
    CHECK_FAILS(matmul(square, c.slice(1), c),
                "the output c (2, 3, 5) overlaps the input b (3, 5)");
    CHECK(summary(c).min == 7);

    // With strides of 0, one number stands for a matrix of any size.
    constexpr Index kHuge = Index{1} << 31;
    float one = 1;
    const auto wide = Tensorf<2>::wrap(&one, {1, kHuge}, {0, 0});
    const auto many = Tensorf<3>::wrap(&one, {kHuge, 1, 1}, {0, 0, 0});
    const Tensorf<2> y(1, 1);
    CHECK_FAILS(matmul(wide, wide.transpose(), y),
                "(1, 2147483648) and (2147483648, 1), but BLAS takes no size above");
    CHECK_FAILS(matmul(wide, wide.transpose().reshape(1, -1, 1), y.reshape(1, 1, 1)),
                "BLAS takes no size above");
    CHECK_FAILS(affine(wide, wide, Tensorf<1>(1), y), "BLAS takes no size above");
    CHECK_FAILS(matmul(many, y, many), "more than the 2147483647 products");
}

TEST_CASE("a batch on two sides is refused [GPU]") {
    if (!needGpu()) return;
    const Tensor<F16, 3> a({2, 3, 3}, Place::Device), b(2, 3, 3);
    CHECK_FAILS(matmul(a, b, a.clone()),
                "a (2, 3, 3) is on the GPU, but b (2, 3, 3) is on the CPU");
}
