// The correlator on the tensor cores of any GPU from sm_80 on. Read tiling.cuh and squares.cuh
// first.
//
// A block walks through time for up to 256 inputs. While its warps multiply one stage of samples,
// the next two are on their way to shared memory (feeders.cuh). The samples are read as they lie,
// and each sum is written once.
//
// Where that gives too few blocks, or sums too long for 32 bits, blocks take parts of the time and
// add them up atomically, in 64 bits.
#include <vector>

#include "fast/gpu_kernels.cuh"
#include "fast/radio/feeders.cuh"
#include "fast/radio/output.cuh"
#include "fast/radio/repack.cuh"

namespace tensorf::inline linked::detail::gpu {

// ---- The stores ----
//
// How the correlator's sums get from a warp's registers into the output.

template <class T>
using Total = decltype(widened(T{}));

/// All that the kernel is told.
template <class T>
struct Plan {
    Samples<T> lines;  // a line may be several channels, and in a band it is all of them
    Tiling tiling;
    Index times;  // for a block

    // Where the sums go: into `totals` if it has data, else to c.
    Output c;
    View<Total<T>, 3> totals;
    bool inDigits;
};

template <class Sum>
__device__ void addAtomically(Ci64& total, Complex<Sum> sum, int shift) {
    using Word = unsigned long long;
    atomicAdd(reinterpret_cast<Word*>(&total.re), Word(std::int64_t(sum.re)) << shift);
    atomicAdd(reinterpret_cast<Word*>(&total.im), Word(std::int64_t(sum.im)) << shift);
}

__device__ inline void addAtomically(Complex<double>& total, Complex<float> sum, int /*shift*/) {
    atomicAdd(&total.re, double(sum.re)), atomicAdd(&total.im, double(sum.im));
}

/// i and j are digits of inputs (repack.cuh).
template <class Total, class Sum>
__device__ void addDigits(const View<Total, 3>& totals, Index channel, unsigned i, unsigned j,
                          Complex<Sum> sum) {
    constexpr unsigned kCount = kDigits<Ci16>;
    int shift = int(i % kCount + j % kCount) * kDigitBits;
    if (i != j && i / kCount == j / kCount) ++shift, sum.im = 0;  // its mirror image counts too
    addAtomically(totals(channel, i / kCount, j / kCount), sum, shift);
}

/// A square in shared memory, where a lane can take a column, and so a warp can store a row.
template <class Sum>
struct Sheet {
    struct alignas(8) Entry {
        Sum re, im;
    };
    struct alignas(16) Pair {
        Entry first, second;
    };
    static constexpr int kWidth = kGroup + 8;  // keeps two rows out of each other's banks
    alignas(Pair) Entry sums[kGroup][kWidth];

