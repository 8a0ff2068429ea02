// Many beams, on Hopper's own tensor-core instructions. Read fast/radio/beamform.cu first.
//
// A block stays for tile after tile. One thread streams the weights through a ring, a product of a
// chunk in each slot, and a warp brings its own samples. So while one warpgroup converts samples or
// adds up a product, another can have the tensor cores.
#include "fast/gpu_kernels.cuh"
#include "fast/hopper/ring.cuh"
#include "fast/hopper/warpgroup.cuh"
#include "fast/radio/beam_warp.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// A block's shared memory. Its warpgroups are as many as there are registers for.
template <class T, int kPanel>
struct BeamBlock {
    static constexpr int kGroups = kInHalves<T> && kPanel == 64 ? 3 : 2;
    static constexpr int kWarps = 4 * kGroups, kTimes = 16 * kWarps, kStages = 3;
    static constexpr int kSlotBytes = kParts * kPanel * sizeof(Line), kSlots = kPanel == 64 ? 7 : 5;

    std::byte slots[kSlots][kSlotBytes];
    SampleChunk<T, 16> samples[kWarps][kStages];
    std::byte barriers[kSlots][Ring<kSlotBytes>::kBarrierBytes];
};

/// A warp's samples, which are fetched two chunks ahead, across tiles too.
template <class T, class Block>
class SampleStream {
public:
    __device__ SampleStream(const BeamPlan<T>& plan, unsigned tiles, Block& block, int warp)
        : plan_(plan), stages_(block.samples[warp]), tiles_(tiles), row_(16 * warp) {
        startTile();
        fetch(0), fetch(1);
    }

    __device__ Planes<T> next(uint2 leads) {
        awaitCopies<1>();
        __syncwarp();
        fetch(stage_ == 0 ? Block::kStages - 1 : stage_ - 1);
        return {stages_[std::exchange(stage_, stage_ == Block::kStages - 1 ? 0 : stage_ + 1)], 0,
                leads};
    }

private:
    __device__ void startTile() {
        const BeamTile tile(plan_, tile_, Block::kTimes);
        channel_ = int(tile.channel), time_ = tile.time + row_, chunk_ = 0;
        plain_ = SampleChunk<T, 16>::isPlain(plan_.x, channel_, time_)
                     ? &plan_.x(time_, channel_, 0)
                     : nullptr;
    }

    __device__ void fetch(int stage) {
        if (tile_ < tiles_) {
            const Index input = Index{chunk_} * kBeamChunk<T>;
            plain_ != nullptr ? stages_[stage].fetchPlain(plain_ + input, plan_.x.stride[0])
                              : stages_[stage].fetch(plan_, channel_, time_, input);
            if (++chunk_ == plan_.w.chunks()) tile_ += gridDim.x, startTile();
        }
        commitCopies();
    }

    const BeamPlan<T>& plan_;
    SampleChunk<T, 16>* stages_;
    unsigned tiles_, tile_ = blockIdx.x;
    Index time_;
    const T* plain_;
    int row_, channel_, chunk_, stage_ = 0;
};

/// Left alone, two warpgroups fall into step, and the tensor cores idle while both convert samples.
/// So those that can each keep them busy take turns, a chunk at a time. Group g has barrier 1 + g.
template <int kPanel>
struct Turns {
    static constexpr bool kTaken = kPanel > 64;
    int group;

    __device__ void await() const {
        if constexpr (kTaken) awaitBarrier(1 + group, 2 * kWarpgroupSize);
    }
    __device__ void handOver() const {
        if constexpr (kTaken) arriveAtBarrier(2 - group, 2 * kWarpgroupSize);
    }
};

/// Starts one of the three products, for the 64 beams whose first line is at `slot`.
template <int kPanel, class T>
__device__ void startProducts(float* sums, const BeamOperand<T>& a, std::uint32_t slot) {
    bool add = false;
    beforeProducts();
    eachPart<T>([&](int samplePart, int weightPart) {
        const std::uint64_t b = describeTile(slot) + weightPart * kPanel * 8;
#pragma unroll
        for (int step = 0; step < 4; ++step, add = true)
            (kInHalves<T> ? startF16<64> : startTf32<64>)(sums, a.parts[samplePart][step],
                                                          b + 2 * step, add);
    });
    commitProducts();
}

