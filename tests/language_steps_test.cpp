// A transformer's operations, tuned and plain, against sums in double precision.
#include "library/language.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

constexpr WeightType kTypes[]{WeightType::Float32, WeightType::Float16, WeightType::BFloat16,
                              WeightType::Int8};

Tensorf<2> noise(Index rows, Index columns, float size = 1) {
    static std::mt19937 random(1);
    std::uniform_real_distribution<float> draw(-size, size);
    const Tensorf<2> values(rows, columns);
    std::generate_n(values.data(), values.size(), [&] { return draw(random); });
    return values;
}

Tensor<Index, 1> counting(Index first, Index count, Place place) {
    const Tensor<Index, 1> numbers(count);
    std::iota(numbers.data(), numbers.data() + count, first);
    return on(place, numbers);
}

/// Runs the body with the tuned kernels, and again without them.
void withBothKernels(Place place, const std::function<void()>& body) {
    using namespace detail::language;
    body();
    INFO("with the plain kernels");
    const UsingKernel none(place == Place::Device ? gpuSteps : cpuSteps, nullptr);
    body();
}

/// A NaN counts as infinitely far.
double distance(const Tensorf<2>& found, const std::function<double(Index, Index)>& expected) {
    const Tensorf<2> values = on(Place::Cpu, found);
    double farthest = 0;
    for (Index row = 0; row < values.shape(0); ++row)
        for (Index i = 0; i < values.shape(1); ++i)
            if (const double gap = std::abs(values(row, i) - expected(row, i)); !(gap <= farthest))
                farthest = std::isnan(gap) ? INFINITY : gap;
    return farthest;
}

/// The weights as they were rounded.
Tensorf<2> valuesOf(const WeightMatrix& w, Place place = Place::Cpu) {
    const Tensorf<2> rows({w.outputs(), w.inputs()}, place);
    gather(w, counting(0, w.outputs(), place), rows);
    return on(Place::Cpu, rows);
}

bool isEmulated(Place place) { return place == Place::Device && detail::gpu::emulated(); }

}  // namespace

TEST_ON_BOTH_SIDES("each weight type rounds by at most half its step") {
    const Tensorf<2> values = noise(5, 70);
    const double steps[]{0, 0x1p-11, 0x1p-8, 1.01 / 127};
    for (const WeightType type : kTypes) {
        const double gap =
            distance(valuesOf(WeightMatrix(values, {type, place}), place), std::cref(values));
        CHECK(gap <= steps[int(type)] / 2);
        CHECK(gap >= steps[int(type)] / 4);
    }
}

TEST_CASE("int8 keeps the columns of the eight largest inputs exact") {
    const Tensorf<2> values = noise(3, 40);
    const Tensorf<1> sizes(40);
    for (Index i = 0; i < 40; i += 5) sizes[i] = i % 2 == 0 ? 100 : -100;
    const Tensorf<2> kept = valuesOf(WeightMatrix(values, {WeightType::Int8, Place::Cpu, sizes}));
    for (Index i = 0; i < 40; ++i) CHECK((kept(2, i) == values(2, i)) == (i % 5 == 0));
}

TEST_ON_BOTH_SIDES("a huge input of an exact column costs its neighbours no precision") {
    const Tensorf<2> values(1, 32), x(1, 32), y({1, 1}, place);
    const Tensorf<1> sizes(32);
    sizes.range(0, 0, 8).fill(1);
    values(0, 0) = 0x1p-20f, values(0, 31) = 127, x(0, 0) = 0x1p20f, x(0, 31) = 0.5f;
    const WeightMatrix w(values, {WeightType::Int8, place, sizes});
    linear(on(place, x), w, {}, y);
    CHECK(on(Place::Cpu, y)(0, 0) == doctest::Approx(64.5).epsilon(1e-6));
    x(0, 20) = kNan;
    linear(on(place, x), w, {}, y);
    CHECK(std::isnan(on(Place::Cpu, y)(0, 0)));
}

TEST_CASE("a weight that its type cannot hold is refused") {
    const Tensorf<2> values(2, 3);
    values(1, 2) = 7e4;
    CHECK_FAILS(WeightMatrix(values, {WeightType::Float16}), "70000 is too large for 16 bits");
    CHECK(valuesOf(WeightMatrix(values, {WeightType::Int8}))(0, 0) == 0);
    values(1, 2) = kNan;
    for (const WeightType type : kTypes) CHECK_FAILS(WeightMatrix(values, {type}), "not finite");
}

