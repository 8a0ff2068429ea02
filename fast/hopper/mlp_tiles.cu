// A whole network in one launch, for large batches, on Hopper's own tensor-core instructions.
//
// fast/mlp/block.cuh reads every weight again for each 32 rows, and the cache cannot keep up.
// Here one thread streams the weights through a ring in shared memory, in tiles of 64 by 64, and
// each tile serves all the block's warpgroups, with 64 rows each. A warp keeps its 16 rows to
// itself through all layers, so warps wait only for weights. While one warpgroup prepares inputs
// or stores outputs, another has the tensor cores.
#include "fast/cuda.cuh"
#include "fast/hopper/warpgroup.cuh"
#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"
#include "fast/mlp/operand.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

// ---- The ring ----
//
// A ring of slots in shared memory, which the copy engine fills while several warps read.
//
// Each slot has two barriers: "full" opens when its bytes have arrived, and "free" when every
// reader is done with it. A barrier opens once in each lap, and a waiter names the lap's parity.

/// One thread's place in the ring. Addresses are those of shared memory.
template <int kSlotBytes>
class Ring {
public:
    static constexpr int kBarrierBytes = 16;  // for each slot

    __device__ Ring(std::uint32_t slots, std::uint32_t barriers, int count)
        : slots_(slots), barriers_(barriers), count_(count) {}

