// A first layer of any size, for strips.cu. A block takes a slice of its outputs.
//
// Inputs go straight to the registers. Weights go through shared memory: all at the start if they
// fit, and otherwise they stream through a ring, a few turns ahead of their use.
//
// A small batch has too few strips to fill the GPU. Then several warps share a strip: each goes its
// own way through the inputs, and at the end they add up their sums.
#pragma once

#include "fast/mlp/cut.cuh"
#include "fast/mlp/values.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

template <Arithmetic kArithmetic, int kWidth>
class Slice {
public:
    using T = Stored<kArithmetic>;

    /// Starts on the weights, which need nothing of the kernel before this one.
    __device__ Slice(const Outside<T>& x, const Segment& segment, const Cut& cut, Line* memory)
        : x_(x),
          step_(segment.steps[0]),
          constants_(segment.constants),
          cut_(cut),
          memory_(memory) {
        const float* own = constants_ + step_.bias + (Sums::kScaled ? 1 : 2) * first_;
        // By the last warps, which have the least to do with weights.
        if (const int i = 4 * int(blockDim.x - 1 - threadIdx.x); i < 2 * kWidth) {
            const bool scales = Sums::kScaled && i >= kWidth;
            copyAsync<16>(bias() + i + (scales ? kWidest - kWidth : 0),
                          own + i + (scales ? step_.outputScales - step_.bias - kWidth : 0));
        }
        if (!cut_.streams) fetch(slot(0), 0, chunks_);
#pragma unroll 1
        for (int i = 0; i < kStages - 1; ++i) cut_.streams ? refill() : commitCopies();
    }

    /// Calls use(outputs, first row) for each of this warp's strips.
    template <class Use>
    __device__ void eachStrip(const Use& use) {
        const Index apart = rowsInRound(1);
        Index row = firstRowOf(warp_ / cut_.ways, 1);
        place_ = x_.placeAt(row);
        awaitEarlierKernel();
        load(way_);
        awaitCopies<kStages - 2>();
        __syncthreads();
#pragma unroll 1
        for (int round = 0; round < cut_.rounds; ++round, row += apart) {
            if (!kLoadsAhead && round > 0) place_ = x_.placeAt(row), load(way_);
            Sums sums{{step_.careful}};
            if (way_ == 0) sums.start(bias());
#pragma unroll 1
            for (int chunk = way_; chunk - way_ < chunks_; chunk += cut_.ways)
                turn(sums, chunk, row, row + apart);
            if (!kLoadsAhead) next_ = {};
            if (cut_.ways > 1) addUpWays(sums);
            if (way_ != 0 || row >= x_.rows) continue;
            Values<kArithmetic, kWidth> outputs;
            outputs.finish(sums, step_, bias());
            use(outputs, row);
        }
    }

private:
    using Sums = Product<kArithmetic, kWidth>;
    static constexpr int kStages = stagesFor(kCompilingFor);

    /// Whether registers can hold the next inputs during a product. If not, the cache does.
    static constexpr bool kLoadsAhead = sizeof(T) == 2 || kWidth < kChunk;

    /// A chunk of inputs, times its weights.
    __device__ void turn(Sums& sums, int chunk, Index row, Index nextRow) {
        const auto meet = [] {
            awaitCopies<kStages - 2>();
            syncFromAnywhere();  // this turn's weights have come, and the last one's are free
        };
        const bool last = chunk + cut_.ways >= chunks_, works = chunk < chunks_ && row < x_.rows;
        const int following = last ? way_ : chunk + cut_.ways;
        Line* weights = slot(cut_.streams ? afterStage() * cut_.ways + way_ : chunk);
        // Every other warp of a scheduler takes its inputs before the barrier. So while one has
        // the tensor cores, the other does everything else.
        const bool late = kWidth >= 32 && works && cut_.streams && (warp_ & kSchedulers) != 0;
        if (cut_.streams && !late) meet(), refill();
#pragma unroll 1
        for (bool again = works, waits = late; again; waits = false) {
            again = sums.take(next_, nextScales_);
            const auto loadNext = [&] {
                const bool ends = last && !again;
                next_ = {};  // or the compiler would keep the old values in registers
                if (ends && (!kLoadsAhead || cut_.rounds == 1 || nextRow >= x_.rows)) return;
                if (ends) place_ = x_.placeAt(nextRow);
                load(again ? chunk : following);
            };
            kLoadsAhead ? loadNext() : x_.prefetch(last ? nextRow : row, following);
            if (waits) meet();
            sums.add(weights);
            if (!kLoadsAhead) loadNext();
        }
        if (late) refill();
    }

