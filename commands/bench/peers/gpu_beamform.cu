// The beamformer on the GPU, beside cuBLAS in floats and in F16.
#include <numbers>
#include <numeric>

#include "commands/bench/peers/gpu_radio.cuh"
#include "fast/half.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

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

/// `to` has the same rows, padded.
__global__ void toHalvesKernel(const float* from, Index width, __half* to, Index pitch,
                               Index count) {
    for (Index i = firstItem(); i < count; i += itemStep())
        to[i / width * pitch + i % width] = from[i];
}

/// For each channel and beam, four real rows that take (re, im) pairs: for y.re and y.im, and each
/// as a high F16 and a low one for the rest. The factor keeps the low ones in F16's range.
constexpr float kSplitFactor = 1024;
Tensor<F16, 3> splitWeights(const Tensor<Cf32, 3>& onDevice) {
    const Tensor<Cf32, 3> w = copyTo(Place::Cpu, onDevice);
    const auto [beams, channels, inputs] = w.shape();
    const Tensor<F16, 3> split(channels, 4 * beams, roundUp(2 * inputs, 8));
    const Cf32* from = w.data();
    for (Index row = 0; row < beams * channels; ++row) {
        F16* to = &split(row % channels, row / channels * 4, 0);
        for (Index i = 0; i < 2 * inputs; i += 2, ++from) {
            const Cf32 z = *from * kSplitFactor;
            const float values[] = {z.real(), -z.imag(), z.imag(), z.real()};
            for (int j = 0; j < 4; ++j) {
                F16* high = to + j / 2 * 2 * split.stride(1) + i + j % 2;
                *high = values[j], high[split.stride(1)] = values[j] - float(*high);
            }
        }
    }
    return copyTo(Place::Device, split);
}

/// cuBLAS at its best for 8 bits: F16 holds them exactly. Samples and weights are converted and
/// padded beforehand, and it need not even add up the parts. It stores times or beams as
/// neighbours.
std::vector<Contestant> cublasInHalves(const Tensor<Cf32, 3>& weights,
                                       const Tensor<Cf32, 3>& floats,
                                       const Tensor<Cf64, 3>& exact) {
    const auto [times, channels, inputs] = floats.shape();
    const Tensor<F16, 3> samples({times, channels, roundUp(2 * inputs, 8)}, Place::Device),
        w = splitWeights(weights);
    const int k = int(samples.shape(2)), rows = int(w.shape(1));
    CHECKED(launch(toHalvesKernel, threadPerItem(2 * floats.size(), nullptr),
                   &complexView(floats).data->re, 2 * inputs,
                   reinterpret_cast<__half*>(samples.data()), k, 2 * floats.size()));
    std::vector<Contestant> both;
    for (const bool byTimes : {true, false}) {
        const Tensorf<3> y({channels, byTimes ? rows : times, byTimes ? roundUp(times, 8) : rows},
                           Place::Device);
        const Tensor<F16, 3> x = samples.transpose(0, 1), a = byTimes ? x : w, b = byTimes ? w : x;
        both.push_back(onStreamClock(byTimes ? "split f16, by times" : "split f16, by beams", [=] {
            CHECKED(cublasGemmStridedBatchedEx(
                cublasOn(nullptr, {}), CUBLAS_OP_T, CUBLAS_OP_N, int(a.shape(1)), int(b.shape(1)),
                k, &kOne.x, a.data(), CUDA_R_16F, int(a.stride(1)), a.stride(0), b.data(),
                CUDA_R_16F, int(b.stride(1)), b.stride(0), &kZero.x, y.data(), CUDA_R_32F,
                int(y.stride(1)), y.stride(0), int(y.shape(0)), CUBLAS_COMPUTE_32F,
                CUBLAS_GEMM_DEFAULT));
        }));
        both.back().time(0);
        const Tensorf<2> last = y.slice(channels - 1),
                         parts = copyTo(Place::Cpu, byTimes ? last : last.transpose());
        const Tensor<Cf32, 3> sums(exact.shape());
        for (Index i = 0; i < sums.size(); ++i) {
            const auto part = [&, t = times](Index j) { return parts(i / t * 4 + j, i % t); };
            sums.data()[i] = Cf32(part(0) + part(1), part(2) + part(3)) / kSplitFactor;
        }
        requireAccuracy("beams in F16", "the peer's", errorOf(sums, exact), 1e-5);
    }
    return both;
}