    __device__ void fill(const Square<Sum>& square) {
        const int lane = laneOfThread();
#pragma unroll
        for (int row = 0; row < 4; ++row)
#pragma unroll
            for (int n = 0; n < 4; ++n) {
                const Sum *re = &square.re[row / 2][n][row % 2 * 2],
                          *im = &square.im[row / 2][n][row % 2 * 2];
                reinterpret_cast<Pair*>(sums[8 * row + lane / 4])[4 * n + lane % 4] =
                    Pair{{re[0], im[0]}, {re[1], im[1]}};
            }
    }
};

/// A lane's column belongs to one input j of one channel. Of its rows, those from j itself to the
/// channel's last input are wanted.
template <class T, class Sum>
__device__ void storeSheet(const Plan<T>& plan, const Sheet<Sum>& sheet, Index line, Index rowGroup,
                           Index columnGroup) {
    const int lane = laneOfThread();
    const Index place = min(rowGroup, columnGroup) * kGroup + lane - leadOf(plan.lines, line);
    if (place < 0 || place >= plan.lines.shape[2]) return;
    const Index channel = (line * plan.lines.shape[2] + place) / plan.tiling.inputs;
    const int j = int(place % plan.tiling.inputs);
    const int first =
        j - lane +
        int(max(rowGroup, columnGroup) - min(rowGroup, columnGroup)) * kGroup;  // row 0's i

    const bool mirrored = rowGroup < columnGroup;
    const auto* column = mirrored ? sheet.sums[lane] : sheet.sums[0] + lane;
    // The lanes go through the rows together, which coalesces their stores. But with few inputs
    // most rows are other channels', so each lane starts at its own.
    const int begin = plan.tiling.inputs < kGroup / 2 ? max(j - first, 0) : 0;
    const int end = min(plan.tiling.inputs - first, kGroup);
    const auto eachRow = [&](const auto& put) {
#pragma unroll 4
        for (int row = begin; row < end; ++row) {
            const int i = first + row;
            if (i < j) continue;
            const auto sum = column[mirrored ? row : row * Sheet<Sum>::kWidth];
            put(i, Complex<Sum>{sum.re, i == j ? 0 : mirrored ? -sum.im : sum.im});
        }
    };
    if (plan.c.direct.data != nullptr) {
        float2* out = &plan.c.direct(channel, 0, j);
        const Index step = plan.c.direct.stride[1];
        eachRow([&](int i, Complex<Sum> sum) {
            out[i * step] = float2{float(sum.re), float(sum.im)};
        });
    } else if (plan.totals.data != nullptr && !plan.inDigits) {
        Total<T>* out = &plan.totals(channel, 0, j);
        const Index step = plan.totals.stride[1];
        eachRow([&](int i, Complex<Sum> sum) { addAtomically(out[i * step], sum, 0); });
    } else {
        eachRow([&](int i, Complex<Sum> sum) {
            plan.inDigits ? addDigits(plan.totals, channel, i, j, sum)
                          : plan.c.put(channel, i, j, sum);
        });
    }
}

/// totals (folds · channels, inputs, inputs). A warp adds up the folds of a sum, if there are any.
template <class Sum>
__global__ void finishKernel(View<Complex<Sum>, 3> totals, Index channels, Results c) {
    const Index inputs = totals.shape[1], lanes = totals.shape[0] > channels ? kWarpSize : 1;
    for (Index at = firstItem(); at < channels * inputs * inputs * lanes; at += itemStep()) {
        const Index item = at / lanes, lane = at % lanes;
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i < j) continue;
        Complex<Sum> sum{};
        for (Index fold = channel + lane * channels; fold < totals.shape[0];
             fold += lanes * channels)
            sum.re += totals(fold, i, j).re, sum.im += totals(fold, i, j).im;
        for (int distance = int(lanes) / 2; distance > 0; distance /= 2) {
            sum.re += __shfl_xor_sync(kAllLanes, sum.re, distance);
            sum.im += __shfl_xor_sync(kAllLanes, sum.im, distance);
        }
        if (lane == 0) c.put(channel, i, j, sum);
    }
}

// ---- The plan ----
//
// How the host cuts a correlation into launches and blocks, so that any shape fills the GPU.

/// For a block. Each time adds up to 2·128² to a 32-bit sum, and a float's errors grow with them.
template <class T>
constexpr Index kMostTimes = std::is_same_v<T, Ci8> ? 65536 - 64 : 4096;
constexpr Index kMostInBand = kGroup + 1;           // inputs that always lie within two groups
constexpr Index kWideLine = Index{8} * 7 * kGroup;  // whole blocks for both kinds of band

template <class T>
bool isBand(const Samples<T>& x) {
    return x.shape[2] <= kMostInBand && (x.shape[1] == 1 || x.stride[1] == x.shape[2]);
}

/// Channels too large for a band but of two groups or so would leave most warps idle. So a block
/// takes several, as one triangle of up to five groups, and stores only their own parts of it.
template <class T>
Index channelsInTriangle(const Samples<T>& x) {
    const Index inputs = x.shape[2], room = (kPanel + 1) * kGroup - mostLead(x);
    return isBand(x) || x.stride[1] != inputs ? 1 : std::max<Index>(room / inputs, 1);
}

/// A short line would leave most of a block idle. But if the times follow one another in memory,
/// so many of them can be taken as one, with that many times the channels.
template <class T>
Index foldsOf(const Samples<T>& x) {
    const Index width = x.shape[1] * x.shape[2];
    if (!isBand(x) || !inputsAreNeighbours(x) || x.stride[0] != width || width >= kWideLine)
        return 1;
    return roundUp(ceilDiv(kWideLine, width), kInPiece<T>);
}

/// Blocks run in waves, one on each multiprocessor. Cutting the time into parts can fill the last
/// wave, but then every block pays for its atomics, about as much as for so many more times.
template <class T>
Index timesForBlock(Index times, Index blocks, bool band) {
    const Index atOnce = processorCount(), extra = band ? 200 : 2000;
    const auto cost = [&](Index parts) {
        return ceilDiv(blocks * parts, atOnce) * (ceilDiv(times, parts) + (parts > 1 ? extra : 0));
    };
    const Index least = ceilDiv(times, kMostTimes<T>);
    Index best = least;
    for (Index parts = least; parts < least + atOnce; ++parts)
        if (cost(parts) < cost(best)) best = parts;
    return ceilDiv(times, best);
}

