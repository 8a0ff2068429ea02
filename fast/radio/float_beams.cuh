// The beamformer in plain float arithmetic, a tile at a time: for samples of more than 8 bits, and
// for the beams whose weights are too wide for the tensor cores.
#pragma once

#include "fast/radio/weights.cuh"

namespace tensorf::inline linked::detail::gpu {

/// A thread takes one time of a block's 128, and all of its 16 beams.
constexpr int kFloatTimes = 128, kFloatBeams = 16, kFloatInputs = 32;

template <class T>
__device__ float2 asFloats(T z) {
    return float2{float(z.re), float(z.im)};
}
__device__ inline float2 asFloats(Ci4 z) { return float2{float(z.re()), float(z.im())}; }

__device__ inline void addProduct(Complex<float>& sum, float2 w, float2 z) {
    sum.re = fmaf(w.x, z.x, fmaf(-w.y, z.y, sum.re));
    sum.im = fmaf(w.x, z.y, fmaf(w.y, z.x, sum.im));
}

/// Of some inputs. A float4 is two of them, so that one read of shared memory feeds more sums.
struct FloatTile {
    float4 samples[kFloatTimes][kFloatInputs / 2 + 1], weights[kFloatBeams][kFloatInputs / 2];

    template <class T>
    __device__ void fill(const Weights& w, const Samples<T>& x, Index channel, Index firstBeam,
                         Index firstTime, Index firstInput) {
        constexpr int kWarps = kFloatTimes / kWarpSize;
        const int lane = laneOfThread(), warp = int(threadIdx.x) / kWarpSize;
        const Index input = firstInput + lane;
        const int times =
            input < x.shape[2] ? int(min(x.shape[0] - firstTime, Index{kFloatTimes})) : 0;
        const T* from = &x(firstTime + warp, channel, input);
#pragma unroll 16
        for (int row = warp; row < kFloatTimes; row += kWarps, from += kWarps * x.stride[0])
            reinterpret_cast<float2*>(samples[row])[lane] = asFloats(row < times ? *from : T{});
        for (int row = warp; row < kFloatBeams; row += kWarps) {
            const bool inside = input < x.shape[2] && firstBeam + row < w.beams;
            reinterpret_cast<float2*>(weights[row])[lane] =
                asFloats(inside ? w(firstBeam + row, channel, input) : Complex<float>{});
        }
    }

    __device__ void addTo(Complex<float> (&sums)[kFloatBeams], unsigned wanted) const {
        float4 z[kFloatInputs / 2];
#pragma unroll
        for (int i = 0; i < kFloatInputs / 2; ++i) z[i] = samples[threadIdx.x][i];
#pragma unroll
        for (int beam = 0; beam < kFloatBeams; ++beam) {
            if ((wanted >> beam & 1) == 0) continue;
            Complex<float> even{}, odd{};  // short sums lose less
#pragma unroll
            for (int i = 0; i < kFloatInputs / 2; ++i) {
                const float4 w = weights[beam][i];
                addProduct(even, {w.x, w.y}, {z[i].x, z[i].y}),
                    addProduct(odd, {w.z, w.w}, {z[i].z, z[i].w});
            }
            sums[beam].re += even.re + odd.re, sums[beam].im += even.im + odd.im;
        }
    }
};

/// With `scales`, only the beams that are kTooWide. `slices` blocks share the times of a tile.
template <class T>
__global__ void __launch_bounds__(kFloatTimes, 4)
    floatBeamsKernel(Weights w, Samples<T> x, Results y, View<float, 2> scales, Index slices) {
    const Index tiles = ceilDiv(w.beams, kFloatBeams), channel = blockIdx.x / tiles / slices;
    const Index firstBeam = blockIdx.x % tiles * kFloatBeams, mine = firstBeam + laneOfThread();
    const bool exists = laneOfThread() < kFloatBeams && mine < w.beams;
    const unsigned wanted = __ballot_sync(
        kAllLanes, exists && (scales.data == nullptr || scales(channel, mine) == kTooWide));
    if (wanted == 0) return;
    __shared__ FloatTile tile;
    for (Index first = blockIdx.x / tiles % slices * kFloatTimes; first < x.shape[0];
         first += slices * kFloatTimes) {
        Complex<float> sums[kFloatBeams] = {};
        for (Index input = 0; input < x.shape[2]; input += kFloatInputs) {
            tile.fill(w, x, channel, firstBeam, first, input);
            __syncthreads();
            tile.addTo(sums, wanted);
            __syncthreads();
        }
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