/// A Blackman window over the inputs. Its ends are not quite zero, but 1e-17.
void applyWindow(const Tensor<Cf32, 3>& onDevice) {
    const Tensor<Cf32, 3> w = copyTo(Place::Cpu, onDevice);
    std::vector<float> window(w.shape(2));
    for (std::size_t i = 0; i < window.size(); ++i) {
        const double angle = 2 * std::numbers::pi * double(i) / double(window.size() - 1);
        window[i] = float(0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle));
    }
    for (Index i = 0; i < w.size(); ++i) w.data()[i] *= window[i % window.size()];
    onDevice.copyFrom(w);
}

/// cuBLAS on floats: with four real products or with three, and for one beam as a matrix times a
/// vector.
std::vector<Contestant> cublasBeams(const Tensor<Cf32, 3>& w, const Tensor<Cf32, 3>& x,
                                    const Tensor<Cf32, 3>& y) {
    const int times = int(x.shape(0)), channels = int(x.shape(1)), n = int(x.shape(2)),
              step = channels * n, beams = int(w.shape(0));
    const auto product = [=](auto gemm) {
        return [=] {
            CHECKED(gemm(cublasOn(nullptr, {}), CUBLAS_OP_T, CUBLAS_OP_N, times, beams, n, &kOne,
                         raw(x), step, n, raw(w), step, n, &kZero, raw(y), times, y.stride(0),
                         channels));
        };
    };
    const auto vector = [=] {
        CHECKED(cublasCgemvStridedBatched(cublasOn(nullptr, {}), CUBLAS_OP_T, n, times, &kOne,
                                          raw(x), step, n, raw(w), 1, n, &kZero, raw(y), 1, times,
                                          channels));
    };
    std::vector all{
        onStreamClock("cublasCgemmStridedBatched", product(cublasCgemmStridedBatched)),
        onStreamClock("cublasCgemm3mStridedBatched", product(cublasCgemm3mStridedBatched))};
    if (beams == 1) all.push_back(onStreamClock("cublasCgemvStridedBatched", vector));
    return all;
}

/// Our error is held to twice the least of cuBLAS in floats.
template <class T>
void beamformer(Bench& bench, RadioSize size, Index beams, bool windowed = false) {
    const auto both = noise<T>(size);
    const Tensor<Cf32, 3> floats = both.second,
                          w({beams, size.channels, size.inputs}, Place::Device);
    const Tensor<Cf32, 3> y({size.channels, beams, size.times}, Place::Device);
    fillWithNoise({}, w);
    if (windowed) applyWindow(w);
    if (windowed) both.first.slice(7).zero(), floats.slice(7).zero();  // and a lost packet
    const std::string name = "gpu beamform " + std::to_string(beams) +
                             (windowed ? " windowed, " : ", ") + kNameOf<T> + ", " + size.name();

    const Tensor<Cf64, 3> exact = exactBeams(w, floats);
    std::vector all{onStreamClock("tensorf", [&] { tensorf::beamform(w, both.first, y); })};
    const std::vector<Contestant> peers = cublasBeams(w, floats, y);
    const double peerError = leastErrorOf(peers, name, y, exact, 1e-5);
    all.insert(all.end(), peers.begin(), peers.end());
    y.zero(), all[0].time(0);
    const double error = errorOf(y, exact);
    requireAccuracy(name, "our", error, 2 * peerError);
    if (std::is_same_v<T, Ci8>)
        std::ranges::copy(cublasInHalves(w, floats, exact), std::back_inserter(all));
    all.push_back(oneRead(both.first));

    std::vector<Timing> timings = race(all, bench.seconds);
    const double oneReadTakes = timings.back().microseconds;
    timings.pop_back();
    Comparison result(name, timings);
    result.shareOfLimit = oneReadTakes / result.ours.microseconds;
    result.error = error, result.peerError = peerError;
    bench.report(result);
}

}  // namespace

void benchBeamform(Bench& bench) {
    describeGpu(bench);
    constexpr RadioSize kSize{512, 96, 4096};
    for (const Index beams : {1, 16, 128}) {
        beamformer<Ci8>(bench, kSize, beams), beamformer<Ci8>(bench, kSize, beams, true);
        beamformer<Ci16>(bench, kSize, beams), beamformer<Cf32>(bench, kSize, beams);
    }
    for (const Index beams : {1, 17, 130}) beamformer<Ci8>(bench, {514, 95, 4097}, beams);
    beamformer<Ci8>(bench, {64, 96, 4096}, 128);  // where cuBLAS rounds least
}

}  // namespace tensorf::inline linked::detail::gpu
