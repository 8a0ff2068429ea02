// Hopper's clusters (sm_90): a few blocks that run at the same time and can write into each
// other's shared memory. One named function for each instruction that we use.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Whether a GPU, such as 90 for sm_90, can run what follows at speed. `deliver` came with CUDA
/// 12.1, and from sm_120 on `order` is a slow system call.
constexpr bool hasFastClusters(int gpu) {
    return CUDART_VERSION >= 12010 && gpu >= 90 && gpu < 120;
}

/// A counter in shared memory that opens once a stated number of bytes has been delivered.
using Mailbox = std::uint64_t;

/// The address of the same shared variable in another block of the cluster.
__device__ inline std::uint32_t addressInBlock(const void* pointer, int block) {
    std::uint32_t address = 0;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(sharedAddress(pointer)), "r"(block));
    return address;
}

/// Sets up a mailbox. The copy engine may use it at once, and other blocks after awaitCluster.
__device__ inline void expectBytes(Mailbox* mailbox, int bytes) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;"
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
        "fence.proxy.async.shared::cta;"
        "fence.mbarrier_init.release.cluster;" ::"r"(sharedAddress(mailbox)),
        "r"(bytes)
        : "memory");
}

/// Stores four values in a block's shared memory and counts them in that block's mailbox. The
/// sender does not wait, and needs no memory fence.
__device__ inline void deliver(int block, float4* to, float4 value, Mailbox* mailbox) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
        "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(addressInBlock(to, block)),
        "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(addressInBlock(mailbox, block))
        : "memory");
}

/// Has the copy engine bring `count` float4s from global memory, and count them in the mailbox.
__device__ inline void order(float4* to, const float4* from, int count, Mailbox* mailbox) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(sharedAddress(to)),
        "l"(from), "r"(count * 16), "r"(sharedAddress(mailbox))
        : "memory");
}

/// Returns when all the expected bytes have been delivered and can be read.
__device__ inline void awaitDelivery(Mailbox* mailbox) {
    for (std::uint32_t open = 0; open == 0;)  // NOLINT(bugprone-infinite-loop): the PTX sets it
        asm volatile(
            "{ .reg .pred p;"
            "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;"
            "selp.u32 %0, 1, 0, p; }"
            : "=r"(open)
            : "r"(sharedAddress(mailbox))
            : "memory");
}

/// A barrier for all the threads of a cluster, in two halves. "Relaxed" leaves out a slow fence for
/// ordinary stores, which none of the functions above needs.
__device__ inline void arriveInCluster() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void awaitCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

}  // namespace tensorf::inline linked::detail::gpu
