// Sixteen rows of values, in global memory, and how a warp holds a chunk of them.
//
//                   a chunk of 64 floats, in pieces of 16 bytes
//                  ┌───┬───┬───┬───┬───┬───┬───┬───┬─
//     rows 0, 8    │ 0 │ 1 │ 2 │ 3 │ 0 │ 1 │ 2 │ 3 │ ...     the lane that holds each piece
//     rows 1, 9    │ 4 │ 5 │ 6 │ 7 │ 4 │ 5 │ 6 │ 7 │ ...
#pragma once

#include <cuda_fp16.h>

#include "fast/cuda.cuh"
#include "fast/mlp/packing.h"

namespace tensorf::inline linked::detail::gpu::mlp {

constexpr int kRows = 16;  // mma's m

template <Arithmetic kArithmetic>
using Stored = std::conditional_t<kArithmetic == Arithmetic::Half, __half, float>;

template <class T>
constexpr int kInPiece = 16 / sizeof(T);
template <class T>
constexpr int kPieces = 16 / kInPiece<T>;  // that a lane has of one row of a chunk

template <class T>
struct Piece {
    T values[kInPiece<T>];
};

/// A lane's share of a chunk: (its upper and its lower row, pieces).
template <class T>
struct Chunk {
    uint4 pieces[2][kPieces<T>];
};

__device__ inline int rowOfLane() { return laneOfThread() / 4; }

template <class T>
__device__ int columnOfPiece(int piece) {
    return columnOf(laneOfThread(), piece * kInPiece<T>, kInPiece<T>);
}

/// A kernel's x or y, with any strides and alignment.
template <class T>
struct Outside {
    T* data;
    Index rows, rowStride, columnStride;
    int columns;
    int ragged;  // the first chunk that is not made of whole, aligned pieces

    template <class Element>
    explicit Outside(const View<Element, 2>& all)
        : data(reinterpret_cast<T*>(all.data)),
          rows(all.shape[0]),
          rowStride(all.stride[0]),
          columnStride(all.stride[1]),
          columns(int(all.shape[1])),
          ragged(columnStride != 1 || rowStride % kInPiece<T> != 0 ||
                         reinterpret_cast<std::uintptr_t>(data) % 16 != 0
                     ? 0
                 : columns % kInPiece<T> != 0 ? columns / kChunk
                                              : INT_MAX) {}

    /// Past the end, the last row stands in: its results are never stored.
    __device__ const T* rowAt(Index row) const { return data + min(row, rows - 1) * rowStride; }

    /// Sends for a chunk of a strip, from memory to the cache. That may come before
    /// awaitEarlierKernel, since writes pass through the same cache.
    __device__ void prefetch(Index firstRow, int chunk) const {
        const int column = chunk * kChunk + laneOfThread() % 2 * kChunk / 2;
        prefetchToCache(rowAt(firstRow + laneOfThread() / 2) +
                        min(column, columns - 1) * columnStride);
    }

    /// From a lane's two rows, with zeros past the last column.
    __device__ Chunk<T> load(const T* upper, const T* lower, int chunk) const {
        const unsigned first = chunk * kChunk + columnOfPiece<T>(0);
        if (__builtin_expect(chunk >= ragged, 0)) return gather(upper, lower, int(first));
        const uint4* from[] = {reinterpret_cast<const uint4*>(upper + first),
                               reinterpret_cast<const uint4*>(lower + first)};
        Chunk<T> loaded;
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i) {
            const bool inside = int(first) < columns - i / 2 * 4 * kInPiece<T>;
            loaded.pieces[i % 2][i / 2] = inside ? from[i % 2][i / 2 * 4] : uint4{0, 0, 0, 0};
        }
        return loaded;
    }

    /// The values belong from column `start` on, and are wanted before `end`.
    __device__ void store(Index firstRow, int start, int end, const Chunk<T>& values) const {
        const int first = start + columnOfPiece<T>(0);
        Index row = firstRow + rowOfLane();
#pragma unroll
        for (int half = 0; half < 2; ++half, row += 8) {
            const int count = row < rows ? end - first : 0;
            if (start / kChunk >= ragged) {
                scatter(data + row * rowStride + first * columnStride, count, values.pieces[half]);
                continue;
            }
#pragma unroll
            for (int i = 0; i < kPieces<T>; ++i)
                if (i * 4 * kInPiece<T> < count)
                    reinterpret_cast<uint4*>(data + row * rowStride + first)[4 * i] =
                        values.pieces[half][i];
        }
    }

private:
    // As load and store, but value by value.

    __device__ Chunk<T> gather(const T* upper, const T* lower, int first) const {
        Chunk<T> loaded;
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i) {
            const int column = first + i / 2 * 4 * kInPiece<T>;
            const T* from = (i % 2 == 0 ? upper : lower) + column * columnStride;
            Piece<T> piece;
#pragma unroll
            for (int j = 0; j < kInPiece<T>; ++j, from += columnStride)
                piece.values[j] = column + j < columns ? *from : T(0.0f);
            loaded.pieces[i % 2][i / 2] = sameBits<uint4>(piece);
        }
        return loaded;
    }

    __device__ void scatter(T* to, int count, const uint4 (&pieces)[kPieces<T>]) const {
#pragma unroll
        for (int i = 0; i < kPieces<T>;
             ++i, count -= 4 * kInPiece<T>, to += 4 * kInPiece<T> * columnStride) {
            if (count <= 0) return;
            const auto piece = sameBits<Piece<T>>(pieces[i]);
#pragma unroll
            for (int j = 0; j < kInPiece<T>; ++j)
                if (j < count) to[j * columnStride] = piece.values[j];
        }
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
