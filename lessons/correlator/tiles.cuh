// What steps 3 and 4 share: a block takes a square tile of one channel's pairs. The tiles make a
// triangle too, and only those on its diagonal hold pairs that are not wanted.
#pragma once

#include "fast/cuda.cuh"
#include "lessons/correlator/triangle.h"

namespace tensorf::inline linked::detail::lessons {

struct PairTile {
    static constexpr int kSide = 16;  // a block is 16 × 16 threads
    static constexpr int kOwn = 2;    // and a thread has 2 × 2 pairs, 16 apart
    static constexpr int kInputs = kSide * kOwn;

    Index channel, top, left;  // the first i and the first j

    /// This block's. The grid has a block for each tile of each channel.
    __device__ explicit PairTile(Samples<Ci8> x) {
        const Index tiles = triangle(ceilDiv(x.shape[2], kInputs));
        const auto [i, j] = pairNumbered(blockIdx.x % tiles);
        channel = blockIdx.x / tiles, top = i * kInputs, left = j * kInputs;
    }

    /// Beyond the last time or input it is zero, which adds nothing to a sum.
    __device__ Ci8 sample(Samples<Ci8> x, Index time, Index input) const {
        return time < x.shape[0] && input < x.shape[2] ? x(time, channel, input) : Ci8{};
    }

    /// Hands over this thread's finished sums.
    __device__ void put(const Ci64 (&sums)[kOwn][kOwn], Index inputs, const Results& c) const {
#pragma unroll
        for (int p = 0; p < kOwn; ++p)
#pragma unroll
            for (int q = 0; q < kOwn; ++q) {
                const Index i = top + threadIdx.y + Index{p} * kSide;
                const Index j = left + threadIdx.x + Index{q} * kSide;
                if (i < inputs && j <= i) c.put(channel, i, j, sums[p][q]);
            }
    }
};

}  // namespace tensorf::inline linked::detail::lessons
