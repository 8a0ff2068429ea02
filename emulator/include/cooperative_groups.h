// Cooperative groups: a block, or some lanes of a warp, as an object that can wait and shuffle.
#pragma once

#include <functional>

#include "cuda_runtime.h"

namespace cooperative_groups {

namespace detail {

inline unsigned long long volume(dim3 size) { return 1ULL * size.x * size.y * size.z; }
inline unsigned long long numberOf(uint3 index, dim3 size) {
    return (1ULL * index.z * size.y + index.y) * size.x + index.x;
}
inline unsigned threadInBlock() { return unsigned(numberOf(threadIdx, blockDim)); }
inline unsigned lane() { return threadInBlock() % warpSize; }

}  // namespace detail

class thread_group {
public:
    /// With no lanes, it is the whole block.
    thread_group(unsigned lanes, unsigned rank, unsigned size)
        : lanes_(lanes), rank_(rank), size_(size) {}

    void sync() const { lanes_ == 0 ? __syncthreads() : __syncwarp(lanes_); }
    unsigned thread_rank() const { return rank_; }
    unsigned num_threads() const { return size_; }
    unsigned size() const { return size_; }

    /// The lanes of the calling thread's tile, if this group is cut into tiles of `size`.
    unsigned lanesOfTile(unsigned size) const {
        if (lanes_ == 0) return ~0U >> (warpSize - size) << (detail::lane() & -size);
        unsigned tile = 0;
        for (unsigned rank = rank_ & -size; rank < min(size_, (rank_ & -size) + size); ++rank)
            tile |= 1U << laneOf(rank);
        return tile;
    }

protected:
    unsigned laneOf(unsigned rank) const {
        return lanes_ == ~0U ? rank : __fns(lanes_, 0, int(rank) + 1);
    }

    unsigned lanes_, rank_, size_;
};

struct thread_block : thread_group {
    using thread_group::thread_group;
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
};

/// Any lanes of a warp. They are ranked from 0 with no gaps, and shuffles and votes go by rank.
class coalesced_group : public thread_group {
public:
    explicit coalesced_group(unsigned lanes, unsigned tile = 0, unsigned tiles = 1)
        : thread_group(lanes, __popc(lanes & ((1U << detail::lane()) - 1)), __popc(lanes)),
          tile_(tile),
          tiles_(tiles) {}
    coalesced_group(const thread_group& parent, unsigned size)
        : coalesced_group(parent.lanesOfTile(size), parent.thread_rank() / size,
                          (parent.size() + size - 1) / size) {}

    unsigned meta_group_rank() const { return tile_; }
    unsigned meta_group_size() const { return tiles_; }

    /// A value of any size goes 8 bytes at a time.
    template <class T>
    T shfl(T value, unsigned rank) const {
        std::uint64_t pieces[(sizeof value + 7) / 8] = {};
        std::memcpy(pieces, &value, sizeof value);
        for (std::uint64_t& piece : pieces)
            piece = __shfl_sync(lanes_, piece, int(laneOf(rank % size_)));
        std::memcpy(static_cast<void*>(&value), pieces, sizeof value);
        return value;
    }
    template <class T>
    T shfl_up(T value, unsigned by) const {
        return shfl(value, by <= rank_ ? rank_ - by : rank_);
    }
    template <class T>
    T shfl_down(T value, unsigned by) const {
        return shfl(value, rank_ + by < size_ ? rank_ + by : rank_);
    }
    template <class T>
    T shfl_xor(T value, unsigned by) const {
        return shfl(value, rank_ ^ by);
    }

    int any(int vote) const { return __any_sync(lanes_, vote); }
    int all(int vote) const { return __all_sync(lanes_, vote); }
    unsigned ballot(int vote) const { return byRank(__ballot_sync(lanes_, vote)); }
    unsigned match_any(auto value) const { return byRank(__match_any_sync(lanes_, value)); }
    unsigned match_all(auto value, int& same) const {
        return byRank(__match_all_sync(lanes_, value, &same));
    }

    friend coalesced_group labeled_partition(const coalesced_group& group, int label);

private:
    unsigned byRank(unsigned lanes) const {
        unsigned ranks = 0;
        for (unsigned rank = 0; rank < size_; ++rank) ranks |= (lanes >> laneOf(rank) & 1) << rank;
        return ranks;
    }

    unsigned tile_, tiles_;
};

template <unsigned kSize, class Parent = void>
struct thread_block_tile : coalesced_group {
    static_assert(kSize <= 32 && __builtin_popcount(kSize) == 1,
                  "the emulator's tiles have 1, 2, 4, 8, 16 or 32 threads");
    explicit thread_block_tile(const thread_group& parent) : coalesced_group(parent, kSize) {}
    template <class Other>
    thread_block_tile(const thread_block_tile<kSize, Other>& other) : coalesced_group(other) {}

    static constexpr unsigned size() { return kSize; }
    static constexpr unsigned num_threads() { return kSize; }
};

struct grid_group {
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
    static dim3 block_index() { return blockIdx; }
    static unsigned long long num_blocks() { return detail::volume(gridDim); }
    static unsigned long long block_rank() { return detail::numberOf(blockIdx, gridDim); }
    static unsigned long long num_threads() { return num_blocks() * detail::volume(blockDim); }
    static unsigned long long size() { return num_threads(); }
    static unsigned long long thread_rank() {
        return block_rank() * detail::volume(blockDim) + detail::threadInBlock();
    }
    static void sync() { tensorf::detail::emulator::syncGrid(); }
};

inline grid_group this_grid() { return {}; }
inline thread_block this_thread_block() {
    return {0, detail::threadInBlock(), unsigned(detail::volume(blockDim))};
}
inline coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }
inline thread_block_tile<1> this_thread() { return thread_block_tile<1>(this_thread_block()); }

template <unsigned kSize, class Parent>
thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<kSize, Parent>(parent);
}
inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    return {parent, size};
}
inline coalesced_group labeled_partition(const coalesced_group& group, int label) {
    return coalesced_group(__match_any_sync(group.lanes_, label));
}
inline coalesced_group binary_partition(const coalesced_group& group, bool side) {
    return labeled_partition(group, side);
}

void sync(const auto& group) { group.sync(); }

// ---- Reductions and scans. Unlike std's, `less` and `greater` give a value ----

using std::bit_and, std::bit_or, std::bit_xor, std::plus;

template <class T>
struct less {
    T operator()(T a, T b) const { return b < a ? b : a; }
};

template <class T>
struct greater {
    T operator()(T a, T b) const { return a < b ? b : a; }
};

template <class T, class Combine = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        const T earlier = group.shfl_up(value, distance);
        if (group.thread_rank() >= distance) value = combine(earlier, value);
    }
    return value;
}

template <class T, class Combine = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Combine combine = {}) {
    const T earlier = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() == 0 ? T{} : earlier;
}

template <class T, class Combine>
T reduce(const coalesced_group& group, T value, Combine combine) {
    return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

}  // namespace cooperative_groups