    /// For one thread, before a __syncthreads.
    __device__ void setUp(int readingWarps) const {
#pragma unroll 1
        for (Ring ring = *this; ring.lap_ == 0; ring.advance())
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], 1;"
                "mbarrier.init.shared::cta.b64 [%1], %2;" ::"r"(ring.full()),
                "r"(ring.free()), "r"(readingWarps)
                : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }

    /// One thread waits until the next slot is free, and orders its contents.
    __device__ void fill(const void* from) {
        await(free(), lap_ ^ 1);  // the lap before the first counts as done
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, "
            "[%0];" ::"r"(full()),
            "r"(slot()), "l"(from), "n"(kSlotBytes)
            : "memory");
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
    __device__ void release(int count) {
        Ring own = *this;
        own.advance(laneOfThread());
        asm volatile(
            "{ .reg .pred p; setp.lt.s32 p, %1, %2;"
            "@p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(own.free()),
            "r"(laneOfThread()), "r"(count)
            : "memory");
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

// ---- The products ----
//
// A chunk of inputs times the next tiles of weights in the ring.

constexpr int kGroupRows = 4 * kRows;
constexpr int kTileBytes = kChunk * kChunk * sizeof(F16);

/// The sums of a wide layer leave registers for two warpgroups. A narrow one waits more than it
/// computes, and needs more of them to take turns.
template <Arithmetic kWhich, bool kWide>
struct Cut {
    static constexpr Arithmetic kArithmetic = kWhich;
    static constexpr int kTiles = kWide ? kTilesInPass : 1;
    static constexpr int kGroups = kWide ? 2 : kWhich == Arithmetic::Half ? 4 : 3;
    static constexpr int kRegisters = kGroups == 2 ? 232 : kGroups == 3 ? 160 : 112;
    static constexpr int kSpareRegisters = kGroups == 2 ? 40 : 32;
    static constexpr bool kLoadsAhead = !kWide || kWhich != Arithmetic::Split;  // if there is room
    static constexpr int kInSlot = tilesTogether(kWhich, kWide);
    static constexpr int kSlotBytes = kInSlot * partsOf(kWhich) * kTileBytes;
    using T = Stored<kWhich>;
    using Weights = Ring<kSlotBytes>;
};

/// A warp's place in the ring, and what it does with the tiles there.
template <class Cut>
struct TileProducts {
    using Sums = float[Cut::kTiles][32];
    static constexpr Arithmetic kArithmetic = Cut::kArithmetic;

    typename Cut::Weights ring;

    /// Adds a times the next `count` tiles to the sums. Split's must start as zeros; the others'
    /// are overwritten unless they have `started`. Rounded's are in units of their rows' `scales`.
    __device__ void multiply(Sums& sums, float2& scales, const Operand<kArithmetic>& a, int count,
                             bool started) {
        if constexpr (kArithmetic == Arithmetic::Rounded) rescale(sums, scales, a, started);
        if constexpr (kArithmetic == Arithmetic::Split)
            multiplyApart(sums, a, count);
        else
            multiplyAtOnce<Cut::kTiles>(sums, a, count, started);
    }

    __device__ static void startSlot(float (*sums)[32], const Operand<kArithmetic>& a,
                                     std::uint32_t slot, bool add) {
        const std::uint64_t weights = describeTile(slot);
        eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
            for (int step = 0; step < 4; ++step, add = true)
                startProduct<Cut::kInSlot>(sums, a.parts[inputPart][step],
                                           weights + weightPart * kTileBytes / 16 + 2 * step, add);
        });
    }

    /// The sums run on through all chunks. So a row's scale may only grow, and they follow it.
    __device__ static void rescale(Sums& sums, float2& scales, const Operand<kArithmetic>& a,
                                   bool started) {
        if (started && __any_sync(kAllLanes, a.scales[0] != scales.x || a.scales[1] != scales.y)) {
            const float factors[] = {__fdividef(scales.x, a.scales[0]),
                                     __fdividef(scales.y, a.scales[1])};
#pragma unroll
            for (int i = 0; i < 32 * Cut::kTiles; ++i) sums[i / 32][i % 32] *= factors[i / 2 % 2];
        }
        scales = {a.scales[0], a.scales[1]};
    }

    /// A tile at a time, each from zero and added to the sums in a float's own rounding.
    __device__ void multiplyApart(Sums& sums, const Operand<kArithmetic>& a, int count) {
#pragma unroll
        for (int tile = 0; tile < Cut::kTiles; ++tile) {
            if (tile >= count) break;
            float ofChunk[32];
            const std::uint32_t slot = typename Cut::Weights(ring).read();
            beforeProducts();
            startSlot(&ofChunk, a, slot, false);
            awaitProducts();
            pin(ofChunk);
            ring.release(1);
#pragma unroll
            for (int i = 0; i < 32; ++i) sums[tile][i] += ofChunk[i] * a.scales[i / 2 % 2];
        }
    }

    /// All tiles in one go. The count is a constant, or the compiler would wait for each product.
    template <int kCount>
    __device__ void multiplyAtOnce(Sums& sums, const Operand<kArithmetic>& a, int count, bool add) {
        constexpr int kFewer = kCount - Cut::kInSlot;
        if constexpr (kFewer > 0)
            if (count <= kFewer) return multiplyAtOnce<kFewer>(sums, a, count, add);
        auto reader = ring;
#pragma unroll
        for (int tile = 0; tile < kCount; ++tile) pin(sums[tile]);
#pragma unroll
        for (int tile = 0; tile < kCount; tile += Cut::kInSlot) {
            const std::uint32_t slot = reader.read();
            beforeProducts();
            startSlot(sums + tile, a, slot, add);
        }
        awaitProducts();
#pragma unroll
        for (int tile = 0; tile < kCount; ++tile) pin(sums[tile]);
        ring.release(kCount / Cut::kInSlot);
    }
};

// ---- A warp ----
//
// One warp's way through a network, with 16 rows of its own.

/// A warp's share of x. A chunk is loaded while the one before it is multiplied.
template <class Cut>
class Feed {
public:
    using T = typename Cut::T;

    __device__ Feed(const Outside<T>& x, Index row, Index step)
        : x_(x), row_(row - step), step_(step) {
        nextRows();
        prepare(0);
    }

    __device__ Chunk<T> current(int chunk) const {
        return Cut::kLoadsAhead ? next_ : x_.load(upper_, lower_, chunk);
    }

