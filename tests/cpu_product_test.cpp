// The CPU's tuned product: its seams, its 16-bit types, its threads and its memory.
#include "fast/cpu.h"
#include "library/engine.h"
#include "tests/cpu_seams.h"
#include "tests/support.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace reference;

TEST_CASE("the CPU's product is exact across its tiles, blocks and jobs, in every layout") {
    for (const ProductShape& shape : kProductSeams)
        for (unsigned variant = 0; variant < 16; ++variant) {
            CHECK(tryExactProduct<float>(shape, variant) == "");
            if (shape.m * shape.n * shape.k > 500'000 && variant % 5 != 0) continue;
            CHECK((variant % 3 == 0 ? tryExactProduct<Bf16> : tryExactProduct<F16>)(shape,
                                                                                    variant) == "");
        }
}

TEST_CASE("vectors widen and round every 16-bit value as the types themselves do") {
    CHECK(tryEveryValue<F16>() == "");
    CHECK(tryEveryValue<Bf16>() == "");
}

TEST_CASE("the CPU's product gives the same bits on any number of threads") {
    const int before = detail::threadCount();
    Random random(1);
    for (const auto& [m, n, k] : {ProductShape{1, 1500, 700}, {300, 290, 600}, {3000, 16, 90}}) {
        const Tensorf<2> a(m, k), b(k, n), c(m, n), c5(m, n);
        for (const Tensorf<2>& factor : {a, b})
            std::generate_n(factor.data(), factor.size(),
                            [&] { return float(random.below(2001) - 1000) / 777; });
        detail::setThreadCount(1);
        affine(a, b.transpose(), b.slice(0), c, {Activation::Gelu});
        detail::setThreadCount(5);
        affine(a, b.transpose(), b.slice(0), c5, {Activation::Gelu});
        CHECK((std::equal(c.data(), c.data() + c.size(), c5.data()) || detail::blasIsFaster()));
    }
    detail::setThreadCount(before);
}

#ifdef __GLIBC__
TEST_CASE("the memory of a product or a network does not grow with the batch") {
    const auto inUse = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    const Tensor<F16, 2> x(40'000, 40), w(40, 24), y(40'000, 24);
    const Tensorf<2> rows(x.shape()), out(y.shape());
    const Mlp net({Layer{Tensorf<2>(300, 40)}, Layer{Tensorf<2>(24, 300)}});
    const auto run = [&](Index batch) {
        matmul(x.range(0, 0, batch), w, y.range(0, 0, batch));
        net.forward(rows.range(0, 0, batch), out.range(0, 0, batch));
    };
    const int before = detail::threadCount();
    detail::setThreadCount(1);
    run(4096);
    const std::size_t small = inUse();
    run(40'000);
    CHECK(inUse() < small + 65536);
    detail::setThreadCount(before);
}
#endif
