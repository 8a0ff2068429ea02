// Narrow layers in one launch, on the tensor cores of any GPU from sm_75 on. Read slices.cu first.
//
// A warp takes a strip of 16 rows through all the layers. Their outputs come out of mma in the
// lanes that the next layer wants them in, so they never leave the registers. All the weights lie
// in shared memory, and a block stays for strip after strip.
#include "fast/mlp/kernels.h"
#include "fast/mlp/strip.cuh"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for Hopper
#include "fast/hopper/warpgroup.cuh"
#endif

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kGroupWarps = 4, kGroupRows = kGroupWarps * kRows;

constexpr int widthFor(int outputs) { return outputs > 64 ? 128 : outputs > 32 ? 64 : 32; }

/// A step's weights in shared memory are (chunks, parts, its width).
constexpr int linesOf(const Step& step, Arithmetic arithmetic) {
    return chunksIn(step.inputs) * partsOf(arithmetic) * widthFor(step.outputs);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// On Hopper four warps multiply together, and read the weights once for all.

__device__ void publishWeights() { showWritesToProducts(); }
__device__ bool anyInGroup(bool vote) {
    return anyInWarpgroup(1 + int(threadIdx.x) / kWarpgroupSize, vote);
}

template <Arithmetic kArithmetic, int kColumns>
__device__ void startInGroup(float* sums, const Operand<kArithmetic>& a, Line* weights, int width,
                             bool add) {
    const std::uint64_t b = describeTile(sharedAddress(weights));
    eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
        for (int step = 0; step < 4; ++step, add = true)
            startF16<kColumns>(sums, a.parts[inputPart][step],
                               b + weightPart * width * 8 + 2 * step, add);
    });
}

template <Arithmetic kArithmetic, int kWidth>
__device__ void addChunk(float* sums, const Operand<kArithmetic>& a, Line* weights) {
    if constexpr (kArithmetic == Arithmetic::Half) {
        pin<kWidth>(sums);
        beforeProducts();
        startInGroup<kArithmetic, kWidth>(sums, a, weights, kWidth, true);
        awaitProducts();
        pin<kWidth>(sums);
    } else {
        constexpr int kColumns = std::min(kWidth, kChunk);
#pragma unroll
        for (int first = 0; first < kWidth; first += kColumns) {
            float ofChunk[kColumns / 2];
            beforeProducts();
            startInGroup<kArithmetic, kColumns>(ofChunk, a, weights + first, kWidth, false);
            awaitProducts();
            pin<kColumns>(ofChunk);
#pragma unroll
            for (int i = 0; i < kColumns / 2; ++i)
                sums[first / 2 + i] += ofChunk[i] * a.scales[i / 2 % 2];
        }
    }
}
#else
__device__ void publishWeights() {}
__device__ bool anyInGroup(bool vote) { return __any_sync(kAllLanes, vote) != 0; }

template <Arithmetic kArithmetic, int kWidth>
__device__ void addChunk(float* sums, const Operand<kArithmetic>& a, Line* weights) {
    addByWarp<kArithmetic, kWidth>(sums, a, weights);
}
#endif

/// A warp's values, of which a row never has more than kMost.
template <Arithmetic kArithmetic, int kMost, class T = Stored<kArithmetic>>
struct Values {
    static constexpr int kChunks = chunksIn(kMost);
    Chunk<T> chunks[kChunks];

    __device__ void load(const Outside<T>& x, Index firstRow) {
        const T *upper = x.rowAt(firstRow + rowOfLane()),
                *lower = x.rowAt(firstRow + rowOfLane() + 8);
#pragma unroll
        for (int i = 0; i < kChunks; ++i) chunks[i] = x.load(upper, lower, i);
    }

    __device__ void store(const Outside<T>& y, Index firstRow) {
#pragma unroll
        for (int i = 0; i < kChunks; ++i)
            if (i == 0 || y.columns > kChunk) y.store(firstRow, i * kChunk, y.columns, chunks[i]);
    }

    /// Registers cannot be indexed, so there is a copy of the code for each width. Returns the next
    /// step's weights.
    template <int kWidth = kMost>
    __device__ Line* through(const Step& step, Line* weights, const float* constants) {
        if constexpr (kWidth > widthFor(1))
            if (step.outputs <= kWidth / 2) return through<kWidth / 2>(step, weights, constants);
        float sums[kWidth / 2];
        Units units;
        startSums<kArithmetic, kWidth>(sums, constants + step.bias);
#pragma unroll
        for (int i = 0; i < kChunks; ++i, weights += partsOf(kArithmetic) * kWidth) {
            if (i > 0 && step.inputs <= kChunk) break;
            Bands bands{step.careful};
#pragma unroll 1
            do {
                Operand<kArithmetic> a =
                    operandOf<kArithmetic>(chunks[i], constants + step.inputScales + i * kChunk,
                                           bands, units.leastScales());
                if constexpr (kArithmetic != Arithmetic::Half)
                    units.admit<kWidth / 2>(sums, a.scales);
                addChunk<kArithmetic, kWidth>(sums, a, weights);
            } while (kArithmetic == Arithmetic::Split && bands.wanted && anyInGroup(bands.more));
        }
        finishSums<kArithmetic, kWidth>(chunks, step, sums, constants + step.bias,
                                        constants + step.outputScales, units);
        return weights;
    }
};

