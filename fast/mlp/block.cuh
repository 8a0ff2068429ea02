// A whole network in one launch, on the tensor cores of any GPU from sm_80 on.
//
// A block takes a few rows through every layer, and their values never leave its shared memory.
// For a linear layer:
//
//     the warps share out the chunks of inputs, and turn each into mma's operand, in place
//     each warp multiplies all of them by the weights of its own 16 outputs, or two such groups
//     and writes these outputs, with bias and activation, over the inputs
//
// No two warps need the same weight, so weights go from the cache straight into registers.
#pragma once

#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"
#include "fast/mlp/operand.cuh"
#include "fast/mlp/rows.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

// ---- The weights ----
//
// A warp's weights, in the order of their use. 4 kB are always on their way, across layers too.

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

// ---- The kernel ----

constexpr int kBlockThreads = kWarps * kWarpSize;
constexpr int kMostChunks = 2 * kMostWidth / kChunk;  // at once; a wider x comes in several parts
constexpr int kMostConstants = 3 * kMostWidth;  // a layer's for its outputs, and the next one's

/// The team of a block that has its rows to itself. The other kind is fast/hopper/mlp_pairs.cu.
struct Single {
    static constexpr int kBlocks = 1, kBytes = 0;
    static constexpr bool kCanRun = kCompilingFor >= 80;

    __device__ Single(const Program& /*program*/, uint4* /*memory*/) {}
    template <class Sums>
    __device__ void addUp(Sums& /*sums*/, const Step& /*step*/, int /*number*/, int /*warp*/) {}
};

/// A block and its kTiles times 16 rows.
template <Arithmetic kArithmetic, int kTiles, class Team>
class Block {
public:
    using T = Stored<kArithmetic>;

    static constexpr int bytes(int chunks) {
        return Team::kBytes + kMostConstants * int(sizeof(float)) +
               kTiles * (Inside<T>::bytes(chunks) + chunks * 8 * int(sizeof(float2)));
    }

    __device__ Block(const Program& program, uint4* memory, int chunks)
        : program_(program),
          constants_(reinterpret_cast<float*>(reinterpret_cast<std::byte*>(memory) + Team::kBytes)),
          chunks_(chunks),
          weights_(program, (Team::kBlocks - 1 + member()) * kWarps + warp_),
          team_(program, memory) {}

    __device__ void run(const Outside<T>& x, const Outside<T>& y) {
        awaitEarlierKernel();
        if (!program_.steps[0].isLinear()) {
            eachChunk(chunksIn(x.columns), [&](int tile, int chunk) {
                rows(tile).store(chunk, x.load(firstRow(tile), chunk));
            });
            __syncthreads();
        }
#pragma unroll 1
        for (int i = 0; i < program_.depth; ++i) {
            const Step step = program_.steps[i];  // into registers, all at once
            if (step.isLinear())
                linear(step, i, x);
            else
#pragma unroll 1
                for (int row = warp_; row < kTiles * kRows; row += kWarps)
                    rows(row / kRows).transform(program_.layers[i], row % kRows);
            __syncthreads();
        }
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile)  // there are as many warps as rows
            if (member() == 0)
                rows(tile).storeRow(y, firstRow(tile), warp_, laneOfThread(), kWarpSize);
    }

