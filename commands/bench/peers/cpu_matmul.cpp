// The matmul family on the CPU, against BLAS, oneDNN and the speed of the memory.
#include "commands/bench/operands.h"
#include "fast/blas.h"
#include "fast/cpu.h"
#include "fast/simd.h"

namespace tensorf::inline linked::detail {

namespace {

/// c (m, n) = a (m, k) · b (k, n), where a factor may be stored transposed.
struct Shape {
    Index m, n, k;
    bool turnA = false, turnB = false;

    std::string name() const {
        return (m == n && n == k ? cubed(m) : text(std::array{m, n, k})) + (turnA ? ", a^T" : "") +
               (turnB ? ", b^T" : "");
    }
};

template <class T>
Tensor<T, 2> factor(Index rows, Index columns, bool turned, unsigned seed) {
    const auto values =
        randomOperand<T, 2>({turned ? columns : rows, turned ? rows : columns}, Place::Cpu, seed);
    return turned ? values.transpose() : values;
}

/// The same values in the same order of memory; the very tensor, if it has the type.
template <class To, class From>
Tensor<To, 2> converted(const Tensor<From, 2>& from) {
    if constexpr (std::is_same_v<To, From>) {
        return from;
    } else {
        if (from.stride(1) != 1) return converted<To>(from.transpose()).transpose();
        const Tensor<To, 2> to(from.shape());
        std::copy_n(from.data(), from.size(), to.data());
        return to;
    }
}

template <class T>
std::vector<Contestant> peersFor(const Tensor<T, 2>& a, const Tensor<T, 2>& b,
                                 const Tensor<T, 2>& c) {
    const Gemm<T> product = asGemm(view(a), view(b), view(c)).value();
    std::vector<Contestant> peers{onWallClock("BLAS", [product] { cpuGemm(product, T(1), T(0)); })};
    if constexpr (std::is_same_v<T, float>)
        if (oneDnn.products != nullptr)
            std::ranges::move(oneDnn.products(product), std::back_inserter(peers));
    return peers;
}

void report(Bench& bench, const std::string& name, std::vector<Contestant> contestants,
            double error = -1, double peerError = -1) {
    if (threadCount() > 1)
        for (Contestant& contestant : contestants) contestant = afterPause(contestant);
    Comparison result(name, race(contestants, bench.seconds));
    result.error = error, result.peerError = peerError;
    bench.report(result);
}

/// The peers have no 16-bit types, so there they are given the same values as floats.
template <class T>
void product(Bench& bench, const std::string& type, const Shape& shape) {
    using Sum = SumOf<T>;
    const auto a = factor<T>(shape.m, shape.k, shape.turnA, 1),
               b = factor<T>(shape.k, shape.n, shape.turnB, 2);
    const Tensor<T, 2> c(shape.m, shape.n);
    const Tensor<Sum, 2> left = converted<Sum>(a), right = converted<Sum>(b),
                         out = converted<Sum>(c);
    const Tensor<double, 2> exact(c.shape());
    matmul(converted<double>(a), converted<double>(b), exact);

    const std::string name = "cpu matmul " + type + ", " + shape.name();
    std::vector<Contestant> contestants = peersFor(left, right, out);
    double peerError = INFINITY;
    for (const Contestant& peer : contestants) {
        out.zero(), peer.time(1);
        requireAgreement(name, out, exact);
        peerError = std::min(peerError, relativeError(out, exact));
    }
    contestants.insert(contestants.begin(), onWallClock("tensorf", [&] { matmul(a, b, c); }));
    c.zero(), contestants[0].time(1);
    requireAgreement(name, c, exact);
    if (std::is_same_v<T, double>)
        return report(bench, name, contestants);  // it is its own reference
    report(bench, name, contestants, relativeError(c, exact), peerError);
}

/// One core reads the bytes, as so many streams side by side.
template <Index kStreams>
Contestant readingOnce(const void* data, Index bytes) {
    return onWallClock("reading b once", [=] {
        const Index share = bytes / kStreams;
        Lanes<std::int32_t> all{};
        for (Index at = 0; at < share; at += kLineBytes)
#pragma GCC unroll 8
            for (Index i = 0; i < kStreams; ++i)
                all |= load<Lanes<std::int32_t>>(static_cast<const char*>(data) + i * share + at);
        [[maybe_unused]] static volatile std::int32_t kept;
        kept = all[0];
    });
}

/// One row times a matrix that no cache holds, which repeats one of 64 rows.
template <class T>
void oneRow(Bench& bench, const std::string& type, bool turned) {
    constexpr Index kWidth = 4096, kRepeated = 64;
    const Index height = (bench.seconds == 0 ? 8 << 20 : kBeyondCaches) / kWidth / Index{sizeof(T)};
    const Tensor<T, 2> stored(height, kWidth), pattern = factor<T>(kRepeated, kWidth, false, 2);
    for (Index at = 0; at < stored.size(); at += pattern.size())
        std::copy_n(pattern.data(), pattern.size(), stored.data() + at);
    const Tensor<T, 2> b = turned ? stored.transpose() : stored,
                       a = factor<T>(1, b.shape(0), false, 1), c(1, b.shape(1));
    const Tensor<double, 2> exact(1, kRepeated);
    for (Index j = 0; j < kRepeated; ++j)
        for (Index i = 0; i < b.shape(0); ++i) exact(0, j) += double(a(0, i)) * double(b(i, j));

    const std::string name =
        "cpu matmul " + type + ", " + Shape{1, b.shape(1), b.shape(0), false, turned}.name();
    const Index bytes = stored.size() * Index{sizeof(T)};
    matmul(a, b, c);
    requireAgreement(name, c.range(1, 0, kRepeated), exact);
    report(bench, name,
           {onWallClock("tensorf", [&] { matmul(a, b, c); }), readingOnce<1>(b.data(), bytes),
            readingOnce<8>(b.data(), bytes)});
}

/// A layer of GPT-2's size, against the product alone.
void layers(Bench& bench) {
    const Tensorf<2> x = factor<float>(bench.seconds == 0 ? 8 : 256, 768, false, 1),
                     w = factor<float>(3072, 768, false, 2), y(x.shape(0), w.shape(0)),
                     expected(y.shape());
    const auto bias = randomOperand<float, 1>({w.shape(0)}, Place::Cpu, 3);
    std::vector<Contestant> bare = peersFor(x, w.transpose(), y);
    bare.push_back(onWallClock("tensorf's matmul", [&] { matmul(x, w.transpose(), y); }));
    for (const auto& [name, kind] : {std::pair{"ReLU", Activation::Relu},
                                     {"ELU", Activation::Elu},
                                     {"GELU", Activation::Gelu},
                                     {"GELU by tanh", Activation::GeluTanh},
                                     {"SiLU", Activation::Silu},
                                     {"tanh", Activation::Tanh}}) {
        const AffineOptions options{.activation = kind};
        std::vector<Contestant> contestants{
            onWallClock("tensorf", [&] { affine(x, w, bias, y, options); })};
        contestants.insert(contestants.end(), bare.begin(), bare.end());
        blasMatmul(view(x), transposed(view(w)), view(expected), {});
        plain::biasAndActivate(view(expected), view(bias), view(expected), kind);
        contestants[0].time(1);
        requireAgreement(name, y, expected);
        report(bench, std::string("cpu affine, ") + name + ", against the bare product",
               contestants);
    }
}

void batch(Bench& bench, Index count, Index side) {
    const auto a = randomOperand<float, 3>({count, side, side}, Place::Cpu, 1),
               b = randomOperand<float, 3>(a.shape(), Place::Cpu, 2);
    const Tensorf<3> c(a.shape());
    const auto ours = [&] { matmul(a, b, c); };
    const auto peer = [&, n = int(side)] {
        for (Index at = 0; at < a.size(); at += side * side)
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a.data() + at, n,
                        b.data() + at, n, 0, c.data() + at, n);
    };
    const std::string name = "cpu matmul f32, " + std::to_string(count) + " of " + cubed(side);
    ours();
    const Tensorf<3> first = c.clone();
    c.zero(), peer();
    requireAgreement(name, first, c);
    report(bench, name, {onWallClock("tensorf", ours), onWallClock("a loop of cblas_sgemm", peer)});
}

}  // namespace

