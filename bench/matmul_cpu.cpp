// matmul on the CPU, against calling the BLAS directly.
#include "bench/matmul.h"
#include "fast/blas.h"

namespace tensorf::inline linked::detail {

namespace {

template <class T>
void directCall(const T* a, const T* b, T* c, Index side) {
    const int n = int(side);
    if constexpr (std::is_same_v<T, double>)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
}

/// BLAS has no 16-bit types, so there the peer is given the same values as floats.
template <class T>
void square(Bench& bench, const std::string& type, Index side) {
    using Sum = SumOf<T>;
    const auto a = randomOperand<T, 2>({side, side}, Place::Cpu, 1),
               b = randomOperand<T, 2>({side, side}, Place::Cpu, 2);
    const Tensor<T, 2> c(side, side);
    Tensor<Sum, 2> left(side, side), right(side, side), out(side, side);
    std::copy_n(a.data(), a.size(), left.data());
    std::copy_n(b.data(), b.size(), right.data());
    const auto ours = [&] { matmul(a, b, c); };
    const auto peer = [&] { directCall(left.data(), right.data(), out.data(), side); };
    const std::string name = "cpu matmul " + type + ", " + cubed(side);
    ours(), peer();
    requireAgreement(name, c, out);
    const double error =
        std::is_same_v<T, double> ? -1 : relativeError(c, exactProduct(side, Place::Cpu));
    if constexpr (std::is_same_v<T, Sum>) left = a, right = b, out = c;  // the very same memory

    Comparison result(name,
                      race({onWallClock("tensorf", ours),
                            onWallClock(sizeof(Sum) == 8 ? "cblas_dgemm" : "cblas_sgemm", peer)},
                           bench.seconds));
    result.error = error;
    bench.report(result);
}

void batch(Bench& bench, Index count, Index side, int threads) {
    const auto a = randomOperand<float, 3>({count, side, side}, Place::Cpu, 1),
               b = randomOperand<float, 3>(a.shape(), Place::Cpu, 2);
    const Tensorf<3> c(a.shape());
    const auto ours = [&] { matmul(a, b, c); };
    const auto peer = [&] {
        for (Index at = 0; at < a.size(); at += side * side)
            directCall(a.data() + at, b.data() + at, c.data() + at, side);
    };
    const std::string name = "cpu matmul f32, " + std::to_string(count) + " of " + cubed(side) +
                             ", " + std::to_string(threads) + " thread";
    ours();
    const Tensorf<3> first = c.clone();
    c.zero(), peer();
    requireAgreement(name, first, c);
    bench.report(
        {name, race({onWallClock("tensorf", ours), onWallClock("a loop of cblas_sgemm", peer)},
                    bench.seconds)});
}

}  // namespace

void benchMatmulOnCpu(Bench& bench, int threads) {
    // At 2³ there is hardly any arithmetic: the difference in time is the cost of our checks.
    for (const Index side : {2, 256, 512, 1024}) square<float>(bench, "f32", side);
    for (const Index side : {2, 256, 1024}) square<double>(bench, "f64", side);
    square<F16>(bench, "f16", 1024);
    square<Bf16>(bench, "bf16", 1024);
    batch(bench, 1000, 32, threads);
}

}  // namespace tensorf::inline linked::detail
