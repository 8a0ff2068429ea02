// A warp's weights, in the order of their use. 4 kB are always on their way, across layers too.
#pragma once

#include "fast/mlp/kernels.h"
#include "fast/mlp/rows.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

template <Arithmetic kArithmetic>
class WeightStream {
public:
    using Group = uint4[partsOf(kArithmetic)][2][2];  // (parts, mma's tiles, pairs of its steps)

    __device__ WeightStream(const Program& program, int stream)
        : from_(reinterpret_cast<const uint4*>(program.streams) + program.streamStarts[stream] +
                laneOfThread()) {
#pragma unroll
        for (Group& group : groups_) fetch(group);
    }

    /// Registers cannot be indexed, so the caller takes turns 0 and 1, one after the other.
    template <int kTurn, class Use>
    __device__ void take(const Use& use) {
        use(groups_[kTurn % kAhead]);
        fetch(groups_[kTurn % kAhead]);
    }

    /// After an odd number of turns. Moving a group waits for it, so that is left until resume.
    __device__ void pause() { odd_ = true; }
    __device__ void resume() {
        if (!std::exchange(odd_, false)) return;
#pragma unroll
        for (int i = 0; kAhead == 2 && i < 4; ++i)
            std::swap(groups_[0][0][i / 2][i % 2], groups_[kAhead - 1][0][i / 2][i % 2]);
    }

private:
    static constexpr int kAhead = 2 / partsOf(kArithmetic);

    __device__ void fetch(Group& group) {
#pragma unroll
        for (int i = 0; i < 4 * partsOf(kArithmetic); ++i)
            group[i / 4][i / 2 % 2][i % 2] = __ldg(from_ + i * kWarpSize);
        from_ += 4 * partsOf(kArithmetic) * kWarpSize;
    }

    const uint4* from_;
    Group groups_[kAhead];
    bool odd_ = false;
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
