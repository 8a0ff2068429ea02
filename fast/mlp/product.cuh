// A warp's products: a chunk of inputs for its strips of 16 rows, times weights in shared memory.
// Where registers allow, it has two strips, which share each load of weights.
#pragma once

#include "fast/mlp/operand.cuh"
#include "fast/swizzle.cuh"
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // nvcc is reading the file for Hopper
#include "fast/hopper/group_product.cuh"
#endif

namespace tensorf::inline linked::detail::gpu::mlp {

/// The outputs that make one piece for each lane.
template <Arithmetic kArithmetic>
constexpr int kLeastWidth = 4 * kInPiece<Stored<kArithmetic>>;

/// The sums of kWidth outputs, which grow by one chunk of inputs after another. A chunk has no more
/// than kInputs. With kInFours, warps keep in step four at a time, and on Hopper multiply together.
template <Arithmetic kArithmetic, int kWidth, int kStrips = 1, int kInputs = kChunk,
          bool kInFours = false>
struct Product {
    using T = Stored<kArithmetic>;
    static constexpr bool kScaled = kArithmetic != Arithmetic::Half;
    static_assert(!kScaled || kStrips == 1);

    Bands bands;
    float sums[kStrips][kWidth / 2] = {};
    Units units{};
    Operand<kArithmetic> operands[kStrips]{};

    __device__ void start(const float* bias) {
#pragma unroll
        for (auto& own : sums) startSums<kArithmetic, kWidth>(own, bias);
    }

    /// Makes a chunk ready for `add`. Returns whether it must be taken again, for another band.
    __device__ bool take(Strips<T, kStrips>& chunk, const InputScales<T, kInputs>& scales) {
        if (!kScaled && bands.wanted) markOverflows<kInputs>(chunk);
#pragma unroll
        for (int i = 0; i < kStrips; ++i)
            operands[i] = operandOf<kArithmetic>(chunk[i], scales, bands, units.leastScales());
        if constexpr (kScaled) units.admit<kWidth / 2>(sums[0], operands[0].scales);
        const bool again = kArithmetic == Arithmetic::Split && bands.wanted && anyHas(bands.more);
        if (!again) bands = {bands.wanted};
        return again;
    }

    ///   weights (parts, kWidth lines)
    __device__ void add(Line* weights) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        if constexpr (kInFours)
            addInGroup<kArithmetic, kWidth>(sums[0], operands[0], weights);
        else
#endif
            addByWarp(weights);
    }

private:
    /// Tiles of 8 outputs. An mma waits for the one before it with the same sums, so several take
    /// turns.
    static constexpr int kTogether = std::min(kWidth / 8, 4);

    __device__ void addByWarp(Line* weights) {
#pragma unroll
        for (int first = 0; first < kWidth / 8; first += kTogether) {
            if constexpr (kScaled) {
                float ofChunk[kStrips][4 * kTogether] = {};
                addTiles(ofChunk, 0, weights + 8 * first);
#pragma unroll
                for (int i = 0; i < 4 * kTogether; ++i)
                    sums[0][4 * first + i] += ofChunk[0][i] * operands[0].scales[i / 2 % 2];
            } else {
                addTiles(sums, first, weights + 8 * first);
            }
        }
    }

    __device__ static bool anyHas(bool vote) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        if constexpr (kInFours) return anyInWarpgroup(1 + int(threadIdx.x) / kWarpgroupSize, vote);
#endif
        return __any_sync(kAllLanes, vote) != 0;
    }

    template <int kCount>
    __device__ void addTiles(float (&to)[kStrips][kCount], int first, Line* weights) const {
        unsigned b[kInputs / 32][kTogether][2][2];
        int loaded = -1;
        eachProduct<kArithmetic>([&](int inputPart, int weightPart) {
#pragma unroll
            for (int pair = 0; pair < kInputs / 32; ++pair) {
#pragma unroll
                for (int i = 0; weightPart != loaded && i < kTogether; ++i)
                    loadTwoSteps(b[pair][i], weights + weightPart * kWidth + 8 * i, pair);
#pragma unroll
                for (int i = 0; i < 2 * kStrips * kTogether; ++i) {
                    const int tile = i % kTogether, strip = i / kTogether % kStrips,
                              step = i / kTogether / kStrips;
                    mmaF16(reinterpret_cast<float(*)[4]>(to[strip])[first + tile],
                           operands[strip].parts[inputPart][2 * pair + step], b[pair][tile][step]);
                }
            }
            loaded = weightPart;
        });
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
