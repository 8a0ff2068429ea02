// A block's way through some layers in plain floats. floats.cu says when, and lays it all out.
// Read Groups in packing.h, and stacks.cuh, first. A piece is a float4.
//
// One job is a group of four outputs for a stack of rows, so a weight is loaded once for them all.
// With few rows a warp does a job, and its lanes split the sum. With many, a thread does.
#pragma once

#include <bit>

#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"
#include "fast/mlp/stacks.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

/// A linear layer, and the others, such as a LayerNorm, just before it. If others end the launch,
/// their stage has no terms.
struct Stage {
    Groups groups;
    int inputs, outputs;
    Activation activation;
    int othersFrom, othersTo;
    int share, apart;   // groups for each block, and from its first to the next block's
    int in, out, kept;  // places in shared memory, in pieces. With -1 the groups are not kept there

    /// Just a linear layer, not listed, with its weights kept and no costly activation.
    constexpr bool isUsual() const {
        return othersFrom == othersTo && !groups.listed && kept >= 0 && !isCostly(activation);
    }

    __device__ int first() const { return int(blockIdx.x) * apart; }
    __device__ int count() const { return max(0, min(share, (outputs + 3) / 4 - first())); }
    __device__ const float4* own() const {
        return reinterpret_cast<const float4*>(groups.data) + Index{first()} * groups.pitch;
    }
};

/// Shared memory is │ a cluster's mailboxes │ a mark for each row │ what the stages name │
constexpr int kMailboxPieces = kMostSteps / 2;

/// Outside a cluster, only the last stage may be shared out among blocks.
struct Plan {
    int depth, stacks;
    const LayerView* layers;  // on the device
    Stage stages[kMostSteps];
};

/// What a stage waits for, in pieces: weights to copy, and inputs that the team will put.
struct Fetch {
    float4* to;
    const float4* from;
    int weights, inputs;
};

/// A team is the blocks that pass values to each other: here just one. hopper/cluster.cuh has
/// eight. A single stage is so short that the usual one has its own copy of the code, without loops
/// or branches.
template <bool kSingle>
struct OneBlock {
    static constexpr int kBlocks = 1;
    static constexpr bool kSingleStage = kSingle;

    /// Starts to copy each stage's weights. fetchOf(stage) gives its Fetch.
    template <class FetchOf>
    __device__ void start(int stages, const FetchOf& fetchOf) const {
#pragma unroll 1
        for (int i = 0; i < stages; ++i) {
            const Fetch fetch = fetchOf(i);
            copyTogether(fetch.to, fetch.from, fetch.weights);
        }
        commitCopies();
    }
    __device__ void put(int /*block*/, float4* to, float4 value, int /*stage*/) const {
        *to = value;
    }
    __device__ void awaitFirst() const { awaitCopies<0>(), __syncthreads(); }
    __device__ void await(int /*stage*/) const { __syncthreads(); }
};

/// Adds up each of kCount pieces across the warp, and leaves lane l the totals of piece number
/// l / (32 / kCount). In each step a lane keeps half of its pieces and hands its partner the
/// others, which takes far fewer shuffles than five for every sum.
template <int kCount, int kDistance = kWarpSize / 2>
__device__ void totalAcrossWarp(float* sums) {
    constexpr int kHalf = kCount / 2, kKept = kCount == 1 ? 1 : kHalf;
    const bool upper = (laneOfThread() & kDistance) != 0;
#pragma unroll
    for (int i = 0; i < 4 * kKept; ++i) {
        const float low = sums[i], high = sums[i + 4 * kHalf];
        sums[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kDistance);
    }
    if constexpr (kDistance > 1) totalAcrossWarp<kKept, kDistance / 2>(sums);
}

/// A warp takes a row through layers that are not linear. As a call, this long code stays out of
/// the way of a network that does not need it.
[[gnu::noinline]] static __device__ void runOthers(const LayerView* first, const LayerView* end,
                                                   float* row, int apart) {
    const auto at = [&](Index i) -> float& { return row[i * apart]; };
    for (; first != end; ++first) rowLayerAt(*first, WholeWarp(), at, at);
}

template <int kHeight, bool kMany, class Team>
struct FloatBlock {
    using Rows = Stacks<kHeight, kMany>;
    using Four = std::array<float, 4>;
    static constexpr int kWays = kMany ? 1 : kWarpSize;  // threads in a job
    static constexpr int kPadded = int(std::bit_ceil(unsigned{kHeight}));

