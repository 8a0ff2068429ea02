// A block's rows in shared memory, for floats.cuh. They lie in stacks: kHeight rows, column after
// column. A few rows are one stack. Many are up to 64 stacks of four, side by side.
//
//     one stack of 3      │ r0 r1 r2 │ r0 r1 r2 │ ...           column 0, column 1, ...
//     two stacks of 4     │ r0 … r3 │ r4 … r7 │ a gap │ ...     column 0 of both, ...
#pragma once

#include <cuda_fp16.h>

#include <numeric>

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

constexpr int kFloatThreads = 256;

/// x or y. Whether it holds floats or F16 is mostly left to run time, for fewer kernels to compile.
struct Outer {
    void* data;
    std::array<Index, 2> shape, stride;
    bool halves;

    template <class T>
    Outer(const View<T, 2>& rows)
        : data(rows.data), shape(rows.shape), stride(rows.stride), halves(sizeof(T) == 2) {}

    template <class T>
    __device__ T& at(Index row, unsigned column) const {
        return static_cast<T*>(data)[row * stride[0] + column * stride[1]];
    }
};

template <int kHeight, bool kMany>
struct Stacks {
    static_assert(!kMany || kHeight == 4);

    struct alignas(std::gcd(kHeight, 4) * sizeof(float)) Column {
        float rows[kHeight];
    };

    float4* data;
    int count, columns;  // count: a power of two

    /// Odd, so that a stack's columns lie in different banks.
    __device__ int pitch() const { return count | 1; }

    __device__ Column& at(int stack, int column) const {
        return reinterpret_cast<Column*>(data)[column * pitch() + stack];
    }

    /// Neighbouring items are neighbouring columns of a stack.
    __device__ int stackOf(unsigned item) const { return kMany ? int(item / columns) : 0; }

    /// Past the end of x, its last row stands in. A few rows are loaded by the last warps, while
    /// the first may still wait for weights.
    template <class T>
    __device__ void load(const Outer& x, Index firstRow) const {
        constexpr int kAtOnce = 4, kApart = kMany ? kFloatThreads : kWarpSize;
        const int last = int(min(x.shape[0] - firstRow, Index{count} * kHeight)) - 1,
                  items = count * columns;
        const unsigned own =
            kMany ? threadIdx.x : threadIdx.x ^ (kFloatThreads - kWarpSize);  // warp 7 as 0
#pragma unroll 1
        for (int first = int(own / kApart * kApart * kAtOnce + own % kApart); first < items;
             first += kAtOnce * kFloatThreads) {
            T values[kAtOnce][kHeight] = {};
            Column* to[kAtOnce] = {};
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                if (!kMany && first + i * kApart >= items) continue;
                const int item =
                    min(first + i * kApart, items - 1);  // so the divisions share their work
                const int stack = stackOf(item), column = item - stack * columns;
                const T* from = &x.at<T>(firstRow, column);
                to[i] = &at(stack, column);
#pragma unroll
                for (int row = 0; row < kHeight; ++row)
                    values[i][row] =
                        from[unsigned(kHeight == 1 ? 0 : min(stack * kHeight + row, last)) *
                             x.stride[0]];
            }
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                Column column;
#pragma unroll
                for (int row = 0; row < kHeight; ++row) column.rows[row] = values[i][row];
                if (first + i * kApart < items) *to[i] = column;
            }
        }
    }

    /// A weight of zero still makes a NaN of an infinity. So where zeros are left out, an input
    /// that is not finite leaves a NaN among the marks, which is added to all of its row's outputs.
    __device__ void mark(float* marks) const {
        const int stack = int(threadIdx.x) & (count - 1);
        Column zeros{};
#pragma unroll 2
        for (int i = int(threadIdx.x) / count; i < columns; i += kFloatThreads / count) {
            const Column column = at(stack, i);
#pragma unroll
            for (int row = 0; row < kHeight; ++row) zeros.rows[row] += 0 * column.rows[row];
        }
#pragma unroll
        for (int row = 0; row < kHeight; ++row)
            if (isnan(zeros.rows[row])) atomicExch(marks + stack * kHeight + row, NAN);
    }

    template <class T>
    __device__ void store(const Outer& y, Index firstRow, const float* marks) const {
        const int rows = int(min(y.shape[0] - firstRow, Index{count} * kHeight));
#pragma unroll 1
        for (int item = int(threadIdx.x); item < count * columns; item += kFloatThreads) {
            const int stack = stackOf(item), column = item - stack * columns;
            const Column values = at(stack, column),
                         added = reinterpret_cast<const Column*>(marks)[stack];
            T* to = &y.at<T>(firstRow + stack * kHeight, column);
#pragma unroll
            for (int row = 0; row < kHeight; ++row, to += y.stride[0])
                if (const T value = values.rows[row] + added.rows[row];
                    stack * kHeight + row < rows)
                    *to = value;
        }
    }
};

}  // namespace tensorf::inline linked::detail::gpu::mlp