    __device__ void load(int chunk) {
        const auto* scales = reinterpret_cast<const float2*>(constants_ + step_.inputScales);
        x_.load(next_, place_, chunk);
        if (Sums::kScaled && chunk < chunks_)
            nextScales_ = scales[chunk * kWarpSize + laneOfThread()];
    }

    __device__ float* bias() const { return reinterpret_cast<float*>(memory_); }

    /// The weights for a chunk: (parts, kWidth lines).
    __device__ Line* slot(int number) const {
        return memory_ + kConstantLines + number * partsOf(kArithmetic) * kWidth;
    }

    /// Of so many chunks. The warps take turns, with 16 lines each.
    __device__ void fetch(Line* to, int chunk, int count) const {
        constexpr unsigned kLines = 16, kParts = partsOf(kArithmetic);
        const unsigned apart = paddedOutputs(step_.outputs);  // lines, from part to part
        const Line* from = reinterpret_cast<const Line*>(step_.weights) + first_;
#pragma unroll 1
        for (unsigned line = warp_ * kLines; line < count * kParts * kWidth;
             line += blockDim.x / kWarpSize * kLines) {
            const std::size_t part = chunk * kParts + line / kWidth;
            WarpCopy<8 * kLines>(to + line, from + part * apart + line % kWidth).finish();
        }
    }

    __device__ int afterStage() const { return stage_ == kStages - 1 ? 0 : stage_ + 1; }

    /// The ring runs on from round to round.
    __device__ void refill() {
        if (roundAhead_ < cut_.rounds)
            fetch(slot(stage_ * cut_.ways), chunkAhead_, min(cut_.ways, chunks_ - chunkAhead_));
        commitCopies();
        stage_ = afterStage();
        chunkAhead_ += cut_.ways;
        if (chunkAhead_ >= chunks_) chunkAhead_ = 0, ++roundAhead_;
    }

    /// A strip's first warp gets the sums of all its ways.
    __device__ void addUpWays(Sums& product) const {
        constexpr int kApart = linesOfSums(kArithmetic, kWidth) * 8;  // float4s
        float* sums = product.sums[0];
        Units& units = product.units;
        auto* own =
            reinterpret_cast<float4*>(memory_ + cut_.sumsAt) + warp_ * kApart + laneOfThread();
#pragma unroll
        for (int i = 0; i < kWidth / 2; i += 4)
            own[i / 4 * kWarpSize] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
        if (Sums::kScaled) own[kApart - kWarpSize] = {units.ofRows.x, units.ofRows.y, 0, 0};
        const bool anyHuge = __syncthreads_or(units.anyLarge) != 0 && Sums::kScaled;
        if (way_ != 0) return;
        const auto unitsOf = [&](int other) { return own[(other + 1) * kApart - kWarpSize]; };
        if (anyHuge) {
            float2 most{1, 1};
#pragma unroll 1
            for (int other = 0; other < cut_.ways; ++other)
                most = {fmaxf(most.x, unitsOf(other).x), fmaxf(most.y, unitsOf(other).y)};
            units.change<kWidth / 2>(sums, most);
        }
#pragma unroll(kWidth <= 32 ? 3 : 1)
        for (int other = 1; other < cut_.ways; ++other) {
            const float upper = Sums::kScaled ? Units::ratio(unitsOf(other).x, units.ofRows.x) : 1,
                        lower = Sums::kScaled ? Units::ratio(unitsOf(other).y, units.ofRows.y) : 1;
#pragma unroll
            for (int i = 0; i < kWidth / 2; i += 4) {
                const float4 more = own[other * kApart + i / 4 * kWarpSize];
                sums[i] += more.x * upper, sums[i + 1] += more.y * upper;
                sums[i + 2] += more.z * lower, sums[i + 3] += more.w * lower;
            }
        }
    }

    const Outside<T>& x_;
    const Step& step_;
    const float* constants_;
    const Cut& cut_;
    Line* memory_;
    const int first_ = int(blockIdx.x) * kWidth;  // output
    const int warp_ = warpOfThread(), way_ = warp_ & (cut_.ways - 1),
              chunks_ = chunksIn(step_.inputs);
    int stage_ = 0, chunkAhead_ = 0, roundAhead_ = 0;  // of the next refill
    Place<T> place_;
    Strips<T> next_;
    float2 nextScales_{};
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