    /// `again` says whether these rows are needed once more after their last chunk.
    __device__ void advance(int chunk, int chunks, bool again) {
        if (++chunk == chunks) {
            chunk = 0;
            if (!again) nextRows();
        }
        prepare(chunk);
    }

private:
    __device__ void nextRows() {
        row_ += step_;
        upper_ = x_.rowAt(row_ + rowOfLane()), lower_ = x_.rowAt(row_ + rowOfLane() + 8);
    }
    __device__ void prepare(int chunk) {
        if (Cut::kLoadsAhead) next_ = x_.load(upper_, lower_, chunk);
    }

    const Outside<T>& x_;
    Index row_, step_;
    const T *upper_, *lower_;
    Chunk<T> next_;
};

template <class Cut>
struct Worker {
    using T = typename Cut::T;
    using Sums = typename TileProducts<Cut>::Sums;
    static constexpr Arithmetic kArithmetic = Cut::kArithmetic;
    static constexpr bool kScaled = kArithmetic != Arithmetic::Half;

    static constexpr bool kSplit = kArithmetic == Arithmetic::Split;
    static constexpr bool kNarrow = Cut::kTiles == 1;

    const Program& program;
    const float* constants;
    TileProducts<Cut> products;
    Inside<T> rows;
    Feed<Cut> feed;
    Chunk<T> held{};  // a narrow network's values stay in registers between linear layers

    __device__ void run(const Outside<T>& y, Index firstRow) {
        rows.start = 0;
        const Step& first = program.steps[0];
        if (first.isLinear()) linear<true>(first);
#pragma unroll 1
        for (int chunk = 0; !first.isLinear() && chunk < chunksIn(first.inputs); ++chunk) {
            keep(rows, chunk, feed.current(chunk));
            feed.advance(chunk, chunksIn(first.inputs), false);
        }
#pragma unroll 1
        for (int i = 0;;) {
            if (program.needsRows >> i & 1) i = workOnRows(i);
            if (++i == program.depth) break;
            linear<false>(program.steps[i]);
        }
        store(y, firstRow);
    }

    __device__ void store(const Outside<T>& y, Index firstRow) const {
        if (y.inPieces) {
#pragma unroll 1
            for (int chunk = 0; chunk < (kNarrow ? 1 : chunksIn(y.columns)); ++chunk)
                y.store(firstRow, chunk, kNarrow ? held : rows.load(chunk));
            return;
        }
        if (kNarrow) rows.store(0, held);
        __syncwarp();
        rows.storeRow(y, firstRow, laneOfThread() / 2, laneOfThread() % 2, 2);
        __syncwarp();
    }

    __device__ void keep(const Inside<T>& to, int chunk, const Chunk<T>& values) {
        if (kNarrow)
            held = values;
        else
            to.store(chunk, values);
    }

    /// All that comes between step i's product and the next one. Returns the last step that it did.
    __device__ int workOnRows(int i) {
        if (kNarrow) rows.store(0, held);
        if (program.steps[i].isLinear()) {
            if (isCostly(program.steps[i].activation)) activateRows(program.steps[i]);
            ++i;
        }
        __syncwarp();  // elsewhere a lane touches only its own pieces
#pragma unroll 1
        for (; i < program.depth && !program.steps[i].isLinear(); ++i)
#pragma unroll 1
            for (int row = 0; row < kRows; ++row) rows.transform(program.layers[i], row);
        __syncwarp();
        if (kNarrow) held = rows.load(0);
        return i - 1;
    }

