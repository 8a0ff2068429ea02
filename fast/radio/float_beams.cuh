// The beamformer in plain float arithmetic, a tile at a time: for samples of more than 8 bits, and
// for the beams whose weights are too wide for the tensor cores.
#pragma once

#include "fast/radio/weights.cuh"

namespace tensorf::inline linked::detail::gpu {

/// A thread takes one time of a block's 128, and all of its 8 beams.
constexpr int kFloatTimes = 128, kFloatBeams = 8, kFloatInputs = 32;

template <class T>
__device__ void addFloatTile(Complex<float> (&sums)[kFloatBeams], const Weights& w,
                             const Samples<T>& x, Index channel, Index firstBeam, Index firstTime,
                             Index firstInput) {
    __shared__ float2 samples[kFloatTimes][kFloatInputs + 1], weights[kFloatBeams][kFloatInputs];
    const int lane = laneOfThread();
    const Index input = firstInput + lane;
#pragma unroll 8
    for (int row = int(threadIdx.x) / kWarpSize; row < kFloatTimes;
         row += kFloatTimes / kWarpSize) {
        const bool inside = input < x.shape[2] && firstTime + row < x.shape[0];
        const auto z = widened(inside ? x(firstTime + row, channel, input) : T{});
        samples[row][lane] = float2{float(z.re), float(z.im)};
    }
    for (int row = int(threadIdx.x) / kWarpSize; row < kFloatBeams;
         row += kFloatTimes / kWarpSize) {
        const bool inside = input < x.shape[2] && firstBeam + row < w.beams;
        const Complex<float> z = inside ? w(firstBeam + row, channel, input) : Complex<float>{};
        weights[row][lane] = float2{z.re, z.im};
    }
    __syncthreads();
    Complex<float> parts[kFloatBeams] = {};  // short sums lose less
#pragma unroll 8
    for (int i = 0; i < kFloatInputs; ++i) {
        const float2 z = samples[threadIdx.x][i];
#pragma unroll
        for (int beam = 0; beam < kFloatBeams; ++beam) {
            const float2 weight = weights[beam][i];
            parts[beam].re = fmaf(weight.x, z.x, fmaf(-weight.y, z.y, parts[beam].re));
            parts[beam].im = fmaf(weight.x, z.y, fmaf(weight.y, z.x, parts[beam].im));
        }
    }
#pragma unroll
    for (int beam = 0; beam < kFloatBeams; ++beam)
        sums[beam].re += parts[beam].re, sums[beam].im += parts[beam].im;
    __syncthreads();
}

/// With `scales`, only the beams that are kTooWide. `slices` blocks share the times of a tile.
template <class T>
__global__ void __launch_bounds__(kFloatTimes)
    floatBeamsKernel(Weights w, Samples<T> x, Results y, View<float, 2> scales, Index slices) {
    const Index tiles = ceilDiv(w.beams, kFloatBeams), channel = blockIdx.x / tiles / slices;
    const Index firstBeam = blockIdx.x % tiles * kFloatBeams, mine = firstBeam + laneOfThread();
    const bool exists = laneOfThread() < kFloatBeams && mine < w.beams;
    const unsigned wanted = __ballot_sync(
        kAllLanes, exists && (scales.data == nullptr || scales(channel, mine) == kTooWide));
    if (wanted == 0) return;
    for (Index first = blockIdx.x / tiles % slices * kFloatTimes; first < x.shape[0];
         first += slices * kFloatTimes) {
        Complex<float> sums[kFloatBeams] = {};
        for (Index input = 0; input < x.shape[2]; input += kFloatInputs)
            addFloatTile(sums, w, x, channel, firstBeam, first, input);
#pragma unroll
        for (int beam = 0; beam < kFloatBeams; ++beam)
            if ((wanted >> beam & 1) != 0 && first + threadIdx.x < x.shape[0])
                y.put(channel, firstBeam + beam, first + threadIdx.x, sums[beam]);
    }
}

template <class T>
void floatBeams(const Weights& w, const Samples<T>& x, const Results& y, View<float, 2> scales,
                Stream stream) {
    // With scales, most blocks only look and leave, so there are few.
    const Index tiles = x.shape[1] * ceilDiv(w.beams, kFloatBeams),
                blocks = scales.data ? 512 : 1 << 16;
    const Index slices = std::min(ceilDiv(blocks, tiles), ceilDiv(x.shape[0], kFloatTimes));
    CHECKED(launchLarge(floatBeamsKernel<T>, tiles * slices, kFloatTimes, 0, stream, w, x, y,
                        scales, slices));
}

}  // namespace tensorf::inline linked::detail::gpu
