// The correlator on the GPU, beside cuBLAS and beside one read of the input.
#include "commands/bench/peers/gpu_radio.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// To cuBLAS a channel's samples are an inputs × times matrix X, and our c is X·Xᴴ transposed.
std::vector<Contestant> cublasCorrelators(const Tensor<Cf32, 3>& x, const Tensor<Cf32, 3>& c) {
    const int times = int(x.shape(0)), channels = int(x.shape(1)), n = int(x.shape(2)),
              step = channels * n;
    const auto gemm = [=] {
        CHECKED(cublasCgemmStridedBatched(cublasOn(nullptr, {}), CUBLAS_OP_N, CUBLAS_OP_C, n, n,
                                          times, &kOne, raw(x), step, n, raw(x), step, n, &kZero,
                                          raw(c), n, Index{n} * n, channels));
    };
    const auto herk = [=] {
        for (Index f = 0; f < channels; ++f)
            CHECKED(cublasCherk(cublasOn(nullptr, {}), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, n,
                                times, &kOne.x, raw(x) + f * n, step, &kZero.x, raw(c) + f * n * n,
                                n));
    };
    if (n < 512)
        return {
            onStreamClock("cublasCgemmStridedBatched, cf32", gemm)};  // herk takes 17 times as long
    return {onStreamClock("cublasCgemmStridedBatched, cf32", gemm),
            onStreamClock("cublasCherk, cf32", herk)};
}

/// By the plain kernel, whose sums have 64 bits.
template <class Out, class T>
Tensor<Out, 3> plainCorrelation(const Tensor<T, 3>& x) {
    const Tensor<Out, 3> c({1, x.shape(2), x.shape(2)}, Place::Device);
    table(true).plain.correlate(complexView(lastChannel(x)), resultsIn(c, {}), nullptr);
    return c;
}