    /// The outputs follow the inputs in the rows, and those of the last pass may overwrite them.
    template <bool kFromX>
    __device__ void linear(const Step& step) {
        const int chunks = kNarrow && !kFromX ? 1 : chunksIn(step.inputs);
        const int tiles = kNarrow ? 1 : chunksIn(step.outputs);
        const Inside<T> out{rows.data, rows.chunks, kFromX || kNarrow ? 0 : rows.place(chunks)};
#pragma unroll 1
        for (int first = 0; first < tiles; first += Cut::kTiles) {
            const int count = min(Cut::kTiles, tiles - first);
            Sums sums;
#pragma unroll
            for (int i = 0; kSplit && i < 32 * Cut::kTiles; ++i) sums[i / 32][i % 32] = 0;
            float2 scales{kSmallestScale, kSmallestScale};  // of the sums, for Rounded
            float bias[16];
            int chunk = 0;
#pragma unroll 1
            do {
                const Chunk<T> values = kFromX    ? feed.current(chunk)
                                        : kNarrow ? held
                                                  : rows.load(chunk);
                const auto a = operandOf<kArithmetic>(
                    values, constants + step.inputScales + chunk * kChunk, scales);
                if (kFromX) feed.advance(chunk, chunks, first + count < tiles);
                if (kNarrow) loadConstants(bias, constants + step.bias);  // while the product runs
                products.multiply(sums, scales, a, count, chunk > 0);
            } while (++chunk < chunks);
#pragma unroll
            for (int tile = 0; tile < Cut::kTiles; ++tile) {
                if (tile >= count) break;
                if (!kNarrow) loadConstants(bias, constants + step.bias + (first + tile) * kChunk);
                keep(out, first + tile, finish(step, sums[tile], bias, first + tile, scales));
            }
        }
        rows = out;
    }

    /// Where value number `value` of a lane's upper or lower row is among a tile's sums.
    __device__ static int sumOf(int half, int value) {
        return value / 2 * 4 + 2 * half + value % 2;
    }

    /// The lane's 16 of a tile's constants.
    __device__ static void loadConstants(float (&to)[16], const float* from) {
#pragma unroll
        for (int value = 0; value < 16; value += 4) {
            const float4 four = *reinterpret_cast<const float4*>(
                from + columnOf(laneOfThread(), value, kInPiece<T>));
            to[value] = four.x, to[value + 1] = four.y;
            to[value + 2] = four.z, to[value + 3] = four.w;
        }
    }

    /// A tile's outputs, with ReLU but no other activation.
    __device__ Chunk<T> finish(const Step& step, const float (&sums)[32], const float (&bias)[16],
                               int tile, float2 rowScales) const {
        float scale[16], y[32];
        if (kScaled) loadConstants(scale, constants + step.outputScales + tile * kChunk);
#pragma unroll
        for (int i = 0; i < 32; ++i) {
            float sum = unbiased<kArithmetic>(sums[sumOf(i / 16, i % 16)], step.inputs);
            if (kArithmetic == Arithmetic::Rounded) sum *= i < 16 ? rowScales.x : rowScales.y;
            y[i] = kScaled ? overflowMarked(fmaf(sum, scale[i % 16], bias[i % 16]))
                           : sum + bias[i % 16];
        }

        return step.activation.kind == Activation::Relu ? stored<true>(y) : stored<false>(y);
    }

    template <bool kRelu>
    __device__ static Chunk<T> stored(const float (&y)[32]) {
        unsigned words[8 * kPieces<T>];
#pragma unroll
        for (int i = 0; i < 8 * kPieces<T>; ++i)
            if constexpr (kScaled)
                words[i] = __float_as_uint(kRelu ? largerOrNan(y[i], 0) : y[i]);
            else if constexpr (kRelu)
                words[i] = reluToHalves(y[2 * i], y[2 * i + 1]);
            else
                words[i] = sameBits<unsigned>(__floats2half2_rn(y[2 * i], y[2 * i + 1]));
        return sameBits<Chunk<T>>(words);
    }

    __device__ void activateRows(const Step& step) const {
#pragma unroll 1
        for (int i = 0; i < chunksIn(step.outputs) * 2 * kPieces<T>; ++i) {
            uint4& bits = rows.piece(i % 2, i / 2 / kPieces<T>, i / 2 % kPieces<T>);
            auto piece = sameBits<Piece<T>>(uint4{bits});
#pragma unroll
            for (T* x = piece.values; x < piece.values + kInPiece<T>; x += 4) {
                const float4 y = activateFour(step.activation, {x[0], x[1], x[2], x[3]});
                x[0] = y.x, x[1] = y.y, x[2] = y.z, x[3] = y.w;
            }
            bits = sameBits<uint4>(piece);
        }
    }
};