void benchMatmulOnCpu(Bench& bench) {
    // At 2³ there is hardly any arithmetic: the difference in time is the cost of our checks.
    std::vector<Shape> shapes{{2, 2, 2}, {128, 128, 128}, {256, 256, 256}};
    const Index side = bench.seconds == 0 ? 256 : 1024;
    if (bench.seconds > 0)
        shapes.insert(shapes.end(), {{512, 512, 512},
                                     {1000, 1000, 1000},
                                     {1024, 1024, 1024},
                                     {2048, 2048, 2048},
                                     {8192, 64, 256},
                                     {64, 8192, 256},
                                     {128, 128, 8192},
                                     {16, 3072, 768, false, true}});
    shapes.insert(shapes.end(), {{side, side, side, true, false}, {side, side, side, false, true}});
    for (const Shape& shape : shapes) product<float>(bench, "f32", shape);
    for (const Shape& shape : {shapes[1], Shape{side, side, side}, shapes.back()})
        product<F16>(bench, "f16", shape), product<Bf16>(bench, "bf16", shape);
    product<double>(bench, "f64", shapes[2]);
    for (const bool turned : {false, true})
        oneRow<float>(bench, "f32", turned), oneRow<F16>(bench, "f16", turned),
            oneRow<Bf16>(bench, "bf16", turned);
    layers(bench);
    batch(bench, 1000, 32);
}

}  // namespace tensorf::inline linked::detail
