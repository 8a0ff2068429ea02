// The operands of steps 7 and 8: copies in F16, in the order in which tensor cores take them. That
// costs a pass over each matrix, and frees the product's loop from every edge and stride.
#pragma once

#include <cuda_fp16.h>

#include "fast/scratch.cuh"
#include "lessons/gpu_matmul/tiles.cuh"

namespace tensorf::inline linked::detail::lessons {

/// 16 lines by 16 steps along k, spread over a warp. A line is a row of a, or a column of b.
/// A lane has two lines, and of each two pairs of steps, 8 apart. A pair of F16 is a word.
struct Square {
    uint4 lanes[gpu::kWarpSize];
};

/// Step 8's b never reaches registers. There a "lane" is 8 steps of one line.
enum class Factor { Left, Right, RightInPlace };

/// `to` is (panels, depth, kInPanel), and a block of the product reads one panel from end to end.
/// A warp makes one square.
template <Factor kFactor, int kInPanel>
__global__ void packKernel(Matrix lines, Square* to, unsigned depth) {
    const int lane = int(threadIdx.x), square = int(threadIdx.y);
    const Index firstLine = (Index{blockIdx.x / depth} * kInPanel + square) * 16;
    const Index firstStep = Index{blockIdx.x % depth} * 16;
    const auto value = [&](Index line, Index step) {
        return line < lines.shape[0] && step < lines.shape[1] ? lines(line, step) : 0;
    };
    const auto pair = [&](int line, int step) {
        const Index i = firstLine + line, k = firstStep + step;
        const __half2 halves = __floats2half2_rn(value(i, k), value(i, k + 1));
        return reinterpret_cast<const unsigned&>(halves);
    };
    uint4& own = to[Index{blockIdx.x} * kInPanel + square].lanes[lane];
    // A product of 8 columns gives a lane two neighbours. With columns 0 1 4 5 8 9 12 13 for one
    // and the rest for another, a lane gets four.
    const auto column = [](int i) { return i / 2 * 4 + i % 2; };
    if constexpr (kFactor == Factor::Left) {
        const int row = lane / 4, k = lane % 4 * 2;
        own = {pair(row, k), pair(row + 8, k), pair(row, k + 8), pair(row + 8, k + 8)};
    } else if constexpr (kFactor == Factor::Right) {
        const int j = column(lane / 4), k = lane % 4 * 2;
        own = {pair(j, k), pair(j, k + 8), pair(j + 2, k), pair(j + 2, k + 8)};
    } else {
        const int j = column(lane % 8) + lane / 16 * 2, k = lane / 8 % 2 * 8;
        own = {pair(j, k), pair(j, k + 2), pair(j, k + 4), pair(j, k + 6)};
    }
}

/// Zeros fill up the last panel, and k to `depth` squares.
template <Factor kFactor, int kLinesInPanel>
class Packed {
public:
    static constexpr int kInPanel = kLinesInPanel / 16;

    Packed(Matrix lines, Index depth)
        : blocks_(ceilDiv(lines.shape[0], kLinesInPanel) * depth),
          memory_(blocks_ * kInPanel * sizeof(Square), nullptr) {
        const dim3 threads(gpu::kWarpSize, kInPanel);
        packKernel<kFactor, kInPanel><<<blocks_, threads>>>(lines, data(), unsigned(depth));
        CHECKED(cudaGetLastError());
    }
    Square* data() const { return static_cast<Square*>(memory_.data()); }

private:
    Index blocks_;
    gpu::Scratch memory_;  // freed in the stream's order: after the kernels that read it
};

/// Starts the copy of one round of a panel. Unlike step 6's loads, it needs no registers.
template <int kThreads, class Tile>
__device__ void fetch(Tile& to, const Square* panel, int round) {
    constexpr int kPieces = sizeof(Tile) / sizeof(uint4);
    const uint4* from = reinterpret_cast<const uint4*>(panel) + Index{round} * kPieces;
    for (int i = 0; i < kPieces; i += kThreads)
        gpu::copyAsync<16>(reinterpret_cast<uint4*>(&to) + i + threadIdx.x, from + i + threadIdx.x);
}

/// By a whole warp: adds a · b to a square of sums, of which each lane has eight.
__device__ inline void addProduct(float* sums, uint4 a, uint4 b) {
    auto* halves = reinterpret_cast<float(*)[4]>(sums);
    gpu::mmaF16(halves[0], {a.x, a.y, a.z, a.w}, {b.x, b.y});
    gpu::mmaF16(halves[1], {a.x, a.y, a.z, a.w}, {b.z, b.w});
}

/// Those eight are four neighbours in a row, and the four that lie 8 rows below.
__device__ inline void storeSquare(const float* sums, float* c, Index m, Index n, Corner corner) {
    const Index row = corner.top + gpu::laneOfThread() / 4;
    const Index column = corner.left + Index{gpu::laneOfThread() % 4} * 4;
    storeFour(c, m, n, row, column, {sums[0], sums[1], sums[4], sums[5]});
    storeFour(c, m, n, row + 8, column, {sums[2], sums[3], sums[6], sums[7]});
}

}  // namespace tensorf::inline linked::detail::lessons