// ---- The kernel ----

namespace {

/// Shared memory is │ the ring's slots │ each warp's rows │ constants │ the ring's barriers │
struct Layout {
    int groups, slots, chunks, rounds;
};

template <class Cut>
__device__ int slotsInRound(const Program& program) {
    return program.tileCount / Cut::kInSlot;
}

template <class Cut>
__device__ void supplyWeights(typename Cut::Weights ring, int rounds, const Program& program) {
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
#pragma unroll 1
        for (int slot = 0; slot < slotsInRound<Cut>(program); ++slot)
            ring.fill(program.tiles + slot * (Cut::kSlotBytes / sizeof(F16)));
}

/// One warp brings each chunk of the block's x from memory to the cache. It keeps step with the
/// arriving weights, which are a ring's length ahead of their use.
template <class Cut>
__device__ void sendForInputs(typename Cut::Weights ring, const Outside<typename Cut::T>& x,
                              const Layout& layout, const Program& program) {
    constexpr int kInLine = 128 / sizeof(typename Cut::T);
    const int rows = layout.groups * kGroupRows;
    const int slotsForChunk =
        (min(Cut::kTiles, chunksIn(program.steps[0].outputs)) - 1) / Cut::kInSlot + 1;
#pragma unroll 1
    for (int round = 0; round < layout.rounds; ++round) {
        const Index firstRow = (Index{round} * gridDim.x + blockIdx.x) * rows + laneOfThread();
        const int own =
            x.columnStride == 1 ? int(min(Index{rows - laneOfThread()}, x.rows - firstRow)) : 0;
        int column = 0;
#pragma unroll 1
        for (int slot = 0; slot < slotsInRound<Cut>(program); ++slot) {
#pragma unroll 1
            for (; column < x.columns && column / kChunk * slotsForChunk <= slot + 2;
                 column += kInLine) {
                const auto* line = x.rowAt(firstRow) + min(column + kInLine, x.columns) - 1;
#pragma unroll 1
                for (int row = 0; row < own; row += kWarpSize, line += kWarpSize * x.rowStride)
                    prefetchToCache(line);
            }
            typename Cut::Weights(ring).read();
            __syncwarp();
            ring.release(1);
        }
    }
}

template <class Cut, class T = typename Cut::T>
__device__ void runBlock(const Outside<T>& x, const Outside<T>& y, const Layout& layout,
                         const Program& program) {
    extern __shared__ __align__(1024) std::byte memory[];
    const int chunks = Cut::kTiles == 1 ? 1 : layout.chunks, workers = 4 * layout.groups;
    std::byte* rows = memory + layout.slots * Cut::kSlotBytes;
    auto* constants = reinterpret_cast<float*>(rows + workers * Inside<T>::bytes(chunks));
    const typename Cut::Weights ring(
        sharedAddress(memory), sharedAddress(constants + program.constantCount), layout.slots);
    const int warp = warpOfThread();
    constexpr int kAmongAll = 1, kAmongSpares = 2;  // the numbers of two barriers

    if (warp >= workers) {
        if (warp == workers && laneOfThread() == 0) ring.setUp(workers + 1);
        __syncwarp();
        awaitBarrier(kAmongSpares, kWarpgroupSize);
        arriveAtBarrier(kAmongAll, blockDim.x);
        shrinkRegistersTo<Cut::kSpareRegisters>();
        if (warp == workers && laneOfThread() == 0)
            supplyWeights<Cut>(ring, layout.rounds, program);
        if (warp == workers + 1) sendForInputs<Cut>(ring, x, layout, program);
    } else {
#pragma unroll 1
        for (int i = 4 * int(threadIdx.x); i < program.constantCount; i += 4 * workers * kWarpSize)
            copyAsync<16>(constants + i, program.constants + i);
        commitCopies();
        growRegistersTo<Cut::kRegisters>();
        const Index step = Index{gridDim.x} * workers * kRows;
        Index row = (Index{blockIdx.x} * workers + warp) * kRows;
        const Inside<T> own{reinterpret_cast<T*>(rows + warp * Inside<T>::bytes(chunks)), chunks};
        awaitEarlierKernel();
        Worker<Cut> worker{program, constants, {ring}, own, Feed<Cut>(x, row, step)};
        awaitCopies<0>();
        awaitBarrier(kAmongAll, blockDim.x);
#pragma unroll 1
        for (int round = 0; round < layout.rounds; ++round, row += step) worker.run(y, row);
    }
}

// Other GPUs get an empty kernel, which is never launched.
template <class Cut, class T = typename Cut::T>
__global__ void __launch_bounds__((Cut::kGroups + 1) * kWarpgroupSize, 1)
    tilesKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                const __grid_constant__ Layout layout, const __grid_constant__ Program program) {
    if constexpr (kHasWarpgroups) runBlock<Cut>(x, y, layout, program);
}

