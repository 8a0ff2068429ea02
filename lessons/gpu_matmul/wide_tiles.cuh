// The parts of steps 5 and 6: a tile's way from global memory, through registers and shared memory,
// into the sums. Nearly every access is a float4, which is one instruction for 16 bytes.
#pragma once

#include "lessons/gpu_matmul/tiles.cuh"

namespace tensorf::inline linked::detail::lessons::wide {

constexpr int kRows = 256, kColumns = 128;     // a block's tile of c: a multiprocessor holds one
constexpr int kDepth = 8;                      // steps along k between two barriers
constexpr int kOwnRows = 16, kOwnColumns = 8;  // a thread's 128 sums: half of its registers
constexpr int kDown = kRows / kOwnRows, kAcross = kColumns / kOwnColumns;
constexpr int kThreads = kDown * kAcross;

struct Product {
    const float *a, *b;  // (m, k) and (k, n)
    float* c;            // (m, n)
    Index m, n, k;
};

/// a is turned round, so that a thread's four rows lie side by side, as its four columns of b do.
/// Its lines are padded, so that the threads that turn it round hit different banks.
struct alignas(16) Tiles {
    float a[kDepth][kRows + 4];
    float b[kDepth][kColumns];
};

__device__ inline float4& four(float& first) { return reinterpret_cast<float4&>(first); }

/// This thread's share of a tile of kHeight × kWidth values. kSideBySide threads go along a row.
template <int kHeight, int kWidth, int kSideBySide>
struct Share {
    static constexpr int kCount = kHeight * kWidth / 4 / kThreads;
    float4 fours[kCount];

    __device__ static int row(int i) {
        return int(threadIdx.x) / kSideBySide + i * (kThreads / kSideBySide) % kHeight;
    }
    __device__ static int column(int i) {
        return 4 * (int(threadIdx.x) % kSideBySide +
                    i * (kThreads / kSideBySide) / kHeight * kSideBySide);
    }

    /// Only a tile that crosses an edge, or is not aligned, goes value by value.
    __device__ void fetch(const float* matrix, Index rows, Index columns, Corner corner) {
        const auto [top, left] = corner;
        if (top + kHeight <= rows && left + kWidth <= columns && rowsAreAligned(matrix, columns)) {
            const float* first = matrix + top * columns + left;
            for (int i = 0; i < kCount; ++i)
                fours[i] = *reinterpret_cast<const float4*>(first + row(i) * columns + column(i));
            return;
        }
        for (int i = 0; i < kCount; ++i) {
            const auto value = [&](int j) {
                return valueOrZero(matrix, rows, columns, top + row(i), left + column(i) + j);
            };
            fours[i] = {value(0), value(1), value(2), value(3)};
        }
    }
};

/// Both tiles, in the registers of a block's threads.
struct Fetched {
    Share<kRows, kDepth, 2> a;  // two threads fill a sector, and a warp has 16 rows
    Share<kDepth, kColumns, kColumns / 4> b;

    __device__ Fetched(const Product& p, Corner corner, Index start) {
        a.fetch(p.a, p.m, p.k, {corner.top, start});
        b.fetch(p.b, p.k, p.n, {start, corner.left});
    }

    __device__ void putIn(Tiles& tiles) const {
        for (int i = 0; i < a.kCount; ++i) {
            const float values[]{a.fours[i].x, a.fours[i].y, a.fours[i].z, a.fours[i].w};
            for (int j = 0; j < 4; ++j) tiles.a[a.column(i) + j][a.row(i)] = values[j];
        }
        for (int i = 0; i < b.kCount; ++i) four(tiles.b[b.row(i)][b.column(i)]) = b.fours[i];
    }
};

/// A thread's rows and columns come in fours, and neighbouring threads have neighbouring fours.
struct Sums {
    alignas(16) float values[kOwnRows][kOwnColumns] = {};

    __device__ static int row(int i) {
        return int(threadIdx.x) / kAcross * 4 + i / 4 * 4 * kDown + i % 4;
    }
    __device__ static int column(int j) { return int(threadIdx.x) % kAcross * 4 + j * kAcross; }

    __device__ void add(Tiles& tiles) {
#pragma unroll
        for (int step = 0; step < kDepth; ++step) {
            alignas(16) float a[kOwnRows], b[kOwnColumns];
            for (int i = 0; i < kOwnRows; i += 4) four(a[i]) = four(tiles.a[step][row(i)]);
            for (int j = 0; j < kOwnColumns; j += 4) four(b[j]) = four(tiles.b[step][column(j)]);
            // To and fro, so that each multiply-add shares a factor with the one before it. The
            // processor keeps that one at hand, and reads two registers in place of three.
            for (int i = 0; i < kOwnRows; ++i)
                for (int turn = 0; turn < kOwnColumns; ++turn) {
                    const int j = i % 2 == 0 ? turn : kOwnColumns - 1 - turn;
                    values[i][j] += a[i] * b[j];
                }
        }
    }

    __device__ void store(const Product& p, Corner corner) {
#pragma unroll
        for (int i = 0; i < kOwnRows; ++i)
#pragma unroll
            for (int j = 0; j < kOwnColumns; j += 4)
                storeFour(p.c, p.m, p.n, corner.top + row(i), corner.left + column(j),
                          four(values[i][j]));
    }
};

}  // namespace tensorf::inline linked::detail::lessons::wide
