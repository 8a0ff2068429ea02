#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

TEST_ON_BOTH_SIDES("findNonFinite gives the first index in the view's own order") {
    const Tensorf<2> x(3, 4);
    CHECK(!findNonFinite(on(place, x)));
    CHECK(!findNonFinite(Tensorf<2>({0, 4}, place)));
    x(1, 3) = -INFINITY, x(2, 0) = kNan;
    const Tensorf<2> there = on(place, x);
    CHECK(findNonFinite(there) == std::array<Index, 2>{1, 3});
    CHECK(findNonFinite(there.transpose()) == std::array<Index, 2>{0, 2});
    CHECK(!findNonFinite(there.range(1, 1, 3)));
    CHECK(there.onDevice() == (place == Place::Device));
}

TEST_ON_BOTH_SIDES("findNonFinite takes other types, and tensors larger than one part") {
    const Tensor<F16, 2> large({1100, 1000}, place);
    large.slice(1099).range(0, 7, 9).fill(70'000.0);
    CHECK(findNonFinite(large) == std::array<Index, 2>{1099, 7});
    const Tensor<Cf32, 1> z(2);
    z[1] = {0, kNan};
    CHECK(findNonFinite(on(place, z)) == std::array<Index, 1>{1});
}

TEST_ON_BOTH_SIDES(
    "a summary gives the shape, the place, and the range and mean of what is finite") {
    const float values[] = {kNan, 4, -2, 1, INFINITY, 3};
    const Tensorf<2> x = on(place, Tensorf<2>::wrap(values, {2, 3}));
    std::ostringstream out;
    out << summary(x);
    CHECK(out.str() == std::string("(2, 3) on the ") + (place == Place::Device ? "GPU" : "CPU") +
                           ": min -2, max 4, mean 1.5, and 2 not finite");
    CHECK(std::isnan(summary(x.range(1, 0, 0)).mean));
    CHECK(summary(Tensor<std::int8_t, 1>({3}, place)).max == 0);
}