/// cuBLAS at its best for bytes: each channel's real (2N, T) matrix times its transpose, exactly.
/// The samples are put in order beforehand, and it need not make complex numbers of the sums.
Contestant cublasInBytes(const Tensor<Ci8, 3>& x, const Tensor<Cf32, 3>& exact) {
    const Index times = x.shape(0), channels = x.shape(1), rows = 2 * x.shape(2),
                k = roundUp(times, 16);
    const Tensor<std::int8_t, 3> a({channels, rows, k}, Place::Device);
    a.range(2, 0, times)
        .copyFrom(Tensor<std::int8_t, 3>::wrap(&x.data()->re, {channels, rows, times},
                                               {rows, 1, channels * rows}, Place::Device));
    const Tensor<int, 3> sums({channels, rows, rows}, Place::Device);
    const Contestant peer = onStreamClock("cublasGemmStridedBatchedEx, int8", [=] {
        const int one = 1, zero = 0;
        CHECKED(cublasGemmStridedBatchedEx(
            cublasOn(nullptr, {}), CUBLAS_OP_T, CUBLAS_OP_N, int(rows), int(rows), int(k), &one,
            a.data(), CUDA_R_8I, int(k), a.stride(0), a.data(), CUDA_R_8I, int(k), a.stride(0),
            &zero, sums.data(), CUDA_R_32I, int(rows), sums.stride(0), int(channels),
            CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
    });
    peer.time(0);
    const Tensor<int, 2> last = copyTo(Place::Cpu, sums.slice(channels - 1));
    const Tensor<Cf32, 3> c(exact.shape());
    for (Index i = 0; i < rows; i += 2)
        for (Index j = 0; j <= i; j += 2)
            c(0, i / 2, j / 2) = {float(last(i, j) + last(i + 1, j + 1)),
                                  float(last(i, j + 1) - last(i + 1, j))};
    requireAccuracy("a correlation in bytes", "the peer's", errorOf(c, exact), 0);
    return peer;
}

/// Bytes are held to the exact result, and floats to twice the error of cuBLAS.
template <class T>
void wideCorrelator(Bench& bench, RadioSize size, double limit) {
    const Tensor<T, 3> x = noise<T>(size).first;
    const Tensor<Cf32, 3> c({size.channels, size.inputs, size.inputs}, Place::Device);
    const std::string name = std::string("gpu correlate ") + kNameOf<T> + ", " + size.name();
    const auto exact = plainCorrelation<std::conditional_t<std::is_same_v<T, Ci8>, Cf32, Cf64>>(x);

    std::vector all{onStreamClock("tensorf", [&] { tensorf::correlate(x, c); })};
    double peerError = 0;
    if constexpr (std::is_same_v<T, Ci8>) {
        all.push_back(cublasInBytes(x, exact));
    } else {
        const std::vector<Contestant> peers = cublasCorrelators(x, c);
        peerError = leastErrorOf(peers, name, c, exact, 1e-3);
        all.insert(all.end(), peers.begin(), peers.end());
    }
    c.zero(), all[0].time(0);
    const double error = errorOf(c, exact);
    requireAccuracy(name, "our", error, 2 * peerError);

    Comparison result(name, race(all, bench.seconds));
    result.error = error;
    result.shareOfLimit =
        limit > 0 ? size.operations() / limit / (1e-6 * result.ours.microseconds) : 0;
    bench.report(result);
}

void narrowCorrelator(Bench& bench, RadioSize size) {
    const Tensor<Ci8, 3> x({size.times, size.channels, size.inputs}, Place::Device);
    const Tensor<Cf32, 3> c({size.channels, size.inputs, size.inputs}, Place::Device);
    fillWithNoise(x, {});
    const std::string name = "gpu correlate ci8, " + size.name();
    // The plain kernel could not do all the times.
    const Tensor<Ci8, 3> part = x.range(0, 0, std::min<Index>(size.times, 100'000));
    tensorf::correlate(part, c);
    requireAccuracy(name, "our", errorOf(c, plainCorrelation<Cf32>(part)), 0);
    Comparison result(
        name, race({onStreamClock("tensorf", [&] { tensorf::correlate(x, c); }), oneRead(x)},
                   bench.seconds));
    result.shareOfLimit = result.ratio();
    bench.report(result);
}

/// Awkward samples, beside our own time for ci8 whose channels are a multiple of 8.
template <class T>
void besideCi8(Bench& bench, RadioSize size) {
    const Tensor<T, 3> x = noise<T>(size).first;
    const Index even = roundUp(size.channels, 8);
    const Tensor<Ci8, 3> usual = noise<Ci8>({size.inputs, even, size.times}).first;
    const Tensor<Cf32, 3> all({even, size.inputs, size.inputs}, Place::Device),
        c = all.range(0, 0, size.channels);
    const std::string name = std::string("gpu correlate ") + kNameOf<T> + ", " + size.name();
    tensorf::correlate(x, c);
    requireAccuracy(name, "our", errorOf(c, plainCorrelation<Cf32>(x)), 0);
    bench.report({name, race({onStreamClock("tensorf", [&] { tensorf::correlate(x, c); }),
                              onStreamClock("ours on ci8, F " + std::to_string(even),
                                            [&] { tensorf::correlate(usual, all); })},
                             bench.seconds)});
}

/// cuBLAS's rate on 8-bit integers, in operations a second.
double integerLimit(Bench& bench) {
    constexpr int kSide = 8192;
    const Tensor<Ci8, 3> a({1, kSide, kSide / 2}, Place::Device);
    const Tensor<int, 2> c({kSide, kSide}, Place::Device);
    fillWithNoise(a, {});
    const int one = 1, zero = 0;
    const Contestant product = onStreamClock("", [&] {
        CHECKED(cublasGemmEx(cublasOn(nullptr, {}), CUBLAS_OP_T, CUBLAS_OP_N, kSide, kSide, kSide,
                             &one, a.data(), CUDA_R_8I, kSide, a.data(), CUDA_R_8I, kSide, &zero,
                             c.data(), CUDA_R_32I, kSide, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
    });
    const double rate =
        2e6 * kSide * kSide * kSide / race({product}, bench.seconds)[0].microseconds;
    bench.machine.emplace_back("gpu_int8_tops", std::to_string(std::lround(rate * 1e-12)));
    return rate;
}

}  // namespace

void benchCorrelate(Bench& bench) {
    describeGpu(bench);
    const double limit = integerLimit(bench);
    const RadioSize wide[] = {{128, 512, 4096}, {512, 96, 4096}, {2048, 16, 4096}};
    for (const RadioSize& size : wide) wideCorrelator<Ci8>(bench, size, limit);
    for (const RadioSize size : {RadioSize{130, 512, 4097}, {514, 96, 4097}})
        wideCorrelator<Ci8>(bench, size, limit);
    for (const RadioSize& size : wide) besideCi8<Ci4>(bench, size);
    for (const RadioSize size :
         {RadioSize{5, 13'105, 4096}, {20, 3279, 4096}, {130, 511, 4096}, {514, 95, 4096}})
        besideCi8<Ci8>(bench, size);
    constexpr Index kSamples = 1 << 28;
    for (const Index inputs : {2, 3, 8, 20, 25, 32, 48})
        narrowCorrelator(bench, {inputs, roundUp(ceilDiv(kSamples / 4096, inputs), 8), 4096});
    narrowCorrelator(bench, {2, 1, kSamples / 2});
    narrowCorrelator(bench, {5, 63, 1 << 20});
    for (const RadioSize& size : wide) wideCorrelator<Cf32>(bench, size, 0);
}

}  // namespace tensorf::inline linked::detail::gpu
