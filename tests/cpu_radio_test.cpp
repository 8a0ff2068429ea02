// The CPU's tuned correlator and beamformer, at the seams of their runs, patches, pieces and jobs.
#include <numeric>

#include "fast/threads.h"
#include "library/engine.h"
#include "tests/radio_properties.h"
#include "tests/support.h"

using namespace reference;

namespace {

/// The property for every type of sample.
std::string problemsOf(const RadioShape& shape, unsigned seed) {
    Random random(seed);
    const auto one = [&]<class T>(T) {
        return shape.beams == 0 ? tryCorrelate<T>(shape, random, Place::Cpu)
                                : tryBeamform<T>(shape, random, Place::Cpu);
    };
    std::string problems = one(Ci4{});
    problems += one(Ci8{});
    problems += one(Ci16{});
    return problems + one(Cf32{});
}

template <class T>
Tensor<T, 3> as(const Numbers& numbers) {
    const Tensor<T, 3> result(numbers.shape());
    std::transform(numbers.data(), numbers.data() + numbers.size(), result.data(), encoded<T>);
    return result;
}

/// The same sample everywhere, in no memory.
template <class T>
Tensor<T, 3> repeated(const T& sample, Index times, Index channels, Index inputs) {
    return Tensor<T, 3>::wrap(&sample, {times, channels, inputs}, {0, 0, 0});
}

/// ‖found - exact‖ / ‖exact‖ of the beams of one channel, in roundings of a float.
double beamError(const Numbers& w, const Numbers& x) {
    const auto [times, channels, inputs] = x.shape();
    const Tensor<Cf32, 3> y(channels, w.shape(0), times);
    beamform(as<Cf32>(w), as<Ci8>(x), y);
    double wrong = 0, total = 0;
    for (Index beam = 0; beam < w.shape(0); ++beam)
        for (Index time = 0; time < times; ++time) {
            const Cf64 *weights = &w(beam, 0, 0), *samples = &x(time, 0, 0);
            const Cf64 exact = std::inner_product(weights, weights + inputs, samples, Cf64{});
            wrong += std::norm(Cf64(y(0, beam, time)) - exact), total += std::norm(exact);
        }
    return std::sqrt(wrong / total) / kRounding;
}

}  // namespace

