// The engine on the CPU, against its peers and against the processor's limits.
#include <fstream>

#include "commands/bench/operands.h"
#include "fast/blas.h"
#include "fast/cpu.h"
#include "fast/simd.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

// ---- The processor, and its limits as measured ----

namespace {

/// In a package the kernels may have wider vectors than this file, which then knows no limit of
/// theirs.
double shareIfKnown(double share) { return cpuKernels.vectorBits == 32 * kLanes ? share : 0; }

/// One core's operations a second, when it does nothing but independent multiply-adds.
double measurePeak(double seconds) {
    constexpr int kSums = 12, kSteps = 10'000;
    const auto multiplyAdd = [] {
        static volatile float opaque = 0.5f;  // so that the compiler can fold nothing
        Vec sums[kSums];
        for (Vec& sum : sums) sum = Vec{} + opaque;
        const Vec factor = Vec{} + opaque;
        for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 12
            for (Vec& sum : sums) sum = sum * factor + factor;
        Vec total{};
        for (const Vec& sum : sums) total += sum;
        for (int lane = 0; lane < kLanes; ++lane) opaque = total[lane] / kSums / 2;
    };
    return 2.0 * kSums * kLanes * kSteps / bestSeconds(onWallClock("", multiplyAdd), 1, seconds);
}

/// One core reads so many floats, from whichever cache holds them all.
Contestant reading(std::string name, Index floats) {
    constexpr Index kSums = 8;
    const Tensorf<1> values(roundUp(floats, kSums * kLanes));
    values.fill(1);
    return onWallClock(std::move(name), [values] {
        Vec sums[kSums] = {};
        const float* end = values.data() + values.size();
        for (const float* next = values.data(); next < end; next += kSums * kLanes)
#pragma GCC unroll 8
            for (Index i = 0; i < kSums; ++i) sums[i] += load(next + i * kLanes);
        const Vec total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                          ((sums[4] + sums[5]) + (sums[6] + sums[7]));
        store(values.data(), 0 * total);  // so that the loads are not dropped
    });
}

/// One core's products a second, when it does nothing but independent multiply-adds of Parts.
template <class Part, class Sum>
double measureProducts(double seconds) {
    constexpr int kSums = 12, kSteps = 10'000;
    const auto work = [] {
        static volatile Sum opaque = 0;  // so that the compiler can fold nothing
        Lanes<Sum> sums[kSums];
        for (auto& sum : sums) sum = Lanes<Sum>{} + opaque;
        const Lanes<Part> x = Lanes<Part>{} + Part(opaque);
        for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 12
            for (auto& sum : sums) sum = multiplyAdd(x, Lanes<Part>(sum), sum);
        for (const auto& sum : sums) opaque = sumLanes(sum, sum)[0];
    };
    const double best = bestSeconds(onWallClock("", work), 1, seconds);
    return double(kSums * kSteps * sizeof(Vec)) / sizeof(Part) / best;
}

}  // namespace

void prepareCpu(Bench& bench, int threads) {
    useThreads(threads);
    std::string name = "unknown";
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
        if (line.starts_with("model name")) name = line.substr(line.find(':') + 2);
    bench.machine.insert(bench.machine.end(),
                         {{"cpu", name},
                          {"threads", std::to_string(threads)},
                          {"vector_bits", std::to_string(cpuKernels.vectorBits)},
                          {"blas", blasName()}});
}

Roofs roofsOfCore(double seconds) {
    const auto bandwidth = [&](Index bytes, Index calls) {
        return double(bytes) / bestSeconds(reading("", bytes / 4), calls, seconds);
    };
    return {measurePeak(seconds), bandwidth(24 << 10, 1000), bandwidth(kBeyondCaches, 1)};
}

// ---- matmul, against calling the BLAS directly ----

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

// ---- The MLP, against a chain of BLAS calls and against ONNX Runtime ----

