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
    addByWarp<kArithmetic, kWidth>(sums, &a, weights);
}
#endif

/// A warp's values, of which a row never has more than kMost.
///
/// For 32 values in F16, tests and addresses would take longer than the products. So that form
/// is plain: it takes only whole pieces and ReLUs that hide nothing, and two strips at once.
/// For so small a product, mma is faster on Hopper too.
template <Arithmetic kArithmetic, int kMost, class T = Stored<kArithmetic>>
struct Values {
    static constexpr bool kPlain = kMost < kChunk;
    static constexpr int kChunks = chunksIn(kMost), kStrips = kPlain ? 2 : 1;
    Chunk<T> chunks[kStrips][kChunks];

    /// Calls move(place, piece) for what exists of the plain form's.
    template <class Move>
    __device__ void eachPiece(const Outside<T>& side, Index firstRow, const Move& move) {
        T* own = side.data + (firstRow + rowOfLane()) * side.rowStride + columnOfPiece<T>(0);
        const int rows = int(min(side.rows - firstRow, Index{kStrips} * kRows)) - rowOfLane();
#pragma unroll
        for (int half = 0; half < 2 * kStrips; ++half, own += 8 * side.rowStride)
            if (8 * half < rows && columnOfPiece<T>(0) < side.columns)
                move(*reinterpret_cast<uint4*>(own), chunks[half / 2][0].pieces[half % 2][0]);
    }

    __device__ void load(const Outside<T>& x, Index firstRow) {
        if constexpr (kPlain) {
            *this = {};
            eachPiece(x, firstRow, [](const uint4& place, uint4& piece) { piece = place; });
        } else {
            const T *upper = x.rowAt(firstRow + rowOfLane()),
                    *lower = x.rowAt(firstRow + rowOfLane() + 8);
#pragma unroll
            for (int i = 0; i < kChunks; ++i) chunks[0][i] = x.load(upper, lower, i);
        }
    }

    __device__ void store(const Outside<T>& y, Index firstRow) {
        if constexpr (kPlain) {
            eachPiece(y, firstRow, [](uint4& place, const uint4& piece) { __stwb(&place, piece); });
        } else {
#pragma unroll
            for (int i = 0; i < kChunks; ++i)
                if (i == 0 || y.columns > kChunk)
                    y.store(firstRow, i * kChunk, y.columns, chunks[0][i]);
        }
    }

    /// Registers cannot be indexed, so there is a copy of the code for each width. Returns the next
    /// step's weights.
    template <int kWidth = kMost>
    __device__ Line* through(const Step& step, Line* weights, const float* constants) {
        if constexpr (kWidth > widthFor(1))
            if (step.outputs <= kWidth / 2) return through<kWidth / 2>(step, weights, constants);
        float sums[kStrips][kWidth / 2];
        Units units;
#pragma unroll
        for (float* own : sums) startSums<kArithmetic, kWidth>(own, constants + step.bias);
#pragma unroll
        for (int i = 0; i < kChunks; ++i, weights += partsOf(kArithmetic) * kWidth) {
            if (i > 0 && step.inputs <= kChunk) break;
            Bands bands{!kPlain && step.careful};
#pragma unroll 1
            do {
                Operand<kArithmetic> a[kStrips];
#pragma unroll
                for (int s = 0; s < kStrips; ++s)
                    a[s] = operandOf<kArithmetic>(chunks[s][i],
                                                  constants + step.inputScales + i * kChunk, bands,
                                                  units.leastScales());
                if constexpr (kArithmetic != Arithmetic::Half)
                    units.admit<kWidth / 2>(sums[0], a[0].scales);
                if constexpr (kPlain)
                    addByWarp<kArithmetic, kWidth, kMost, kStrips>(sums[0], a, weights);
                else
                    addChunk<kArithmetic, kWidth>(sums[0], a[0], weights);
            } while (kArithmetic == Arithmetic::Split && bands.wanted && anyInGroup(bands.more));
        }
#pragma unroll
        for (int s = 0; s < kStrips; ++s)
            finishSums<kArithmetic, kWidth>(chunks[s], step, sums[s], constants + step.bias,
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

/// The groups of warps that a multiprocessor has registers for. The plain form's are two blocks.
constexpr int mostGroups(Arithmetic arithmetic, int most) {
    if (arithmetic != Arithmetic::Half) return most == kWidest ? 2 : 3;
    return most == kWidest ? 3 : most == kChunk ? 4 : 2;
}

template <Arithmetic kArithmetic, int kMost, class T = Stored<kArithmetic>>
__global__ void __launch_bounds__(mostGroups(kArithmetic, kMost) * kGroupWarps * kWarpSize, 1)
    narrowKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                 const __grid_constant__ Segment segment) {
    extern __shared__ __align__(1024) Line lines[];
    using Own = Values<kArithmetic, kMost>;
    constexpr bool kLoadsAhead = sizeof(T) == 2;  // floats leave no registers for it
    constexpr int kOwnRows = Own::kStrips * kRows;
    fetchAll<kArithmetic>(lines, segment);
    const float* constants = reinterpret_cast<const float*>(lines) - segment.steps[0].inputScales;

    // Neighbouring groups of rows go to different blocks, so that a last round is spread over all.
    const int warp = warpOfThread(), inGroup = warp % kGroupWarps * kOwnRows;
    const Index step = Index{gridDim.x} * (blockDim.x / kWarpSize * kOwnRows);
    Index row =
        (Index{gridDim.x} * (warp / kGroupWarps) + blockIdx.x) * kGroupWarps * kOwnRows + inGroup;
    const auto prefetch = [&](Index first) {
#pragma unroll
        for (int i = 0; !Own::kPlain && i < Own::kChunks; ++i) x.prefetch(first, i);
    };
    prefetch(row);
    awaitCopies<0>();
    if (!Own::kPlain) publishWeights();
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
            if (!Own::kPlain && __builtin_expect(isCostly(own.activation), 0))
                activateOutputs<kMost>(values.chunks[0], own.activation, own.outputs);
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
    int most = widthFor(segment.steps[0].inputs);
    for (const Step& step : segment.all()) most = std::max(most, widthFor(step.outputs));
    withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        using Side = Outside<Stored<kArithmetic>>;
        const Side x(rows.x), y(rows.y);
        const bool plain = kArithmetic == Arithmetic::Half && most < kChunk &&
                           std::min(x.ragged, y.ragged) == INT_MAX &&
                           std::ranges::none_of(segment.all(), [](const Step& step) {
                               return step.careful || isCostly(step.activation);
                           });
        if (!plain) most = std::max(most, kChunk);
        auto kernel = most == kWidest ? narrowKernel<kArithmetic, kWidest>
                                      : narrowKernel<kArithmetic, kChunk>;
        if constexpr (kArithmetic == Arithmetic::Half)
            if (plain) kernel = narrowKernel<kArithmetic, kChunk / 2>;
        const Index twice = plain ? 2 : 1, shares = ceilDiv(batchOf(pass), twice * kGroupRows),
                    blocks = std::min(shares, twice * processorCount());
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