/// Shared memory is │ constants │ each step's weights │. These are the lines of the former.
constexpr int constantLines(const Segment& segment) {
    return (segment.constantCount() + 255) / 256 * 8;
}

template <Arithmetic kArithmetic>
__device__ void fetchAll(Line* to, const Segment& segment) {
    copyTogether(to, segment.constants + segment.steps[0].inputScales, segment.constantCount() / 4);
    to += constantLines(segment);
#pragma unroll 1
    for (int i = 0; i < segment.depth; ++i) {
        const Step& step = segment.steps[i];
        const int width = widthFor(step.outputs);
#pragma unroll 1
        for (int block = 0; block < chunksIn(step.inputs) * partsOf(kArithmetic);
             ++block, to += width)
            copyTogether(to, step.weights + block * kWidest * kChunk, width * 8);
    }
    commitCopies();
}

/// The groups of warps that a multiprocessor has registers for.
constexpr int mostGroups(Arithmetic arithmetic, int most) {
    if (arithmetic != Arithmetic::Half) return most == kWidest ? 2 : 3;
    return most == kWidest ? 3 : 4;
}

template <Arithmetic kArithmetic, int kMost, class T = Stored<kArithmetic>>
__global__ void __launch_bounds__(mostGroups(kArithmetic, kMost) * kGroupWarps * kWarpSize, 1)
    narrowKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                 const __grid_constant__ Segment segment) {
    extern __shared__ __align__(1024) Line lines[];
    using Own = Values<kArithmetic, kMost>;
    constexpr bool kLoadsAhead = sizeof(T) == 2;  // floats leave no registers for it
    fetchAll<kArithmetic>(lines, segment);
    const float* constants = reinterpret_cast<const float*>(lines) - segment.steps[0].inputScales;

    // Neighbouring groups of rows go to different blocks, so that a last round is spread over all.
    const int warp = warpOfThread(), inGroup = warp % kGroupWarps * kRows;
    const Index step = Index{gridDim.x} * (blockDim.x / kWarpSize * kRows);
    Index row = (Index{gridDim.x} * (warp / kGroupWarps) + blockIdx.x) * kGroupRows + inGroup;
    const auto prefetch = [&](Index first) {
#pragma unroll
        for (int i = 0; i < Own::kChunks; ++i) x.prefetch(first, i);
    };
    prefetch(row);
    awaitCopies<0>();
    publishWeights();
    __syncthreads();
    awaitEarlierKernel();
    Own next;
    next.load(x, row);
#pragma unroll 1
    for (; row - inGroup < x.rows; row += step) {
        Own values = next;
        const bool goesOn = row - inGroup + step < x.rows;
        if (kLoadsAhead && goesOn) next.load(x, row + step);
        if (!kLoadsAhead && goesOn) prefetch(row + step);
        Line* weights = lines + constantLines(segment);
#pragma unroll 1
        for (int i = 0; i < segment.depth; ++i) {
            const Step& own = segment.steps[i];
            weights = values.through(own, weights, constants);
            if (__builtin_expect(isCostly(own.activation), 0))
                activateOutputs<kMost>(values.chunks, own.activation, own.outputs);
        }
        values.store(y, row);
        if (!kLoadsAhead && goesOn) next.load(x, row + step);
    }
}

Index bytesInShared(const Segment& segment, Arithmetic arithmetic) {
    Index lines = constantLines(segment);
    for (const Step& step : segment.all()) lines += linesOf(step, arithmetic);
    return lines * Index{sizeof(Line)};
}

}  // namespace

int depthInRegisters(const Segment& most, const Pass& pass) {
    const auto isWide = [](const Step& step) {
        return std::max(step.inputs, step.outputs) > kWidest;
    };
    Segment some = most;
    some.depth = int(std::ranges::find_if(most.all(), isWide) - most.all().begin());
    while (some.depth > 0 && bytesInShared(some, arithmeticOf(pass)) > sharedRoom()) --some.depth;
    return some.depth;
}

void runInRegisters(const Segment& segment, const Pass& pass) {
    if (runIfTiny(segment, pass)) return;
    int most = widthFor(segment.steps[0].inputs);
    for (const Step& step : segment.all()) most = std::max(most, widthFor(step.outputs));
    withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        using Side = Outside<Stored<kArithmetic>>;
        const Side x(rows.x), y(rows.y);
        const auto kernel = most == kWidest ? narrowKernel<kArithmetic, kWidest>
                                            : narrowKernel<kArithmetic, kChunk>;
        const Index shares = ceilDiv(batchOf(pass), kGroupRows),
                    blocks = std::min<Index>(shares, processorCount());
        // Without cp.async, groups that have no rows still help to fetch the weights.
        const Index room = mostGroups(kArithmetic, most), rounds = ceilDiv(shares, blocks * room),
                    groups = compiledFor() < 80 ? room : ceilDiv(shares, blocks * rounds);
        const Grid grid{.blocks = unsigned(blocks),
                        .threads = unsigned(groups) * kGroupWarps * kWarpSize,
                        .stream = pass.stream,
                        .sharedBytes = std::size_t(bytesInShared(segment, kArithmetic)),
                        .startsEarly = compiledFor() >= 90};
        launchWithAllShared(kernel, grid, x, y, segment);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