namespace {

/// A BLAS call for each layer, then one pass for the bias and the ReLU.
struct BlasChain {
    std::vector<Layer> layers;
    Index batch;
    bool byRows;      // sgemv for each row, instead of sgemm
    bool transposed;  // the weights are stored as (inputs, outputs)
    std::vector<Tensorf<2>> weights{}, hidden{};

    CpuForward prepared() && {
        for (const Layer& layer : layers) {
            weights.push_back(transposed ? layer.weight.transpose().clone() : layer.weight);
            hidden.emplace_back(batch, layer.bias.size());
        }
        return std::move(*this);
    }

    void operator()(const float* x, float* y) const {
        for (std::size_t i = 0; i < layers.size(); ++i) {
            float* out = i + 1 == layers.size() ? y : hidden[i].data();
            const int n = int(layers[i].weight.shape(0)), k = int(layers[i].weight.shape(1));
            multiply(x, weights[i], out, n, k);
            const float* bias = layers[i].bias.data();
            const float floor = layers[i].activation == Activation::Relu ? 0 : -INFINITY;
            for (float* row = out; row < out + batch * n; row += n)
                for (int j = 0; j < n; ++j) row[j] = std::max(row[j] + bias[j], floor);
            x = out;
        }
    }

    void multiply(const float* x, const Tensorf<2>& w, float* y, int n, int k) const {
        const int rows = int(w.shape(0)), columns = int(w.shape(1));
        if (!byRows)
            return cblas_sgemm(CblasRowMajor, CblasNoTrans, transposed ? CblasNoTrans : CblasTrans,
                               int(batch), n, k, 1, x, k, w.data(), columns, 0, y, n);
        for (Index row = 0; row < batch; ++row)
            cblas_sgemv(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, rows, columns, 1,
                        w.data(), columns, x + row * k, 1, 0, y + row * n, 1);
    }
};

/// The limit on one dense row: every weight is read once, from whichever cache holds them all.
Contestant readingWeights(const Workload& workload) {
    return reading("reading the weights once", Index(workload.operationsPerRow() / 2));
}

Contestant ours(const Workload& workload, const Tensorf<2>& y, int threads) {
    const auto forward = [&workload, y, threads](Index first) {
        setThreadCount(threads);
        workload.net.forward(workload.pool.range(0, first, first + y.shape(0)), y);
    };
    forward(0);
    workload.check("tensorf", y);
    return onWallClock("tensorf, " + std::to_string(threads) + " thread",
                       [forward, rows = Rotation{y.shape(0)}]() mutable { forward(rows.next()); });
}

std::vector<Contestant> everyone(const Workload& workload, Index batch, int threads) {
    const Tensorf<2> y(batch, workload.net.outputs());
    std::vector<Contestant> contestants{ours(workload, y, threads)};
    const auto enter = [&](const std::string& name, const CpuForward& forward) {
        const float* pool = workload.pool.data();
        forward(pool, y.data());
        workload.check(name, y);
        contestants.push_back(onWallClock(name, [forward, pool, y, width = workload.net.inputs(),
                                                 rows = Rotation{batch}]() mutable {
            forward(pool + rows.next() * width, y.data());
        }));
    };
    const std::vector<Layer> layers = workload.net.layers();
    for (const bool byRows : {false, true})
        for (const bool transposed : {false, true})
            if (workload.hasOnlyRelu() && (!byRows || batch <= 8))
                enter(std::string("BLAS ") + (byRows ? "sgemv" : "sgemm") +
                          (transposed ? ", weights transposed" : ""),
                      BlasChain{layers, batch, byRows, transposed}.prepared());
    if (onnxRuntime.forward != nullptr)
        enter("ONNX Runtime", onnxRuntime.forward(layers, batch, threads));
    if (contestants.size() == 1)  // no library can be a peer
        enter("tensorf, layer by layer", [&net = workload.net, batch](const float* in, float* out) {
            net.forward(Tensorf<2>::wrap(in, {batch, net.inputs()}),
                        Tensorf<2>::wrap(out, {batch, net.outputs()}), {.kernel = Kernel::Layers});
        });
    if (threads > 1)
        for (Contestant& contestant : contestants) contestant = afterPause(contestant);
    return contestants;
}

}  // namespace

