#include <numeric>

#include "fast/gpu.h"
#include "ops.h"
#include "tests/support.h"

namespace {

/// 0, 1, 2, ... in row-major order.
template <int N>
Tensorf<N> counting(const typename Tensorf<N>::Shape& shape, Place place = Place::Cpu) {
    const Tensorf<N> onCpu(shape), result(shape, place);
    std::iota(onCpu.data(), onCpu.data() + onCpu.size(), 0.0f);
    result.copyFrom(onCpu);
    return result;
}

using Values = std::vector<float>;

template <int N>
Values valuesOf(const Tensorf<N>& tensor) {
    const Tensorf<N> onCpu(tensor.shape());
    onCpu.copyFrom(tensor);
    return {onCpu.data(), onCpu.data() + onCpu.size()};
}

template <class T>
std::string shown(const T& tensor) {
    std::ostringstream out;
    tensor.show(out);
    return out.str();
}

// What must not compile, each beside its twin that must.
template <class T, class... I>
constexpr bool kTakesIndices = requires(T t, I... i) {
    t(i...);
};
template <class T>
constexpr bool kTakesBrackets = requires(T t) {
    t[0];
};
static_assert(kTakesIndices<Tensorf<2>, int, std::size_t>);
static_assert(!kTakesIndices<Tensorf<2>, int> && !kTakesIndices<Tensorf<2>, int, int, int>);
static_assert(!kTakesIndices<Tensorf<2>, int, double>);
static_assert(kTakesBrackets<Tensorf<1>> && !kTakesBrackets<Tensorf<2>>);
static_assert(std::is_constructible_v<Tensorf<2>, int, int> &&
              !std::is_constructible_v<Tensorf<2>, int>);
static_assert(std::is_assignable_v<Tensorf<1>&, Tensorf<1>> &&
              !std::is_assignable_v<Tensorf<1>, Tensorf<1>>);

}  // namespace

TEST_CASE("a new tensor is row-major and aligned to 64 bytes") {
    const Tensorf<5> x(2, 3, 1, 4, 5);
    CHECK(x.size() == 120);
    CHECK(Tensorf<2>({3, 4}).size() == 12);
    CHECK(x.strides() == Tensorf<5>::Shape{60, 20, 20, 5, 1});
    CHECK(&x(1, 2, 0, 3, 4) == x.data() + 119);
    for (const Place place : {Place::Cpu, Place::Pinned})
        for (Index size = 1; size < 20; ++size)
            CHECK(reinterpret_cast<std::uintptr_t>(Tensor<char, 1>({size}, place).data()) % 64 ==
                  0);
}

TEST_ON_BOTH_SIDES("a new tensor is zero, even in memory that was just used") {
    counting<1>({100}, place);
    CHECK(valuesOf(Tensorf<1>({100}, place)) == Values(100, 0));
}

TEST_ON_BOTH_SIDES("copies and assignments share one storage and free it once") {
    Tensorf<1> first = counting<1>({3}, place), third;
    {
        const Tensorf<1> second = first;
        third = second;
        const Tensorf<1>& itself = third;
        third = itself;
        second.range(0, 2, 3).zero();
    }
    CHECK(third.data() == first.data());
    first = Tensorf<1>();
    CHECK(valuesOf(third) == Values{0, 1, 0});
}

TEST_ON_BOTH_SIDES("a slice outlives the tensor it came from") {
    const Tensorf<1> row = counting<2>({3, 2}, place).slice(2);
    const Tensorf<2> newcomer({3, 2}, place);  // would get the same memory, had it been freed
    CHECK(valuesOf(row) == Values{4, 5});
}

TEST_CASE("an index that is negative or too large is refused") {
    const Tensorf<2> x(3, 4);
    CHECK_FAILS(x(-1, 0), "x(-1, 0): outside the shape (3, 4)");
    CHECK_FAILS(x(1, -1), "outside the shape");  // its address is inside the storage
    CHECK_FAILS(x(0, 4), "outside the shape");
    CHECK_FAILS(x(0, std::size_t(-1)), "outside the shape");
    CHECK_FAILS(x.slice(0)[-1], "outside the shape (4)");
    CHECK_FAILS(x.slice(3), "slice(3): outside");
    CHECK_FAILS(x.slice(-1), "slice(-1): outside");
    CHECK_FAILS(x.range(1, -1, 2), "not a part of the shape");
    CHECK_FAILS(x.range(1, 3, 2), "not a part of the shape");
    CHECK_FAILS(x.range(1, 0, 5), "not a part of the shape");
    CHECK_FAILS(x.shape(2), "has no axis 2");
    CHECK_FAILS(x.transpose(0, -1), "has no axis -1");
}

TEST_CASE("a size that is negative or overflows is refused") {
    constexpr Index kHuge = Index{1} << 32;
    CHECK_FAILS(Tensorf<2>(-2, -3), "negative size");
    CHECK_FAILS(Tensorf<2>(kHuge, kHuge), "too large");    // the count wraps to 0
    CHECK_FAILS(Tensorf<1>(Index{1} << 62), "too large");  // only the bytes do
    CHECK_FAILS(Tensorf<3>(0, kHuge, kHuge), "too large");
    CHECK_FAILS(Tensorf<1>(0).reshape(kHuge, kHuge), "too large");
}

