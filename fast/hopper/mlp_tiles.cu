// Several wide layers in one launch, for large batches, on Hopper's own tensor-core instructions.
//
// One thread streams the weights through a ring in shared memory, in tiles of 64 by 64, and each
// tile serves two warpgroups, with 64 rows each. A warp keeps its 16 rows to itself through all
// layers, so warps wait only for weights. While one warpgroup prepares inputs or stores outputs,
// the other has the tensor cores.
#include "fast/hopper/group_product.cuh"
#include "fast/hopper/ring.cuh"
#include "fast/mlp/kernels.h"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

// ---- The products: a chunk of inputs times the next tiles of weights in the ring ----

constexpr int kGroups = 2, kGroupRows = 4 * kRows;
constexpr int kTileBytes = kChunk * kChunk * sizeof(F16);
constexpr int kTilesInPass = 4;  // whose sums are in registers at once

/// A slot is two tiles for one instruction, or else the two parts of one.
constexpr int kSlotBytes = 2 * kTileBytes;
template <Arithmetic kArithmetic>
constexpr int kInSlot = 2 / partsOf(kArithmetic);

constexpr int kAmongAll = 1, kAmongSpares = 2, kInFirstGroup = 3;  // the numbers of barriers

using Weights = Ring<kSlotBytes>;
using Sums = float[kTilesInPass * 32];

/// A warp's place in the ring, and what it does with the tiles there.
template <Arithmetic kArithmetic>
struct TileProducts {
    Weights ring;

    /// Adds a times the next `count` tiles to the sums. Rounded's are in units of their rows'
    /// `scales`, once they have `started`.
    /// The tiles stay in the ring if they are needed `again`.
    __device__ void multiply(Sums& sums, float2& scales, const Operand<kArithmetic>& a, int count,
                             bool started, bool again) {
        if constexpr (kArithmetic == Arithmetic::Rounded) rescale(sums, scales, a, started);
        if constexpr (kArithmetic == Arithmetic::Split)
            multiplyApart(sums, a, count, again);
        else if (count <= 2)
            multiplyAtOnce<2>(sums, a);
        else
            multiplyAtOnce<kTilesInPass>(sums, a);
    }

    /// The sums run on through all chunks. So a row's scale may only grow, and they follow it.
    __device__ static void rescale(Sums& sums, float2& scales, const Operand<kArithmetic>& a,
                                   bool started) {
        if (started && __any_sync(kAllLanes, a.scales[0] != scales.x || a.scales[1] != scales.y)) {
            const float factors[] = {__fdividef(scales.x, a.scales[0]),
                                     __fdividef(scales.y, a.scales[1])};
#pragma unroll
            for (int i = 0; i < 32 * kTilesInPass; ++i) sums[i] *= factors[i / 2 % 2];
        }
        scales = {a.scales[0], a.scales[1]};
    }

    /// A tile at a time, each from zero and added to the sums in a float's own rounding.
    __device__ void multiplyApart(Sums& sums, const Operand<kArithmetic>& a, int count,
                                  bool again) {
        Weights reader = ring;
#pragma unroll
        for (int tile = 0; tile < kTilesInPass; ++tile) {
            if (tile >= count) break;
            float ofChunk[32];
            startInGroup<kArithmetic, kChunk>(ofChunk, a, reader.read(), kChunk, false);
            awaitProducts();
            pin<kChunk>(ofChunk);
            if (!again) ring.release();
#pragma unroll
            for (int i = 0; i < 32; ++i) sums[32 * tile + i] += ofChunk[i] * a.scales[i / 2 % 2];
        }
    }

    /// All tiles in one go. The count is a constant, or the compiler would wait for each product.
    template <int kCount>
    __device__ void multiplyAtOnce(Sums& sums, const Operand<kArithmetic>& a) {
        Weights reader = ring;
        pin<kCount * kChunk>(sums);
#pragma unroll
        for (int tile = 0; tile < kCount; tile += 2)
            startInGroup<kArithmetic, 2 * kChunk>(sums + 32 * tile, a, reader.read(), 0, true);
        awaitProducts();
        pin<kCount * kChunk>(sums);
        ring.release(kCount / 2);
    }
};

// ---- A warp's way through the layers, with 16 rows of its own ----

/// A warp's share of x: strip after strip of 16 rows. If kAhead, a chunk is loaded while the one
/// before it is multiplied.
template <class T, bool kAhead>
class Feed {
public:
    __device__ Feed(const Outside<T>& x, Index row, Index step)
        : x_(x), row_(row - step), step_(step) {
        prepare(0, true);
    }

    __device__ Chunk<T> current(int chunk) {
        if (!kAhead) x_.load(next_, place_, chunk);
        return next_[0];
    }

