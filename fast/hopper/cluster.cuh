// Hopper's clusters (sm_90): a few blocks that run at the same time and can write into each
// other's shared memory. One named function for each instruction that we use.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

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

/// A team for fast/mlp/floats.cuh. Each stage has a mailbox, which counts its weights and inputs.
struct Cluster {
    static constexpr int kBlocks = kBlocksInCluster;
    static constexpr bool kSingleStage = false;
    void* mailboxes;

    __device__ Mailbox* mailbox(int stage) const {
        return static_cast<Mailbox*>(mailboxes) + stage;
    }

    template <class FetchOf>
    __device__ void start(int stages, const FetchOf& fetchOf) const {
        if (laneOfThread() == 0)
            for (int i = int(threadIdx.x / kWarpSize); i < stages;
                 i += int(blockDim.x / kWarpSize)) {
                const auto [to, from, weights, inputs] = fetchOf(i);
                expectBytes(mailbox(i), (weights + inputs) * int(sizeof(float4)));
                if (weights > 0) order(to, from, weights, mailbox(i));
            }
        __syncwarp();
        arriveInCluster();
        awaitCluster();  // now every block is running, and has its mailboxes
    }
    __device__ void awaitFirst() const { __syncthreads(), await(0); }
    __device__ void put(int block, float4* to, float4 value, int stage) const {
        deliver(block, to, value, mailbox(stage));
    }
    __device__ void await(int stage) const { awaitDelivery(mailbox(stage)); }
};

}  // namespace tensorf::inline linked::detail::gpu
