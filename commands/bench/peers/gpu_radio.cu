// The correlator and the beamformer on the GPU, beside cuBLAS and beside one read of the input.
#include <numeric>

#include "commands/bench/peers/gpu.cuh"
#include "fast/cublas.cuh"
#include "ops.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

struct RadioSize {
    Index inputs, channels, times;

    std::string name() const {
        std::ostringstream words;
        words << "N " << inputs << ", F " << channels << ", T " << times;
        return words.str();
    }
    double operations() const {
        return 4.0 * double(inputs * (inputs + 1)) * double(times * channels);
    }
};

/// Noise over the whole range of a byte, and the same values as floats. Without `bytes`, Gaussian.
__global__ void noiseKernel(std::int8_t* bytes, float* floats, Index count) {
    for (Index i = firstItem(); i < count; i += itemStep()) {
        std::uint64_t bits = (i + 1) * 0x9e3779b97f4a7c15;  // SplitMix64
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        const float first = float((bits >> 40) + 1) * 0x1p-24f,
                    second = float(bits >> 16 & 0xffffff) * 0x1p-24f;
        if (bytes != nullptr) bytes[i] = std::int8_t(bits >> 56);
        if (floats != nullptr)
            floats[i] = bytes != nullptr ? float(bytes[i])
                                         : sqrtf(-2 * logf(first)) * cosf(6.2831853f * second);
    }
}

/// Either may be empty.
void fillWithNoise(const Tensor<Ci8, 3>& bytes, const Tensor<Cf32, 3>& floats) {
    const Index count = 2 * std::max(bytes.size(), floats.size());
    CHECKED(launch(noiseKernel, threadPerItem(count, nullptr),
                   bytes.size() > 0 ? &bytes.data()->re : nullptr,
                   floats.size() > 0 ? reinterpret_cast<float*>(floats.data()) : nullptr, count));
    gpuMemory().wait(nullptr);
}

__global__ void readKernel(const uint4* from, Index count, unsigned* rare) {
    unsigned all = 0;
#pragma unroll 4
    for (Index i = firstItem(); i < count; i += itemStep()) {
        const uint4 piece = from[i];
        all ^= piece.x ^ piece.y ^ piece.z ^ piece.w;
    }
    if (all == 0x12345678) *rare = all;  // so that the loads are not dropped
}

Contestant oneRead(const Tensor<Ci8, 3>& x) {
    const Tensor<unsigned, 1> rare({1}, Place::Device);
    const Index count = x.size() / 8;
    return onStreamClock("one read of the input", [=] {
        CHECKED(launch(readKernel, threadPerItem(count / 4, nullptr),
                       reinterpret_cast<const uint4*>(x.data()), count, rare.data()));
    });
}

cuComplex* raw(const Tensor<Cf32, 3>& z) { return reinterpret_cast<cuComplex*>(z.data()); }

constexpr cuComplex kOne{1, 0}, kZero{0, 0};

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

/// ‖found - exact‖ / ‖exact‖ in the last channel. `exact` has only that; its zeros are left out.
template <class Exact>
double errorOf(const Tensor<Cf32, 3>& found, const Tensor<Exact, 3>& exact) {
    const Tensor<Cf32, 2> ours = copyTo(Place::Cpu, found.slice(found.shape(0) - 1));
    const Tensor<Exact, 3> truth = copyTo(Place::Cpu, exact);
    double wrong = 0, total = 0;
    for (Index i = 0; i < ours.size(); ++i)
        if (const Cf64 value = truth.data()[i]; value != 0.0)
            wrong += std::norm(Cf64(ours.data()[i]) - value), total += std::norm(value);
    return std::sqrt(wrong / total);
}

template <class T>
Tensor<T, 3> lastChannel(const Tensor<T, 3>& x) {
    return x.range(1, x.shape(1) - 1, x.shape(1));
}

/// By the plain kernel, whose sums have 64 bits.
template <class Out, class T>
Tensor<Out, 3> plainCorrelation(const Tensor<T, 3>& x) {
    const Tensor<Out, 3> c({1, x.shape(2), x.shape(2)}, Place::Device);
    table(true).plain.correlate(complexView(lastChannel(x)), resultsIn(c, {}), nullptr);
    return c;
}

void requireAccuracy(const std::string& name, const char* whose, double error, double most) {
    if (!(error <= most)) fail("bench: on ", name, " ", whose, " result is off by ", error);
}