    const Plan& plan;
    const Outer &x, &y;
    float4* shared;
    Team team{};
    const int depth = Team::kSingleStage ? 1 : plan.depth, stacks = kMany ? plan.stacks : 1;
    Index firstRow = Index{blockIdx.y} * stacks * kHeight;

    __device__ float* marks() const { return &shared[kMailboxPieces].x; }
    __device__ Rows inputsOf(const Stage& stage) const {
        return {shared + stage.in, stacks, stage.inputs};
    }

    __device__ static int piecesOf(const Stage& stage) { return (stage.inputs + 3) / 4 * kHeight; }

    /// A cluster splits the reading: x may lie in the CPU's memory, across a slow link.
    template <class T>
    __device__ void load() const {
        const Stage& stage = plan.stages[0];
        if constexpr (Team::kBlocks == 1) {
            inputsOf(stage).template load<T>(x, firstRow);
        } else {
            const int share = (piecesOf(stage) + Team::kBlocks - 1) / Team::kBlocks,
                      first = int(blockIdx.x) * share, end = min(first + share, piecesOf(stage));
#pragma unroll 1
            for (int piece = first + int(threadIdx.x); piece < end; piece += kFloatThreads) {
                const auto at = [&](unsigned i) -> float {
                    return x.at<T>(min(firstRow + (4 * piece + i) % kHeight, x.shape[0] - 1),
                                   min(int((4 * piece + i) / kHeight), stage.inputs - 1));
                };
                const float4 values{at(0), at(1), at(2), at(3)};
                for (int block = 0; block < Team::kBlocks; ++block)
                    team.put(block, shared + stage.in + piece, values, 0);
            }
        }
    }

