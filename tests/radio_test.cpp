// correlate and beamform: their properties, and the cases on which other correlators have failed.
#include <sys/mman.h>

#include "library/engine.h"
#include "tests/radio_properties.h"
#include "tests/support.h"

using namespace reference;

namespace {

bool tooLargeFor(Place place) {
    const bool emulated = place == Place::Device && detail::gpu::emulated();
    if (emulated) skip("too large for the emulator");
    return emulated;
}

/// c[0][1][0] of two inputs that never change.
template <class Out, class T>
Out steadySum(T first, T second, Index times, Place place) {
    const Tensor<T, 3> x(times, 1, 2);
    x.range(2, 0, 1).fill(first), x.range(2, 1, 2).fill(second);
    const Tensor<Out, 3> c({1, 2, 2}, place);
    correlate(on(place, x), c);
    return on(Place::Cpu, c)(0, 1, 0);
}

template <class T>
Tensor<T, 3> tensorOf(const Numbers& numbers, Place place) {
    const Tensor<T, 3> result(numbers.shape());
    std::transform(numbers.data(), numbers.data() + numbers.size(), result.data(), encoded<T>);
    return on(place, result);
}

Numbers numbersOf(const Tensor<Cf32, 3>& z) {
    const Tensor<Cf32, 3> values = on(Place::Cpu, z);
    const Numbers numbers(z.shape());
    std::copy_n(values.data(), values.size(), numbers.data());
    return numbers;
}

/// The kernels of the reading path, which the operations leave to older GPUs and tiny cases.
template <class T>
std::string tryPlainKernels(Place place) {
    using namespace detail;
    Random random(3);
    const Numbers samples = randomNumbers({19, 2, 7}, kFullScale<T>, random),
                  weights = randomNumbers({3, 2, 7}, 0, random);
    const Tensor<T, 3> x = tensorOf<T>(samples, place);
    const Tensor<Cf32, 3> w = tensorOf<Cf32>(weights, place), c({2, 7, 7}, place),
                          y({2, 3, 19}, place);
    if (place == Place::Device) {
        table(true).plain.correlate(complexView(x), resultsIn(c, {}), nullptr);
        table(true).plain.beamform(complexView(w), complexView(x), resultsIn(y, {}), nullptr);
    } else {
        plain::correlate(complexView(x), resultsIn(c, {}));
        plain::beamform(complexView(w), complexView(x), resultsIn(y, {}));
    }
    return checkCorrelation(samples, Numbers(c.shape()), numbersOf(c), {}, kFullScale<T> != 0,
                            true) +
           checkBeams(weights, samples, Numbers(y.shape()), numbersOf(y), {});
}

void checkExact(const RadioShape& shape, Random& random, Place place) {
    const Numbers x = randomNumbers({shape.times, shape.channels, shape.inputs}, 128, random);
    const Tensor<Cf32, 3> c({shape.channels, shape.inputs, shape.inputs}, place);
    correlate(tensorOf<Ci8>(x, place), c);
    CHECK(checkCorrelation(x, Numbers(c.shape()), numbersOf(c), {}, true, true) == "");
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

TEST_ON_BOTH_SIDES("correlate is right for every type, shape and layout, and exact for integers") {
    for (unsigned seed = 0; seed < tries(100, place); ++seed) {
        CAPTURE(seed);
        CHECK(tryCorrelate<Ci8>(seed, place) == "");
        CHECK(tryCorrelate<Ci4>(seed + 1010, place) == "");
        CHECK(tryCorrelate<Ci16>(seed + 2016, place) == "");
        CHECK(tryCorrelate<Cf32>(seed + 3020, place) == "");
    }
}

TEST_ON_BOTH_SIDES("beamform matches double precision for every type, shape and layout") {
    for (unsigned seed = 0; seed < tries(100, place); ++seed) {
        CAPTURE(seed);
        CHECK(tryBeamform<Ci8>(seed, place) == "");
        CHECK(tryBeamform<Ci4>(seed + 1010, place) == "");
        CHECK(tryBeamform<Ci16>(seed + 2016, place) == "");
        CHECK(tryBeamform<Cf32>(seed + 3020, place) == "");
    }
}

TEST_ON_BOTH_SIDES("correlate is exact over many stages, wherever each time starts in memory") {
    Random random(2);
    std::vector<RadioShape> shapes{{145, 361, 5}, {150, 91, 20}, {209, 1, 35}, {81, 1, 163}};
    if (!detail::gpu::emulated())
        shapes.insert(shapes.end(), {{600, 1, 272}, {600, 3, 48}, {150, 3401, 9}});
    for (const RadioShape shape : shapes) checkExact(shape, random, place);
}

TEST_ON_BOTH_SIDES("correlate is exact on either side of every group, panel and stage") {
    Random random(1);
    for (const RadioShape shape : std::vector<RadioShape>{{65, 8, 33},
                                                          {17, 24, 31},
                                                          {200, 1, 32},
                                                          {9, 12, 34},
                                                          {3, 7, 48},
                                                          {16, 1, 96},
                                                          {129, 1, 128},
                                                          {5, 4, 130},
                                                          {3, 1, 160},
                                                          {3, 1, 168},
                                                          {2, 1, 264},
                                                          {66, 3, 130},
                                                          {70, 95, 6},
                                                          {66, 1, 272},
                                                          {2, 700, 3},
                                                          {2, 300, 8}})
        checkExact(shape, random, place);
}

TEST_ON_BOTH_SIDES("nibbles in whole pieces are correlated exactly, into any output") {
    if (tooLargeFor(place)) return;
    Random random(9);
    for (const RadioShape shape :
         std::vector<RadioShape>{{129, 72, 2}, {70, 20, 20}, {130, 1, 112}, {66, 1, 144}})
        for (int layout = 0; layout < 5; ++layout)
            CHECK(tryCorrelate<Ci4>(shape, random, place) == "");
}

TEST_ON_BOTH_SIDES("the plain kernels are right for every type") {
    CHECK(tryPlainKernels<Ci4>(place) == "");
    CHECK(tryPlainKernels<Ci8>(place) == "");
    CHECK(tryPlainKernels<Ci16>(place) == "");
    CHECK(tryPlainKernels<Cf32>(place) == "");
}

TEST_CASE("a Ci4 has its real part in the high nibble, and both parts have a sign") {
    const Ci4 z = std::bit_cast<Ci4>(std::uint8_t{0x8f}),
              other = std::bit_cast<Ci4>(std::uint8_t{0x17});
    CHECK(std::pair(z.re(), z.im()) == std::pair(-8, -1));
    CHECK(std::pair(other.re(), other.im()) == std::pair(1, 7));
    CHECK(Ci4(-3, 5).bits == 0xd5);
}

TEST_ON_BOTH_SIDES("the most negative sample, which cannot be negated, is multiplied exactly") {
    // conj(-m + i)·(-m - m·i) = m² - m + (m² + m)·i
    CHECK(steadySum<Ci64>(Ci4(-8, -8), Ci4(-8, 1), 3, place) == Ci64{3 * 56L, 3 * 72L});
    CHECK(steadySum<Ci64>(Ci8{-128, -128}, Ci8{-128, 1}, 3, place) == Ci64{3 * 16256L, 3 * 16512L});
    CHECK(steadySum<Ci64>(Ci16{-32768, -32768}, Ci16{-32768, 1}, 3, place) ==
          Ci64{3 * ((1L << 30) - 32768), 3 * ((1L << 30) + 32768)});
}

TEST_ON_BOTH_SIDES("a long correlation at full scale does not overflow 32 bits") {
    constexpr Ci8 kLeast{-128, -128};
    CHECK(steadySum<Ci64>(kLeast, kLeast, (1 << 17) + 1, place) == Ci64{(1L << 32) + 32768, 0});
    if (tooLargeFor(place)) return;
    // So many channels that nothing but the limit makes a kernel cut the time into parts.
    for (const Index times : {65'472, 65'536, 140'000}) {
        const Tensor<Ci8, 3> x({times, place == Place::Device ? 264 : 1, 40}, place);
        const Tensor<Ci64, 3> c({x.shape(1), 40, 40}, place);
        x.fill(kLeast);
        correlate(x, c);
        CHECK(on(Place::Cpu, c)(x.shape(1) - 1, 39, 1) == Ci64{times * 32768, 0});
    }
}

TEST_ON_BOTH_SIDES("partial integrations add up exactly, and are rounded once") {
    const Tensor<Ci8, 3> x({1, 1, 1}, place);
    x.fill({1, 0});
    const Tensor<Ci64, 3> sums({1, 1, 1}, place);
    const Tensor<Cf32, 3> narrow({1, 1, 1}, place);
    const Tensor<Cf64, 3> wide({1, 1, 1}, place);
    sums.fill({1 << 24, 0});  // in a float, adding 1 to this changes nothing
    for (int call = 0; call < 6; ++call) correlate(x, sums, {.beta = 1});
    roundSums(sums, narrow), roundSums(sums, wide, {.alpha = 0.5});
    CHECK(on(Place::Cpu, narrow)(0, 0, 0) == Cf32((1 << 24) + 6));
    CHECK(on(Place::Cpu, wide)(0, 0, 0) == Cf64((1 << 23) + 3));

    // Just above a tie for a float. A double on the way would make it the tie, and round it down.
    sums.fill({(1L << 60) + (1L << 36) + 1, 0});
    roundSums(sums, narrow);
    CHECK(on(Place::Cpu, narrow)(0, 0, 0) == Cf32(0x1p60f + 0x1p37f));
}

TEST_ON_BOTH_SIDES("the error of floats does not build up in a long correlation of a steady tone") {
    if (tooLargeFor(place)) return;
    const Cf32 tone(0.1f, 0.3f);
    // A GPU gets a channel for each multiprocessor, so that it need not cut the time to be busy.
    const Index channels = place == Place::Device ? 132 : 1,
                inputs = place == Place::Device ? 96 : 10;
    const Tensor<Cf32, 3> one({60'000, 1, inputs}, place);
    const auto x =
        Tensor<Cf32, 3>::wrap(one.data(), {60'000, channels, inputs}, {inputs, 0, 1}, place);
    const Tensor<Cf64, 3> c({channels, inputs, inputs}, place);
    one.fill(tone);
    correlate(x, c);
    CHECK(std::abs(on(Place::Cpu, c)(0, 9, 2) / (60'000 * std::norm(Cf64(tone))) - 1.0) < 2e-5);
}

TEST_ON_BOTH_SIDES("an exact sum that overflows is an error, and stays one") {
    const Tensor<Ci8, 3> x({1, 1, 2}, place);
    x.fill({1, 1});
    const Tensor<Ci64, 3> sums({1, 2, 2}, place);
    const Tensor<Cf32, 3> c({1, 2, 2}, place);
    sums.fill({INT64_MAX - 2, 0});
    correlate(x, sums, {.beta = 1});
    CHECK(on(Place::Cpu, sums)(0, 1, 0) == Ci64{INT64_MAX, 0});
    CHECK_FAILS(correlate(x, sums, {.beta = 1}), "correlate: a sum has overflowed 64 bits");
    CHECK_FAILS(correlate(x, sums, {.beta = 1}), "overflowed");
    CHECK_FAILS(roundSums(sums, c), "roundSums: a sum has overflowed 64 bits");
    CHECK(on(Place::Cpu, c)(0, 1, 0) == Cf32(0));
    CHECK_FAILS(correlate(x, sums, {.alpha = 0.5}), "exact sums need alpha 1 and beta 0 or 1");
}

TEST_ON_BOTH_SIDES("more than 4,607 antennas, of two inputs each, are correlated") {
    if (tooLargeFor(place)) return;
    const Index inputs = place == Place::Device ? 9217 : 4609;  // the CPU's test must be quick
    Random random(2);
    const Tensor<Ci8, 3> x = random.samples(2, 1, inputs);
    const Tensor<Cf32, 3> c({1, inputs, inputs}, place);
    correlate(on(place, x), c);
    c.copyToCpu();
    Index wrong = 0;
    for (Index i = 0; i < inputs; ++i)
        for (Index j = i; j >= 0; j -= 61) {
            const auto term = [&](Index t) {
                return std::conj(decoded(x(t, 0, i))) * decoded(x(t, 0, j));
            };
            wrong += Cf64(c(0, i, j)) != term(0) + term(1);
        }
    CHECK(wrong == 0);
}

TEST_ON_BOTH_SIDES("more than 65,535 channels are correlated and beamformed") {
    if (tooLargeFor(place)) return;
    Random random(4);
    CHECK(tryCorrelate<Ci8>(RadioShape{3, 65'537, 2}, random, place) == "");
    CHECK(tryBeamform<Ci8>({3, 65'537, 2, 1}, random, place) == "");
    if (place == Place::Device)
        CHECK(tryCorrelate<Ci8>(RadioShape{1, 65'537, 34}, random, place) == "");
}

TEST_CASE("a block may take several channels in turn, and the last of them fewer inputs [GPU]") {
    if (!needGpu() || tooLargeFor(Place::Device)) return;
    Random random(5);
    for (const RadioShape& shape : {RadioShape{3, 530, 128}, {400, 140, 72}, {131, 271, 64}})
        checkExact(shape, random, Place::Device);
}

TEST_CASE("the channels of a last, nearly empty wave of blocks are correlated too [GPU]") {
    if (!needGpu() || tooLargeFor(Place::Device)) return;
    Random random(7);
    for (const Index channels : {1000, 2504}) {
        const Numbers x = randomNumbers({600, channels, 13}, 128, random);
        const Tensor<Cf32, 3> c({channels, 13, 13}, Place::Device);
        correlate(tensorOf<Ci8>(x, Place::Device), c);
        CHECK(checkCorrelation(x, Numbers(c.shape()), numbersOf(c), {}, true, true) == "");
    }
}

TEST_ON_BOTH_SIDES("samples beyond the first 2^31 are read") {
    if (tooLargeFor(place)) return;
    // The CPU reads only a view's few times, far apart in memory that is otherwise never touched.
    constexpr Index kInputs = 64, kTimes = (Index{1} << 25) + 3, kBytes = kTimes * kInputs * 2;
    void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    auto x = Tensor<Ci8, 3>::wrap(static_cast<Ci8*>(memory), {3, 1, kInputs},
                                  {(kTimes - 1) / 2 * kInputs, 0, 1});
    if (place == Place::Device && errorOf([&] {
                                      x = Tensor<Ci8, 3>({kTimes, 1, kInputs}, place);
                                  }).ends_with("memory"))
        return skip("this GPU has too little memory");
    const Index last = x.shape(0) - 1;
    x.slice(0).fill({1, 0}), x.slice(last).fill({2, 3});
    const Tensor<Cf32, 3> c({1, kInputs, kInputs}, place), w({1, 1, kInputs}, place),
        y({1, 1, x.shape(0)}, place);
    w.fill({0, 1});
    correlate(x, c), beamform(w, x, y);
    CHECK(on(Place::Cpu, c)(0, 63, 5) == Cf32(14));
    CHECK(on(Place::Cpu, y.range(2, last, last + 1))(0, 0, 0) == Cf32(-3 * kInputs, 2 * kInputs));
    munmap(memory, kBytes);
}

TEST_CASE("outputs beyond the first 2^31 are written [GPU]") {
    if (!needGpu() || tooLargeFor(Place::Device)) return;
    constexpr Index kSide = 46'400;
    Tensor<Cf32, 3> out;
    if (errorOf([&] {
            out = Tensor<Cf32, 3>({1, kSide, kSide}, Place::Device);
        }).ends_with("memory"))
        return skip("this GPU has too little memory");
    const Tensor<Ci8, 3> x({1, 1, kSide}, Place::Device);
    const Tensor<Cf32, 3> w({kSide, 1, 1}, Place::Device),
        corner = out.range(1, kSide - 1, kSide).range(2, kSide - 2, kSide - 1);
    x.fill({2, 3}), w.fill(5);
    correlate(x, out);
    CHECK(on(Place::Cpu, corner)(0, 0, 0) == Cf32(13));
    beamform(w, x.transpose(0, 2), out);
    CHECK(on(Place::Cpu, corner)(0, 0, 0) == Cf32(10, 15));
}

TEST_ON_BOTH_SIDES("there may be more than 16 beams, and more weights than shared memory holds") {
    Random random(5);
    for (const Index beams : {8, 9, 17, 40, 65})
        CHECK(tryBeamform<Ci8>({5, 2, 36, beams}, random, place) == "");
    if (tooLargeFor(place)) return;
    CHECK(tryBeamform<Ci8>({130, 2, 4099, 33}, random, place) == "");
    for (const Index beams : {100, 130})  // more tiles than blocks
        CHECK(tryBeamform<Ci8>({20, 140, 70, beams}, random, place) == "");
    CHECK(tryBeamform<Cf32>({140, 70, 37, 40}, random, place) == "");
}

TEST_ON_BOTH_SIDES("weights keep a float's precision whatever their size, and beside any other") {
    Random random(6);
    const Numbers x = randomNumbers({5, 1, 40}, 128, random),
                  w = randomNumbers({7, 1, 40}, 0, random);
    const float sizes[] = {0x1p-66f, 0x1p66f, 0x1p-120f, 0x1p110f, 1, 1, 0};
    for (Index beam = 0; beam < 7; ++beam)
        for (Index input = 0; input < 40; ++input) w(beam, 0, input) *= sizes[beam];
    x.range(2, 3, 4).zero();  // a dead input, with the huge weight that calibration gives one
    w(4, 0, 3) = 0x1p14, w(5, 0, 3) = 0x1p40;
    for (int layout = 0; layout < 4; ++layout)
        CHECK(tryBeamform<Cf32, Ci8>(w, x, random, place) == "");
}

TEST_ON_BOTH_SIDES("the tiny end of a window counts where the other inputs are silent") {
    Random random(8);
    for (const Index beams : {3, 70}) {
        const Numbers x = randomNumbers({9, 2, 40}, 128, random),
                      w = randomNumbers({beams, 2, 40}, 0, random);
        for (Index beam = 0; beam < beams; beam += 2) w(beam, 1, 0) *= 0x1p-56;
        x.range(0, 7, 8).range(2, 1, 40).zero(), x.slice(2).zero();
        for (int layout = 0; layout < 4; ++layout)
            CHECK(tryBeamform<Cf32, Ci8>(w, x, random, place) == "");
    }
}

TEST_ON_BOTH_SIDES("float samples near the bottom of their range keep their precision in beams") {
    const Tensor<Cf32, 3> w(2, 1, 3), x(1, 1, 3), y(1, 2, 1);
    w.fill(1e30f), x.fill(1.2345678e-37f);
    beamform(on(place, w), on(place, x), y);
    CHECK(on(Place::Cpu, y)(0, 1, 0).real() / 3.7037034e-7 == doctest::Approx(1).epsilon(2e-7));
    beamform(on(place, w), on(place, x), y, {.beta = 1});
    CHECK(on(Place::Cpu, y)(0, 1, 0).real() / 7.4074068e-7 == doctest::Approx(1).epsilon(2e-7));
}

TEST_ON_BOTH_SIDES("a NaN spoils its own beam, or its own input's sums, and no others") {
    const Tensor<Cf32, 3> w(2, 1, 3), y(1, 2, 1), c({1, 3, 3}, place);
    const Tensor<Ci8, 3> x({1, 1, 3}, place);
    x.fill({1, 0}), w.fill(2);
    w(1, 0, 1) = kNan;
    beamform(on(place, w), x, y);
    correlate(on(place, w), c);
    y.copyToCpu(), c.copyToCpu();
    CHECK(y(0, 0, 0) == Cf32(6));
    CHECK(std::isnan(y(0, 1, 0).real()));
    CHECK(c(0, 2, 0) == Cf32(8));
    CHECK(std::isnan(c(0, 2, 1).real()));
}

TEST_CASE("radio operands that do not fit are refused") {
    const Tensor<Ci8, 3> x(10, 2, 3);
    CHECK_FAILS(correlate(x, Tensor<Cf32, 3>(3, 2, 2)), "c is (3, 2, 2), but must be (2, 3, 3)");
    CHECK_FAILS(beamform(Tensor<Cf32, 3>(4, 3, 2), x, Tensor<Cf32, 3>(2, 4, 10)),
                "must be (4, 2, 3)");
    CHECK_FAILS(beamform(Tensor<Cf32, 3>(4, 2, 3), x, Tensor<Cf32, 3>(4, 2, 10)),
                "must be (2, 4, 10)");
    CHECK_FAILS(roundSums(Tensor<Ci64, 3>(2, 3, 3), Tensor<Cf32, 3>(2, 3, 4)), "must be (2, 3, 3)");
    Ci16 one{};
    CHECK_FAILS(correlate(Tensor<Ci16, 3>::wrap(&one, {Index{1} << 32, 1, 1}, {0, 0, 0}),
                          Tensor<Cf64, 3>(1, 1, 1)),
                "could overflow 64 bits");
}