template <class T>
Plan<T> planFor(const Samples<T>& x) {
    const auto [times, channels, inputs] = x.shape;
    Plan<T> plan{x, {0, int(inputs)}, 0, {}, {}, false};
    if (isBand(x)) {
        plan.lines = {x.data, {times, 1, channels * inputs}, {x.stride[0], 0, 1}};
        plan.tiling.lead = leadOf(x, 0);
        plan.tiling.own = ownInBand(int(inputs), plan.tiling.lead);
    }
    if (const Index together = channelsInTriangle(x); together > 1 && channels % together == 0)
        plan.lines = {x.data,
                      {times, channels / together, together * inputs},
                      {x.stride[0], together * inputs, 1}};
    plan.tiling.groups = ceilDiv(mostLead(plan.lines) + plan.lines.shape[2], kGroup);

    plan.times = timesForBlock<T>(times, plan.lines.shape[1] * plan.tiling.blocks(), isBand(x));
    plan.times = roundUp(plan.times, Stage<T>::kTimes);
    return plan;
}

/// How many channels go into a first launch. Those that do not fill a triangle get a second. So do
/// those of a band's last wave if it is mostly empty: then only they pay for being cut in time.
template <class T>
Index channelsAtFirst(const Samples<T>& x) {
    const Index channels = x.shape[1], inputs = x.shape[2], lead = leadOf(x, 0);
    if (!isBand(x)) return channels - channels % channelsInTriangle(x);
    const Index inWave = processorCount() * kGroup * ownInBand(int(inputs), int(lead));
    const Index positions = lead + channels * inputs, last = positions % inWave;
    return last > inWave * 3 / 4 ? channels : (positions - last - lead) / inputs;
}

// ---- The kernel ----

namespace {

constexpr int kThreads = kGroupsInBlock * kWarpSize, kStages = 3;

/// The tiles must be known at compile time, so there is a copy of the loop for each choice.
template <Tiles kTiles, Tiles... kOthers, class T>
__device__ void addStage(Squares<T>& sums, Stage<T>& stage, const Job& job, Tiles tiles) {
    if (tiles == kTiles) {
#pragma unroll(sizeof(T) == 2 ? 4 : 1)  // floats have no registers to spare
        for (int time = 0; time < Stage<T>::kTimes; time += Stage<T>::kTimesInStep)
            sums.template add<kTiles>(stage, time, job);
    } else if constexpr (sizeof...(kOthers) > 0) {
        addStage<kOthers...>(sums, stage, job, tiles);
    }
}

template <class T, class Feed = Feeder<T>>
__global__ void __launch_bounds__(kThreads, 1)
    correlateKernel(const __grid_constant__ Plan<T> plan) {
    extern __shared__ uint4 memory[];
    auto* stages = reinterpret_cast<Stage<T>*>(memory);
    const int warp = int(threadIdx.x) / kWarpSize;
    const auto tiles = unsigned(plan.tiling.blocks()), lines = unsigned(plan.lines.shape[1]);
    const Index line = blockIdx.x / tiles % lines, start = blockIdx.x / tiles / lines * plan.times;
    const int times = int(min(plan.times, plan.lines.shape[0] - start));
    const Tile tile = plan.tiling.tile(blockIdx.x % tiles, warp);
    Feed feeder(plan.lines, line, tile, start, times);

    const Job job = tile.job;
    const Tiles wanted = job.tiles();
    constexpr bool kBytes = std::is_same_v<T, Ci8>;
    Squares<T> sums;
    feeder.fetchNext(stages[0]), feeder.fetchNext(stages[1]);
    for (int done = 0, now = 0; done < times;
         done += Stage<T>::kTimes, now = now == kStages - 1 ? 0 : now + 1) {
        awaitCopies<1>();
        __syncthreads();  // this stage has arrived, and everyone is done with the last one
        Stage<T>& last = stages[now == 0 ? kStages - 1 : now - 1];
        // Warps w and w + 4 share a tensor core, so one fetches while the other multiplies.
        if (warp >= kPanel) feeder.fetchNext(last);
        addStage<kTwo, kTwoFromDiagonal, kOneOnDiagonal, kOne, kSmallCorner, kWideCorner,
                 kTallCorner>(sums, stages[now], job, wanted);
        if constexpr (kBytes)
            if (job.summed >= 0) sums.addImaginary(stages[now], job.summed);
        if (warp < kPanel) feeder.fetchNext(last);
    }
    __syncthreads();

    auto* sheets = reinterpret_cast<Sheet<typename Squares<T>::Sum>*>(memory);
    if constexpr (kBytes)
        sums.finish(job, reinterpret_cast<int(*)[kGroup]>(sheets + kGroupsInBlock));
    auto& sheet = sheets[warp];
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        if (s == job.squares) return;
        sheet.fill(sums.squares[s]);
        __syncwarp();
        storeSheet(plan, sheet, line, tile.groupAt(job.rows[s]), tile.groupAt(job.columns));
        __syncwarp();
    }
}