    /// Says which chunk comes next, and whether it is one of the next strip.
    __device__ void prepare(int chunk, bool nextStrip) {
        if (nextStrip) place_ = x_.placeAt(row_ += step_);
        if (kAhead) x_.load(next_, place_, chunk);
    }

private:
    const Outside<T>& x_;
    Index row_, step_;
    Place<T> place_;
    Strips<T> next_;
};

/// Its rows in shared memory, where each lane touches only its own pieces. They are a ring of
/// chunks, so that outputs can follow their inputs in it.
template <class T>
struct Inside {
    uint4* data;    // (chunks, pieces of a chunk, lanes), from this lane's first on
    int chunks;     // that there is room for
    int start = 0;  // the chunk where column 0 lies

    __device__ int place(int chunk) const {
        return start + chunk < chunks ? start + chunk : start + chunk - chunks;
    }
    __device__ uint4& piece(int chunk, int number) const {
        return data[(place(chunk) * 2 * kPieces<T> + number) * kWarpSize];
    }

    __device__ Chunk<T> load(int chunk) const {
        Chunk<T> loaded;
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i) loaded.pieces[i % 2][i / 2] = piece(chunk, i);
        return loaded;
    }

    __device__ void store(int chunk, const Chunk<T>& values) const {
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i) piece(chunk, i) = values.pieces[i % 2][i / 2];
    }
};

/// The last layer's outputs go straight to y, unless their activation needs a loop of its own.
constexpr bool goesToY(const Segment& segment, int step) {
    return step == segment.depth - 1 && !isCostly(segment.steps[step].activation);
}

template <Arithmetic kArithmetic, class T = Stored<kArithmetic>>
struct Worker {
    static constexpr bool kSplit = kArithmetic == Arithmetic::Split;

    const Segment& segment;
    const Outside<T>& y;
    const float* constants;
    TileProducts<kArithmetic> products;
    Inside<T> rows;
    Feed<T, !kSplit> feed;  // Split has no registers to load ahead

    __device__ void run(Index firstRow) {
        rows.start = 0;
        linear<true>(0, firstRow);
#pragma unroll 1
        for (int i = 0;;) {
            if (isCostly(segment.steps[i].activation)) activateRows(segment.steps[i]);
            if (++i == segment.depth) break;
            linear<false>(i, firstRow);
        }
#pragma unroll 1
        for (int chunk = 0; !goesToY(segment, segment.depth - 1) && chunk * kChunk < y.columns;
             ++chunk)
            store(rows.load(chunk), firstRow, chunk * kChunk);
    }

    __device__ void store(const Chunk<T>& values, Index firstRow, int column) const {
        y.store(Strips<T>{values}, y.placeAt(firstRow), column, y.columns);
    }

    /// The outputs follow the inputs in the rows, and those of the last pass may overwrite them.
    template <bool kFromX>
    __device__ void linear(int number, Index firstRow) {
        const Step& step = segment.steps[number];
        const int tiles = chunksIn(step.outputs);
        const Inside<T> out{rows.data, rows.chunks, kFromX ? 0 : rows.place(chunksIn(step.inputs))};
#pragma unroll 1
        for (int first = 0; first < tiles; first += kTilesInPass) {
            const int count = min(kTilesInPass, tiles - first);
            Sums sums;
            const float* bias = constants + step.bias + 2 * first * kChunk;
            startSums<kArithmetic, 2 * kChunk>(sums, bias);
            startSums<kArithmetic, 2 * kChunk>(sums + kChunk, count > 2 ? bias + 4 * kChunk : bias);
            const Units units = sumPass<kFromX>(step, sums, count, first + count == tiles);
#pragma unroll
            for (int tile = 0; tile < kTilesInPass; ++tile) {
                if (tile >= count) break;
                const int column = (first + tile) * kChunk;
                const Chunk<T> values = outputsOf<kArithmetic, kPieces<T>>(
                    isPlainRelu<kArithmetic>(step, units), step, sums + 32 * tile,
                    constants + step.bias + column, constants + step.outputScales + column, units);
                if (goesToY(segment, number))
                    store(values, firstRow, column);
                else
                    out.store(first + tile, values);
            }
        }
        rows = out;
    }

