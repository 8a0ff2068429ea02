// Hopper's clusters (sm_90): a few blocks that run at the same time and can write into each
// other's shared memory. One named function for each instruction that we use.
#pragma once

#include <cstdint>

namespace tensorf::inline linked::detail::gpu {

/// A counter in shared memory that opens once a stated number of bytes has been delivered.
using Mailbox = std::uint64_t;

__device__ inline std::uint32_t sharedAddress(const void* pointer) {
    return std::uint32_t(__cvta_generic_to_shared(pointer));
}

/// The address of the same shared variable in another block of the cluster.
__device__ inline std::uint32_t addressInBlock(const void* pointer, int block) {
    std::uint32_t address = 0;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(sharedAddress(pointer)), "r"(block));
    return address;
}

/// Sets up a mailbox. Other blocks may use it after the cluster's next barrier.
__device__ inline void expectBytes(Mailbox* mailbox, int bytes) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;"
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
        "fence.mbarrier_init.release.cluster;" ::"r"(sharedAddress(mailbox)),
        "r"(bytes)
        : "memory");
}

/// Stores a value in a block's shared memory and counts it in that block's mailbox. The sender
/// does not wait, and needs no memory fence.
__device__ inline void deliver(int block, float* to, float value, Mailbox* mailbox) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
            addressInBlock(to, block)),
        "r"(__float_as_uint(value)), "r"(addressInBlock(mailbox, block))
        : "memory");
}

/// Returns when all the expected bytes have been delivered and can be read.
__device__ inline void awaitDelivery(Mailbox* mailbox) {
    for (std::uint32_t open = 0; open == 0;)
        asm volatile(
            "{ .reg .pred p;"
            "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;"
            "selp.u32 %0, 1, 0, p; }"
            : "=r"(open)
            : "r"(sharedAddress(mailbox))
            : "memory");
}

/// The two halves of a barrier for the whole cluster. Work between them hides its latency.
__device__ inline void arriveAtCluster() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void waitForCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

}  // namespace tensorf::inline linked::detail::gpu