TEST_ON_BOTH_SIDES("views show the right elements") {
    const Tensorf<3> x = counting<3>({2, 2, 3}, place);
    CHECK(valuesOf(x.slice(1)) == Values{6, 7, 8, 9, 10, 11});
    CHECK(valuesOf(x.range(2, 1, 2)) == Values{1, 4, 7, 10});
    CHECK(valuesOf(x.slice(0).transpose()) == Values{0, 3, 1, 4, 2, 5});
    CHECK(valuesOf(x.transpose(0, 2).slice(2)) == Values{2, 8, 5, 11});
    CHECK(valuesOf(x.reshape(-1, 4).slice(1)) == Values{4, 5, 6, 7});
    CHECK(valuesOf(x.range(1, 2, 2)).empty());
}

TEST_CASE("reshape makes a view wherever strides can express it, and throws elsewhere") {
    const Tensorf<3> part = counting<3>({2, 3, 6}).range(2, 0, 4);
    CHECK(part.reshape(6, 2, 2).strides() == Tensorf<3>::Shape{6, 2, 1});
    CHECK(valuesOf(part.reshape(3, 1, 2, 4)) == valuesOf(part));
    CHECK(part.range(2, 1, 2).reshape(6).stride(0) == 6);
    CHECK_FAILS(part.reshape(2, 12), "call clone() first");
    CHECK_FAILS(counting<2>({2, 3}).transpose().reshape(6), "without a copy");
    CHECK_FAILS(part.reshape(5, 5), "the 24 elements of (2, 3, 4) do not make (5, 5)");
    CHECK_FAILS(part.reshape(5, -1), "do not make (5, -1)");
    CHECK_FAILS(part.reshape(-1, -1), "do not make");
}

TEST_ON_BOTH_SIDES("a clone is contiguous and independent") {
    const Tensorf<2> x = counting<2>({2, 3}, place), copy = x.transpose().clone();
    x.zero();
    CHECK(copy.onDevice() == x.onDevice());
    CHECK(copy.strides() == Tensorf<2>::Shape{2, 1});
    CHECK(valuesOf(copy) == Values{0, 3, 1, 4, 2, 5});
}

TEST_ON_BOTH_SIDES("copyFrom and zero touch only the view's elements, from either side") {
    for (const Place from : {Place::Cpu, Place::Pinned, place}) {
        const Tensorf<2> x = counting<2>({2, 4}, place);
        x.range(1, 1, 3).copyFrom(counting<2>({2, 2}, from).transpose());
        CHECK(valuesOf(x) == Values{0, 0, 2, 3, 4, 1, 3, 7});
        x.range(1, 3, 4).zero();
        CHECK(valuesOf(x) == Values{0, 0, 2, 0, 4, 1, 3, 0});
        CHECK_FAILS(x.copyFrom(x.transpose()),
                    "the destination is (2, 4), but the source is (4, 2)");
    }
}

TEST_ON_BOTH_SIDES("fill writes one value to every element of a view") {
    const Tensorf<2> x = counting<2>({2, 3}, place);
    x.range(1, 0, 2).transpose().fill(1.5f);
    CHECK(valuesOf(x) == Values{1.5, 1.5, 2, 1.5, 1.5, 5});
    x.slice(1).fill(-7);
    CHECK(valuesOf(x) == Values{1.5, 1.5, 2, -7, -7, -7});
    const Tensor<std::int16_t, 1> shorts({3}, place), result(3);
    shorts.fill(0x0101);
    shorts.range(0, 1, 2).fill(0x0102);
    result.copyFrom(shorts);
    CHECK(std::vector(result.data(), result.data() + 3) ==
          std::vector<std::int16_t>{257, 258, 257});
}

TEST_ON_BOTH_SIDES("strided copies move elements of any size") {
    using Triple = std::array<char, 3>;
    const Tensor<Triple, 2> source(2, 2), x({2, 2}, place), result(2, 2);
    source(0, 1) = {'a', 'b', 'c'};
    x.copyFrom(source);
    result.copyFrom(x.transpose());
    CHECK(result(1, 0) == Triple{'a', 'b', 'c'});
    CHECK(result(0, 1) == Triple{});
}

TEST_ON_BOTH_SIDES("copyFrom reads all of an overlapping source before it writes") {
    const Tensorf<1> line = counting<1>({5}, place);
    line.range(0, 1, 5).copyFrom(line.range(0, 0, 4));
    CHECK(valuesOf(line) == Values{0, 0, 1, 2, 3});
    const Tensorf<2> square = counting<2>({2, 2}, place);
    square.copyFrom(square.transpose());
    CHECK(valuesOf(square) == Values{0, 2, 1, 3});
}