void benchMlpOnCpu(Bench& bench, const std::vector<Workload>& workloads, int threads) {
    const double peak = measurePeak(bench.seconds) * threads;
    bench.machine.emplace_back("cpu_limit", std::to_string(std::lround(peak / 1e9)) + " GFLOP/s");
    bench.machine.emplace_back("onnxruntime", onnxRuntime.version != nullptr
                                                  ? onnxRuntime.version()
                                                  : "not in this build; see docs/performance.md");

    const auto caseName = [](const Workload& workload, Index batch) {
        return "cpu " + workload.name + ", batch " + std::to_string(batch);
    };
    for (const Workload& workload : workloads)
        for (const Index batch : {Index{1}, Index{8}, Index{64}, Index{1024}, kPoolRows}) {
            Comparison result(caseName(workload, batch),
                              race(everyone(workload, batch, threads), bench.seconds));
            result.shareOfLimit = shareIfKnown(workload.operationsPerRow() * double(batch) /
                                               (result.ours.microseconds * 1e-6) / peak);
            bench.report(result);
            if (batch > 1) continue;
            const Tensorf<2> y(1, workload.net.outputs());
            bench.report({caseName(workload, 1) + ", cache",
                          race({ours(workload, y, 1), readingWeights(workload)}, bench.seconds)});
        }
    for (const Index batch : {Index{1}, kPoolRows}) {
        const Workload& workload = workloads.front();
        const Tensorf<2> y(batch, workload.net.outputs());
        bench.report({caseName(workload, batch) + ", 2 threads",
                      race({ours(workload, y, 2), ours(workload, y, 1)}, bench.seconds)});
    }
}

// ---- The correlator and the beamformer, against a conversion to floats and BLAS calls ----

namespace {

constexpr Cf32 kOne = 1, kZero = 0;

/// A run that only shows that the benchmark works gets fewer times.
Tensor<Ci8, 3> samplesFor(const Bench& bench, Index times, Index channels, Index inputs) {
    return randomSamples(bench.seconds == 0 ? times / 16 : times, channels, inputs);
}

/// One channel (times, inputs), for a result in double precision.
std::vector<Cf64> inDoubles(const Tensor<Ci8, 3>& samples, Index channel) {
    const View<Ci8, 3> x = view(samples);
    std::vector<Cf64> values;
    values.reserve(x.shape[0] * x.shape[2]);
    for (Index time = 0; time < x.shape[0]; ++time)
        for (const Ci8 z : std::span(&x(time, channel, 0), x.shape[2]))
            values.emplace_back(z.re, z.im);
    return values;
}

/// How a peer gives samples to BLAS: so many times of one channel at once, converted into a buffer
/// that a cache can hold. The buffer is (times, inputs), but for two inputs it is (inputs, times).
struct Pieces {
    View<Ci8, 3> x;
    int times;
    bool byChannels;  // one channel after another, instead of in the order of the memory
    bool transposed = x.shape[1] == 1 && x.shape[2] == 2;
    Tensor<Cf32, 2> buffer{times, x.shape[2]};

    void convert(Index channel, Index first) const {
        const Index inputs = x.shape[2];
        auto* to = reinterpret_cast<float*>(buffer.data());
        if (transposed) return convertPairs(&x(first, channel, 0).re, to);
        const Index rows = x.shape[1] == 1 ? 1 : times, length = 2 * inputs * times / rows;
        for (Index row = 0; row < rows; ++row, to += length) {
            const std::int8_t* const from = &x(first + row, channel, 0).re;
#pragma GCC unroll 8
            for (Index i = 0; i < length; i += kLanes) store(to + i, loadAsFloats(from + i));
        }
    }

