// A ring of slots in shared memory, which Hopper's copy engine fills while several warps read.
//
// Each slot has two barriers: "full" opens when its bytes have arrived, and "free" when every
// reader is done with it. A barrier opens once in each lap, and a waiter names the lap's parity.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Has the copy engine bring bytes from global to shared memory, and count them at the barrier.
__device__ inline void orderBytes(std::uint32_t to, const void* from, int bytes,
                                  std::uint32_t barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier)
        : "memory");
}

/// The same for a box of the matrix that a tensor map describes. Beyond its edges lie zeros.
__device__ inline void orderBox(std::uint32_t to, const void* map, int row, int column,
                                std::uint32_t barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
        "l"(map), "r"(column), "r"(row), "r"(barrier)
        : "memory");
}

/// One thread's place in the ring. Addresses are those of shared memory.
template <int kSlotBytes>
class Ring {
public:
    static constexpr int kBarrierBytes = 16;  // for each slot

    __device__ Ring(std::uint32_t slots, std::uint32_t barriers, int count)
        : slots_(slots), barriers_(barriers), count_(count) {}

    /// For one thread, before a __syncthreads.
    __device__ void setUp(int readingWarps, int writingWarps = 1) const {
#pragma unroll 1
        for (Ring ring = *this; ring.lap_ == 0; ring.advance())
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], %3;"
                "mbarrier.init.shared::cta.b64 [%1], %2;" ::"r"(ring.full()),
                "r"(ring.free()), "r"(readingWarps), "r"(writingWarps)
                : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }

    /// One thread waits until the next slot is free. order(slot, barrier) must ask for all of it.
    template <class Order>
    __device__ void fill(const Order& order) {
        await(free(), lap_ ^ 1);  // the lap before the first counts as done
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(full()),
                     "n"(kSlotBytes)
                     : "memory");
        order(slot(), full());
        advance();
    }

    /// The same for warps that write a slot themselves.
    template <class Write>
    __device__ void fillByHand(const Write& write) {
        await(free(), lap_ ^ 1);
        write(index_);
        __syncwarp();
        arrive(full(), 1);
        advance();
    }

    /// Waits until the next slot is full, and returns its address.
    __device__ std::uint32_t read() {
        await(full(), lap_);
        const std::uint32_t address = slot();
        advance();
        return address;
    }

    /// The whole warp is done with the next `count` slots. A lane releases each.
    __device__ void release(int count = 1) {
        Ring own = *this;
        own.advance(count == 1 ? 0 : laneOfThread());
        arrive(own.free(), count);
        advance(count);
    }

private:
    __device__ std::uint32_t slot() const { return slots_ + index_ * kSlotBytes; }
    __device__ std::uint32_t full() const { return barriers_ + index_ * kBarrierBytes; }
    __device__ std::uint32_t free() const { return full() + 8; }

    __device__ void advance(int steps = 1) {
        index_ += steps;
        if (index_ >= count_) index_ -= count_, lap_ ^= 1;
    }

    __device__ static void arrive(std::uint32_t barrier, int lanes) {
        asm volatile(
            "{ .reg .pred p; setp.lt.s32 p, %1, %2;"
            "@p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier),
            "r"(laneOfThread()), "r"(lanes)
            : "memory");
    }

    __device__ static void await(std::uint32_t barrier, int lap) {
        asm volatile(
            "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
            "@!p bra again; }" ::"r"(barrier),
            "r"(lap)
            : "memory");
    }

    std::uint32_t slots_, barriers_;
    int count_, index_ = 0, lap_ = 0;
};

}  // namespace tensorf::inline linked::detail::gpu