/// A chunk is a job for each product and 64 beams. With two jobs for a product, one is added up
/// while the next one runs.
template <class T, int kPanel, class Weights>
__device__ void addChunk(BeamSums<kPanel>& sums, const Planes<T>& planes, Weights& ring,
                         Turns<kPanel> turns) {
    constexpr int kInProduct = kPanel / 64, kJobs = kProducts * kInProduct, kAhead = kInProduct - 1;
    float ofJob[2][32];
    Weights reader = ring;
    std::uint32_t slot = 0;
    turns.await();
#pragma unroll
    for (int job = -kAhead; job < kJobs; ++job) {
        if (const int next = job + kAhead; next < kJobs) {
            slot = next % kInProduct == 0 ? reader.read() : slot + 64 * sizeof(Line);
            startProducts<kPanel>(ofJob[next % kInProduct], planes.operand(next / kInProduct),
                                  slot);
            if (next + 1 == kJobs) turns.handOver();
        }
        if (job < 0) continue;
        job + 1 < kJobs ? awaitGroups<kAhead>() : awaitGroups<0>();
        pin<64>(ofJob[job % kInProduct]);
        if (job % kInProduct == kInProduct - 1) ring.release();
        const int first = job % kInProduct * 32;
#pragma unroll
        for (int i = 0; i < 32; ++i)
            sums.add(job / kInProduct, first + i, ofJob[job % kInProduct][i]);
        pin<64>(sums.re + first), pin<64>(sums.im + first);
    }
}

template <class T, int kPanel, class Block = BeamBlock<T, kPanel>>
__device__ void formBeams(const BeamPlan<T>& plan, unsigned tiles, Block& block,
                          Ring<Block::kSlotBytes> ring, int warp) {
    SampleStream<T, Block> samples(plan, tiles, block, warp);
    const Turns<kPanel> turns{warp / 4};
    if (turns.group == 1) turns.handOver();
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < tiles; number += gridDim.x) {
        const BeamTile tile(plan, number, Block::kTimes);
        const Index time = tile.time + Index{16} * warp;
        const uint2 leads = leadsOf(plan.x, tile.channel, time);
        prefetchToCache(
            &plan.w.scales(tile.channel, tile.beam + laneOfThread() * kPanel / kWarpSize));
        BeamSums<kPanel> sums;
#pragma unroll 1
        for (int chunk = 0; chunk < plan.w.chunks(); ++chunk)
            addChunk<T>(sums, samples.next(leads), ring, turns);
        sums.store(plan, tile.channel, time, tile.beam);
    }
    if (turns.group == 0) turns.await();  // so that no barrier is left half full
}

template <class T, int kPanel, class Block = BeamBlock<T, kPanel>>
__device__ void runBlock(const BeamPlan<T>& plan, unsigned tiles) {
    extern __shared__ __align__(1024) std::byte memory[];
    Block& block = *reinterpret_cast<Block*>(memory);
    Ring<Block::kSlotBytes> ring(sharedAddress(block.slots), sharedAddress(block.barriers),
                                 Block::kSlots);
    if (threadIdx.x == 0) ring.setUp(Block::kWarps);
    __syncthreads();
    if (const int warp = warpOfThread(); warp < Block::kWarps) {
        growRegistersTo<Block::kGroups == 2 ? 240 : 160>();
        formBeams<T, kPanel>(plan, tiles, block, ring, warp);
    } else {
        shrinkRegistersTo<24>();
        if (threadIdx.x != Block::kWarps * kWarpSize) return;
#pragma unroll 1
        for (unsigned number = blockIdx.x; number < tiles; number += gridDim.x) {
            const Line* lines = BeamTile(plan, number, Block::kTimes).weights;
#pragma unroll 1
            for (int i = 0; i < plan.w.chunks() * kProducts; ++i, lines += kParts * kPanel)
                ring.fill([&](std::uint32_t slot, std::uint32_t barrier) {
                    orderBytes(slot, lines, Block::kSlotBytes, barrier);
                });
        }
    }
}

// Other GPUs get an empty kernel, which is never launched.
template <class T, int kPanel>
__global__ void __launch_bounds__((BeamBlock<T, kPanel>::kGroups + 1) * kWarpgroupSize, 1)
    manyBeamsKernel(const __grid_constant__ BeamPlan<T> plan, unsigned tiles) {
    if constexpr (kHasWarpgroups) runBlock<T, kPanel>(plan, tiles);
}

template <class T, int kPanel>
void runManyBeams(const BeamPlan<T>& plan, Stream stream) {
    using Block = BeamBlock<T, kPanel>;
    const Index tiles = tilesOf(plan, Block::kTimes);
    // As few blocks as need no more rounds: they all end together, which is a little faster.
    const Index blocks = ceilDiv(tiles, ceilDiv(tiles, processorCount()));
    CHECKED(launchLarge(manyBeamsKernel<T, kPanel>, blocks, (Block::kGroups + 1) * kWarpgroupSize,
                        sizeof(Block), stream, plan, unsigned(tiles)));
}

}  // namespace

template <class T>
void beamformOnWarpgroups(const BeamPlan<T>& plan, Stream stream) {
    if constexpr (kInHalves<T>)
        if (plan.w.panel() == 128) return runManyBeams<T, 128>(plan, stream);
    runManyBeams<T, 64>(plan, stream);
}

template void beamformOnWarpgroups(const BeamPlan<Ci4>&, Stream);
template void beamformOnWarpgroups(const BeamPlan<Ci8>&, Stream);
template void beamformOnWarpgroups(const BeamPlan<Ci16>&, Stream);
template void beamformOnWarpgroups(const BeamPlan<Complex<float>>&, Stream);

}  // namespace tensorf::inline linked::detail::gpu
