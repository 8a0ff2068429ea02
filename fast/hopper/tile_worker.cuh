// One warp's way through a network, with 16 rows of its own, for fast/hopper/mlp_tiles.cu.
#pragma once

#include "fast/hopper/tile_products.cuh"
#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"

namespace tensorf::inline linked::detail::gpu::mlp {

/// A warp's share of x. A chunk is loaded while the one before it is multiplied.
template <class Cut>
class Feed {
public:
    using T = typename Cut::T;

    __device__ Feed(const Outside<T>& x, Index row, Index step)
        : x_(x), row_(row - step), step_(step) {
        nextRows();
        prepare(0);
    }

    __device__ Chunk<T> current(int chunk) const {
        return Cut::kLoadsAhead ? next_ : x_.load(upper_, lower_, chunk);
    }

    /// `again` says whether these rows are needed once more after their last chunk.
    __device__ void advance(int chunk, int chunks, bool again) {
        if (++chunk == chunks) {
            chunk = 0;
            if (!again) nextRows();
        }
        prepare(chunk);
    }

private:
    __device__ void nextRows() {
        row_ += step_;
        upper_ = x_.rowAt(row_ + rowOfLane()), lower_ = x_.rowAt(row_ + rowOfLane() + 8);
    }
    __device__ void prepare(int chunk) {
        if (Cut::kLoadsAhead) next_ = x_.load(upper_, lower_, chunk);
    }

    const Outside<T>& x_;
    Index row_, step_;
    const T *upper_, *lower_;
    Chunk<T> next_;
};

template <class Cut>
struct Worker {
    using T = typename Cut::T;
    using Sums = typename TileProducts<Cut>::Sums;
    static constexpr Arithmetic kArithmetic = Cut::kArithmetic;
    static constexpr bool kScaled = kArithmetic != Arithmetic::Half;

    static constexpr bool kSplit = kArithmetic == Arithmetic::Split;
    static constexpr bool kNarrow = Cut::kTiles == 1;

    const Program& program;
    const float* constants;
    TileProducts<Cut> products;
    Inside<T> rows;
    Feed<Cut> feed;
    Chunk<T> held{};  // a narrow network's values stay in registers between linear layers

    __device__ void run(const Outside<T>& y, Index firstRow) {
        rows.start = 0;
        const Step& first = program.steps[0];
        if (first.isLinear()) linear<true>(first);
#pragma unroll 1
        for (int chunk = 0; !first.isLinear() && chunk < chunksIn(first.inputs); ++chunk) {
            keep(rows, chunk, feed.current(chunk));
            feed.advance(chunk, chunksIn(first.inputs), false);
        }
#pragma unroll 1
        for (int i = 0;;) {
            if (program.needsRows >> i & 1) i = workOnRows(i);
            if (++i == program.depth) break;
            linear<false>(program.steps[i]);
        }
        store(y, firstRow);
    }

    __device__ void store(const Outside<T>& y, Index firstRow) const {
        if (y.inPieces) {
#pragma unroll 1
            for (int chunk = 0; chunk < (kNarrow ? 1 : chunksIn(y.columns)); ++chunk)
                y.store(firstRow, chunk, kNarrow ? held : rows.load(chunk));
            return;
        }
        if (kNarrow) rows.store(0, held);
        __syncwarp();
        rows.storeRow(y, firstRow, laneOfThread() / 2, laneOfThread() % 2, 2);
        __syncwarp();
    }

    __device__ void keep(const Inside<T>& to, int chunk, const Chunk<T>& values) {
        if (kNarrow)
            held = values;
        else
            to.store(chunk, values);
    }

    /// All that comes between step i's product and the next one. Returns the last step that it did.
    __device__ int workOnRows(int i) {
        if (kNarrow) rows.store(0, held);
        if (program.steps[i].isLinear()) {
            if (isCostly(program.steps[i].activation)) activateRows(program.steps[i]);
            ++i;
        }
        __syncwarp();  // elsewhere a lane touches only its own pieces
#pragma unroll 1
        for (; i < program.depth && !program.steps[i].isLinear(); ++i)
#pragma unroll 1
            for (int row = 0; row < kRows; ++row) rows.transform(program.layers[i], row);
        __syncwarp();
        if (kNarrow) held = rows.load(0);
        return i - 1;
    }

