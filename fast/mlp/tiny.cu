// narrow.cu for the smallest networks: F16, up to 32 wide, with ReLUs between the layers. Read
// narrow.cu first.
//
// At this size, that kernel's branches and addresses would take longer than the products. So this
// one takes only whole pieces, and a warp has two strips at once. For so small a product mma is
// faster than Hopper's wgmma.
#include "fast/mlp/kernels.h"
#include "fast/mlp/rows.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kWidth = 32, kAllTiles = kWidth / 8;  // of mma's 8 columns
constexpr int kOwnRows = 2 * kRows, kMostWarps = 16;

/// A layer in shared memory. Only the first four pieces of each line are used.
struct SharedLayer {
    Line weights[kWidth];
    float4 bias[kAllTiles][4];

    /// By one warp.
    __device__ void fetch(const Step& step, const float* constants) {
        const int lane = laneOfThread();
        auto* from = reinterpret_cast<Line*>(const_cast<F16*>(step.weights));
#pragma unroll
        for (int line = 0; line < kWidth; line += 8)
            copyAsync<16>(pieceAt(weights, line + lane / 4, lane % 4),
                          pieceAt(from, line + lane / 4, lane % 4));
        if (lane < 4 * kAllTiles)
            copyAsync<16>(&bias[lane / 4][lane % 4], constants + step.bias + 4 * lane);
    }
};

/// A lane's values, in pairs. Its four rows lie 8 apart.
struct Strips {
    unsigned pairs[kOwnRows / 8][kAllTiles];

    /// Calls move(place, own pairs) for the rows in which the lane's kPairs exist.
    template <int kPairs, class Move>
    __device__ void eachRow(const Outside<__half>& side, Index firstRow, const Move& move) {
        const Index row = firstRow + rowOfLane();
        const int column = laneOfThread() % 4 * 2 * kPairs;
        const int rows = column < side.columns ? int(min(side.rows - row, Index{kOwnRows})) : 0;
        __half* place = side.data + row * side.rowStride + column;
#pragma unroll
        for (int i = 0; i < kOwnRows / 8; ++i, place += 8 * side.rowStride)
            if (8 * i < rows) move(place, pairs[i]);
    }

    __device__ void load(const Outside<__half>& x, Index firstRow) {
        *this = {};
        eachRow<kAllTiles>(x, firstRow, [](const __half* place, unsigned* own) {
            const uint4 piece = *reinterpret_cast<const uint4*>(place);
            own[0] = piece.x, own[1] = piece.y, own[2] = piece.z, own[3] = piece.w;
        });
    }

    template <int kPairs>
    __device__ void store(const Outside<__half>& y, Index firstRow) {
        eachRow<kPairs>(y, firstRow, [](__half* place, const unsigned* own) {
            if constexpr (kPairs == kAllTiles)
                __stwb(reinterpret_cast<uint4*>(place), uint4{own[0], own[1], own[2], own[3]});
            else
                __stwb(reinterpret_cast<uint2*>(place), uint2{own[0], own[1]});
        });
    }
};

/// A layer's weights as mma wants them. Each tile gives a lane one pair of its outputs.
///
/// They are packed so that lane q of four gets the outputs from 8q on. With 16 outputs or fewer,
/// two tiles are enough if it takes those from 4q on, which are half of what lane q / 2 would get.
template <int kTiles>
class LayerWeights {
public:
    __device__ explicit LayerWeights(SharedLayer& layer) {
        const int lane = laneOfThread();
        const auto firstTile = [](int q) { return kTiles == kAllTiles ? 0 : q % 2 * 2; };
        const auto owner = [](int q) { return kTiles == kAllTiles ? q : q / 2; };
        const int q = lane % 8 / 2;  // whose line this lane points to
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int line = 8 * (firstTile(q) + tile) + 2 * owner(q) + lane % 2;
            loadMatrices(b_[tile], pieceAt(layer.weights, line, lane / 8));
        }
        bias_ = &layer.bias[firstTile(lane % 4)][owner(lane % 4)];
    }

    __device__ void apply(Strips& values, bool relu) const {
        float sums[2][kTiles][4];
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            const float4 four = bias_[i / 2 * 4];
            float* own = sums[i % 2][i / 2];
            own[0] = four.x, own[1] = four.y, own[2] = four.z, own[3] = four.w;
        }
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const int strip = i / kTiles / 2, k = i / kTiles % 2 * 2, tile = i % kTiles;
            const unsigned *upper = values.pairs[2 * strip], *lower = values.pairs[2 * strip + 1];
            mmaF16(sums[strip][tile], {upper[k], lower[k], upper[k + 1], lower[k + 1]},
                   {b_[tile][k], b_[tile][k + 1]});
        }
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const int row = i / kTiles, tile = i % kTiles;
            const float* two = sums[row / 2][tile] + row % 2 * 2;
            values.pairs[row][tile] = relu ? reluToHalves(two[0], two[1])
                                           : sameBits<unsigned>(__floats2half2_rn(two[0], two[1]));
        }
    }

