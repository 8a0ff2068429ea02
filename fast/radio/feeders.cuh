// How a block of the correlator brings its samples to shared memory. Read lines.cuh first.
#pragma once

#include "fast/radio/squares.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Brings a stage at a time. A thread always takes the same piece.
template <class T>
class Feeder {
public:
    __device__ Feeder(const Samples<T>& lines, Index line, const Tile& tile, Index start, int times)
        : pieces_(lines, line,
                  tile.groupAt(piece() / kInGroup) * kGroup + piece() % kInGroup * kInPiece<T>,
                  start + row()),
          times_(int(piece() / kInGroup) < tile.count ? times : 0) {}

    __device__ void fetchNext(Stage<T>& stage) {
        constexpr int kCount = Stage<T>::kTimes / kEvery;
        if (times_ > 0)
            pieces_.template fetch<kCount>(
                times_ - row(), [&](int i) { return stage.at(row() + i * kEvery, piece()); });
        commitCopies();
        pieces_.advanceInTime(kCount);
        times_ -= Stage<T>::kTimes;
    }

private:
    static constexpr unsigned kInGroup = Stage<T>::kPiecesInGroup,
                              kEvery = kGroupsInBlock * kWarpSize / Stage<T>::kPieces;
    __device__ static unsigned piece() { return threadIdx.x % Stage<T>::kPieces; }
    __device__ static unsigned row() { return threadIdx.x / Stage<T>::kPieces % kEvery; }

    Pieces<T, kEvery> pieces_;
    int times_;  // still to be fetched
};

/// A Feeder for lines whose lead would change from time to time. A thread's own times lie 8 apart,
/// so among them it does not. The thread loads three aligned fours of samples, a stage ahead, and
/// shifts its piece out of them:
///
///     │ . . . x │ x x x x │ x x x . │     becomes     │ x x x x x x x x │
class ShiftingFeeder {
public:
    __device__ ShiftingFeeder(const Samples<Ci8>& lines, Index line, const Tile& tile, Index start,
                              int times) {
        const Index position = tile.groupAt(piece() / 4) * kGroup + piece() % 4 * 8;
        left_ = int(std::clamp<Index>(lines.shape[2] - position, 0, 8));
        from_ = &lines(start + row(), line, left_ > 0 ? position : 0), step_ = 8 * lines.stride[0];
        times_ = int(piece() / 4) < tile.count ? times : 0;
        load();
    }

    __device__ void fetchNext(Stage<Ci8>& stage) {
        if (times_ <= 0) return;
        if (isLast())
#pragma unroll 2
            for (int i = 0; i < kCount; ++i) *stage.at(row() + 8 * i, piece()) = byValues(i);
        else
#pragma unroll
            for (int i = 0; i < kCount; ++i) *stage.at(row() + 8 * i, piece()) = shifted(i);
        from_ += kCount * step_, times_ -= kTimes;
        load();
    }

private:
    static constexpr int kTimes = Stage<Ci8>::kTimes, kCount = kTimes / 8;
    __device__ static unsigned piece() { return laneOfThread(); }
    __device__ static unsigned row() { return threadIdx.x / kWarpSize; }
    __device__ int lead() const { return leadOf(from_) % 4; }

    /// Loads may run past a line's end only while enough later times follow.
    __device__ bool isLast() const { return times_ < kTimes + 16; }

    __device__ void load() {
        if (isLast()) return;
#pragma unroll
        for (int i = 0; i < 3 * kCount; ++i)
            loaded_[i / 3][i % 3] =
                __ldg(reinterpret_cast<const uint2*>(from_ - lead() + i / 3 * step_) + i % 3);
    }

    __device__ uint4 shifted(int i) const {
        auto words = sameBits<std::array<unsigned, 6>>(loaded_[i]);
#pragma unroll
        for (int j = 0; j < 5; ++j) words[j] = lead() >= 2 ? words[j + 1] : words[j];
        const auto at = [&](int j) {
            return __byte_perm(words[j], words[j + 1], lead() % 2 == 0 ? 0x3210 : 0x5432);
        };
        return {at(0), at(1), at(2), at(3)};
    }

    __device__ uint4 byValues(int i) const {
        const auto* from = reinterpret_cast<const std::uint16_t*>(from_ + i * step_);
        std::uint16_t values[8];
#pragma unroll
        for (int j = 0; j < 8; ++j)
            values[j] = int(row()) + 8 * i < times_ && j < left_ ? __ldg(from + j) : 0;
        return sameBits<uint4>(values);
    }

    uint2 loaded_[kCount][3];
    const Ci8* from_;
    Index step_;
    int left_, times_;  // samples in this piece; times still to be fetched
};

}  // namespace tensorf::inline linked::detail::gpu
