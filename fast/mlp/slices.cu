// A layer on the tensor cores of any GPU from sm_75 on. Read packing.h, rows.cuh and operand.cuh
// first.
//
// A block takes a slice of the outputs, and each of its warps a strip of 16 rows. Inputs go
// straight to the registers. Weights go through shared memory, and the first are fetched while the
// kernel before this one still runs.
//
// A small batch has too few strips to fill the GPU. Then slices get thinner, and several warps
// share a strip: each goes its own way through the inputs, and at the end they add up their sums.
#include "fast/mlp/kernels.h"
#include "fast/mlp/strip.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kMostWarps = 8;
constexpr int kStages = 3;  // for each way, if a block does not keep all its weights

struct Cut {
    int warps, ways;  // in a block, and for a strip: powers of two
    int width;        // of a slice
    bool streams;
};

/// Shared memory is │ constants │ a slot for each chunk │ sums to add up │, and a slot is
/// │ input scales │ high parts │ low parts │
constexpr int kConstantLines = 2 * kWidest / 32, kScaleLines = 2;

constexpr int linesInSlot(Arithmetic arithmetic, int width) {
    return kScaleLines + partsOf(arithmetic) * width;
}
/// A warp's, and then their units.
constexpr int linesOfSums(Arithmetic arithmetic, int width) {
    return width / 2 + (arithmetic == Arithmetic::Half ? 0 : 4);
}
constexpr int slotsFor(const Step& step, const Cut& cut) {
    return cut.streams ? kStages * cut.ways : chunksIn(step.inputs);
}

template <Arithmetic kArithmetic, int kWidth, class T = Stored<kArithmetic>>
struct Slice {
    static constexpr bool kScaled = kArithmetic != Arithmetic::Half;

    const Step& step;
    const float* constants;
    const Cut& cut;
    Line* memory;
    const int warp = warpOfThread(), way = warp & (cut.ways - 1), strip = warp / cut.ways;
    const int strips = cut.warps / cut.ways, chunks = chunksIn(step.inputs);
    const int first = int(blockIdx.x) * kWidth;  // output
    float sums[kWidth / 2] = {};
    Units units{};

    __device__ float* bias() const { return reinterpret_cast<float*>(memory); }

    /// Of this way's chunk in so many turns.
    __device__ Line* slot(int turn) const {
        const int number = (cut.streams ? turn % kStages : turn) * cut.ways + way;
        return memory + kConstantLines + number * linesInSlot(kArithmetic, kWidth);
    }

    /// The warps of a way fetch its chunk together.
    __device__ void fetch(int turn) const {
        const int chunk = turn * cut.ways + way,
                  apart = paddedOutputs(step.outputs) * 8;  // pieces, from part to part
        const uint4* from = reinterpret_cast<const uint4*>(step.weights) +
                            Index{chunk} * partsOf(kArithmetic) * apart + Index{first} * 8;
        // Of each part, for a warp at a time. Warps that wait for their copies must all have some.
        constexpr int kLines = kCompilingFor < 80 && kWidth == 64 ? 8 : 16;
#pragma unroll 1
        for (int line = strip * kLines; chunk < chunks && line < kWidth; line += strips * kLines) {
            Line* to = slot(turn) + kScaleLines + line;
            const WarpCopy<kChunk / 4> scales(slot(turn),
                                              constants + step.inputScales + chunk * kChunk,
                                              kScaled && line == 0 ? kChunk / 4 : 0);
            const WarpCopy<8 * kLines> high(to, from + 8 * line);
            if constexpr (kArithmetic == Arithmetic::Split)
                WarpCopy<8 * kLines>(to + kWidth, from + apart + 8 * line).finish();
            high.finish(), scales.finish();
        }
        commitCopies();
    }

    __device__ void start() const {
        copyTogether(bias(), constants + step.bias + (kScaled ? 1 : 2) * first,
                     kWidth / (kScaled ? 4 : 2));
        if (kScaled)
            copyTogether(bias() + kWidth, constants + step.outputScales + first, kWidth / 4);
#pragma unroll 1
        for (int turn = 0; cut.streams ? turn < kStages - 1 : turn * cut.ways < chunks; ++turn)
            fetch(turn);
    }