    template <bool kFromX>
    __device__ Units sumPass(const Step& step, Sums& sums, int count, bool lastPass) {
        float2 scales{kSmallestScale, kSmallestScale};
        Units units;
        Bands bands{step.careful};
        const int chunks = chunksIn(step.inputs);
        int chunk = 0;
#pragma unroll 1
        do {
            Strips<T> inputs{kFromX ? feed.current(chunk) : rows.load(chunk)};
            if (kArithmetic == Arithmetic::Half && step.careful) markOverflows(inputs);
            auto a = operandOf<kArithmetic>(
                inputs[0], InputScales<T>(constants + step.inputScales + chunk * kChunk), bands,
                kSplit ? units.leastScales() : scales);
            const bool again =
                kSplit && bands.wanted &&
                anyInWarpgroup(kInFirstGroup + int(threadIdx.x) / kWarpgroupSize, bands.more);
            if (!again) bands = {bands.wanted}, ++chunk;
            if (kFromX && !again)
                feed.prepare(chunk == chunks ? 0 : chunk, chunk == chunks && lastPass);
            if constexpr (kSplit) units.admit<32 * kTilesInPass>(sums, a.scales);
            products.multiply(sums, scales, a, count, chunk > 1, again);
        } while (chunk < chunks);
        return kArithmetic == Arithmetic::Rounded ? Units{scales} : units;
    }

    __device__ void activateRows(const Step& step) const {
#pragma unroll 1
        for (int i = 0; i < chunksIn(step.outputs) * 2 * kPieces<T>; ++i) {
            uint4& piece = rows.piece(i / (2 * kPieces<T>), i % (2 * kPieces<T>));
            piece = activatePiece<T>(step.activation, piece);
        }
    }
};

// ---- The kernel ----

/// Shared memory is │ the ring's slots │ each warp's rows │ constants │ the ring's barriers │
struct Layout {
    int groups, slots, chunks, rounds;
};

/// Calls visit(step, chunk, first tile) for each slot of one round, in the order of their use.
template <Arithmetic kArithmetic, class Visit>
__device__ void eachSlot(const Segment& segment, const Visit& visit) {
#pragma unroll 1
    for (int i = 0; i < segment.depth; ++i) {
        const int tiles = chunksIn(segment.steps[i].outputs);
#pragma unroll 1
        for (int first = 0; first < tiles; first += kTilesInPass)
#pragma unroll 1
            for (int chunk = 0; chunk < chunksIn(segment.steps[i].inputs); ++chunk)
#pragma unroll 1
                for (int tile = first; tile < min(tiles, first + kTilesInPass);
                     tile += kInSlot<kArithmetic>)
                    visit(i, chunk, tile);
    }
}

template <Arithmetic kArithmetic>
__device__ void supplyWeights(Weights& ring, const Segment& segment) {
    constexpr int kParts = partsOf(kArithmetic), kBytes = kSlotBytes / kParts;
    eachSlot<kArithmetic>(segment, [&](int i, int chunk, int tile) {
        const Index lines = paddedOutputs(segment.steps[i].outputs);
        const F16* from =
            segment.steps[i].weights + (chunk * kParts * lines + tile * kChunk) * kChunk;
        ring.fill([&](std::uint32_t slot, std::uint32_t barrier) {
            for (int part = 0; part < kParts; ++part)
                orderBytes(slot + part * kBytes, from + part * lines * kChunk, kBytes, barrier);
        });
    });
}

/// One warp brings each chunk of the block's x from memory to the cache. It keeps step with the
/// arriving weights, which are a ring's length ahead of their use.
template <Arithmetic kArithmetic, class T>
__device__ void sendForInputs(Weights& ring, const Outside<T>& x, Index firstRow, int rows,
                              const Segment& segment) {
    constexpr int kInLine = 128 / sizeof(T);
    const int own = x.columnStride == 1 ? int(min(Index{rows}, x.rows - firstRow)) : 0;
    int column = 0;
    eachSlot<kArithmetic>(segment, [&](int /*step*/, int chunk, int /*tile*/) {
#pragma unroll 1
        for (; column < min(x.columns, (chunk + 2) * kChunk); column += kInLine)
#pragma unroll 1
            for (int row = laneOfThread(); row < own; row += kWarpSize)
                prefetchToCache(x.data + (firstRow + row) * x.rowStride +
                                min(column + kInLine, x.columns) - 1);
        Weights(ring).read();
        __syncwarp();
        ring.release();
    });
}