    /// This thread's part of a job. It loads several terms before it waits for one.
    ///   sums (4 outputs, kHeight)
    template <bool kListed>
    __device__ void addTerms(float* sums, const Stage& stage, const float4* weights,
                             int stack) const {
        constexpr int kAtOnce = kMany ? 1 : kHeight == 1 ? 8 : 4;
        const int* list = reinterpret_cast<const int*>(weights + stage.groups.terms);
        const int terms = kListed ? list[0] : stage.groups.terms;
#pragma unroll(kMany ? 8 : 1)
        for (int first = int(threadIdx.x % kWays); first < terms; first += kAtOnce * kWays) {
            Four w[kAtOnce] = {};
            typename Rows::Column in[kAtOnce] = {};
#pragma unroll
            for (int i = 0, term = first; i < kAtOnce; ++i, term += kWays)
                if (term < terms) {
                    w[i] = sameBits<Four>(float4{weights[term]});
                    in[i] = inputsOf(stage).at(stack, kListed ? list[1 + term] : term);
                }
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i)
#pragma unroll
                for (int j = 0; j < 4 * kHeight; ++j)
                    sums[j] = fmaf(in[i].rows[j % kHeight], w[i][j / kHeight], sums[j]);
        }
    }

    /// The outputs for piece number `piece` of a job's sums.
    __device__ static float4 finished(const Stage& stage, const float* sums, const float* bias,
                                      unsigned piece) {
        const auto sum = [&](int i) { return sums[i] + bias[(4 * piece + i) / kHeight]; };
        return activated(stage.activation, overflowMarked({sum(0), sum(1), sum(2), sum(3)}));
    }

    /// A warp's outputs go to every block of the team, or after the last stage straight to y.
    __device__ void passOn(const Stage& stage, int number, int group, float* sums,
                           const float* bias) const {
        totalAcrossWarp<kPadded>(sums);
        constexpr int kCopies = kWarpSize / kPadded;  // lanes with the same sums
        const int piece = laneOfThread() / kCopies, copy = laneOfThread() % kCopies;
        if (piece >= kHeight) return;
        const float4 four = finished(stage, sums, bias, piece);
        const unsigned place = group * kHeight + piece;
        if (number < depth - 1) {
#pragma unroll 1
            for (int block = copy; block < Team::kBlocks; block += kCopies)
                team.put(block, shared + stage.out + place, four, number + 1);
            return;
        }
        const int row = int((4 * piece + copy) % unsigned{kHeight}),
                  column = 4 * group + int((4 * piece + copy) / unsigned{kHeight});
        const float value = (copy == 0   ? four.x
                             : copy == 1 ? four.y
                             : copy == 2 ? four.z
                                         : four.w) +
                            marks()[row];
        if (copy >= 4 || firstRow + row >= y.shape[0] || column >= stage.outputs) return;
        if (y.halves)
            y.at<__half>(firstRow + row, column) = value;
        else
            y.at<float>(firstRow + row, column) = value;
    }

    /// `groups` are the block's share.
    __device__ void multiply(const Stage& stage, int number, const float4* groups) const {
        // Shared memory is faster where two neighbouring threads read the same column. So:
        //     thread          0    1    2    3
        //     stack, group    0,0  0,1  1,0  1,1      if listed   0,0  1,0  2,0  3,0
        const int pair = kMany && !stage.groups.listed ? 1 : 0;
        const int job = kMany ? int(threadIdx.x) : warpOfThread(),
                  stack = job >> pair & (stacks - 1);
#pragma unroll 1
        for (int group = (job >> pair) / stacks << pair | (job & pair); group < stage.count();
             group += kFloatThreads / kWays / stacks) {
            const float4* bias = groups + Index{group} * stage.groups.pitch;
            float sums[4 * kPadded] = {};
            stage.groups.listed ? addTerms<true>(sums, stage, bias + 1, stack)
                                : addTerms<false>(sums, stage, bias + 1, stack);
            if constexpr (kMany) {
                const auto biases = sameBits<Four>(float4{*bias});
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    Rows{shared + stage.out, stacks, stage.outputs}.at(stack, 4 * group + i) =
                        sameBits<typename Rows::Column>(
                            finished(stage, sums + 4 * i, biases.data(), i));
            } else {
                passOn(stage, number, stage.first() + group, sums, &bias->x);
            }
        }
    }

    /// Layers that are not linear need whole rows. Each block has them, and works them out itself.
    __device__ void through(const Stage& stage, int number) const {
        const Rows in = inputsOf(stage);
        if (stage.othersFrom < stage.othersTo) {
#pragma unroll 1
            for (int row = warpOfThread(); row < stacks * kHeight; row += kFloatThreads / kWarpSize)
                runOthers(plan.layers + stage.othersFrom, plan.layers + stage.othersTo,
                          &in.at(row / kHeight, 0).rows[row % kHeight], kHeight * in.pitch());
            __syncthreads();
        }
        if (stage.groups.terms == 0) return;
        if (stage.groups.listed) in.mark(marks());
        if (stage.groups.listed && !kMany) __syncthreads();
        if (Team::kBlocks == 1 && stage.kept < 0)  // two copies, each for its memory
            multiply(stage, number, stage.own());
        else
            multiply(stage, number, shared + stage.kept);
    }

    __device__ void run() {
        team.start(depth, [&](int number) {
            const Stage& stage = plan.stages[number];
            return Fetch{shared + stage.kept, stage.own(),
                         stage.kept < 0 ? 0 : stage.count() * stage.groups.pitch, piecesOf(stage)};
        });
        awaitEarlierKernel();
#pragma unroll 1
        do {
            if (int(threadIdx.x) < stacks * kHeight) marks()[threadIdx.x] = -0.f;
            x.halves ? load<__half>() : load<float>();
            team.awaitFirst();
            Stage stage;
#pragma unroll 1  // this may run only once, so every further instruction is a miss in their cache
            for (int number = 0; number < depth; ++number) {
                stage = plan.stages[number];
                if (Team::kSingleStage) {  // as they are already, but now the compiler knows
                    const bool relu = stage.activation.kind == Activation::Relu;
                    stage.activation.kind = relu ? Activation::Relu : Activation::None;
                    stage.othersTo = stage.othersFrom, stage.groups.listed = false;
                    stage.kept = max(stage.kept, 0),
                    stage.groups.terms = max(stage.groups.terms, 1);
                }
                if (number > 0) team.await(number);
                through(stage, number);
            }
            // passOn has stored a few rows, unless others came last. Then the first block does.
            if (!kMany && (stage.groups.terms > 0 || blockIdx.x > 0)) return;
            __syncthreads();
            const Rows out{shared + stage.out, stacks, stage.outputs};
            y.halves ? out.template store<__half>(y, firstRow, marks())
                     : out.template store<float>(y, firstRow, marks());
            __syncthreads();
            firstRow += Index{gridDim.y} * stacks * kHeight;
        } while (kMany && firstRow < x.shape[0]);
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