TEST_ON_BOTH_SIDES("linear gives the product with the rounded weights, in any layout") {
    std::vector<std::array<Index, 3>> shapes{{1, 9, 64}, {1, 3, 21}, {3, 5, 40}, {9, 4, 33}};
    if (!isEmulated(place))
        shapes.insert(shapes.end(), {{1, 1100, 96}, {1, 6, 13'008}, {2, 70, 768}, {37, 270, 128}});
    Random random(1);
    for (const auto& [rows, outputs, inputs] : shapes)
        for (const WeightType type : kTypes) {
            const Tensorf<2> x = noise(rows, inputs), before = noise(rows, outputs);
            INFO(x.shape(0), " x ", before.shape(1), " x ", x.shape(1), ", type ", int(type));
            const Tensorf<1> bias = noise(1, outputs).slice(0);
            const WeightMatrix w(noise(outputs, inputs, 1 / std::sqrt(float(inputs))),
                                 {type, place, noise(1, inputs).slice(0)});
            const Tensorf<2> weights = valuesOf(w, place);
            for (const bool full : {false, true}) {
                const auto expected = [&](Index row, Index output) {
                    double sum = full ? bias[output] + double(before(row, output)) : 0;
                    const float *a = &x(row, 0), *b = &weights(output, 0);
                    for (Index i = 0; i < x.shape(1); ++i) sum += double(a[i]) * b[i];
                    return full ? sum / (1 + std::exp(-sum)) : sum;
                };
                withBothKernels(place, [&] {
                    const Guarded in(x, full ? Layout(random.below(5)) : Layout::Rows, place);
                    const Guarded y(full ? before : poisoned(x.shape(0), w.outputs()), random,
                                    place);
                    linear(in.view, w, full ? on(place, bias) : Tensorf<1>(), y.view,
                           {full ? Activation::Silu : Activation::None, full});
                    // Beside int8, the CPU rounds a few rows' inputs to 16 bits.
                    CHECK(distance(y.view, expected) <
                          (w.type() == WeightType::Int8 ? 3e-5 : 1e-5));
                    CHECK(y.guardsIntact());
                });
            }
        }
}

TEST_ON_BOTH_SIDES("linear applies its activation without a bias too") {
    const Tensorf<2> ones(4, 4), y({9, 4}, place);
    ones.fill(1);
    const Tensorf<2> x = noise(9, 4);
    linear(on(place, x), WeightMatrix(ones, {.place = place}), {}, y, {Activation::Relu});
    CHECK(distance(y, [&](Index row, Index) {
              return std::max(std::reduce(&x(row, 0), &x(row, 0) + 4, 0.0), 0.0);
          }) < 1e-6);
}

TEST_ON_BOTH_SIDES("inputs beyond the range of 16 bits are no harm to weights in 16 bits") {
    const WeightMatrix w(noise(2, 32), {WeightType::Float16, place});
    const Tensorf<2> weights = valuesOf(w, place), x(9, 32), y({9, 2}, place);
    x(0, 3) = 1e30f, x(1, 3) = 1e-20f;
    linear(on(place, x), w, {}, y);
    y.copyToCpu();
    CHECK(y(0, 1) / 1e30 == doctest::Approx(weights(1, 3)).epsilon(1e-6));
    CHECK(y(1, 1) / 1e-20 == doctest::Approx(weights(1, 3)).epsilon(1e-6));
    CHECK(y(2, 1) == 0);
}

TEST_ON_BOTH_SIDES("the norms, add and multiply follow their formulas") {
    for (const Index width : {1, 7, 130, isEmulated(place) ? 33 : 4100})
        withBothKernels(place, [&] {
            const Tensorf<2> x = noise(2, width), other = noise(2, width);
            const Tensorf<1> gain = other.slice(0), bias = other.slice(1);
            const auto normed = [&](bool centres) {
                std::vector<double> mean(2), squares(2);
                for (Index row = 0; row < 2; ++row) {
                    for (Index i = 0; i < width && centres; ++i)
                        mean[row] += x(row, i) / double(width);
                    for (Index i = 0; i < width; ++i)
                        squares[row] += std::pow(x(row, i) - mean[row], 2);
                }
                return [&, mean, squares, centres](Index row, Index i) {
                    const double deviation = std::sqrt(squares[row] / double(width) + 0.25);
                    return (x(row, i) - mean[row]) / deviation * gain[i] + (centres ? bias[i] : 0);
                };
            };
            const Guarded y(x, Layout::PaddedRows, place);
            layerNorm(y.view, on(place, gain), on(place, bias), 0.25, y.view);
            CHECK(distance(y.view, normed(true)) < 1e-5);
            rmsNorm(on(place, x), on(place, gain), 0.25, y.view);
            CHECK(distance(y.view, normed(false)) < 1e-5);
            add(on(place, x), on(place, other), y.view);
            CHECK(distance(y.view, [&](Index r, Index i) { return x(r, i) + other(r, i); }) == 0);
            multiply(on(place, x), on(place, other), y.view);
            CHECK(distance(y.view, [&](Index r, Index i) { return x(r, i) * other(r, i); }) == 0);
            CHECK(y.guardsIntact());
        });
}

TEST_ON_BOTH_SIDES("rotate multiplies each head's pairs by a complex number") {
    const Tensorf<2> x = noise(3, 12), turned = on(place, x);
    rotate(turned, counting(5, 3, place), 6, 100);
    CHECK(distance(turned, [&](Index row, Index i) {
              const Index pair = i % 3, first = i / 6 * 6 + pair;
              const auto point =
                  std::complex<double>(x(row, first), x(row, first + 3)) *
                  std::polar(1.0, double(5 + row) * std::pow(100, double(-pair) / 3));
              return i == first ? point.real() : point.imag();
          }) < 1e-5);
}

TEST_ON_BOTH_SIDES("attention is the same however a text is cut into calls") {
    struct Case {
        Index heads, keyHeads, size;
        std::vector<Index> cuts;
    };
    std::vector<Case> cases{{4, 2, 8, {5, 1, 2}}, {1, 1, 3, {1, 2}}, {1, 1, 68, {2, 1}}};
    if (!isEmulated(place))
        cases.insert(cases.end(),
                     {{2, 1, 64, {1, 70, 1, 200, 1}}, {1, 1, 136, {9, 1}}, {14, 7, 16, {3, 1}}});
    for (const Case& one : cases) {
        const Index size = one.size, tokens = std::reduce(one.cuts.begin(), one.cuts.end());
        const Tensorf<2> q = noise(tokens, one.heads * size, 4),
                         k = noise(tokens, one.keyHeads * size), v = noise(tokens, k.shape(1));
        const Tensorf<2> expected(q.shape());
        for (Index row = 0; row < tokens; ++row)
            for (Index head = 0; head < one.heads; ++head) {
                const Index shared = head / (one.heads / one.keyHeads) * size;
                std::vector<double> sums(size);
                double total = 0;
                for (Index time = 0; time <= row; ++time) {
                    const float *query = &q(row, head * size), *value = &v(time, shared);
                    const double weight =
                        std::exp(std::inner_product(query, query + size, &k(time, shared), 0.0) /
                                 std::sqrt(size));
                    for (Index i = 0; i < size; ++i) sums[i] += weight * value[i];
                    total += weight;
                }
                for (Index i = 0; i < size; ++i)
                    expected(row, head * size + i) = float(sums[i] / total);
            }
        withBothKernels(place, [&] {
            const auto stale = [&] {
                return on(place, poisoned(one.keyHeads, tokens * size))
                    .reshape(one.keyHeads, tokens, size);
            };
            const KeyValueCache cache{stale(), stale()};
            const Tensorf<2> y = on(place, poisoned(tokens, q.shape(1)));
            Index done = 0;
            for (const Index rows : one.cuts) {
                const auto cut = [&](const Tensorf<2>& all) {
                    return all.range(0, done, done + rows);
                };
                attend(on(place, cut(q)), on(place, cut(k)), on(place, cut(v)),
                       counting(done, rows, place), cache, cut(y));
                done += rows;
            }
            INFO("heads of ", size);
            CHECK(distance(y, std::cref(expected)) < 1e-5);
        });
    }
}

TEST_ON_BOTH_SIDES("an id or a position out of range is an error, or on the GPU a NaN") {
    const WeightMatrix table(noise(3, 4), {.place = place});
    const Tensorf<2> x = on(place, noise(1, 4)), y({1, 4}, place), z({1, 4}, place);
    const KeyValueCache cache{Tensorf<3>({1, 3, 4}, place), Tensorf<3>({1, 3, 4}, place)};
    const Tensor<Index, 1> three = counting(3, 1, place);
    if (place == Place::Cpu) {
        CHECK_FAILS(gather(table, three, y), "ids[0] is 3, but the table has 3 rows");
        CHECK_FAILS(attend(x, x, x, three, cache, z), "within the cache's 3");
        return;
    }
    gather(table, three, y), attend(x, x, x, three, cache, z);
    CHECK(std::isnan(on(Place::Cpu, y)(0, 3)));
    CHECK(std::isnan(on(Place::Cpu, z)(0, 3)));
}

TEST_CASE("a transformer's operations name the operand that does not fit") {
    const WeightMatrix w(noise(3, 4));
    const Tensorf<2> x(2, 4), y(2, 3);
    const KeyValueCache cache{Tensorf<3>(1, 5, 3), Tensorf<3>(1, 5, 3)};
    CHECK_FAILS(linear(y, w, {}, y), "x is (2, 3), but w takes 4 inputs");
    CHECK_FAILS(linear(x, w, Tensorf<1>(4), y), "bias");
    CHECK_FAILS(linear(x, w, {}, x.range(1, 0, 3)), "overlap");
    CHECK_FAILS(add(x, y, x), "add: b");
    CHECK_FAILS(rmsNorm(x, Tensorf<1>(3), 1, x), "gain");
    CHECK_FAILS(rotate(y, counting(0, 2, Place::Cpu), 3, 10), "even size");
    CHECK_FAILS(attend(x, y, y, counting(0, 2, Place::Cpu), cache, x), "cannot share");
}
