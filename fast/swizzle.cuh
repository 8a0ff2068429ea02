// How a tensor core's operand lies in shared memory: as lines of 128 bytes, in pieces of 16.
//
// Eight lines are read together, at the same piece. Were they stored plainly, all eight would meet
// in the same banks. So line n keeps piece p in place p ^ n % 8, which is also what wgmma expects.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

struct Line {
    uint4 places[8];
};

__device__ inline uint4* pieceAt(Line* lines, unsigned line, unsigned piece) {
    return &lines[line].places[piece ^ line % 8];
}

/// Half a line is two of mma's steps along k. This loads its b for both, from 8 lines.
__device__ inline void loadTwoSteps(unsigned (&b)[2][2], Line* lines, int half) {
    unsigned words[4];
    loadMatrices(words, pieceAt(lines, laneOfThread() % 8, 4 * half + laneOfThread() / 8));
    b[0][0] = words[0], b[0][1] = words[1], b[1][0] = words[2], b[1][1] = words[3];
}

/// A float is the sum of two TF32s. Tensor cores ignore the 13 lowest bits of each.
__device__ inline void splitInTf32(float value, unsigned& high, unsigned& low) {
    high = (__float_as_uint(value) + 0x1000) & ~0x1fffU;
    low = __float_as_uint(value - __uint_as_float(high));
}

/// A warp's copy of up to kPieces pieces, which the constructor starts. Without cp.async they pass
/// through registers, and a warp should start all its copies before it finishes one.
template <int kPieces = 4 * kWarpSize>
class WarpCopy {
public:
    __device__ WarpCopy(void* to, const void* from, int pieces = kPieces)
        : to_(static_cast<uint4*>(to) + laneOfThread()), left_(pieces - laneOfThread()) {
        const uint4* own = static_cast<const uint4*>(from) + laneOfThread();
#pragma unroll
        for (int i = 0; i < kPieces; i += kWarpSize)
            if (i < left_) {
                if constexpr (kCompilingFor < 80)
                    loaded_[i / kWarpSize] = __ldg(own + i);
                else
                    copyAsync<16>(to_ + i, own + i);
            }
    }

    __device__ void finish() const {
#pragma unroll
        for (int i = 0; kCompilingFor < 80 && i < kPieces; i += kWarpSize)
            if (i < left_) to_[i] = loaded_[i / kWarpSize];
    }

private:
    uint4* to_;
    int left_;
    uint4 loaded_[(kPieces + kWarpSize - 1) / kWarpSize];
};

/// The block's warps, which must be whole, start to copy so many pieces.
__device__ inline void copyTogether(void* to, const void* from, int pieces) {
    uint4* target = static_cast<uint4*>(to);
    const uint4* source = static_cast<const uint4*>(from);
    if constexpr (kCompilingFor >= 80) {
#pragma unroll 1
        for (int i = int(threadIdx.x); i < pieces; i += int(blockDim.x))
            copyAsync<16>(target + i, source + i);
    } else {
        constexpr int kEach = 9;  // not 8: a bias often follows a power of two of weights
#pragma unroll 1
        for (int i = int(threadIdx.x) / kWarpSize * kWarpSize * kEach; i < pieces;
             i += kEach * int(blockDim.x))
            WarpCopy<kEach * kWarpSize>(target + i, source + i, pieces - i).finish();
    }
}

}  // namespace tensorf::inline linked::detail::gpu