/// Bytes are held to the exact result, and floats to twice the error of cuBLAS.
template <class T>
void wideCorrelator(Bench& bench, RadioSize size, double limit) {
    constexpr bool kBytes = std::is_same_v<T, Ci8>;
    const Tensor<Ci8, 3> bytes({kBytes ? size.times : 0, size.channels, size.inputs},
                               Place::Device);
    const Tensor<Cf32, 3> floats({size.times, size.channels, size.inputs}, Place::Device);
    const Tensor<Cf32, 3> c({size.channels, size.inputs, size.inputs}, Place::Device),
        peers = c.clone();
    fillWithNoise(bytes, floats);
    const Tensor<T, 3> x = std::get<Tensor<T, 3>>(std::tuple(bytes, floats));
    const std::string name =
        (kBytes ? "gpu correlate ci8, " : "gpu correlate cf32, ") + size.name();

    std::vector<Contestant> all = cublasCorrelators(floats, peers);
    const auto exact = plainCorrelation<std::conditional_t<kBytes, Cf32, Cf64>>(x);
    double peerError = 1;
    for (const Contestant& peer : all) {
        peers.zero(), peer.time(0);
        requireAccuracy(name, "the peer's", errorOf(peers, exact), 1e-3);
        peerError = std::min(peerError, errorOf(peers, exact));
    }
    all.insert(all.begin(), onStreamClock("tensorf", [&] { tensorf::correlate(x, c); }));
    all[0].time(0);
    requireAccuracy(name, "our", errorOf(c, exact), kBytes ? 0 : 2 * peerError);

    Comparison result(name, race(all, bench.seconds));
    result.error = errorOf(c, exact);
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

/// One channel's beams in double precision.
Tensor<Cf64, 3> exactBeams(const Tensor<Cf32, 3>& weights, const Tensor<Cf32, 3>& samples) {
    const Tensor<Cf32, 3> w = copyTo(Place::Cpu, lastChannel(weights)),
                          x = copyTo(Place::Cpu, lastChannel(samples));
    const Tensor<Cf64, 3> y(1, w.shape(0), x.shape(0));
    const Index inputs = x.shape(2);
    for (Index beam = 0; beam < w.shape(0); ++beam)
        for (Index time = beam % 16; time < x.shape(0); time += 16)  // a sample of them
            y(0, beam, time) =
                std::inner_product(&w(beam, 0, 0), &w(beam, 0, 0) + inputs, &x(time, 0, 0), Cf64(),
                                   std::plus(), [](Cf64 a, Cf64 b) { return a * b; });
    return y;
}

void beamformer(Bench& bench, RadioSize size, Index beams) {
    const auto [inputs, channels, times] = size;
    const Tensor<Ci8, 3> x({times, channels, inputs}, Place::Device);
    const Tensor<Cf32, 3> floats(x.shape(), Place::Device),
        w({beams, channels, inputs}, Place::Device);
    const Tensor<Cf32, 3> y({channels, beams, times}, Place::Device), peers = y.clone();
    fillWithNoise(x, floats), fillWithNoise({}, w);
    const std::string name = "gpu beamform " + std::to_string(beams) + ", " + size.name();

    const int n = int(inputs), t = int(times), step = int(channels * inputs);
    const Contestant ours = onStreamClock("tensorf", [&] { tensorf::beamform(w, x, y); });
    const Contestant cublas = onStreamClock("cublasCgemmStridedBatched, cf32", [&] {
        CHECKED(cublasCgemmStridedBatched(cublasOn(nullptr, {}), CUBLAS_OP_T, CUBLAS_OP_N, t,
                                          int(beams), n, &kOne, raw(floats), step, n, raw(w), step,
                                          n, &kZero, raw(peers), t, beams * t, int(size.channels)));
    });
    ours.time(0), cublas.time(0);
    const Tensor<Cf64, 3> exact = exactBeams(w, floats);
    requireAccuracy(name, "the peer's", errorOf(peers, exact), 1e-5);
    requireAccuracy(name, "our", errorOf(y, exact), 2 * errorOf(peers, exact));

    const std::vector<Timing> timings = race({ours, cublas, oneRead(x)}, bench.seconds);
    Comparison result(name, {timings[0], timings[1]});

    result.shareOfLimit = timings[2].microseconds / timings[0].microseconds;
    result.error = errorOf(y, exact);
    bench.report(result);
}

}  // namespace

void benchCorrelate(Bench& bench) {
    describeGpu(bench);
    const double limit = integerLimit(bench);
    const RadioSize wide[] = {{128, 512, 4096}, {512, 96, 4096}, {2048, 16, 4096}};
    for (const RadioSize& size : wide) wideCorrelator<Ci8>(bench, size, limit);
    for (const RadioSize size : {RadioSize{130, 512, 4097}, {514, 96, 4097}})
        wideCorrelator<Ci8>(bench, size, limit);
    constexpr Index kSamples = 1 << 28;
    for (const Index inputs : {2, 3, 8, 16, 20, 25, 31, 32})
        narrowCorrelator(bench, {inputs, roundUp(ceilDiv(kSamples / 4096, inputs), 8), 4096});
    narrowCorrelator(bench, {2, 1, kSamples / 2});
    narrowCorrelator(bench, {5, 63, 1 << 20});
    for (const RadioSize& size : wide) wideCorrelator<Cf32>(bench, size, 0);
}

void benchBeamform(Bench& bench) {
    describeGpu(bench);
    for (const Index beams : {1, 16, 128}) beamformer(bench, {512, 96, 4096}, beams);
    for (const Index beams : {1, 17, 130}) beamformer(bench, {514, 96, 4097}, beams);
}

}  // namespace tensorf::inline linked::detail::gpu
