// A beamformer's weights, made ready for the tensor cores.
//
// Their F16 holds a sample of 8 bits exactly, but only 11 bits of a weight. So a weight becomes
// two: a high part, and a low one for what that leaves. F16's range is narrow too, so first the
// weights of each beam and channel are scaled by a power of two, to bring the largest near its top.
#pragma once

#include <cuda_fp16.h>

#include "fast/radio/lines.cuh"

namespace tensorf::inline linked::detail::gpu {

constexpr int kChunk = 32;       // positions along a line: four pieces, and two of mma's steps
constexpr int kBeamsInTile = 8;  // mma's n

/// Eight beams for one chunk, as a warp reads them: lane l has beam l / 4 at the positions of
/// piece l % 4. A sum may take its terms in any order, so k need not be in the order of the manual.
struct WeightTile {
    enum Part { HighRe, HighIm, LowRe, LowIm, Parts };
    uint4 parts[Parts][kWarpSize];
};

struct SplitWeights {
    View<WeightTile, 3> tiles;  // (channels, chunks, tiles of beams), with zeros as padding
    View<float, 2> scales;      // (channels, beams): what undoes the scaling, or kTooWide
};

/// The beam has weights that two F16s cannot hold to a float's precision, so they are left out.
constexpr float kTooWide = 0;

__device__ inline float sizeOf(Complex<float> w) {
    return isnan(w.re + w.im) ? INFINITY : fmaxf(fabsf(w.re), fabsf(w.im));
}

/// The power of two that the weights are divided by. The warp's lanes share the looking.
__device__ inline float scaleOf(const Weights& w, Index beam, Index channel, Index inputs) {
    float largest = 0, smallest = INFINITY;
    for (Index input = laneOfThread(); input < inputs; input += kWarpSize) {
        const float size = sizeOf(w(beam, channel, input));
        largest = fmaxf(largest, size), smallest = size == 0 ? smallest : fminf(smallest, size);
    }
    largest = acrossWarp(largest, [](float a, float b) { return fmaxf(a, b); });
    smallest = acrossWarp(smallest, [](float a, float b) { return fminf(a, b); });
    if (largest == 0) return 1;
    // From 2¹⁴ down to 2⁻³, a low part's last place, 2⁻²⁴, is still fine enough.
    if (largest < 0x1p-100f || largest > 0x1p100f || smallest < largest * 0x1p-17f) return kTooWide;
    return __uint_as_float(__float_as_uint(largest) & 0x7f800000) * 0x1p-14f;
}

/// A warp for each channel and beam, those of the padding too.
static __global__ void splitKernel(Weights w, Samples<Ci8> x, SplitWeights split) {
    const Index beams = split.tiles.shape[2] * kBeamsInTile, item = firstItem() / kWarpSize;
    const Index channel = item / beams, beam = item % beams, inputs = x.shape[2];
    const float scale = beam < w.beams ? scaleOf(w, beam, channel, inputs) : kTooWide;
    if (beam < w.beams && laneOfThread() == 0) split.scales(channel, beam) = scale;

    // A lane takes two positions, and so one word of each part.
    const int lead = leadOf(&x(0, channel, 0));
    const float factor = scale == kTooWide ? 0 : 1 / scale;
    const auto at = [&](Index input) {
        if (factor == 0 || input < 0 || input >= inputs) return float2{0, 0};
        const Complex<float> weight = w(beam, channel, input);
        return float2{weight.re * factor, weight.im * factor};
    };
#pragma unroll 4
    for (Index pair = laneOfThread(); pair < split.tiles.shape[1] * kChunk / 2; pair += kWarpSize) {
        const float2 first = at(2 * pair - lead), second = at(2 * pair + 1 - lead);
        WeightTile& tile = split.tiles(channel, 2 * pair / kChunk, beam / kBeamsInTile);
        const auto put = [&](int high, int low, float a, float b) {
            const int word = int(beam % kBeamsInTile * kChunk / 2 + pair % (kChunk / 2));
            const __half2 rounded = __floats2half2_rn(a, b);
            reinterpret_cast<__half2*>(tile.parts[high])[word] = rounded;
            reinterpret_cast<__half2*>(tile.parts[low])[word] =
                __floats2half2_rn(a - __low2float(rounded), b - __high2float(rounded));
        };
        put(WeightTile::HighRe, WeightTile::LowRe, first.x, second.x);
        put(WeightTile::HighIm, WeightTile::LowIm, first.y, second.y);
    }
}

}  // namespace tensorf::inline linked::detail::gpu
