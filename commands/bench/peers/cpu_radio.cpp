// The correlator and the beamformer on the CPU, against BLAS and oneDNN.
#include "commands/bench/operands.h"
#include "fast/blas.h"
#include "fast/cpu.h"
#include "fast/cpu_bytes.h"

namespace tensorf::inline linked::detail {

namespace {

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

/// A peer may leave its result in an order of its own. Putting that right is not timed.
struct Entrant : Contestant {
    std::function<void()> arrange = [] {};
};

/// Checks what each contestant writes to `output`, then times them. Ours is the first.
void compare(Bench& bench, const std::string& operation, const Tensor<Ci8, 3>& x, int threads,
             const std::vector<Entrant>& entrants, const Tensor<Cf32, 3>& output,
             const std::vector<Cf64>& exact, double leastSeconds) {
    const std::string name = "cpu " + operation + ", N " + std::to_string(x.shape(2)) + ", F " +
                             std::to_string(x.shape(1)) + ", T " + std::to_string(x.shape(0)) +
                             ", " + std::to_string(threads) + " thread";
    std::vector<double> errors;
    std::vector<Contestant> contestants;
    for (const Entrant& contestant : entrants) {
        contestants.push_back(threads > 1 ? afterPause(contestant) : Contestant(contestant));
        output.zero();
        contestant.time(1), contestant.arrange();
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

/// xᵀ·x of each channel as a real matrix, from samples that were put in order beforehand. It counts
/// only if it is exact: without VNNI, pairs of products are summed in 16 bits.
std::optional<Entrant> byInt8Product(const Tensor<Ci8, 3>& x, const Tensor<Cf32, 3>& c,
                                     const std::vector<Cf64>& exact, bool shifted) {
    const Index channels = x.shape(1), n = x.shape(2);
    const Tensor<std::int32_t, 3> sums(channels, 2 * n, 2 * n);
    std::vector<std::function<void()>> calls;
    calls.reserve(channels);
    for (Index channel = 0; channel < channels; ++channel)
        calls.push_back(
            oneDnn.byteProduct({&x(0, channel, 0).re, {x.shape(0), 2 * n}, {2 * x.stride(0), 1}},
                               sums.slice(channel).data(), shifted));
    const auto isExact = [=, &exact] {
        bool same = true;
        for (Index channel = 0; channel < channels; ++channel) {
            std::vector<int> excess(2 * n);  // what the shift adds to each column
            for (Index time = 0; time < x.shape(0) && shifted; ++time)
                for (Index j = 0; j < n; ++j)
                    excess[2 * j] += 128 * x(time, channel, j).re,
                        excess[2 * j + 1] += 128 * x(time, channel, j).im;
            for (Index i = 0; i < n; ++i)
                for (Index j = 0; j <= i; ++j) {
                    const std::int32_t *re = &sums(channel, 2 * i, 2 * j), *im = re + 2 * n;
                    const int even = excess[2 * j], odd = excess[2 * j + 1];
                    const Cf64 sum(re[0] - even + im[1] - odd, re[1] - odd - (im[0] - even));
                    same &= sum == exact[(channel * n + i) * n + j];
                    c(channel, i, j) = Cf32(sum);
                }
        }
        return same;
    };
    const Entrant peer{onWallClock(shifted ? "oneDNN, u8 by s8" : "oneDNN, s8 by s8",
                                   [calls] {
                                       for (const auto& call : calls) call();
                                   }),
                       isExact};
    peer.time(1);
    return isExact() ? std::optional(peer) : std::nullopt;
}

void correlateCase(Bench& bench, const Tensor<Ci8, 3>& x, int threads, double productsPerSecond) {
    const int times = int(x.shape(0)), channels = int(x.shape(1)), n = int(x.shape(2));
    const Tensor<Cf32, 3> c(channels, n, n);
    std::vector<Cf64> exact(c.size());
    for (Index channel = 0; channel < channels; ++channel)
        cblas_zherk(CblasRowMajor, CblasLower, CblasConjTrans, n, times, 1,
                    inDoubles(x, channel).data(), n, 0, &exact[channel * n * n], n);

    std::vector<Entrant> contestants{{onWallClock("tensorf", [&] { correlate(x, c); })}};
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
        contestants.push_back({pieces.transposed ? pieces.contestant("cblas_cdotc", byDots)
                                                 : pieces.contestant("cblas_cherk", byHerk)});
    }
    if (oneDnn.byteProduct != nullptr && n > 2)
        for (const bool shifted : {false, true})
            if (const auto peer = byInt8Product(x, c, exact, shifted)) contestants.push_back(*peer);
    // The limit is that of 16-bit products, and so none where those of 8 bits are used.
    const double products =
        kHasByteProducts && n > 2 ? 0 : 3.0 * n * (n + 1) / 2 * times * channels;
    compare(bench, "correlate", x, threads, contestants, c, exact, products / productsPerSecond);
}

/// oneDNN has no complex numbers, but a channel's beams are a linear layer from (re, im ...) to
/// (re, im ...). Its results lie as (channels, times, beams).
std::vector<Entrant> byRealLayers(const Tensor<Cf32, 3>& w, const Pieces& pieces,
                                  const Tensor<Cf32, 3>& y) {
    const Index beams = w.shape(0), channels = w.shape(1), n = w.shape(2);
    std::vector<NamedForwards> ways;  // for each channel
    for (Index channel = 0; channel < channels; ++channel) {
        const Tensorf<2> real(2 * beams, 2 * n);
        for (Index beam = 0; beam < beams; ++beam)
            for (Index i = 0; i < n; ++i) {
                real(2 * beam, 2 * i) = real(2 * beam + 1, 2 * i + 1) = w(beam, channel, i).real();
                real(2 * beam, 2 * i + 1) =
                    -(real(2 * beam + 1, 2 * i) = w(beam, channel, i).imag());
            }
        ways.push_back(oneDnn.forwards({{real}}, pieces.times));
    }
    const Tensor<Cf32, 3> out(channels, y.shape(2), beams);
    const auto arrange = [=] {
        for (Index channel = 0; channel < channels; ++channel)
            y.slice(channel).copyFrom(out.slice(channel).transpose());
    };
    std::vector<Entrant> entrants;
    for (std::size_t way = 0; way < ways[0].size(); ++way) {
        const auto use = [=](Index channel, Index time, const Cf32* samples) {
            ways[channel][way].second(reinterpret_cast<const float*>(samples),
                                      reinterpret_cast<float*>(&out(channel, time, 0)));
        };
        entrants.push_back({pieces.contestant(ways[0][way].first, use), arrange});
    }
    return entrants;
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

    std::vector<Entrant> contestants{{onWallClock("tensorf", [&] { beamform(w, x, y); })}};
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
        contestants.push_back({pieces.contestant(byGemv ? "cblas_cgemv" : "cblas_cgemm", use)});
    };
    for (const int samples : {2048, 4096, 8192, 32768}) add(true, samples / n);
    for (const int samples : {32768, 131072}) add(false, samples / n);
    if (oneDnn.forwards != nullptr && beams > 1)
        for (const int most : {16, 64, 256})
            std::ranges::move(byRealLayers(w, {view(x), most, false}, y),
                              std::back_inserter(contestants));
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
