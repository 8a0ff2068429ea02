// Many beams of integer samples, by three real products for each complex one. A vector holds
// consecutive beams, so the samples are only widened, and not transposed.
//
// Gauss's way: with p = Σ w.re·x.re, q = Σ w.im·x.im and s = Σ (w.re + w.im)·(x.re + x.im), a beam
// is (p - q, s - p - q). Each beam has two lanes of a vector. For p and q they meet a sample's two
// parts, and for s the sums of two neighbouring inputs.
#pragma once

#include "fast/cpu_planes.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

constexpr Index kJobBeams = 48;    // their weights fit in L2, for an array of usual size
constexpr Index kJobTimes = 2048;  // enough to spend little of the time on copying weights

/// A part of the output, and a copy of the weights that it needs.
struct BeamJob {
    Index channel, channels, beam, beams, begin, end, inputs;
    Complex<float>* weights;  // (channels, tiles, inputs, a tile's beams)

    Complex<float>* weightsOf(Index myChannel, Index myBeam) const {
        return weights + (myChannel * beams + myBeam) * inputs;
    }
};

/// kLanes / 2 samples: re, im, re, im ...
template <class T>
Vec loadSamples(const T* from) {
    if constexpr (std::is_same_v<T, Ci4>)
        return loadNibblesAsFloats(&from->bits);
    else
        return loadAsFloats(&from->re);
}

constexpr Index kVectorBeams = kLanes / 2, kPanelBeams = 2 * kVectorBeams;
constexpr Index kGaussTimes = kVectorRegisters * 3 / 8;  // by two vectors of sums
constexpr Index kGaussInputs = 768 / kGaussTimes;  // 9 kB; twice that was far slower on a Xeon
constexpr Index kGaussStep = 16;                   // inputs are padded to a multiple

/// sums[time] += Σ x[time][pair]·w[pair], for two vectors of beams. A row of x has kPitch floats.
template <Index kPitch>
[[gnu::noinline]] void pairTile(const float* x, const float* w, Index pairs,
                                Vec (&out)[kGaussTimes][2], NextPiece& next) {
    Vec sums[kGaussTimes][2] = {};
    for (const float* end = x + 2 * pairs; x != end;) {
#pragma GCC unroll 2
        for (Index i = 0; i < kGaussStep / 2; ++i, x += 2, w += 2 * kLanes) {
            const Vec left = loadOnce(w), right = loadOnce(w + kLanes);
#pragma GCC unroll 12
            for (Index time = 0; time < kGaussTimes; ++time) {
                const Vec pair = pairInEveryLane(x + time * kPitch);
                sums[time][0] = multiplyAdd(pair, left, sums[time][0]);
                sums[time][1] = multiplyAdd(pair, right, sums[time][1]);
            }
        }
        next.prefetch(1);
    }
#pragma GCC unroll 12
    for (Index time = 0; time < kGaussTimes; ++time)
        out[time][0] += sums[time][0], out[time][1] += sums[time][1];
}

/// For each panel of beams: (inputs, beams) of re and im, then (inputs / 2, beams) of two sums.
inline void packForGauss(const Weights& w, const BeamJob& job, Index padded) {
    float* const all = &job.weights->re;
    std::fill_n(all, 3 * padded * roundUp(job.beams, kPanelBeams), 0.0f);
    for (Index beam = 0; beam < job.beams; ++beam) {
        float* const first =
            all + 3 * padded * (beam - beam % kPanelBeams) + beam % kPanelBeams * 2;
        for (Index input = 0; input < job.inputs; ++input) {
            const auto [re, im] = w(job.beam + beam, job.channel, input);
            first[input * 2 * kLanes] = re, first[input * 2 * kLanes + 1] = im;
            first[(padded + input / 2) * 2 * kLanes + input % 2] = re + im;
        }
    }
}