template <Arithmetic kArithmetic, class T>
__device__ void runBlock(const Outside<T>& x, const Outside<T>& y, const Layout& layout,
                         const Segment& segment) {
    extern __shared__ __align__(1024) std::byte memory[];
    const int workers = 4 * layout.groups, warp = warpOfThread();
    auto* rows = reinterpret_cast<Chunk<T>*>(memory + layout.slots * kSlotBytes);
    auto* constants = reinterpret_cast<float*>(rows + workers * layout.chunks * kWarpSize);
    Weights ring(sharedAddress(memory), sharedAddress(constants + segment.constantCount()),
                 layout.slots);
    const Index step = Index{gridDim.x} * workers * kRows;
    Index row = Index{blockIdx.x} * workers * kRows;

    if (warp >= workers) {
        if (warp == workers && laneOfThread() == 0) ring.setUp(workers + 1);
        __syncwarp();
        awaitBarrier(kAmongSpares, kWarpgroupSize);
        arriveAtBarrier(kAmongAll, blockDim.x);
        shrinkRegistersTo<40>();  // 40 + 2·232 are the 3·168 that a block starts with
#pragma unroll 1
        for (int round = 0; round < layout.rounds; ++round, row += step) {
            if (warp == workers && laneOfThread() == 0) supplyWeights<kArithmetic>(ring, segment);
            if (warp == workers + 1)
                sendForInputs<kArithmetic>(ring, x, row, workers * kRows, segment);
        }
    } else {
        const int first = segment.steps[0].inputScales;
#pragma unroll 1
        for (int i = 4 * int(threadIdx.x); i < segment.constantCount();
             i += 4 * workers * kWarpSize)
            copyAsync<16>(constants + i, segment.constants + first + i);
        commitCopies();
        growRegistersTo<232>();
        row += Index{warp} * kRows;
        const Inside<T> own{
            reinterpret_cast<uint4*>(rows + warp * layout.chunks * kWarpSize) + laneOfThread(),
            layout.chunks};
        awaitEarlierKernel();
        Worker<kArithmetic> worker{segment, y, constants - first, {ring}, own, {x, row, step}};
        awaitCopies<0>();
        awaitBarrier(kAmongAll, blockDim.x);
#pragma unroll 1
        for (int round = 0; round < layout.rounds; ++round, row += step) worker.run(row);
    }
}

// Other GPUs get an empty kernel, which is never launched.
template <Arithmetic kArithmetic, class T = Stored<kArithmetic>>
__global__ void __launch_bounds__((kGroups + 1) * kWarpgroupSize, 1)
    tilesKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                const __grid_constant__ Layout layout, const __grid_constant__ Segment segment) {
    if constexpr (kHasWarpgroups) runBlock<kArithmetic>(x, y, layout, segment);
}

/// The room that a row needs: a layer's inputs, and its outputs but for those of the last pass.
int chunksInRow(const Segment& segment) {
    int chunks = 0;
    for (int i = 0; i < segment.depth && !goesToY(segment, i); ++i) {
        const Step& step = segment.steps[i];
        const int tiles = chunksIn(step.outputs), early = (tiles - 1) / kTilesInPass * kTilesInPass;
        chunks = std::max({chunks, tiles, i > 0 ? chunksIn(step.inputs) + early : 0});
    }
    return chunks;
}

constexpr int kSlotAndBarriers = kSlotBytes + Weights::kBarrierBytes;

Index bytesBesideRing(const Segment& segment, int groups, const Pass& pass) {
    const Index value = arithmeticOf(pass) == Arithmetic::Half ? sizeof(F16) : sizeof(float);
    return Index{groups} * kGroupRows * chunksInRow(segment) * kChunk * value +
           segment.constantCount() * Index{sizeof(float)};
}

}  // namespace

int depthOnTiles(const Segment& most, const Pass& pass) {
    // A pruned layer keeps all the tiles of a pass in the ring.
    const int room = sharedRoom() - kTilesInPass * kSlotAndBarriers;
    Segment some = most;
    while (some.depth > 0 && bytesBesideRing(some, kGroups, pass) > room) --some.depth;
    return some.depth;
}

void runOnTiles(const Segment& segment, const Pass& pass) {
    const Index shares = ceilDiv(batchOf(pass), kGroupRows), processors = processorCount();
    const int groups = shares > processors ? kGroups : 1;
    const Index beside = bytesBesideRing(segment, groups, pass),
                rounds = ceilDiv(shares, groups * processors);
    const Layout layout{groups, int((sharedRoom() - beside) / kSlotAndBarriers),
                        chunksInRow(segment), int(rounds)};
    const Grid grid{.blocks = unsigned(ceilDiv(shares, groups * rounds)),
                    .threads = unsigned(groups + 1) * kWarpgroupSize,
                    .stream = pass.stream,
                    .sharedBytes = std::size_t(beside + Index{layout.slots} * kSlotAndBarriers),
                    .startsEarly = true};
    withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        using Side = Outside<Stored<kArithmetic>>;
        launchWithAllShared(tilesKernel<kArithmetic>, grid, Side(rows.x), Side(rows.y), layout,
                            segment);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp

bool tensorf::detail::gpu::hasWarpgroups() {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, mlp::tilesKernel<mlp::Arithmetic::Half>));
    return thisGpu() == 90 && compiled.numRegs > 100;  // else this is the empty kernel
}