    __device__ void multiply(const Outside<T>& x, Index row) {
        const T *upper = x.rowAt(row + rowOfLane()), *lower = x.rowAt(row + rowOfLane() + 8);
        Chunk<T> next = x.load(upper, lower, way);
        // Without cp.async a warp stands still while it fetches. So half of them multiply first.
        const bool late = kCompilingFor < 80 && warp >= kMostWarps / 2;
#pragma unroll 1
        for (int turn = 0, chunk = way; chunk - way < chunks; ++turn, chunk += cut.ways) {
            if (cut.streams || turn == 0) {
                cut.streams ? awaitCopies<kStages - 2>() : awaitCopies<0>();
                __syncthreads();  // this turn's weights have come, and the last one's are free
                if (cut.streams && !late) fetch(turn + kStages - 1);
                if (!kScaled && chunk == 0) startSums<kArithmetic, kWidth>(sums, bias());
            }
            Bands bands{step.careful};
#pragma unroll 1
            for (bool again = chunk < chunks && row < x.rows; again;) {
                auto a = operandOf<kArithmetic>(next, reinterpret_cast<float*>(slot(turn)), bands,
                                                units.leastScales());
                again = kArithmetic == Arithmetic::Split && bands.wanted &&
                        __any_sync(kAllLanes, bands.more);
                if (const int wanted = again ? chunk : chunk + cut.ways; wanted < chunks)
                    next = x.load(upper, lower, wanted);
                if constexpr (kScaled) units.admit<kWidth / 2>(sums, a.scales);
                addByWarp<kArithmetic, kWidth>(sums, a, slot(turn) + kScaleLines);
            }
            if (cut.streams && late) fetch(turn + kStages - 1);
        }
    }

    /// A strip's first warp gets the sums of all its ways.
    __device__ void addUpWays() {
        constexpr int kApart = linesOfSums(kArithmetic, kWidth) * 8;  // float4s
        auto* own =
            reinterpret_cast<float4*>(memory + kConstantLines +
                                      slotsFor(step, cut) * linesInSlot(kArithmetic, kWidth)) +
            warp * kApart + laneOfThread();
#pragma unroll
        for (int i = 0; i < kWidth / 2; i += 4)
            own[i / 4 * kWarpSize] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
        if (kScaled) own[kApart - kWarpSize] = {units.ofRows.x, units.ofRows.y, 0, 0};
        const bool anyHuge = __syncthreads_or(units.anyLarge) != 0 && kScaled;
        if (way != 0) return;
        const auto unitsOf = [&](int other) { return own[(other + 1) * kApart - kWarpSize]; };
        if (anyHuge) {
            float2 most{1, 1};
#pragma unroll 1
            for (int other = 0; other < cut.ways; ++other)
                most = {fmaxf(most.x, unitsOf(other).x), fmaxf(most.y, unitsOf(other).y)};
            units.change<kWidth / 2>(sums, most);
        }
#pragma unroll 3
        for (int other = 1; other < cut.ways; ++other) {
            const float factors[] = {kScaled ? Units::ratio(unitsOf(other).x, units.ofRows.x) : 1,
                                     kScaled ? Units::ratio(unitsOf(other).y, units.ofRows.y) : 1};
#pragma unroll
            for (int i = 0; i < kWidth / 2; i += 4) {
                const float4 more = own[other * kApart + i / 4 * kWarpSize];
                sums[i] += more.x * factors[0], sums[i + 1] += more.y * factors[0];
                sums[i + 2] += more.z * factors[1], sums[i + 3] += more.w * factors[1];
            }
        }
    }

    __device__ void store(const Outside<T>& y, Index row) const {
        Chunk<T> outputs[chunksIn(kWidth)];
        finishSums<kArithmetic, kWidth>(outputs, step, sums, bias(), bias() + kWidth, units);
        const int end = min(y.columns, first + kWidth);
        if (__builtin_expect(isCostly(step.activation), 0))
            activateOutputs<kWidth>(outputs, step.activation, end - first);
#pragma unroll
        for (int i = 0; i < chunksIn(kWidth); ++i)
            y.store(row, first + i * kChunk, end, outputs[i]);
    }
};