/// One time's samples as floats, and the sum of each one's parts; zeros up to a step.
template <class T>
void widenForGauss(const T* from, Index inputs, float* parts, float* sums) {
    const auto widen = [&](const T* samples, Index at) __attribute__((always_inline)) {
        const Vec a = loadSamples(samples), b = loadSamples(samples + kLanes / 2);
        store(parts + 2 * at, a), store(parts + 2 * at + kLanes, b);
        store(sums + at, everyOtherLane<0>(a, b) + everyOtherLane<1>(a, b));
    };
    const Index whole = inputs - inputs % kGaussStep;
    for (Index at = 0; at < whole; at += kLanes) widen(from + at, at);
    if (whole == inputs) return;
    T rest[kGaussStep]{};
    std::copy(from + whole, from + inputs, rest);
    for (Index at = 0; at < kGaussStep; at += kLanes) widen(rest + at, whole + at);
}

struct GaussSums {
    Vec pq[kGaussTimes][2], s[kGaussTimes][2];

    void put(const Results& y, Index channel, Index beam, Index beams, Index time,
             Index times) const {
        Complex<float> values[kGaussTimes][kPanelBeams];
        const auto isRe = interleave<0>(Vec{} + 1, Vec{}) != 0;
        for (Index i = 0; i < times; ++i)
            for (Index v = 0; v < 2; ++v) {
                const Vec both = pq[i][v], swapped = swapPairs(both),
                          all = s[i][v] + swapPairs(s[i][v]);
                store(&values[i][v * kVectorBeams].re,
                      isRe ? both - swapped : all - both - swapped);
            }
        const bool asTheyAre = y.alpha == 1 && y.beta == 0 && y.floats.data != nullptr;
        const View<Complex<float>, 3> out = y.floats;
        for (Index b = 0; b < beams; ++b)
            for (Index i = 0; i < times; ++i)
                asTheyAre ? void(out(channel, beam + b, time + i) = values[i][b])
                          : y.put(channel, beam + b, time + i, values[i][b]);
    }
};

template <class T>
void beamsAcrossBeams(const Weights& w, const Samples<T>& x, const BeamJob& job, const Results& y) {
    const Index padded = roundUp(job.inputs, kGaussStep), panels = ceilDiv(job.beams, kPanelBeams);
    packForGauss(w, job, padded);
    alignas(kLineBytes) float parts[kGaussTimes][2 * kGaussInputs] = {},
                                                     partSums[kGaussTimes][kGaussInputs] = {};
    GaussSums sums[kJobBeams / kPanelBeams];
    for (Index time = job.begin; time < job.end; time += kGaussTimes) {
        const Index times = std::min(kGaussTimes, job.end - time);
        std::fill_n(sums, panels, GaussSums{});
        for (Index first = 0; first < job.inputs; first += kGaussInputs) {
            const Index inputs = std::min(kGaussInputs, job.inputs - first),
                        depth = roundUp(inputs, kGaussStep);
            for (Index i = 0; i < times; ++i)
                widenForGauss(&x(time + i, job.channel, first), inputs, parts[i], partSums[i]);
            NextPiece next(pieceAt(x, time, job.channel, first, inputs), job.end - time,
                           kGaussTimes);
            for (Index panel = 0; panel < panels; ++panel) {
                const float* const weights = &job.weights->re + 3 * padded * panel * kPanelBeams;
                pairTile<2 * kGaussInputs>(parts[0], weights + first * 2 * kLanes, depth,
                                           sums[panel].pq, next);
                pairTile<kGaussInputs>(partSums[0], weights + (padded + first / 2) * 2 * kLanes,
                                       depth / 2, sums[panel].s, next);
            }
        }
        for (Index panel = 0, beam = 0; panel < panels; ++panel, beam += kPanelBeams)
            sums[panel].put(y, job.channel, job.beam + beam,
                            std::min(kPanelBeams, job.beams - beam), time, times);
    }
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
