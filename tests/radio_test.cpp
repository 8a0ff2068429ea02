#include "models/mlp.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

using Cf64 = std::complex<double>;

Cf64 valueOf(Ci8 sample) { return {double(sample.re), double(sample.im)}; }

/// Over the whole range, -128 included.
Tensor<Ci8, 3> randomSamples(Index times, Index channels, Index inputs, Random& random) {
    const Tensor<Ci8, 3> x(times, channels, inputs);
    for (Ci8& sample : std::span(x.data(), x.size()))
        sample = {std::int8_t(random.below(256) - 128), std::int8_t(random.below(256) - 128)};
    return x;
}

Tensor<Cf32, 3> randomComplex(Index first, Index second, Index third, Random& random) {
    const Tensor<Cf32, 3> z(first, second, third);
    for (Cf32& value : std::span(z.data(), z.size())) value = {random.value(), random.value()};
    return z;
}

/// The same values in a view whose axes lie the other way round, at an offset.
template <class T>
Tensor<T, 3> scrambled(const Tensor<T, 3>& values, Place place) {
    const auto [first, second, third] = values.shape();
    const Tensor<T, 3> view =
        Tensor<T, 3>({third, second, first + 1}, place).range(2, 1, first + 1).transpose(0, 2);
    view.copyFrom(values);
    return view;
}

}  // namespace

TEST_ON_BOTH_SIDES("correlate conjugates the first input and leaves the upper triangle alone") {
    const Tensor<Ci8, 3> x(1, 1, 2);
    x(0, 0, 0) = {1, 2};
    x(0, 0, 1) = {3, -128};
    const Tensor<Cf32, 3> c(1, 2, 2);
    c(0, 0, 1) = 9;
    c(0, 1, 0) = kNan;
    if (place == Place::Device) c.copyToDevice();
    correlate(on(place, x), c);
    c.copyToCpu();
    CHECK(c(0, 0, 0) == Cf32(5, 0));
    CHECK(c(0, 1, 0) == Cf32(3 - 256, 6 + 128));
    CHECK(c(0, 0, 1) == Cf32(9, 0));
}

TEST_ON_BOTH_SIDES("correlate is exact on any shape and strides, and rounds once") {
    for (unsigned seed = 0; seed < 30; ++seed) {
        CAPTURE(seed);
        Random random(seed);
        const Index times = seed == 0 ? 0 : random.size(), channels = 1 + random.below(3),
                    inputs = 1 + random.below(37);
        const double alpha = seed % 2 == 0 ? 1 : 0.25, beta = seed % 3 == 0 ? 0 : 2;
        const Tensor<Ci8, 3> x = randomSamples(times, channels, inputs, random);
        const Tensor<Cf32, 3> before = randomComplex(channels, inputs, inputs, random),
                              c = scrambled(before, place);
        correlate(scrambled(x, place), c, {.alpha = alpha, .beta = beta});
        c.copyToCpu();
        Index wrong = 0;
        for (Index f = 0; f < channels; ++f)
            for (Index i = 0; i < inputs; ++i)
                for (Index j = 0; j < inputs; ++j) {
                    Cf64 sum = 0;
                    for (Index t = 0; t < times; ++t)
                        sum += std::conj(valueOf(x(t, f, i))) * valueOf(x(t, f, j));
                    const Cf32 old = before(f, i, j);
                    wrong += c(f, i, j) != (i < j ? old : Cf32(alpha * sum + beta * Cf64(old)));
                }
        CHECK(wrong == 0);
    }
}

TEST_ON_BOTH_SIDES("a long correlation at full scale does not overflow 32 bits") {
    const Tensor<Ci8, 3> x(1 << 17, 1, 1);
    std::fill_n(x.data(), x.size(), Ci8{-128, -128});
    const Tensor<Cf32, 3> c({1, 1, 1}, place);
    correlate(on(place, x), c);
    CHECK(on(Place::Cpu, c)(0, 0, 0) == Cf32(0x1p32f, 0));
}

TEST_ON_BOTH_SIDES("beamform matches double precision on any shape and strides") {
    for (unsigned seed = 0; seed < 30; ++seed) {
        CAPTURE(seed);
        Random random(seed);
        const Index times = 1 + random.below(37), channels = 1 + random.below(3),
                    inputs = random.size(), beams = 1 + random.below(19);
        const double alpha = seed % 2 == 0 ? 1 : 0.25, beta = seed % 3 == 0 ? 0 : 2;
        const Tensor<Ci8, 3> x = randomSamples(times, channels, inputs, random);
        const Tensor<Cf32, 3> w = randomComplex(beams, channels, inputs, random);
        const Tensor<Cf32, 3> before = randomComplex(channels, beams, times, random);
        if (beta == 0) std::fill_n(before.data(), before.size(), kNan);
        const Tensor<Cf32, 3> y = scrambled(before, place);
        beamform(scrambled(w, place), scrambled(x, place), y, {.alpha = alpha, .beta = beta});
        y.copyToCpu();
        Index wrong = 0;
        for (Index f = 0; f < channels; ++f)
            for (Index b = 0; b < beams; ++b)
                for (Index t = 0; t < times; ++t) {
                    Cf64 sum = beta == 0 ? 0 : beta * Cf64(before(f, b, t));
                    double magnitude = std::abs(sum);
                    for (Index n = 0; n < inputs; ++n) {
                        const Cf64 term = alpha * Cf64(w(b, f, n)) * valueOf(x(t, f, n));
                        sum += term;
                        magnitude += std::abs(term);
                    }
                    wrong +=
                        !(std::abs(Cf64(y(f, b, t)) - sum) <= sumTolerance(inputs) * magnitude);
                }
        CHECK(wrong == 0);
    }
}

TEST_CASE("radio operands that do not fit are refused") {
    const Tensor<Ci8, 3> x(10, 2, 3);
    CHECK_FAILS(correlate(x, Tensor<Cf32, 3>(3, 2, 2)), "c is (3, 2, 2), but must be (2, 3, 3)");
    CHECK_FAILS(beamform(Tensor<Cf32, 3>(4, 3, 2), x, Tensor<Cf32, 3>(2, 4, 10)),
                "must be (4, 2, 3)");
    CHECK_FAILS(beamform(Tensor<Cf32, 3>(4, 2, 3), x, Tensor<Cf32, 3>(4, 2, 10)),
                "must be (2, 4, 10)");
}