    /// A sample in floats is as large as a double.
    void convertPairs(const std::int8_t* from, float* to) const {
        const Index length = 2 * Index{times};
        for (Index i = 0; i < length; i += kLanes) {
            auto a = Lanes<double>(loadAsFloats(from + 2 * i));
            auto b = Lanes<double>(loadAsFloats(from + 2 * i + kLanes));
            [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
                store(to + i, Vec(pickLanes<(2 * kLane)...>(a, b)));
                store(to + length + i, Vec(pickLanes<(2 * kLane + 1)...>(a, b)));
            }
            (std::make_integer_sequence<int, kLanes / 2>{});
        }
    }

    /// Calls use(channel, time, buffer) for each piece.
    Contestant contestant(const std::string& call,
                          const std::function<void(Index, Index, const Cf32*)>& use) const {
        const std::string name = call + " by " + std::to_string(times) + " times";
        return onWallClock(name, [*this, use] {
            const Index channels = x.shape[1], pieces = x.shape[0] / times;
            for (Index i = 0; i < channels * pieces; ++i) {
                const Index channel = byChannels ? i / pieces : i % channels;
                const Index time = (byChannels ? i % pieces : i / channels) * times;
                convert(channel, time);
                use(channel, time, buffer.data());
            }
        });
    }
};

/// Checks what each contestant writes to `output`, then times them. Ours is the first.
void compare(Bench& bench, const std::string& operation, const Tensor<Ci8, 3>& x, int threads,
             const std::vector<Contestant>& contestants, const Tensor<Cf32, 3>& output,
             const std::vector<Cf64>& exact, double leastSeconds) {
    const std::string name = "cpu " + operation + ", N " + std::to_string(x.shape(2)) + ", F " +
                             std::to_string(x.shape(1)) + ", T " + std::to_string(x.shape(0)) +
                             ", " + std::to_string(threads) + " thread";
    std::vector<double> errors;
    for (const Contestant& contestant : contestants) {
        output.zero();
        contestant.time(1);
        double wrong = 0, total = 0;
        const Cf32* found = output.data();
        for (const Cf64& value : exact)
            wrong += std::norm(Cf64(*found++) - value), total += std::norm(value);
        errors.push_back(std::sqrt(wrong / total));
        if (!(errors.back() <= 1e-5))
            fail("bench: on ", name, ", ", contestant.name, " is off by ", errors.back());
    }
    Comparison result(name, race(contestants, bench.seconds));
    result.error = errors.front();
    result.shareOfLimit = shareIfKnown(leastSeconds / threads / (result.ours.microseconds * 1e-6));
    bench.report(result);
}

void correlateCase(Bench& bench, const Tensor<Ci8, 3>& x, int threads, double productsPerSecond) {
    const int times = int(x.shape(0)), channels = int(x.shape(1)), n = int(x.shape(2));
    const Tensor<Cf32, 3> c(channels, n, n);
    std::vector<Cf64> exact(c.size());
    for (Index channel = 0; channel < channels; ++channel)
        cblas_zherk(CblasRowMajor, CblasLower, CblasConjTrans, n, times, 1,
                    inDoubles(x, channel).data(), n, 0, &exact[channel * n * n], n);

    std::vector<Contestant> contestants{onWallClock("tensorf", [&] { correlate(x, c); })};
    for (const int most : {256, 1024, 4096}) {
        const int k = std::min(most, times);
        const Pieces pieces{view(x), k, true};
        const auto byHerk = [=](Index channel, Index time, const Cf32* samples) {
            cblas_cherk(CblasRowMajor, CblasLower, CblasConjTrans, n, k, 1, samples, n,
                        time == 0 ? 0 : 1, c.data() + channel * n * n, n);
        };
        const auto byDots = [=](Index /*channel*/, Index time, const Cf32* samples) {
            for (Index i = 0; i < n; ++i)
                for (Index j = 0; j <= i; ++j) {
                    Cf32 sum, &out = c.data()[i * n + j];
                    cblas_cdotc_sub(k, samples + i * k, 1, samples + j * k, 1, &sum);
                    out = time == 0 ? sum : out + sum;
                }
        };
        contestants.push_back(pieces.transposed ? pieces.contestant("cblas_cdotc", byDots)
                                                : pieces.contestant("cblas_cherk", byHerk));
    }
    const double products = 3.0 * n * (n + 1) / 2 * times * channels;
    compare(bench, "correlate", x, threads, contestants, c, exact, products / productsPerSecond);
}

void beamformCase(Bench& bench, const Tensor<Ci8, 3>& x, int beams, int threads,
                  double productsPerSecond) {
    const int times = int(x.shape(0)), channels = int(x.shape(1)), n = int(x.shape(2));
    const Tensor<Cf32, 3> w(beams, channels, n), y(channels, beams, times);
    std::minstd_rand random(2);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::generate_n(w.data(), w.size(), [&] { return Cf32{uniform(random), uniform(random)}; });
    const std::vector<Cf64> wide(w.data(), w.data() + w.size());
    std::vector<Cf64> exact(y.size());
    const Cf64 one = 1, zero = 0;
    for (Index channel = 0; channel < channels; ++channel)
        cblas_zgemm(CblasRowMajor, CblasNoTrans, CblasTrans, beams, times, n, &one,
                    &wide[channel * n], channels * n, inDoubles(x, channel).data(), n, &zero,
                    &exact[channel * beams * times], times);

    std::vector<Contestant> contestants{onWallClock("tensorf", [&] { beamform(w, x, y); })};
    const auto add = [&](bool byGemv, int most) {
        const int k = std::min(most, times);
        const Pieces pieces{view(x), k, false};
        const bool transposed = pieces.transposed;
        const int pitch = transposed ? k : n;
        const auto use = [=](Index channel, Index time, const Cf32* samples) {
            const Cf32* const weights = w.data() + channel * n;
            Cf32* const out = y.data() + channel * beams * times + time;
            if (!byGemv)
                return cblas_cgemm(CblasRowMajor, CblasNoTrans,
                                   transposed ? CblasNoTrans : CblasTrans, beams, k, n, &kOne,
                                   weights, channels * n, samples, pitch, &kZero, out, times);
            for (Index beam = 0; beam < beams; ++beam)
                cblas_cgemv(transposed ? CblasColMajor : CblasRowMajor, CblasNoTrans, k, n, &kOne,
                            samples, pitch, weights + beam * channels * n, 1, &kZero,
                            out + beam * times, 1);
        };
        contestants.push_back(pieces.contestant(byGemv ? "cblas_cgemv" : "cblas_cgemm", use));
    };
    for (const int samples : {2048, 4096, 8192, 32768}) add(true, samples / n);
    for (const int samples : {32768, 131072}) add(false, samples / n);
    const double products = 4.0 * beams * double(x.size());
    compare(bench, "beamform, " + std::to_string(beams) + (beams == 1 ? " beam" : " beams"), x,
            threads, contestants, y, exact, products / productsPerSecond);
}

}  // namespace

void benchCorrelateOnCpu(Bench& bench, int threads) {
    const double limit = measureProducts<std::int16_t, std::int32_t>(bench.seconds);
    correlateCase(bench, samplesFor(bench, 4096, 8, 128), threads, limit);
    correlateCase(bench, samplesFor(bench, 4096, 2, 512), threads, limit);
    correlateCase(bench, samplesFor(bench, 1 << 20, 1, 2), threads, limit);
}

void benchBeamformOnCpu(Bench& bench, int threads) {
    const double limit = measureProducts<float, float>(bench.seconds);
    const Tensor<Ci8, 3> x = samplesFor(bench, 4096, 4, 512);
    for (const int beams : {1, 16}) beamformCase(bench, x, beams, threads, limit);
    beamformCase(bench, samplesFor(bench, 1 << 20, 1, 2), 1, threads, limit);
}

}  // namespace tensorf::inline linked::detail
