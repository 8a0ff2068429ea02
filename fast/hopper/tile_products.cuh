// A chunk of inputs times the next tiles of weights in the ring, for fast/hopper/mlp_tiles.cu.
#pragma once

#include "fast/hopper/ring.cuh"
#include "fast/hopper/warpgroup.cuh"
#include "fast/mlp/operand.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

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

}  // namespace tensorf::inline linked::detail::gpu::mlp
