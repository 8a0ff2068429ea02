// The kernel of fast/mlp/block.cuh with two blocks for each 16 rows, for some hundred rows.
//
// Such a batch leaves multiprocessors idle, and the others wait for weights, of which each can
// fetch only about 64 bytes a cycle. So the two blocks of a cluster each take half of a long
// layer's inputs, and then swap their sums.
#include "fast/hopper/cluster.cuh"
#include "fast/mlp/block.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

class Pair {
    /// A block can be one swap ahead of its partner, so two of these take turns.
    using Inbox = float4[kMostJobs][kWarps][2][kWarpSize];

public:
    static constexpr int kBlocks = 2;
    static constexpr bool kCanRun = hasFastClusters(kCompilingFor);
    static constexpr int kBytes = 2 * sizeof(Inbox) + kMostSteps * sizeof(Mailbox);

    __device__ Pair(const Program& program, uint4* memory)
        : inboxes_(reinterpret_cast<Inbox*>(memory)) {
        for (int i = int(threadIdx.x / kWarpSize); laneOfThread() == 0 && i < program.depth;
             i += kWarps)
            expectBytes(mailbox(i),
                        int(roundUp(program.steps[i].outputs, kInGroup) * kRows * sizeof(float)));
        __syncwarp();
        arriveInCluster();
    }

    /// Leaves both blocks with the whole sums.
    __device__ void addUp(float (&sums)[kMostJobs][1][2][4], const Step& step, int number,
                          int warp) {
        if (!std::exchange(met_, true)) awaitCluster();  // the partner has its mailboxes
        if (!isHalved(chunksIn(step.inputs), kBlocks)) return;
        Inbox& inbox = inboxes_[swaps_++ % 2];
        const auto eachFour = [&](const auto& action) {
#pragma unroll
            for (int i = 0; i < 2 * kMostJobs; ++i)
                if ((i / 2 * kWarps + warp) * kInGroup < step.outputs)
                    action(sums[i / 2][0][i % 2], inbox[i / 2][warp][i % 2][laneOfThread()]);
        };
        eachFour([&](const float(&own)[4], float4& place) {
            deliver(int(blockIdx.x % 2 ^ 1), &place, {own[0], own[1], own[2], own[3]},
                    mailbox(number));
        });
        if (warp * kInGroup < step.outputs) awaitDelivery(mailbox(number));
        eachFour([](float(&own)[4], float4 other) {
            own[0] += other.x, own[1] += other.y, own[2] += other.z, own[3] += other.w;
        });
    }

private:
    __device__ Mailbox* mailbox(int step) const {
        return reinterpret_cast<Mailbox*>(inboxes_ + 2) + step;
    }

    Inbox* inboxes_;
    int swaps_ = 0;
    bool met_ = false;
};

}  // namespace

bool runOnPairs(const Program& program, const Pass& pass) {
    if (!program.forHopper || !hasFastClusters(90)) return false;
    return withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        return runOnBlocks<kArithmetic, 1, Pair>(program, rows, pass.stream);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