/// The room that a row needs: a layer's inputs, and its outputs but for those of the last pass.
int chunksInRow(const Program& program) {
    int chunks = 0;
    for (int i = 0; i < program.depth; ++i) {
        const Step& step = program.steps[i];
        const int tiles = chunksIn(step.outputs), early = (tiles - 1) / kTilesInPass * kTilesInPass;
        const bool between = i > 0 && step.isLinear();
        chunks = std::max({chunks, tiles, between ? chunksIn(step.inputs) + early : 0});
    }
    return chunks;
}

template <class Cut, class Element>
bool runAs(const Program& program, const InAndOut<Element>& rows, Stream stream) {
    using T = typename Cut::T;
    constexpr int kSlot = Cut::kSlotBytes + Cut::Weights::kBarrierBytes, kMostSlots = 16;
    const int leastSlots = Cut::kArithmetic == Arithmetic::Split ? 3 : 4;
    const int room = sharedRoom(), processors = attributeOfGpu(cudaDevAttrMultiProcessorCount);
    const Index shares = ceilDiv(rows.x.shape[0], kGroupRows);
    Layout layout{int(std::min<Index>(Cut::kGroups, ceilDiv(shares, processors))), 0,
                  chunksInRow(program), 0};
    const auto besideRing = [&] {
        return 4 * layout.groups * Inside<T>::bytes(layout.chunks) +
               program.constantCount * int(sizeof(float));
    };
    while (layout.groups > 0 && besideRing() + leastSlots * kSlot > room) --layout.groups;
    if (layout.groups == 0) return false;
    layout.slots = std::min(kMostSlots, (room - besideRing()) / kSlot);
    layout.rounds = int(ceilDiv(shares, Index{layout.groups} * processors));
    const Grid grid{.blocks = unsigned(ceilDiv(shares, Index{layout.groups} * layout.rounds)),
                    .threads = unsigned(layout.groups + 1) * kWarpgroupSize,
                    .stream = stream,
                    .sharedBytes = std::size_t(besideRing()) + layout.slots * std::size_t{kSlot},
                    .startsEarly = true};
    launchWithAllShared(tilesKernel<Cut>, grid, Outside<T>(rows.x), Outside<T>(rows.y), layout,
                        program);
    return true;
}

}  // namespace

bool hasWarpgroups() {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, tilesKernel<Cut<Arithmetic::Half, true>>));
    return generation() == 9 && compiled.numRegs > 100;  // else this is the empty kernel
}

bool runOnWarpgroups(const Program& program, const Pass& pass) {
    if (!program.forHopper) return false;
    const bool wide = isWide(std::span(program.steps).first(program.depth));
    return withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        return wide ? runAs<Cut<kArithmetic, true>>(program, rows, pass.stream)
                    : runAs<Cut<kArithmetic, false>>(program, rows, pass.stream);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
