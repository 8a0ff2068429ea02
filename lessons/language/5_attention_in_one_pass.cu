// Step 5: attention in one pass.
// So far all the scores were stored, because their largest is needed first, to keep exp from
// overflowing. Then a thread went through all the values alone. But the largest so far will do, if
// all that has been summed is scaled down whenever it grows. The same rule joins sums that were
// made apart, so a block's warps can share out the tokens. A lane has every 32nd value of the head.
// Read 6_few_launches.cu next.
#include "fast/cuda.cuh"
#include "lessons/language/text.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;
using gpu::kWarpSize;

namespace {

constexpr int kWarps = 8, kInLane = 4;  // so a head has up to 128 values

// lab: one-pass
/// Σ exp(score - largest) · value, and Σ exp(score - largest).
struct Softmax {
    float largest, total, sums[kInLane];

    __device__ void join(const Softmax& other) {
        const float both = fmaxf(largest, other.largest);
        const float own = expf(largest - both), others = expf(other.largest - both);
        largest = both, total = own * total + others * other.total;
        for (int j = 0; j < kInLane; ++j) sums[j] = own * sums[j] + others * other.sums[j];
    }
};

__global__ void onePassKernel(Attend step) {
    __shared__ Softmax ofWarps[kWarps][kWarpSize];
    const Index row = blockIdx.x, head = blockIdx.y, keyHead = head / step.sharing();
    const Index size = step.size(), past = step.positions(0);
    const int warp = int(threadIdx.x / kWarpSize), lane = gpu::laneOfThread();
    const auto own = [&](const float* all, int j) {
        return j * kWarpSize + lane < size ? all[j * kWarpSize + lane] : 0;
    };
    float query[kInLane];
    for (int j = 0; j < kInLane; ++j) query[j] = own(&step.q(row, head * size), j) * step.scale();

    Softmax running{-INFINITY, 0, {}};  // warp 0 always has a token, so no join takes ∞ from ∞
    for (Index time = warp; time <= past + row; time += kWarps) {
        Softmax token{0, 1, {}};
        for (int j = 0; j < kInLane; ++j) {
            token.largest += query[j] * own(step.keyAt(time, keyHead, past), j);
            token.sums[j] = own(step.valueAt(time, keyHead, past), j);
        }
        token.largest = gpu::WholeWarp::total(token.largest);
        running.join(token);
    }
    ofWarps[warp][lane] = running;
    __syncthreads();
    if (warp > 0) return;
    for (int other = 1; other < kWarps; ++other) running.join(ofWarps[other][lane]);
    for (int j = 0, i = lane; j < kInLane && i < size; ++j, i += kWarpSize) {
        step.y(row, head * size + i) = running.sums[j] / running.total;
        if (head % step.sharing() == 0) step.remember(row, keyHead, past, i);
    }
}
// lab: end

ReadText prepare(const LanguageModel& model, Index capacity) {
    return withCache(Text(model, capacity, {.linear = narrowLinear, .attend = attendInOnePass}));
}

const Registered kEntry("generate-gpu-one-pass", Side::Gpu, prepare, {.precision = Precision::F16});

}  // namespace

void lessons::attendInOnePass(const Attend& step, Stream stream) {
    requireTaken(step.size() <= Index{kInLane} * kWarpSize);
    const dim3 blocks(unsigned(step.q.shape[0]), unsigned(step.heads()));
    onePassKernel<<<blocks, kWarps * kWarpSize, 0, stream>>>(step);
    CHECKED(cudaGetLastError());
}
