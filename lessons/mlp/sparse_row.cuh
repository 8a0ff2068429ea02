// One row through one layer, without the inputs that are zero. Steps 3 and 4 share it.
#pragma once

#include "fast/cuda.cuh"
#include "lessons/mlp/network.h"

namespace tensorf::inline linked::detail::lessons {

constexpr int kRowThreads = 256;  // a block takes a row, and has a thread for each of 256 outputs
constexpr int kListed = 256;      // inputs that are looked at in one go, so any width fits

struct alignas(8) Input {
    float value;
    int place;
};

/// By a whole warp: lists those of x[0] to x[count - 1] that are not zero, and returns how many.
/// A ballot has a bit for each lane that says yes. The bits below a lane's own give it its slot.
__device__ inline int listNonZeros(const float* x, Index count, Input* list) {
    const int lane = gpu::laneOfThread();
    float values[kListed / gpu::kWarpSize];  // all asked for before the first is needed
    for (int i = 0, place = lane; i < kListed / gpu::kWarpSize; ++i, place += gpu::kWarpSize)
        values[i] = place < count ? x[place] : 0;

    int listed = 0, place = lane;
    for (const float value : values) {
        const unsigned votes = __ballot_sync(gpu::kAllLanes, value != 0);  // a NaN is not zero
        if (value != 0) list[listed + __popc(votes & ((1U << lane) - 1))] = {value, place};
        listed += __popc(votes), place += gpu::kWarpSize;
    }
    return listed;
}

/// By a whole block: y (outputs) = activation(x (inputs) · weight + bias).
/// Each warp keeps a list of its own, so that none waits for another.
__device__ inline void sparseRow(const Dense& layer, const float* x, float* y) {
    __shared__ Input lists[kRowThreads / gpu::kWarpSize][kListed];
    Input* list = lists[threadIdx.x / gpu::kWarpSize];
    const int lane = gpu::laneOfThread();

    for (Index first = threadIdx.x - lane; first < layer.outputs; first += kRowThreads) {
        // A lane beyond the last output must still vote, so it repeats that one.
        const Index output = std::min(first + lane, layer.outputs - 1);
        float sum = 0;
        for (Index start = 0; start < layer.inputs; start += kListed) {
            const int listed = listNonZeros(x + start, layer.inputs - start, list);
            const float* weight = layer.weight + start * layer.outputs + output;
            __syncwarp();  // the list is whole
#pragma unroll 8           // eight loads are on their way at once
            for (int i = 0; i < listed; ++i) {
                const Input input = list[i];
                sum += input.value * weight[input.place * layer.outputs];
            }
            __syncwarp();  // and read, before it is replaced
        }
        if (output == first + lane)
            y[output] = activate(layer.activation, sum + layer.bias[output]);
    }
}

}  // namespace tensorf::inline linked::detail::lessons