TEST_CASE("the CPU's correlator is right across runs, patches, groups of channels and spans") {
    for (const RadioShape& shape : {RadioShape{7, 2, 5},
                                    {8, 2, 5},
                                    {1024, 1, 7},
                                    {2049, 2, 13},
                                    {33, 2, 129},
                                    {9, 1, 259},
                                    {577, 2, 40},
                                    {70, 45, 3},
                                    {40, 67, 1},
                                    {49'153, 1, 2},
                                    {32'801, 3, 1}})
        for (unsigned seed = 0; seed < 3; ++seed) CHECK(problemsOf(shape, seed) == "");
}

TEST_CASE("the CPU's beamformer is right across pieces, tiles, groups of channels and jobs") {
    for (const RadioShape& shape : {RadioShape{33, 2, 97, 7},
                                    {64, 1, 193, 49},
                                    {2061, 1, 64, 16},
                                    {2081, 2, 3, 5},
                                    {4129, 1, 2, 1},
                                    {35, 35, 3, 2},
                                    {2051, 1, 23, 1},
                                    {9, 3, 1027, 2},
                                    {6, 33, 65, 1},
                                    {3, 2, 70, 50}})
        for (unsigned seed = 0; seed < 3; ++seed) CHECK(problemsOf(shape, seed) == "");
}

TEST_CASE("a long correlation of the most negative samples is exact on the CPU") {
    constexpr Index kTimes = 200'003;
    const auto check = [&](const auto& sample, Index power) {
        const Tensor<Ci64, 3> c(1, 3, 3);
        correlate(repeated(sample, kTimes, 1, 3), c);
        CHECK(c(0, 2, 1) == Ci64{power * kTimes, 0});
    };
    check(Ci4{-8, -8}, 128);
    check(Ci8{-128, -128}, 32768);
    check(Ci16{-32768, -32768}, Index{1} << 31);
}

TEST_CASE("products of bytes are exact at both extremes, over more times than 32 bits add up") {
    constexpr Index kTimes = 70'001, kChannels = 33,
                    kInputs = 24;  // too many to cut time into spans
    const Tensor<Ci8, 1> row(kInputs);
    for (Index i = 0; i < kInputs; ++i)
        row(i) = {std::int8_t(i % 2 == 0 ? -128 : 127), std::int8_t(11 * i - 128)};
    const Tensor<Ci64, 3> c(kChannels, kInputs, kInputs);
    correlate(Tensor<Ci8, 3>::wrap(row.data(), {kTimes, kChannels, kInputs}, {0, 0, 1}), c);
    Index wrong = 0;
    for (Index i = 0; i < kInputs; ++i)
        for (Index j = 0; j <= i; ++j) {
            const Ci8 a = row(i), b = row(j);
            wrong += c(kChannels - 1, i, j) != Ci64{kTimes * (a.re * b.re + a.im * b.im),
                                                    kTimes * (a.re * b.im - a.im * b.re)};
        }
    CHECK(wrong == 0);
}

TEST_CASE("rounding errors do not build up in the CPU's long sums") {
    const Tensor<Cf64, 3> c(1, 1, 1);
    const Cf32 sample(0.1f, 0.3f);
    correlate(repeated(sample, 1 << 22, 1, 1), c);
    CHECK(std::abs(c(0, 0, 0) / (std::norm(Cf64(sample)) * (1 << 22)) - 1.0) < 32 * kRounding);

    // One sum after another of so many inputs would be off by tens of roundings.
    Random random(1);
    const Numbers x = randomNumbers({20, 1, 20'000}, 128, random);
    for (const Index beams : {1, 5})
        CHECK(beamError(randomNumbers({beams, 1, 20'000}, 0, random), x) < 10);
}

TEST_CASE("the CPU's beams are as accurate with tiny, huge and mixed weights") {
    Random random(2);
    const Numbers x = randomNumbers({40, 1, 200}, 128, random);
    for (const Index beams : {1, 7})
        for (const auto& [least, most] : {std::pair{-66, -66}, {66, 66}, {-66, 66}}) {
            const Numbers w = randomNumbers({beams, 1, 200}, 0, random);
            for (Cf64& weight : std::span(w.data(), w.size()))
                weight *= std::ldexp(1.0, least + int(random.below(most - least + 1)));
            CHECK(beamError(w, x) < 8);
        }
}

TEST_CASE("a NaN reaches the CPU's outputs that depend on it, and no others") {
    Random random(3);
    const Tensor<Cf32, 3> x = as<Cf32>(randomNumbers({41, 2, 31}, 0, random));
    x(40, 1, 0) = {0, kNan};  // next to channel 0's odd input
    const auto isNan = [](Cf32 z) { return std::isnan(z.real()) && std::isnan(z.imag()); };
    const Tensor<Cf32, 3> c(2, 31, 31);
    correlate(x, c);
    CHECK(std::count_if(c.data(), c.data() + c.size(), isNan) == 31);
    CHECK(isNan(c(1, 30, 0)));
    for (const Index beams : {1, 7}) {
        const Tensor<Cf32, 3> y(2, beams, 41);
        beamform(as<Cf32>(randomNumbers({beams, 2, 31}, 0, random)), x, y);
        CHECK(std::count_if(y.data(), y.data() + y.size(), isNan) == beams);
        CHECK(isNan(y(1, beams - 1, 40)));
    }
}

TEST_CASE("the CPU's radio kernels give the same bits on any number of threads") {
    const int before = detail::threadCount();
    Random random(4);
    for (const auto& [times, channels, inputs, beams] :
         {RadioShape{70'000, 1, 2, 1}, {100, 3, 140, 50}, {4200, 1, 32, 1}}) {
        const auto x = as<Cf32>(randomNumbers({times, channels, inputs}, 0, random));
        const auto w = as<Cf32>(randomNumbers({beams, channels, inputs}, 0, random));
        const Tensor<Cf64, 3> c(channels, inputs, inputs), c3(c.shape());
        const Tensor<Cf32, 3> y(channels, beams, times), y3(y.shape());
        detail::setThreadCount(1);
        correlate(x, c), beamform(w, x, y);
        detail::setThreadCount(3);
        correlate(x, c3), beamform(w, x, y3);
        CHECK(std::equal(c.data(), c.data() + c.size(), c3.data()));
        CHECK(std::equal(y.data(), y.data() + y.size(), y3.data()));
    }
    detail::setThreadCount(before);
}
