// A whole network in one launch, for large batches, on Hopper's own tensor-core instructions.
//
// fast/mlp/block.cuh reads every weight again for each 32 rows, and the cache cannot keep up.
// Here one thread streams the weights through a ring in shared memory, in tiles of 64 by 64, and
// each tile serves all the block's warpgroups, with 64 rows each. A warp keeps its 16 rows to
// itself through all layers, so warps wait only for weights. While one warpgroup prepares inputs
// or stores outputs, another has the tensor cores. This file has the block and its launch; a warp's
// way through the network is in tile_worker.cuh.
#include "fast/hopper/tile_worker.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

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