private:
    using Sums = float[2][4];  // 16 rows by 16 outputs, as two of mma's tiles
    static constexpr bool kScaled = kArithmetic != Arithmetic::Half;

    __device__ static int member() { return int(blockIdx.x % Team::kBlocks); }
    __device__ static Index firstRow(int tile) {
        return (Index{blockIdx.x / Team::kBlocks} * kTiles + tile) * kRows;
    }
    __device__ Inside<T> rows(int tile) const {
        return {reinterpret_cast<T*>(constants_ + kMostConstants) +
                    tile * kRows * Inside<T>::pitch(chunks_),
                chunks_};
    }
    __device__ float2& scales(int tile, int chunk) const {
        return reinterpret_cast<float2*>(
            rows(kTiles).data)[(tile * chunks_ + chunk) * 8 + rowOfLane()];
    }

    /// Shares out the first chunks of all the rows among the warps.
    template <class Work>
    __device__ void eachChunk(int count, const Work& work) const {
#pragma unroll 1
        for (int item = warp_; item < count * kTiles; item += kWarps)
            work(item % kTiles, item / kTiles);
    }

    __device__ void linear(const Step& step, int number, const Outside<T>& x) {
        const bool fromX = number == 0;
        const int begin = firstChunkOf(member(), Team::kBlocks, chunksIn(step.inputs)),
                  end = endChunkOf(member(), Team::kBlocks, chunksIn(step.inputs));
        const auto output = [&](int job) { return (job * kWarps + warp_) * kInGroup; };
        Sums sums[kMostJobs][kTiles] = {};
#pragma unroll 1
        for (int first = begin; first < end; first += chunks_) {
            const int count = min(chunks_, end - first), place = fromX ? 0 : first;
            eachChunk(count, [&](int tile, int i) {
                const Chunk<T> values = fromX ? x.load(firstRow(tile), first + i)
                                              : loadHidden(tile, first + i, step.inputs);
                const float* scales = inputScales_ + (kScaled ? (first + i) * kChunk : 0);
                keep(tile, place + i, operandOf<kArithmetic>(values, scales));
            });
            __syncthreads();
            if (first == begin) orderConstants(step);
            if (output(0) < step.outputs)
                multiplyAll(sums, place, place + count, output(1) < step.outputs);
            if (first + count == end) team_.addUp(sums, step, number, warp_);
            awaitCopies<0>();
            __syncthreads();
        }
#pragma unroll
        for (int job = 0; job < kMostJobs; ++job)
            if (output(job) < step.outputs)
                finish(step, sums[job], output(job) + laneOfThread() % 4 * 4);
        inputScales_ = constants_ + 2 * (step.outputScales - step.bias);
    }

    /// What this layer needs at its end, and the next at its start, arrives during the products.
    __device__ void orderConstants(const Step& step) const {
        const int count = (kScaled ? 3 : 1) * (step.outputScales - step.bias),
                  i = 4 * int(threadIdx.x);
        if (i < min(count, program_.constantCount - step.bias))
            copyAsync<16>(constants_ + i, program_.constants + step.bias + i);
        commitCopies();
    }

    /// Past the last group that was written lies an old operand, which could read as a NaN.
    __device__ Chunk<T> loadHidden(int tile, int chunk, int width) const {
        Chunk<T> values;
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i)
            values.pieces[i % 2][i / 2] = chunk * kChunk + columnOfPiece<T>(i / 2) < width
                                              ? rows(tile).piece(i % 2, chunk, i / 2)
                                              : uint4{0, 0, 0, 0};
        return values;
    }

    /// An operand takes the place of the lane's own pieces.
    __device__ void keep(int tile, int chunk, const Operand<kArithmetic>& operand) const {
#pragma unroll
        for (int i = 0; i < 4 * partsOf(kArithmetic); ++i)
            rows(tile).piece(i % 2, chunk, i / 2) = sameBits<uint4>(operand.parts[i / 4][i % 4]);
        if (kScaled && laneOfThread() % 4 == 0)
            scales(tile, chunk) = {operand.scales[0], operand.scales[1]};
    }

    /// The chunks from `chunk` to `end`, for one job or for both.
    __device__ void multiplyAll(Sums (&sums)[kMostJobs][kTiles], int chunk, int end, bool twoJobs) {
        static_assert(kMostJobs == 2);
        const auto on = [&](int job, int place) {
            return [&, job, place](const auto& weights) { multiply(sums[job], place, weights); };
        };
        weights_.resume();
#pragma unroll 1
        for (; twoJobs && chunk < end; ++chunk)
            weights_.template take<0>(on(0, chunk)), weights_.template take<1>(on(1, chunk));
#pragma unroll 1
        for (; chunk + 1 < end; chunk += 2)
            weights_.template take<0>(on(0, chunk)), weights_.template take<1>(on(0, chunk + 1));
        if (chunk < end) weights_.template take<0>(on(0, chunk)), weights_.pause();
    }

    __device__ void multiply(Sums (&sums)[kTiles], int chunk,
                             const typename WeightStream<kArithmetic>::Group& weights) const {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            Sums ofChunk = {};
            Sums& to = kScaled ? ofChunk : sums[tile];
            eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
                for (int step = 0; step < 4; ++step) {
                    const uint4 a = rows(tile).piece(step % 2, chunk, inputPart * 2 + step / 2);
#pragma unroll
                    for (int n = 0; n < 2; ++n) {
                        const uint4 b = weights[weightPart][n][step / 2];
                        mmaF16(to[n], {a.x, a.y, a.z, a.w},
                               {step % 2 == 0 ? b.x : b.z, step % 2 == 0 ? b.y : b.w});
                    }
                }
            });
            if constexpr (kScaled) {
                const float2 scale = scales(tile, chunk);
#pragma unroll
                for (int i = 0; i < 8; ++i)
                    sums[tile][i / 4][i % 4] +=
                        ofChunk[i / 4][i % 4] * (i % 4 < 2 ? scale.x : scale.y);
            }
        }
    }

    /// A lane has four neighbouring outputs of each of its rows.
    __device__ void finish(const Step& step, const Sums (&sums)[kTiles], int column) const {
        const auto four = [&](int start) {
            return *reinterpret_cast<const float4*>(constants_ + start - step.bias + column);
        };
        const float4 bias = four(step.bias),
                     scale = kScaled ? four(step.outputScales) : float4{1, 1, 1, 1};
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            const auto sum = [&](int j) {
                return unbiased<kArithmetic>(sums[i / 2][j / 2][i % 2 * 2 + j % 2], step.inputs);
            };
            float4 y{fmaf(sum(0), scale.x, bias.x), fmaf(sum(1), scale.y, bias.y),
                     fmaf(sum(2), scale.z, bias.z), fmaf(sum(3), scale.w, bias.w)};
            if (kScaled) y = overflowMarked(y);  // a sum of F16s' products cannot overflow
            y = activated(step.activation, y);
            T* to = rows(i / 2).at(rowOfLane() + i % 2 * 8, column);
            if constexpr (kScaled)
                *reinterpret_cast<float4*>(to) = y;
            else
                *reinterpret_cast<uint2*>(to) = {sameBits<unsigned>(__floats2half2_rn(y.x, y.y)),
                                                 sameBits<unsigned>(__floats2half2_rn(y.z, y.w))};
        }
    }

    const int warp_ = warpOfThread();
    const Program& program_;
    float* constants_;  // in shared memory; the rows follow, and then the operands' scales
    const float* inputScales_ = program_.constants;
    int chunks_;
    WeightStream<kArithmetic> weights_;
    Team team_;
};

