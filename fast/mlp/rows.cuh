// Sixteen rows of values, in global or shared memory, and how a warp holds a chunk of them.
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

/// For values in registers: from memory, memcpy would load byte by byte.
template <class To, class From>
__device__ To sameBits(const From& source) {
    static_assert(sizeof(To) == sizeof source);
    To to;
    memcpy(static_cast<void*>(&to), static_cast<const void*>(&source), sizeof to);
    return to;
}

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

/// The caller's x or y, with any strides and alignment.
template <class T>
struct Outside {
    T* data;
    Index rows, rowStride, columnStride;
    int columns;
    bool inPieces;  // every row is made of whole, aligned pieces

    template <class Element>
    explicit Outside(const View<Element, 2>& all)
        : data(reinterpret_cast<T*>(all.data)),
          rows(all.shape[0]),
          rowStride(all.stride[0]),
          columnStride(all.stride[1]),
          columns(int(all.shape[1])),
          inPieces(columnStride == 1 && columns % kInPiece<T> == 0 &&
                   rowStride % kInPiece<T> == 0 &&
                   reinterpret_cast<std::uintptr_t>(data) % 16 == 0) {}

    /// Past the end, the last row stands in: its results are never stored.
    __device__ const T* rowAt(Index row) const { return data + min(row, rows - 1) * rowStride; }

    /// From a lane's two rows, with zeros past the last column.
    __device__ Chunk<T> load(const T* upper, const T* lower, int chunk) const {
        const unsigned first = chunk * kChunk + columnOfPiece<T>(0);
        if (__builtin_expect(!inPieces, 0)) return gather(upper, lower, int(first));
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

    __device__ Chunk<T> load(Index firstRow, int chunk) const {
        return load(rowAt(firstRow + rowOfLane()), rowAt(firstRow + rowOfLane() + 8), chunk);
    }

    /// Only if inPieces.
    __device__ void store(Index firstRow, int chunk, const Chunk<T>& values) const {
        const int first = chunk * kChunk + columnOfPiece<T>(0);
        Index row = firstRow + rowOfLane();
#pragma unroll
        for (int half = 0; half < 2; ++half, row += 8) {
            auto* to = reinterpret_cast<uint4*>(data + row * rowStride + first);
#pragma unroll
            for (int i = 0; i < kPieces<T>; ++i)
                if (row < rows && first < columns - i * 4 * kInPiece<T>)
                    to[4 * i] = values.pieces[half][i];
        }
    }

    /// As load, but value by value.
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
};

/// Sixteen rows in shared memory. A row is a ring, so that outputs can follow their inputs in it.
template <class T>
struct Inside {
    T* data;
    int chunks;     // that a row has room for
    int start = 0;  // the chunk where column 0 lies

    /// With half of the 32 banks as padding, the two rows that are read together share none.
    static constexpr int pitch(int chunks) { return chunks * kChunk + 64 / int(sizeof(T)); }
    static constexpr int bytes(int chunks) { return kRows * pitch(chunks) * int(sizeof(T)); }

    __device__ int place(int chunk) const {
        return start == 0 || start + chunk < chunks ? start + chunk : start + chunk - chunks;
    }
    __device__ T* at(int row, unsigned column) const {
        return data + row * pitch(chunks) + place(column / kChunk) * kChunk + column % kChunk;
    }
    __device__ uint4& piece(int half, int chunk, int number) const {
        T* first = data + (rowOfLane() + 8 * half) * pitch(chunks) + columnOfPiece<T>(0);
        return reinterpret_cast<uint4*>(first + place(chunk) * kChunk)[4 * number];
    }

    __device__ Chunk<T> load(int chunk) const {
        Chunk<T> loaded;
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i)
            loaded.pieces[i % 2][i / 2] = piece(i % 2, chunk, i / 2);
        return loaded;
    }

    __device__ void store(int chunk, const Chunk<T>& values) const {
#pragma unroll
        for (int i = 0; i < 2 * kPieces<T>; ++i)
            piece(i % 2, chunk, i / 2) = values.pieces[i % 2][i / 2];
    }

    /// A layer that is not linear, on one row, by the whole warp.
    __device__ void transform(const LayerView& layer, int row) const {
        const auto value = [&](Index column) -> T& { return *at(row, unsigned(column)); };
        const auto checked = [&](Index column) {  // an overflow becomes a NaN, as in operandOf
            const float x = value(column);
            return sizeof(T) == 2 ? x + 0 * x : x;
        };
        rowLayerAt(layer, WholeWarp(), checked, value);
    }

    /// Copies some of a row's values to y, one by one.
    __device__ void storeRow(const Outside<T>& y, Index firstRow, int row, int column,
                             int step) const {
        if (firstRow + row >= y.rows) return;
        T* to = y.data + (firstRow + row) * y.rowStride + column * y.columnStride;
#pragma unroll 1
        for (; column < y.columns; column += step, to += step * y.columnStride)
            *to = *at(row, column);
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