/// Blocks with the same rows run together, so that only one of them waits for the memory.
template <Arithmetic kArithmetic, int kWidth, class T = Stored<kArithmetic>>
__global__ void __launch_bounds__(kMostWarps* kWarpSize,
                                  kWidth <= (sizeof(T) == 2 ? 64 : 16) && kCompilingFor != 75 ? 2
                                                                                              : 1)
    slicesKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                 const __grid_constant__ Step step, const float* constants,
                 const __grid_constant__ Cut cut) {
    extern __shared__ __align__(128) Line lines[];
    Slice<kArithmetic, kWidth> slice{step, constants, cut, lines};
    slice.start();
    const Index row =
        ((Index{blockIdx.z} * gridDim.y + blockIdx.y) * slice.strips + slice.strip) * kRows;
    awaitEarlierKernel();
    slice.multiply(x, row);
    if (cut.ways > 1) slice.addUpWays();
    if (slice.way == 0) slice.store(y, row);
}

// ---- The cut ----

Index bytesFor(const Step& step, const Cut& cut, Arithmetic arithmetic) {
    return (kConstantLines + Index{slotsFor(step, cut)} * linesInSlot(arithmetic, cut.width) +
            (cut.ways > 1 ? cut.warps * linesOfSums(arithmetic, cut.width) : 0)) *
           Index{sizeof(Line)};
}

/// While the blocks are too few, their rows or their outputs are halved. Rows go first, since
/// each slice makes its own operands of them.
Cut cutFor(const Step& step, Index batch, Arithmetic arithmetic, int leastWidth) {
    const int room = sharedRoom(), chunks = chunksIn(step.inputs);
    // All the weights are fetched at the start if that leaves room for the next kernel's.
    const auto fits = [&](Cut& cut) {
        cut.streams = false;
        cut.streams = chunks > kStages * cut.ways && bytesFor(step, cut, arithmetic) > room / 2;
        return bytesFor(step, cut, arithmetic) <= room;
    };
    Cut cut{kMostWarps, 1, kWidest, false};
    while (cut.width > leastWidth && (cut.width >= 2 * step.outputs || !fits(cut))) cut.width /= 2;
    fits(cut);
    for (;;) {
        const int rows = cut.warps / cut.ways * kRows;
        if (2 * ceilDiv(batch, rows) * ceilDiv(step.outputs, cut.width) > processorCount()) break;
        Cut lower = cut, thinner = cut;
        cut.ways < chunks ? lower.ways *= 2 : lower.warps /= 2;
        thinner.width /= 2;
        const bool canLower = rows > kRows && lower.warps >= 4 && fits(lower);
        const bool canThin = thinner.width >= leastWidth && fits(thinner);
        if (!canLower && !canThin) break;
        cut = canLower && (!canThin || 2 * rows > cut.width) ? lower : thinner;
    }
    return cut;
}

template <Arithmetic kArithmetic, int kWidth = kWidest>
auto kernelFor(int width) {
    if constexpr (kWidth > kLeastWidth<kArithmetic>)
        if (width < kWidth) return kernelFor<kArithmetic, kWidth / 2>(width);
    return &slicesKernel<kArithmetic, kWidth>;
}

}  // namespace

void runInSlices(const Segment& segment, const Pass& pass) {
    withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        constexpr Index kMostInY = 65535;
        const Step& step = segment.steps[0];
        Cut cut = cutFor(step, batchOf(pass), kArithmetic, kLeastWidth<kArithmetic>);
        const Index down = ceilDiv(batchOf(pass), Index{cut.warps / cut.ways} * kRows),
                    deep = ceilDiv(down, kMostInY);
        const Grid grid{.blocks = dim3(unsigned(ceilDiv(step.outputs, cut.width)),
                                       unsigned(ceilDiv(down, deep)), unsigned(deep)),
                        .threads = unsigned(cut.warps) * kWarpSize,
                        .stream = pass.stream,
                        .sharedBytes = std::size_t(bytesFor(step, cut, kArithmetic)),
                        .startsEarly = compiledFor() >= 90};
        using Side = Outside<Stored<kArithmetic>>;
        launchWithAllShared(kernelFor<kArithmetic>(cut.width), grid, Side(rows.x), Side(rows.y),
                            step, segment.constants, cut);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