template <class T>
void run(const Plan<T>& plan, Stream stream) {
    const Index blocks =
        plan.tiling.blocks() * plan.lines.shape[1] * ceilDiv(plan.lines.shape[0], plan.times);
    auto kernel = correlateKernel<T>;
    if constexpr (std::is_same_v<T, Ci8>)
        if (!hasLines(plan.lines)) kernel = correlateKernel<T, ShiftingFeeder>;
    CHECKED(launchLarge(kernel, blocks, kThreads, kStages * sizeof(Stage<T>), stream, plan));
}

/// x has lines, or can be shifted or folded so that it has.
template <class T>
void correlateLines(const Samples<T>& x, int digits, const Results& c, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const Index folds = hasLines(x) && times < 2 * foldsOf(x) ? 1 : foldsOf(x);
    const Index whole = times / folds, left = times % folds;
    const std::array<Index, 3> stride{folds * x.stride[0], folds > 1 ? inputs : x.stride[1], 1};
    std::vector<Plan<T>> plans;
    if (whole > 0) plans.push_back(planFor<T>({x.data, {whole, folds * channels, inputs}, stride}));
    if (left > 0)
        plans.push_back(
            planFor<T>({&x(whole * folds, 0, 0), {1, left * channels, inputs}, stride}));
    if (folds == 1 && digits == 1 && plans[0].times >= times) {
        plans[0].c = Output(c);
        return run(plans[0], stream);
    }

    const Index side = inputs / digits, bytes = folds * channels * side * side * sizeof(Total<T>);
    const Scratch memory(bytes, stream);
    const View<Total<T>, 3> totals{static_cast<Total<T>*>(memory.data()),
                                   {folds * channels, side, side},
                                   {side * side, side, 1}};
    gpuMemory().setBytes(totals.data, 0, bytes, stream);
    for (Plan<T>& plan : plans) {
        plan.totals = totals, plan.inDigits = digits > 1;
        run(plan, stream);
    }
    const Grid grid = threadPerItem(channels * side * side * (folds > 1 ? kWarpSize : 1), stream);
    CHECKED(launch(finishKernel<decltype(totals.data->re)>, grid, totals, channels, c));
}

template <class T>
void correlateInParts(const Samples<T>& x, const Results& c, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const Index first = channelsAtFirst(x);
    if (first <= 0 || first == channels) return correlateLines(x, 1, c, stream);
    correlateLines<T>({x.data, {times, first, inputs}, x.stride}, 1, c, stream);
    correlateLines<T>({&x(0, first, 0), {times, channels - first, inputs}, x.stride}, 1,
                      from(first, c), stream);
}

/// Hopper's own kernel spares Ci4 its copy. For Ci8 it is slower than a band is, or than one block
/// with five groups.
template <class T>
bool onHopper(const Samples<T>& x, const Results& c, Stream stream) {
    const Index inputs = x.shape[2];
    if constexpr (!kEmulated && sizeof(T) <= sizeof(Ci8))
        if (sizeof(T) < sizeof(Ci8) ||
            (inputs > kMostInBand && ceilDiv(inputs, kGroup) != kPanel + 1))
            return correlateOnWarpgroups(x, c, stream);
    return false;
}

template <class T>
void correlateAny(const Samples<T>& x, const Results& c, Stream stream) {
    if (onHopper(x, c, stream)) return;
    if constexpr (std::is_same_v<T, Digit<T>>)
        if (hasLines(x) || foldsOf(x) > 1 || canShift(x)) return correlateInParts(x, c, stream);
    const Index inputs = x.shape[2] * kDigits<T>;
    const bool willFold = inputs <= kMostInBand && x.shape[1] * inputs < kWideLine;
    eachCopy(x, !willFold, stream, [&](const Samples<Digit<T>>& copy, Index first) {
        if (kDigits<T> != 1 || !onHopper(copy, from(first, c), stream))
            correlateLines(copy, kDigits<T>, from(first, c), stream);
    });
}

}  // namespace

bool tunedCorrelate(const AnySamples& samples, const Results& c, Stream stream) {
    const Index times = std::visit([](const auto& x) { return x.shape[0]; }, samples);
    if (times == 0 || compiledFor() < 80) return false;
    std::visit([&](const auto& x) { correlateAny(x, c, stream); }, samples);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