    /// The outputs follow the inputs in the rows, and those of the last pass may overwrite them.
    template <bool kFromX>
    __device__ void linear(const Step& step) {
        const int chunks = kNarrow && !kFromX ? 1 : chunksIn(step.inputs);
        const int tiles = kNarrow ? 1 : chunksIn(step.outputs);
        const Inside<T> out{rows.data, rows.chunks, kFromX || kNarrow ? 0 : rows.place(chunks)};
#pragma unroll 1
        for (int first = 0; first < tiles; first += Cut::kTiles) {
            const int count = min(Cut::kTiles, tiles - first);
            Sums sums;
#pragma unroll
            for (int i = 0; kSplit && i < 32 * Cut::kTiles; ++i) sums[i / 32][i % 32] = 0;
            float2 scales{kSmallestScale, kSmallestScale};  // of the sums, for Rounded
            float bias[16];
            int chunk = 0;
#pragma unroll 1
            do {
                const Chunk<T> values = kFromX    ? feed.current(chunk)
                                        : kNarrow ? held
                                                  : rows.load(chunk);
                const auto a = operandOf<kArithmetic>(
                    values, constants + step.inputScales + chunk * kChunk, scales);
                if (kFromX) feed.advance(chunk, chunks, first + count < tiles);
                if (kNarrow) loadConstants(bias, constants + step.bias);  // while the product runs
                products.multiply(sums, scales, a, count, chunk > 0);
            } while (++chunk < chunks);
#pragma unroll
            for (int tile = 0; tile < Cut::kTiles; ++tile) {
                if (tile >= count) break;
                if (!kNarrow) loadConstants(bias, constants + step.bias + (first + tile) * kChunk);
                keep(out, first + tile, finish(step, sums[tile], bias, first + tile, scales));
            }
        }
        rows = out;
    }

    /// Where value number `value` of a lane's upper or lower row is among a tile's sums.
    __device__ static int sumOf(int half, int value) {
        return value / 2 * 4 + 2 * half + value % 2;
    }

    /// The lane's 16 of a tile's constants.
    __device__ static void loadConstants(float (&to)[16], const float* from) {
#pragma unroll
        for (int value = 0; value < 16; value += 4) {
            const float4 four = *reinterpret_cast<const float4*>(
                from + columnOf(laneOfThread(), value, kInPiece<T>));
            to[value] = four.x, to[value + 1] = four.y;
            to[value + 2] = four.z, to[value + 3] = four.w;
        }
    }

    /// A tile's outputs, with ReLU but no other activation.
    __device__ Chunk<T> finish(const Step& step, const float (&sums)[32], const float (&bias)[16],
                               int tile, float2 rowScales) const {
        float scale[16], y[32];
        if (kScaled) loadConstants(scale, constants + step.outputScales + tile * kChunk);
#pragma unroll
        for (int i = 0; i < 32; ++i) {
            float sum = unbiased<kArithmetic>(sums[sumOf(i / 16, i % 16)], step.inputs);
            if (kArithmetic == Arithmetic::Rounded) sum *= i < 16 ? rowScales.x : rowScales.y;
            y[i] = kScaled ? fmaf(sum, scale[i % 16], bias[i % 16]) : sum + bias[i % 16];
        }

        return step.activation.kind == Activation::Relu ? stored<true>(y) : stored<false>(y);
    }

    template <bool kRelu>
    __device__ static Chunk<T> stored(const float (&y)[32]) {
        unsigned words[8 * kPieces<T>];
#pragma unroll
        for (int i = 0; i < 8 * kPieces<T>; ++i)
            if constexpr (kScaled)
                words[i] = __float_as_uint(kRelu ? largerOrNan(y[i], 0) : y[i]);
            else if constexpr (kRelu)
                words[i] = reluToHalves(y[2 * i], y[2 * i + 1]);
            else
                words[i] = sameBits<unsigned>(__floats2half2_rn(y[2 * i], y[2 * i + 1]));
        return sameBits<Chunk<T>>(words);
    }

    __device__ void activateRows(const Step& step) const {
#pragma unroll 1
        for (int i = 0; i < chunksIn(step.outputs) * 2 * kPieces<T>; ++i) {
            uint4& bits = rows.piece(i % 2, i / 2 / kPieces<T>, i / 2 % kPieces<T>);
            auto piece = sameBits<Piece<T>>(uint4{bits});
#pragma unroll
            for (T* x = piece.values; x < piece.values + kInPiece<T>; x += 4) {
                const float4 y = activateFour(step.activation, {x[0], x[1], x[2], x[3]});
                x[0] = y.x, x[1] = y.y, x[2] = y.z, x[3] = y.w;
            }
            bits = sameBits<uint4>(piece);
        }
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
