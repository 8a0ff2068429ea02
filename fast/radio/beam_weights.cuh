// A beamformer's weights, made ready for the tensor cores.
//
// They multiply real numbers. Gauss's way takes three such products for a complex one, not four:
//
//     p0 = x.re·(w.im - w.re)     p1 = x.im·(-w.re - w.im)     p2 = (x.re + x.im)·w.re
//     y.re = p1 + p2              y.im = p0 + p2
//
// Their factors have 11 bits, so each of the three weights becomes two: a high part, and a low one
// for what that leaves. F16 holds samples of 8 bits exactly, and their sum too. Wider samples are
// split as well, into TF32s, which have a float's range at half of the speed.
#pragma once

#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu {

template <class T>
constexpr bool kInHalves = sizeof(T) <= sizeof(Ci8);

/// Inputs that are multiplied in one go: a line of weights.
template <class T>
constexpr int kBeamChunk = sizeof(Line) / (kInHalves<T> ? 2 : 4);

constexpr int kProducts = 3, kParts = 2;

/// F16's range is narrow, so a beam's weights are divided by a power of two that brings the largest
/// near its top. One that is 2¹⁶ times smaller loses bits, as at the ends of a window, and so does
/// a split sample near a float's bottom. That is lost in the rounding of any output above `floor`.
/// A beam with a lower one is done again, in floats.
struct alignas(8) BeamScale {
    float scale, floor;
};

struct SplitWeights {
    View<Line, 3> lines;        // (channels · panels of beams, chunks, products · parts · beams)
    View<BeamScale, 2> scales;  // (channels, beams in whole panels)
    View<int, 2> again;         // the same shape
    int beams;                  // that exist

    constexpr int panel() const { return int(lines.shape[2]) / (kProducts * kParts); }
    constexpr int chunks() const { return int(lines.shape[1]); }
};

__device__ inline float sizeOf(Complex<float> w) { return fmaxf(fabsf(w.re), fabsf(w.im)); }

/// The words of both parts, for a lane's inputs.
__device__ inline uint2 partsOf(const float (&values)[2]) {
    const __half2 high = __floats2half2_rn(values[0], values[1]);
    return {sameBits<unsigned>(high),
            sameBits<unsigned>(
                __floats2half2_rn(values[0] - __low2float(high), values[1] - __high2float(high)))};
}
__device__ inline uint2 partsOf(const float (&values)[1]) {
    uint2 parts;
    splitInTf32(values[0], parts.x, parts.y);
    return parts;
}

/// A warp for each channel and beam, those of the padding too. A lane makes one word of a line.
/// An output that is `added` to cannot be made twice, so then a beam that loses bits of its weights
/// is left to the floats from the start.
template <int kInWord>
__global__ void splitKernel(Weights w, Index inputs, SplitWeights split, bool added) {
    const Index item = firstItem() / kWarpSize, channel = item / split.scales.shape[1];
    const int beam = int(item % split.scales.shape[1]), lane = laneOfThread();
    const auto weight = [&](Index input) {
        return beam < w.beams && input < inputs ? w(beam, channel, input) : Complex<float>{};
    };
    constexpr float kTiny = 0x1p-100f;  // stands for anything smaller, and has an inverse
    float largest = kTiny, lost = 0;
#pragma unroll 8
    for (Index input = lane; input < inputs; input += kWarpSize)
        largest = fmaxf(largest, sizeOf(weight(input)));
    largest = __uint_as_float(__float_as_uint(WholeWarp::largest(largest)) & 0x7f800000);
    // TF32 has room for all but tiny weights, which are raised to 2⁻⁴⁰.
    const float scale = kInWord == 2 ? largest * 0x1p-13f : fminf(largest * 0x1p40f, 1);

    const int panel = split.panel();
    Line* lines = &split.lines(item / panel, 0, 0);
#pragma unroll 4
    for (Index chunk = 0; chunk < split.chunks(); ++chunk, lines += split.lines.stride[1]) {
        float factors[kProducts][kInWord];
#pragma unroll
        for (int i = 0; i < kInWord; ++i) {
            const Complex<float> z = weight((chunk * kWarpSize + lane) * kInWord + i);
            const float re = z.re * (1 / scale), im = z.im * (1 / scale), size = sizeOf({re, im});
            factors[0][i] = im - re, factors[1][i] = -re - im, factors[2][i] = re;
            // A low part's last place is 2⁻²⁴.
            if (kInWord == 2 && sizeOf(z) > 0 && size < 0x1p-3f)
                lost += fminf(fmaxf(2 * size, kTiny), 0x1p-25f);
        }
#pragma unroll
        for (int product = 0; product < kProducts; ++product) {
            auto* word =
                &pieceAt(lines + product * kParts * panel, beam % panel, lane / 4)->x + lane % 4;
            const uint2 parts = partsOf(factors[product]);
            word[0] = parts.x, word[panel * kWarpSize] = parts.y;
        }
    }
    lost = WholeWarp::total(lost);
    if (lane != 0) return;
    // An output's error is below 384 times what the weights lost, since three products have samples
    // of up to 128. Or it is the weights times a sample's low part's last place, 2⁻¹³⁶. The floor
    // is 2²² times that.
    const float floor =
        kInWord == 2 ? lost * 384 * 0x1p22f : largest / scale * float(4 * inputs) * 0x1p-114f;
    split.scales(channel, beam) = {scale, added ? 0 : floor};
    split.again(channel, beam) = added && lost > 0 ? 1 : 0;
}

}  // namespace tensorf::inline linked::detail::gpu