private:
    unsigned b_[kTiles][4];
    const float4* bias_;
};

template <int kLastTiles>
__global__ void __launch_bounds__(kMostWarps* kWarpSize, 1)
    tinyKernel(const __grid_constant__ Outside<__half> x, const __grid_constant__ Outside<__half> y,
               const __grid_constant__ Segment segment) {
    extern __shared__ __align__(128) SharedLayer layers[];
    const int warp = warpOfThread(), warps = int(blockDim.x) / kWarpSize,
              hidden = segment.depth - 1;
#pragma unroll 1
    for (int i = warp; i < segment.depth; i += warps)
        layers[i].fetch(segment.steps[i], segment.constants);
    commitCopies();

    const Index step = Index{gridDim.x} * warps * kOwnRows;
    Index row = (Index{gridDim.x} * warp + blockIdx.x) * kOwnRows;
    Strips values, next{};
    awaitEarlierKernel();
    values.load(x, row);  // the weights are still on their way
    const bool endsInRelu = segment.steps[hidden].activation.kind == Activation::Relu;
    awaitCopies<0>();
    __syncthreads();
    const LayerWeights<kLastTiles> last(layers[hidden]);
#pragma unroll 1
    for (; row < x.rows; row += step, values = next) {
        if (row + step < x.rows) next.load(x, row + step);
#pragma unroll 1
        for (int i = 0; i < hidden; ++i) LayerWeights<kAllTiles>(layers[i]).apply(values, true);
        // Two copies of the code, so that neither asks for each pair.
        endsInRelu ? last.apply(values, true) : last.apply(values, false);
        values.store<kLastTiles>(y, row);
    }
}

}  // namespace

bool runIfTiny(const Segment& segment, const Pass& pass) {
    const auto* rows = std::get_if<InAndOut<F16>>(&pass.rows);
    if (rows == nullptr) return false;
    const Outside<__half> x(rows->x), y(rows->y);
    const auto fits = [&](const Step& step) {
        const bool isLast = &step == &segment.all().back();
        return std::max(step.inputs, step.outputs) <= kWidth && !step.careful &&
               (step.activation.kind == Activation::Relu ||
                (isLast && step.activation.kind == Activation::None));
    };
    if (std::min(x.ragged, y.ragged) < INT_MAX || !std::ranges::all_of(segment.all(), fits))
        return false;
    // A multiprocessor has one block, and so fetches the weights once.
    const Index shares = ceilDiv(x.rows, kOwnRows),
                blocks = std::min<Index>(ceilDiv(shares, 2), processorCount()),
                warps = std::clamp<Index>(ceilDiv(shares, blocks), 4, kMostWarps);
    const Grid grid{.blocks = unsigned(blocks),
                    .threads = unsigned(warps) * kWarpSize,
                    .stream = pass.stream,
                    .sharedBytes = segment.depth * sizeof(SharedLayer),
                    .startsEarly = compiledFor() >= 90};
    launchWithAllShared(y.columns > kWidth / 2 ? tinyKernel<kAllTiles> : tinyKernel<kAllTiles / 2>,
                        grid, x, y, segment);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
