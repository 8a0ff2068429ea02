// How the correlator's sums get from a warp's registers into the output.
#pragma once

#include "fast/radio/output.cuh"
#include "fast/radio/repack.cuh"
#include "fast/radio/squares.cuh"

namespace tensorf::inline linked::detail::gpu {

template <class T>
using Total = decltype(widened(T{}));

/// All that the kernel is told.
template <class T>
struct Plan {
    Samples<T> lines;  // a line may be several channels, and in a band it is all of them
    Tiling tiling;
    Index times;  // for a block

    // Where the sums go: into `totals` if it has data, else to c.
    Output c;
    View<Total<T>, 3> totals;
    bool inDigits;
};

template <class Sum>
__device__ void addAtomically(Ci64& total, Complex<Sum> sum, int shift) {
    using Word = unsigned long long;
    atomicAdd(reinterpret_cast<Word*>(&total.re), Word(std::int64_t(sum.re)) << shift);
    atomicAdd(reinterpret_cast<Word*>(&total.im), Word(std::int64_t(sum.im)) << shift);
}

__device__ inline void addAtomically(Complex<double>& total, Complex<float> sum, int /*shift*/) {
    atomicAdd(&total.re, double(sum.re)), atomicAdd(&total.im, double(sum.im));
}

/// i and j are digits of inputs (repack.cuh).
template <class Total, class Sum>
__device__ void addDigits(const View<Total, 3>& totals, Index channel, unsigned i, unsigned j,
                          Complex<Sum> sum) {
    constexpr unsigned kCount = kDigits<Ci16>;
    int shift = int(i % kCount + j % kCount) * kDigitBits;
    if (i != j && i / kCount == j / kCount) ++shift, sum.im = 0;  // its mirror image counts too
    addAtomically(totals(channel, i / kCount, j / kCount), sum, shift);
}

/// A square in shared memory, where a lane can take a column, and so a warp can store a row.
template <class Sum>
struct Sheet {
    struct alignas(8) Entry {
        Sum re, im;
    };
    struct alignas(16) Pair {
        Entry first, second;
    };
    static constexpr int kWidth = kGroup + 8;  // keeps two rows out of each other's banks
    alignas(Pair) Entry sums[kGroup][kWidth];

    __device__ void fill(const Square<Sum>& square) {
        const int lane = laneOfThread();
#pragma unroll
        for (int row = 0; row < 4; ++row)
#pragma unroll
            for (int n = 0; n < 4; ++n) {
                const Sum *re = &square.re[row / 2][n][row % 2 * 2],
                          *im = &square.im[row / 2][n][row % 2 * 2];
                reinterpret_cast<Pair*>(sums[8 * row + lane / 4])[4 * n + lane % 4] =
                    Pair{{re[0], im[0]}, {re[1], im[1]}};
            }
    }
};

/// A lane's column belongs to one input j of one channel. Of its rows, those from j itself to the
/// channel's last input are wanted.
template <class T, class Sum>
__device__ void storeSheet(const Plan<T>& plan, const Sheet<Sum>& sheet, Index line, Index rowGroup,
                           Index columnGroup) {
    const int lane = laneOfThread();
    const Index place =
        min(rowGroup, columnGroup) * kGroup + lane - leadOf(&plan.lines(0, line, 0));
    if (place < 0 || place >= plan.lines.shape[2]) return;
    const Index channel = (line * plan.lines.shape[2] + place) / plan.tiling.inputs;
    const int j = int(place % plan.tiling.inputs);
    const int first =
        j - lane +
        int(max(rowGroup, columnGroup) - min(rowGroup, columnGroup)) * kGroup;  // row 0's i

    const bool mirrored = rowGroup < columnGroup;
    const auto* column = mirrored ? sheet.sums[lane] : sheet.sums[0] + lane;
    // The lanes go through the rows together, which coalesces their stores. But with few inputs
    // most rows are other channels', so each lane starts at its own.
    const int begin = plan.tiling.inputs < kGroup / 2 ? max(j - first, 0) : 0;
    const int end = min(plan.tiling.inputs - first, kGroup);
    const auto eachRow = [&](const auto& put) {
#pragma unroll 4
        for (int row = begin; row < end; ++row) {
            const int i = first + row;
            if (i < j) continue;
            const auto sum = column[mirrored ? row : row * Sheet<Sum>::kWidth];
            put(i, Complex<Sum>{sum.re, i == j ? 0 : mirrored ? -sum.im : sum.im});
        }
    };
    if (plan.c.direct.data != nullptr) {
        float2* out = &plan.c.direct(channel, 0, j);
        const Index step = plan.c.direct.stride[1];
        eachRow([&](int i, Complex<Sum> sum) {
            out[i * step] = float2{float(sum.re), float(sum.im)};
        });
    } else if (plan.totals.data != nullptr && !plan.inDigits) {
        Total<T>* out = &plan.totals(channel, 0, j);
        const Index step = plan.totals.stride[1];
        eachRow([&](int i, Complex<Sum> sum) { addAtomically(out[i * step], sum, 0); });
    } else {
        eachRow([&](int i, Complex<Sum> sum) {
            plan.inDigits ? addDigits(plan.totals, channel, i, j, sum)
                          : plan.c.put(channel, i, j, sum);
        });
    }
}

/// totals (folds · channels, inputs, inputs). A warp adds up the folds of a sum, if there are any.
template <class Sum>
__global__ void finishKernel(View<Complex<Sum>, 3> totals, Index channels, Results c) {
    const Index inputs = totals.shape[1], lanes = totals.shape[0] > channels ? kWarpSize : 1;
    for (Index at = firstItem(); at < channels * inputs * inputs * lanes; at += itemStep()) {
        const Index item = at / lanes, lane = at % lanes;
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i < j) continue;
        Complex<Sum> sum{};
        for (Index fold = channel + lane * channels; fold < totals.shape[0];
             fold += lanes * channels)
            sum.re += totals(fold, i, j).re, sum.im += totals(fold, i, j).im;
        for (int distance = int(lanes) / 2; distance > 0; distance /= 2) {
            sum.re += __shfl_xor_sync(kAllLanes, sum.re, distance);
            sum.im += __shfl_xor_sync(kAllLanes, sum.im, distance);
        }
        if (lane == 0) c.put(channel, i, j, sum);
    }
}

}  // namespace tensorf::inline linked::detail::gpu