template <Arithmetic kArithmetic, int kTiles, class Team>
__global__ void __launch_bounds__(kBlockThreads)
    blockKernel(Outside<Stored<kArithmetic>> x, Outside<Stored<kArithmetic>> y, int chunks,
                const __grid_constant__ Program program) {
    extern __shared__ uint4 memory[];
    if constexpr (Team::kCanRun)  // another GPU never launches it
        Block<kArithmetic, kTiles, Team>(program, memory, chunks).run(x, y);
}

template <Arithmetic kArithmetic, int kTiles, class Team, class Element>
bool runOnBlocks(const Program& program, const InAndOut<Element>& rows, Stream stream) {
    using Kind = Block<kArithmetic, kTiles, Team>;
    const int room = sharedRoom();
    int least = 1;
    for (const Step& step : std::span(program.steps).first(program.depth))
        least = std::max(least, chunksIn(step.outputs));
    const Index blocks = ceilDiv(rows.x.shape[0], Index{kTiles} * kRows) * Team::kBlocks;
    if (Kind::bytes(least) > room || blocks > INT_MAX) return false;
    int chunks = std::clamp(chunksIn(program.steps[0].inputs), least, kMostChunks);
    while (Kind::bytes(chunks) > room) --chunks;

    using Side = Outside<typename Kind::T>;
    const Grid grid{.blocks = unsigned(blocks),
                    .threads = kBlockThreads,
                    .stream = stream,
                    .sharedBytes = std::size_t(Kind::bytes(chunks)),
                    .blocksInCluster = Team::kBlocks,
                    .startsEarly = program.startsEarly};
    launchWithAllShared(blockKernel<kArithmetic, kTiles, Team>, grid, Side(rows.x), Side(rows.y),
                        chunks, program);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
