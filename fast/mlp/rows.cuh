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

/// That a lane has of one row of a chunk. Code for narrow rows leaves out the other columns.
template <class T, int kColumns = kChunk>
constexpr int kPieces = kColumns / 4 / kInPiece<T>;

template <class T>
struct Piece {
    T values[kInPiece<T>];
};

/// A lane's share of a chunk: (its upper and its lower row, pieces).
template <class T>
struct Chunk {
    uint4 pieces[2][kPieces<T>];
};

/// The same chunk of strips that follow each other.
template <class T, int kCount = 1>
struct Strips {
    Chunk<T> all[kCount];

    __device__ Chunk<T>& operator[](int i) { return all[i]; }
    __device__ const Chunk<T>& operator[](int i) const { return all[i]; }
};

__device__ inline int rowOfLane() { return laneOfThread() / 4; }

template <class T>
__device__ int columnOfPiece(int piece) {
    return columnOf(laneOfThread(), piece * kInPiece<T>, kInPiece<T>);
}

/// A lane's first row in some strips. Its others lie 8 apart.
template <class T>
struct Place {
    T* row;
    int left;  // rows from there on, or at least all of two strips
};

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

    __device__ Place<T> placeAt(Index firstRow) const {
        const Index row = firstRow + rowOfLane();
        return {data + row * rowStride, int(min(max(rows - row, Index{0}), Index{2} * kRows))};
    }

    /// Sends for a chunk of a strip, from memory to the cache. That may come before
    /// awaitEarlierKernel, since writes pass through the same cache.
    __device__ void prefetch(Index firstRow, int chunk) const {
        const Index row = firstRow + laneOfThread() / 2;
        const int column = chunk * kChunk + laneOfThread() % 2 * kChunk / 2;
        if (row < rows && column < columns)
            prefetchToCache(data + row * rowStride + column * columnStride);
    }

    /// With zeros past the last row and the last column.
    template <int kColumns = kChunk, int kStrips>
    __device__ void load(Strips<T, kStrips>& to, const Place<T>& place, int chunk) const {
        const auto whole = [](uint4& bits, const T* from, int count) {
            bits = count > 0 ? *reinterpret_cast<const uint4*>(from) : uint4{0, 0, 0, 0};
        };
        const auto oneByOne = [&](uint4& bits, const T* from, int count) {
            Piece<T> piece;
#pragma unroll
            for (int i = 0; i < kInPiece<T>; ++i, from += columnStride)
                piece.values[i] = i < count ? *from : T(0.0f);
            bits = sameBits<uint4>(piece);
        };
        if (chunk < ragged)
            eachPiece<kColumns>(to.all, place, chunk * kChunk, columns, 1, whole);
        else
            eachPiece<kColumns>(to.all, place, chunk * kChunk, columns, columnStride, oneByOne);
    }

    /// The values belong from column `start` on, and are wanted before `end`.
    template <int kColumns = kChunk, int kStrips>
    __device__ void store(const Strips<T, kStrips>& from, const Place<T>& place, int start,
                          int end) const {
        const auto whole = [](const uint4& bits, T* to, int count) {
            if (count > 0) __stwb(reinterpret_cast<uint4*>(to), bits);
        };
        const auto oneByOne = [&](const uint4& bits, T* to, int count) {
            if (count <= 0) return;
            const auto piece = sameBits<Piece<T>>(bits);
#pragma unroll
            for (int i = 0; i < kInPiece<T>; ++i, to += columnStride)
                if (i < count) *to = piece.values[i];
        };
        if (start / kChunk < ragged)
            eachPiece<kColumns>(from.all, place, start, end, 1, whole);
        else
            eachPiece<kColumns>(from.all, place, start, end, columnStride, oneByOne);
    }

private:
    /// Calls move(piece, its place, how many values lie there before `end`). Columns lie `apart`.
    template <int kColumns, class Own, int kStrips, class Move>
    __device__ void eachPiece(Own (&strips)[kStrips], const Place<T>& place, int start, int end,
                              Index apart, const Move& move) const {
        const int first = start + columnOfPiece<T>(0);
        T* row = place.row + first * apart;
#pragma unroll
        for (int i = 0; i < 2 * kStrips; ++i, row += 8 * rowStride) {
            const int count = 8 * i < place.left ? end - first : 0;
#pragma unroll
            for (int piece = 0; piece < kPieces<T, kColumns>; ++piece) {
                const int across = piece * 4 * kInPiece<T>;
                move(strips[i / 2].pieces[i % 2][piece], row + across * apart, count - across);
            }
        }
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
