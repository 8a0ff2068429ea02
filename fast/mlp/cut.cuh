// How a launch of strips.cu is cut up among blocks and warps. cut.cu chooses.
#pragma once

#include "fast/mlp/kernels.h"
#include "fast/mlp/rows.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

constexpr int kSchedulers = 4;  // of a multiprocessor, each with its own tensor cores

/// Of a slice's ring. Each has a chunk of weights for every way. Only cp.async needs a third.
constexpr int stagesFor(int gpu) { return gpu < 80 ? 2 : 3; }

/// What the compiler must know: there is a copy of the kernel for each.
struct Form {
    Arithmetic arithmetic;
    int width;    // of a warp's rows
    bool sliced;  // it starts with a Slice (slice.cuh). If not, all its layers are narrow

    constexpr int rowBytes() const { return width * (arithmetic == Arithmetic::Half ? 2 : 4); }

    /// For a warp, in code for that GPU. At 64 columns, Hopper's wgmma is faster than two strips.
    constexpr int strips(int gpu) const {
        return !sliced && arithmetic == Arithmetic::Half && width <= (gpu == 90 ? 32 : 64) ? 2 : 1;
    }

    /// Whether warps keep in step four at a time, as wgmma needs.
    constexpr bool inFours(int gpu) const { return gpu == 90 && !sliced && width > 32; }

    /// That a multiprocessor has registers for.
    constexpr int mostWarps(int gpu) const {
        const int bytes = strips(gpu) * rowBytes();
        if (sliced) return width == kWidest ? 8 : bytes <= 64 ? 16 : 12;
        return bytes <= 128 ? 16 : bytes <= 256 ? 12 : 8;
    }
};

/// Shared memory is │ a slice's constants │ its weights │ sums to add up │ narrow layers │
struct Cut {
    int ways;    // warps for a strip: a power of two
    int rounds;  // in each, a warp takes other rows
    bool streams = false;
    int sumsAt = 0, narrowAt = 0, end = 0;  // in lines
};

constexpr int kConstantLines = 2 * kWidest / 32;

/// A warp's, and then their units.
constexpr int linesOfSums(Arithmetic arithmetic, int width) {
    return width / 2 + (arithmetic == Arithmetic::Half ? 0 : 4);
}

/// Neighbouring strips go to different blocks, so that a last round is spread over all.
__device__ inline Index firstRowOf(int warp, int strips) {
    return Index{strips} * kRows * (warp * gridDim.y + blockIdx.y);
}
__device__ inline Index rowsInRound(int strips) {
    return Index{strips} * kRows * gridDim.y * (blockDim.x / kWarpSize);
}

struct StripsLaunch {
    Form form;
    Cut cut;
    Index slices, down;  // blocks
    Index warps;
};

/// Nothing if the weights of several layers do not fit.
std::optional<StripsLaunch> cutUp(const Segment& segment, const Pass& pass);

}  // namespace tensorf::inline linked::detail::gpu::mlp
