// The CPU's beamformer, in three forms.
//
// Across times: a vector holds consecutive times of one input (cpu_planes.h), and a tile of beams
// multiplies it by their weights. Filling the planes costs as much as a few beams do.
// Along inputs, for few beams: a vector holds consecutive inputs, just as they lie in memory, and
// each output is a dot product.
// Across beams, for many beams of many inputs: see cpu_gauss.h.
#include "fast/cpu_gauss.h"

namespace tensorf::inline linked::detail {

namespace {

void copyWeights(const Weights w, const BeamJob job, Index tileBeams) {
    for (Index channel = 0; channel < job.channels; ++channel)
        for (Index first = 0; first < job.beams; first += tileBeams) {
            Complex<float>* const tile = job.weightsOf(channel, first);
            const Index beams = std::min(tileBeams, job.beams - first);
            for (Index beam = 0; beam < beams; ++beam)
                for (Index input = 0; input < job.inputs; ++input)
                    tile[input * beams + beam] =
                        w(job.beam + first + beam, job.channel + channel, input);
        }
}

// ---- Across times ----

constexpr int kTileBeams = 6;       // 12 sums, a sample's two parts and a weight: 15 registers
constexpr Index kPieceInputs = 96;  // their planes fit in L1

/// One vector of times of kBeams beams. The sums are stored in the beams' planes, or added to them.
template <int kBeams>
void beamTile(const Complex<float>* w, const float* x, Index inputs, bool add, float* y) {
    Vec re[kBeams] = {}, im[kBeams] = {};
#pragma GCC unroll 2
    for (Index input = 0; input < inputs; ++input, w += kBeams, x += 2 * kPieceTimes) {
        const Vec xRe = loadOnce(x), xIm = loadOnce(x + kPieceTimes);
#pragma GCC unroll 6
        for (Index beam = 0; beam < kBeams; ++beam) {
            re[beam] = multiplyAdd(w[beam].re, xRe, re[beam]);
            im[beam] = multiplyAdd(w[beam].re, xIm, im[beam]);
        }
#pragma GCC unroll 6
        for (Index beam = 0; beam < kBeams; ++beam) {
            re[beam] = multiplySubtract(w[beam].im, xIm, re[beam]);
            im[beam] = multiplyAdd(w[beam].im, xRe, im[beam]);
        }
    }
#pragma GCC unroll 6
    for (Index beam = 0; beam < kBeams; ++beam, y += 2 * kPieceTimes) {
        store(y, add ? load(y) + re[beam] : re[beam]);
        store(y + kPieceTimes, add ? load(y + kPieceTimes) + im[beam] : im[beam]);
    }
}

/// What one channel's inputs from `first` on add to the beams. The next piece is fetched meanwhile,
/// a share before each tile: all at once, the processor would wait for it.
void beamPiece(const BeamJob& job, Index channel, Index first, Index inputs, const float* planes,
               float* beams, NextPiece& next) {
    const Index share = kLanes * kTileBeams / std::max<Index>(job.beams, kTileBeams) + 1;
    for (Index beam = 0; beam < job.beams; beam += kTileBeams)
        withConstant<kTileBeams>(std::min<Index>(kTileBeams, job.beams - beam), [&]<int kBeams>() {
            for (Index time = 0; time < kPieceTimes; time += kLanes) {
                next.prefetch(share);
                beamTile<kBeams>(job.weightsOf(channel, beam) + first * kBeams, planes + time,
                                 inputs, first > 0, beams + 2 * beam * kPieceTimes + time);
            }
        });
}

/// Puts one beam's two planes into y: where there is nothing to scale, by whole vectors.
void putBeam(const float* planes, const Results& y, Index channel, Index beam, Index time,
             Index times) {
    if (y.alpha == 1 && y.beta == 0 && y.floats.stride[2] == 1 && times == kPieceTimes) {
        float* const out = &y.floats(channel, beam, time).re;
        for (Index i = 0; i < kPieceTimes; i += kLanes) {
            const Vec re = load(planes + i), im = load(planes + kPieceTimes + i);
            store(out + 2 * i, interleave<0>(re, im));
            store(out + 2 * i + kLanes, interleave<1>(re, im));
        }
        return;
    }
    for (Index i = 0; i < times; ++i)
        y.put(channel, beam, time + i, Complex<float>{planes[i], planes[kPieceTimes + i]});
}

/// A job has several channels only if all their inputs fit in one piece.
template <class T>
void beamsAcrossTimes(const Samples<T>& x, const BeamJob& job, const Results& y) {
    constexpr Index kPair = 2 * kPieceTimes;  // of planes
    alignas(kLineBytes) float planes[kPieceInputs * kPair], beams[kJobBeams * kPair];
    for (Index time = job.begin; time < job.end; time += kPieceTimes)
        for (Index first = 0; first < job.inputs; first += kPieceInputs) {
            const Index inputs = std::min(kPieceInputs, job.inputs - first);
            const View<T, 2> piece = pieceAt(x, time, job.channel, first, job.channels * inputs);
            NextPiece next(piece, job.end - time);
            toPlanes<2, kPieceTimes>(piece, planes);
            for (Index channel = 0; channel < job.channels; ++channel) {
                beamPiece(job, channel, first, inputs, planes + channel * inputs * kPair, beams,
                          next);
                if (first + inputs < job.inputs) continue;
                for (Index beam = 0; beam < job.beams; ++beam)
                    putBeam(beams + beam * kPair, y, job.channel + channel, job.beam + beam, time,
                            piece.shape[0]);
            }
        }
}

// ---- Along inputs ----

constexpr int kDotTimes = 4;        // 8 sums keep the multipliers busy
constexpr Index kDotInputs = 1024;  // a longer sum goes on in doubles, or roundings would build up

/// sums[i] += Σ w[input]·rows[i][input], from begin to end by whole vectors. Fetches what lies
/// `ahead` of the rows meanwhile.
template <class T>
void dotTile(const Complex<float>* w, const T* const (&rows)[kDotTimes], Index begin, Index end,
             Index ahead, Complex<double> (&sums)[kDotTimes]) {
    constexpr Index kStep = kLanes / 2,
                    kLine = std::clamp<Index>(kLineBytes / sizeof(T), kStep, 8 * kStep);
    Vec straight[kDotTimes] = {};  // x.re·w.re, x.im·w.im ...
    Vec crossed[kDotTimes] = {};   // x.re·w.im, x.im·w.re ...
    const auto step = [&](Index input) __attribute__((always_inline)) {
        const Vec weights = loadOnce(w + input), swapped = swapPairs(weights);
#pragma GCC unroll 8
        for (Index i = 0; i < kDotTimes; ++i) {
            const Vec samples = loadSamples(rows[i] + input);
            straight[i] = multiplyAdd(samples, weights, straight[i]);
            crossed[i] = multiplyAdd(samples, swapped, crossed[i]);
        }
    };
    Index input = begin;
    for (; input + kLine <= end; input += kLine) {
#pragma GCC unroll 8
        for (const T* row : rows) __builtin_prefetch(row + ahead + input);
#pragma GCC unroll 8
        for (Index i = 0; i < kLine; i += kStep) step(input + i);
    }
    for (; input < end; input += kStep) step(input);
    const Vec signs = interleave<0>(Vec{} + 1, Vec{} - 1);
#pragma GCC unroll 8
    for (Index i = 0; i < kDotTimes; ++i) {
        const auto sum = sumLanes(straight[i] * signs, crossed[i]);
        sums[i].re += sum[0], sums[i].im += sum[1];
    }
}

/// kDotTimes times of one beam. Beyond the job's end, the last time stands in.
template <class T>
void dotBeam(const Samples<T>& x, const BeamJob& job, const Results& y, Index channel, Index beam,
             Index time) {
    const T* rows[kDotTimes];
    for (Index i = 0; i < kDotTimes; ++i)
        rows[i] = &x(std::min(time + i, job.end - 1), job.channel + channel, 0);
    const Index ahead = job.end - time >= 2 * kDotTimes ? kDotTimes * x.stride[0] : 0;
    const Complex<float>* const w = job.weightsOf(channel, beam);
    const Index whole = job.inputs - job.inputs % (kLanes / 2);
    Complex<double> sums[kDotTimes] = {};
    for (Index input = 0; input < whole; input += kDotInputs)
        dotTile(w, rows, input, std::min(whole, input + kDotInputs), ahead, sums);
    for (Index i = 0; i < kDotTimes && time + i < job.end; ++i) {
        for (Index input = whole; input < job.inputs; ++input) {
            const auto [re, im] = widened(rows[i][input]);
            sums[i].re += double(re) * w[input].re - double(im) * w[input].im;
            sums[i].im += double(re) * w[input].im + double(im) * w[input].re;
        }
        y.put(job.channel + channel, job.beam + beam, time + i, sums[i]);
    }
}

template <class T>
void beamsAlongInputs(const Samples<T>& x, const BeamJob& job, const Results& y) {
    for (Index time = job.begin; time < job.end; time += kDotTimes)
        for (Index channel = 0; channel < job.channels; ++channel)
            for (Index beam = 0; beam < job.beams; ++beam) dotBeam(x, job, y, channel, beam, time);
}

// ---- Jobs ----

/// As measured: adding up a dot product's lanes costs as much as 64 more inputs, and four beams as
/// much as they do across times, where few times would also leave a piece mostly empty.
bool dotsAreFaster(Index times, Index inputs, Index beams) {
    return beams * (inputs + 64) <= 4 * inputs || (times <= kPieceTimes / 2 && inputs >= 64);
}

template <class T>
void beamformByJobs(const Weights& w, const Samples<T>& x, const Results& y) {
    // Inputs of neighbouring channels: one beam's weights fit in L1.
    constexpr Index kDotWidth = 2048;
    const Index times = x.shape[0], channels = x.shape[1], inputs = x.shape[2];
    const bool alongInputs = x.stride[2] == 1 && dotsAreFaster(times, inputs, w.beams);
    // The sum of an integer's parts is exact; that of a float's would lose the smaller one.
    constexpr bool kIsExact = !std::is_same_v<T, Complex<float>>;
    const bool byThree =
        kIsExact && !alongInputs && x.stride[2] == 1 && w.beams > 4 && inputs >= 64;
    const Index group = byThree ? 1 : channelsAtOnce(x, alongInputs ? kDotWidth : kPieceInputs);
    const Index spans = ceilDiv(times, kJobTimes), sets = ceilDiv(w.beams, kJobBeams);
    const Index jobs = ceilDiv(channels, group) * sets * spans;
    const int threads = threadsForJobs(jobs, double(times * channels * w.beams) * double(inputs));
    const Index perChannel = byThree ? kJobBeams * 3 * roundUp(inputs, kGaussStep) / 2
                                     : std::min(w.beams, kJobBeams) * inputs;
    const Index weightCount = roundUp(group * perChannel, kLineBytes);
    auto* const weights = keptMemory<Complex<float>>(threads * weightCount);
    parallelFor(jobs, threads, [&](Index number, int thread) {
        const Index channel = number / spans / sets * group,
                    beam = number / spans % sets * kJobBeams;
        const Index begin = number % spans * kJobTimes;
        const BeamJob job{channel, std::min(group, channels - channel),
                          beam,    std::min(kJobBeams, w.beams - beam),
                          begin,   std::min(times, begin + kJobTimes),
                          inputs,  weights + thread * weightCount};
        if constexpr (kIsExact)
            if (byThree) return beamsAcrossBeams(w, x, job, y);
        copyWeights(w, job, alongInputs ? 1 : kTileBeams);
        alongInputs ? beamsAlongInputs(x, job, y) : beamsAcrossTimes(x, job, y);
    });
}

}  // namespace

/*inline*/ bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y,
                              Stream /*stream*/) {
    std::visit([&](const auto& samples) { beamformByJobs(w, samples, y); }, x);
    return true;
}

}  // namespace tensorf::inline linked::detail
