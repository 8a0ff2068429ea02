// The correlator on the tensor cores of any GPU from sm_80 on.
//
// A block walks through time for up to 256 inputs. While its warps multiply one stage of samples
// (squares.cuh), the next two are on their way to shared memory (lines.cuh). tiling.h says which
// inputs a block and a warp take. The samples are read as they lie, and each sum is written once
// (store.cuh).
//
// Where that gives too few blocks, or sums too long for 32 bits, blocks take parts of the time and
// add them up atomically, in 64 bits (planning.cuh).
#include <vector>

#include "fast/gpu_kernels.cuh"
#include "fast/radio/planning.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

constexpr int kThreads = kGroupsInBlock * kWarpSize, kStages = 3;

/// Brings a block's samples, a stage at a time. A thread always takes the same piece.
template <class T>
class Feeder {
public:
    __device__ Feeder(const Samples<T>& lines, Index line, const Tile& tile, Index start, int times)
        : pieces_(lines, line,
                  tile.groupAt(piece() / kInGroup) * kGroup + piece() % kInGroup * kInPiece<T>,
                  start + row()),
          times_(int(piece() / kInGroup) < tile.count ? times : 0) {}

    __device__ void fetchNext(Stage<T>& stage) {
        constexpr int kCount = Stage<T>::kTimes / kEvery;
        if (times_ > 0)
            pieces_.template fetch<kCount>(
                times_ - row(), [&](int i) { return stage.at(row() + i * kEvery, piece()); });
        commitCopies();
        pieces_.advanceInTime(kCount);
        times_ -= Stage<T>::kTimes;
    }

private:
    static constexpr unsigned kInGroup = Stage<T>::kPiecesInGroup,
                              kEvery = kThreads / Stage<T>::kPieces;
    __device__ static unsigned piece() { return threadIdx.x % Stage<T>::kPieces; }
    __device__ static unsigned row() { return threadIdx.x / Stage<T>::kPieces % kEvery; }

    Pieces<T, kEvery> pieces_;
    int times_;  // still to be fetched
};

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

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    correlateKernel(const __grid_constant__ Plan<T> plan) {
    extern __shared__ uint4 memory[];
    auto* stages = reinterpret_cast<Stage<T>*>(memory);
    const int warp = int(threadIdx.x) / kWarpSize;
    const auto tiles = unsigned(plan.tiling.blocks()), lines = unsigned(plan.lines.shape[1]);
    const Index line = blockIdx.x / tiles % lines, start = blockIdx.x / tiles / lines * plan.times;
    const int times = int(min(plan.times, plan.lines.shape[0] - start));
    const Tile tile = plan.tiling.tile(blockIdx.x % tiles, warp);
    Feeder<T> feeder(plan.lines, line, tile, start, times);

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
    CHECKED(launchLarge(correlateKernel<T>, blocks, kThreads, kStages * sizeof(Stage<T>), stream,
                        plan));
}

/// x has lines, or can be folded so that it has.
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

template <class T>
void correlateAny(const Samples<T>& x, const Results& c, Stream stream) {
    if constexpr (std::is_same_v<T, Digit<T>>)
        if (hasLines(x) || foldsOf(x) > 1) return correlateInParts(x, c, stream);
    const Index inputs = x.shape[2] * kDigits<T>;
    const bool willFold = inputs <= kMostInBand && x.shape[1] * inputs < kWideLine;
    eachCopy(x, !willFold, stream, [&](const Samples<Digit<T>>& copy, Index first) {
        correlateLines(copy, kDigits<T>, from(first, c), stream);
    });
}

}  // namespace

bool hasTensorCores() {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, correlateKernel<Ci8>));
    return compiled.ptxVersion >= 80;
}

bool tunedCorrelate(const AnySamples& samples, const Results& c, Stream stream) {
    const Index times = std::visit([](const auto& x) { return x.shape[0]; }, samples);
    if (times == 0 || !hasTensorCores()) return false;
    std::visit([&](const auto& x) { correlateAny(x, c, stream); }, samples);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
