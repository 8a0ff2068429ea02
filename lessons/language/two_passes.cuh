// The attention of steps 1 to 4, as its definition reads: first all the scores, and then the mean
// of the values. A block has one head of one row.
#pragma once

#include "fast/cuda.cuh"
#include "lessons/language/text.h"

namespace tensorf::inline linked::detail::lessons {

static __global__ void twoPassKernel(Attend step) {
    extern __shared__ float scores[];
    const Index row = blockIdx.x, head = blockIdx.y, keyHead = head / step.sharing();
    const Index size = step.size(), past = step.positions(0), seen = past + row + 1;
    for (Index time = threadIdx.x; time < seen; time += blockDim.x) {
        const float *query = &step.q(row, head * size), *key = step.keyAt(time, keyHead, past);
        float sum = 0;
        for (Index i = 0; i < size; ++i) sum += query[i] * key[i];
        scores[time] = sum * step.scale();
    }
    __syncthreads();
    for (Index i = threadIdx.x; i < size; i += blockDim.x) {
        float largest = -INFINITY, total = 0, sum = 0;
        for (Index time = 0; time < seen; ++time) largest = fmaxf(largest, scores[time]);
        for (Index time = 0; time < seen; ++time) {
            const float weight = expf(scores[time] - largest);
            total += weight, sum += weight * step.valueAt(time, keyHead, past)[i];
        }
        step.y(row, head * size + i) = sum / total;
        if (head == keyHead * step.sharing()) step.remember(row, keyHead, past, i);
    }
}

static void attendInTwoPasses(const Attend& step, Stream stream) {
    constexpr int kThreads = 128;
    const dim3 blocks(step.q.shape[0], step.heads());
    const std::size_t sharedBytes = step.keys.shape[1] * sizeof(float);
    CHECKED(gpu::launch(twoPassKernel, {blocks, kThreads, stream, sharedBytes}, step));
}

}  // namespace tensorf::inline linked::detail::lessons
