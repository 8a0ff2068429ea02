// A warp's part of the correlator: up to two squares of 32 × 32 complex sums, on the tensor cores.
//
// They multiply real numbers. But with each sample's two parts side by side along k, both parts
// of conj(a)·b are real dot products over time:
//
//     re = (a.re, a.im) · (b.re, b.im)        im = (a.re, a.im) · (b.im, -b.re)
#pragma once

#include "fast/radio/lines.cuh"
#include "fast/radio/tiling.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Some times of a block's eight groups, in shared memory. A warp reads one piece at several times
/// together, so each time has its pieces in another order, which spreads them over the banks.
template <class T>
struct Stage {
    static constexpr int kPiecesInGroup = kGroup / kInPiece<T>;
    static constexpr int kPieces = kGroupsInBlock * kPiecesInGroup;
    static constexpr int kTimes = (32 << 10) / (kPieces * kPieceBytes);  // three stages fit 99 KiB
    static constexpr int kTimesInStep = 32 / sizeof(T);                  // mma's k is 32 bytes

    uint4 pieces[kTimes][kPieces];

    __device__ uint4* at(unsigned time, unsigned piece) {
        return &pieces[time][piece ^ (sizeof(T) == 2 ? time % 8 : time % 4 * 2)];
    }
};

template <class Sum>
struct Square {
    Sum re[2][4][4] = {}, im[2][4][4] = {};
};

template <class T>
struct Squares;

/// Exact, for up to 65,535 times. -128 has no negative in a byte, so b.re is complemented instead.
/// That gives -b.re - 1, and leaves im short by the sum of a.im. For each group, one warp keeps
/// that sum, to be added at the end.
template <>
struct Squares<Ci8> {
    using Sum = int;
    Square<int> squares[2];
    int imaginary[4] = {};  // for four inputs of the summed group, at this lane's times

    /// 16 inputs at 16 times. To ldmatrix a sample is one 16-bit value, so transposing the tiles
    /// gives a lane one input at two times.
    template <bool kAsRows>
    __device__ static void load(unsigned (&to)[4], Stage<Ci8>& stage, int time, int group,
                                int half) {
        const unsigned lane = laneOfThread(), odd = lane / 8 % 2, late = lane / 16;
        // An a wants the other 8 inputs in its second register, and a b the other 8 times.
        const uint4* row = stage.at(lane % 8, 4 * group + 2 * half + (kAsRows ? odd : late));
        loadMatricesTransposed(to, row + (time + 8 * (kAsRows ? late : odd)) * Stage<Ci8>::kPieces);
    }

    template <Tiles kTiles>
    __device__ void add(Stage<Ci8>& stage, int time, const Job& job) {
        unsigned b[4][2], turned[4][2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            unsigned words[4];
            load<false>(words, stage, time, job.columns, half);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                b[2 * half + i / 2][i % 2] = words[i];
                turned[2 * half + i / 2][i % 2] = __byte_perm(words[i], 0, 0x2301) ^ 0xff00ff00;
            }
        }
#pragma unroll
        for (int s = 0; s < (kTiles > kOne ? 2 : 1); ++s)
#pragma unroll
            for (int m = 0; m < 2; ++m) {
                unsigned a[4];
                load<true>(a, stage, time, job.rows[s], m);
#pragma unroll
                for (int n = 0; n < 4; ++n) {
                    if ((kTiles >> (8 * s + 4 * m + n) & 1) == 0) continue;
                    mmaS8(squares[s].re[m][n], a, b[n]);
                    mmaS8(squares[s].im[m][n], a, turned[n]);
                }
            }
    }

    __device__ void addImaginary(Stage<Ci8>& stage, int group) {
#pragma unroll
        for (int time = 0; time < Stage<Ci8>::kTimes; time += Stage<Ci8>::kTimesInStep)
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                unsigned a[4];
                load<true>(a, stage, time, group, half);
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    imaginary[2 * half + i % 2] =
                        __dp4a(int(a[i]), 0x01000100, imaginary[2 * half + i % 2]);
            }
    }

    /// All the block's warps call this, and pass each other their sums through `shared`.
    __device__ void finish(const Job& job, int (*shared)[kGroup]) {
        const int lane = laneOfThread();
#pragma unroll
        for (int row = 0; row < 4; ++row) {
            int sum = imaginary[row] + __shfl_xor_sync(kAllLanes, imaginary[row], 1);
            sum += __shfl_xor_sync(kAllLanes, sum, 2);
            if (job.summed >= 0 && lane % 4 == 0) shared[job.summed][8 * row + lane / 4] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int s = 0; s < 2; ++s)
#pragma unroll
            for (int row = 0; row < 4; ++row) {
                const int sum = s < job.squares ? shared[job.rows[s]][8 * row + lane / 4] : 0;
#pragma unroll
                for (int i = 0; i < 8; ++i)
                    squares[s].im[row / 2][i / 2][row % 2 * 2 + i % 2] += sum;
            }
    }
};

/// As accurate as floats. A float is the sum of two TF32s, and of the four products of those the
/// smallest does not matter. Tensor cores round towards zero, so an mma sums only four samples,
/// and ordinary additions do the rest.
template <>
struct Squares<Complex<float>> {
    using Sum = float;
    Square<float> squares[2];

    template <int kCount>
    struct Split {
        unsigned high[kCount], low[kCount];

        __device__ void set(int i, float value) { splitInTf32(value, high[i], low[i]); }
    };

    /// Of 8 inputs at 4 times, this lane's.
    __device__ static float2 load(Stage<Complex<float>>& stage, int time, int group, int eighth) {
        const int lane = laneOfThread(), input = kGroup * group + 8 * eighth + lane / 4;
        return reinterpret_cast<const float2*>(stage.at(time + lane % 4, input / 2))[input % 2];
    }

    __device__ static void addProduct(float (&sums)[4], const Split<4>& a, const Split<2>& b) {
        float part[4] = {};
        mmaTf32(part, a.low, b.high), mmaTf32(part, a.high, b.low), mmaTf32(part, a.high, b.high);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] += part[i];
    }

    template <Tiles kTiles>
    __device__ void add(Stage<Complex<float>>& stage, int time, const Job& job) {
        Split<2> b[4], turned[4];
#pragma unroll
        for (int n = 0; n < 4; ++n) {
            const float2 z = load(stage, time, job.columns, n);
            b[n].set(0, z.x), b[n].set(1, z.y), turned[n].set(0, z.y), turned[n].set(1, -z.x);
        }
#pragma unroll
        for (int s = 0; s < (kTiles > kOne ? 2 : 1); ++s)
#pragma unroll
            for (int m = 0; m < 2; ++m) {
                Split<4> a;
#pragma unroll
                for (int i = 0; i < 2; ++i) {
                    const float2 z = load(stage, time, job.rows[s], 2 * m + i);
                    a.set(i, z.x), a.set(i + 2, z.y);
                }
#pragma unroll
                for (int n = 0; n < 4; ++n) {
                    if ((kTiles >> (8 * s + 4 * m + n) & 1) == 0) continue;
                    addProduct(squares[s].re[m][n], a, b[n]);
                    addProduct(squares[s].im[m][n], a, turned[n]);
                }
            }
    }
};

}  // namespace tensorf::inline linked::detail::gpu