TEST_CASE("two views overlap exactly when marking one changes the other") {
    std::vector<Tensorf<2>> views;
    const Tensorf<2> x(4, 6);
    for (const Tensorf<2>& whole : {x, x.transpose(), x.reshape(3, 8)})
        for (Index row = 0; row < 3; ++row)
            for (Index column = 0; column < 3; ++column)
                views.push_back(whole.range(0, row, std::min<Index>(row + 2, 3))
                                    .range(1, column, column + 1 + column % 2));
    for (const Tensorf<2>& a : views)
        for (const Tensorf<2>& b : views) {
            std::fill_n(x.data(), x.size(), 1.0f);
            a.zero();
            const Values seen = valuesOf(b);
            CHECK(detail::overlap(strided(a), strided(b)) ==
                  (std::count(seen.begin(), seen.end(), 0) > 0));
        }
}

TEST_CASE("wrap uses the caller's memory, with any strides, and never moves it") {
    float values[] = {1, 2, 3, 4, 5, 6};
    const auto x = Tensorf<2>::wrap(values, {2, 3});
    x(1, 0) = 40;
    CHECK(values[3] == 40);
    CHECK(valuesOf(Tensorf<1>::wrap(values + 4, {3}, {-2})) == Values{5, 3, 1});
    CHECK_FAILS(x.copyToDevice(), "copyFrom");
    CHECK_FAILS(Tensorf<1>::wrap(values, {3}, Tensorf<1>::Shape{0}).zero(), "share one address");
    CHECK_FAILS(Tensorf<2>::wrap(values, {2, 2}, {1, 1}).zero(), "share one address");
    CHECK_FAILS(Tensorf<1>::wrap(static_cast<float*>(nullptr), {3}), "null pointer");
}

TEST_CASE("wrapped const memory can be read but not overwritten") {
    static const float kValues[] = {1, 2};
    const auto x = Tensorf<1>::wrap(kValues, {2});
    CHECK(x[1] == 2);
    CHECK_FAILS(x.zero(), "wraps const memory");
    CHECK_FAILS(x.range(0, 0, 1).copyFrom(Tensorf<1>(1)), "wraps const memory");
}

TEST_ON_BOTH_SIDES("show prints the values, and shortens a large tensor") {
    const Tensorf<2> x = counting<2>({2, 2}, place);
    CHECK_CONTAINS(shown(x.transpose()), "\n[[         0          2]\n [         1          3]]\n");
    CHECK(x.onDevice() == (place == Place::Device));
    CHECK_CONTAINS(shown(counting<1>({2000}, place)), " 2 ...       1997");
    CHECK_CONTAINS(shown(Tensor<std::int8_t, 1>({1}, place)), " 0]");
    CHECK_CONTAINS(shown(Tensorf<2>(0, 3)), "(0, 3)\n[]");
}

TEST_CASE("copyToDevice says whether there is a GPU, and without one changes nothing") {
    const Tensorf<1> x = counting<1>({3});
    CHECK(x.copyToDevice() == detail::hasGpu());
    CHECK(x.onDevice() == detail::hasGpu());
    x.copyToCpu();
    CHECK(x[2] == 2);
    if (!detail::hasGpu()) CHECK_FAILS(Tensorf<1>({3}, Place::Device), "on the GPU: ");
}

TEST_CASE("a move takes every view along, and reuses both buffers [GPU]") {
    if (!needGpu()) return;
    const Tensorf<2> x = counting<2>({2, 3});
    const Tensorf<1> row = x.slice(1);
    const float* onCpu = x.data();
    row.copyToDevice();
    const float* onGpu = x.data();
    CHECK(onGpu != onCpu);
    CHECK(row.data() == onGpu + 3);
    CHECK_FAILS(x(1, 2), "x(1, 2): the current values are on the GPU; call x.copyToCpu() first");
    row.zero();
    x.copyToDevice();  // is there already, so the old values on the CPU must not come back
    x.copyToCpu();
    CHECK(x.data() == onCpu);
    CHECK(valuesOf(x) == Values{0, 1, 2, 0, 0, 0});
    x.copyToDevice();
    CHECK(x.data() == onGpu);
}

TEST_CASE("a device pointer can be wrapped [GPU]") {
    if (!needGpu()) return;
    const Tensorf<1> owner = counting<1>({4}, Place::Device);
    const auto x = Tensorf<2>::wrap(owner.data(), {2, 2}, Place::Device);
    CHECK(valuesOf(x.transpose()) == Values{0, 2, 1, 3});
    CHECK_FAILS(x.copyToCpu(), "copyFrom");
}

TEST_CASE("device memory is freed: tensors add up to more than any GPU holds [GPU]") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("too large for the emulator");
    for (int gibibytes = 0; gibibytes < 400; ++gibibytes)
        REQUIRE_NOTHROW(Tensorf<2>({1 << 14, 1 << 14}, Place::Device).slice(0));
}

TEST_CASE("a failed CUDA call names itself, its file and its line, and does no harm [GPU]") {
    if (!needGpu()) return;
    const std::string error = errorOf([] { Tensorf<1>({Index{1} << 50}, Place::Device); });
    CHECK(error.starts_with("kernels.cu:"));
    CHECK_CONTAINS(error, ": cudaMalloc(&memory, bytes) failed: out of memory");
    CHECK(valuesOf(counting<1>({2}, Place::Device)) == Values{0, 1});
}
