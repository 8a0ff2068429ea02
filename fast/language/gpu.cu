// Which kernel takes which of a transformer's steps, and the two that give a block to each row.
#include "fast/language/gpu.cuh"

#include "fast/gpu.h"
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

using namespace language;

namespace {

/// A thread keeps its share of the row in registers.
constexpr int kInThread = 4, kMostThreads = 1024;

__global__ void __launch_bounds__(kMostThreads)
    normaliseKernel(const __grid_constant__ Normalise step) {
    __shared__ float means[kWarpSize], squares[kWarpSize];
    const int width = int(step.y.shape[1]);
    const auto column = [&](int i) { return int(i * blockDim.x + threadIdx.x); };
    const auto plus = [](float a, float b) { return a + b; };
    for (int i = 0; i < kInThread && column(i) < width; ++i) {
        prefetchToCache(&step.gain(column(i)));
        if (step.centres()) prefetchToCache(&step.bias(column(i)));
    }
    awaitEarlierKernel();

    float x[kInThread], gain[kInThread], bias[kInThread], sum = 0, mean = 0;
#pragma unroll
    for (int i = 0; i < kInThread; ++i) {
        const int inside = min(column(i), width - 1);
        x[i] = step.x(blockIdx.x, inside), gain[i] = step.gain(inside);
        bias[i] = step.centres() ? step.bias(inside) : 0;
    }
#pragma unroll
    for (int i = 0; i < kInThread; ++i) sum += column(i) < width ? x[i] : 0;
    if (step.centres()) mean = acrossBlock(sum, 0, means, plus) / float(width);
    sum = 0;
#pragma unroll
    for (int i = 0; i < kInThread; ++i)
        sum += column(i) < width ? (x[i] - mean) * (x[i] - mean) : 0;
    const float factor =
        inverseDeviation(acrossBlock(sum, 0, squares, plus) / float(width), step.epsilon);
#pragma unroll
    for (int i = 0; i < kInThread; ++i)
        if (column(i) < width)
            step.y(blockIdx.x, column(i)) = (x[i] - mean) * factor * gain[i] + bias[i];
}

/// A NaN counts as an infinity here. Among equals the first wins.
__global__ void __launch_bounds__(kMostThreads) chooseKernel(const __grid_constant__ Choose step) {
    constexpr int kAtOnce = 25;  // loads on their way: a vocabulary of 50,000 takes two rounds
    __shared__ float tops[kWarpSize], places[kWarpSize];
    const int width = int(step.logits.shape[1]);
    const float* logits = &step.logits(blockIdx.x, 0);
    awaitEarlierKernel();
    float largest = -INFINITY;
    int best = 0;
    for (int first = int(threadIdx.x); first < width; first += kAtOnce * kMostThreads) {
        float values[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
            values[i] =
                first + i * kMostThreads < width ? logits[first + i * kMostThreads] : -INFINITY;
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
            if (!(values[i] <= largest))
                largest = fminf(values[i], INFINITY), best = first + i * kMostThreads;
    }
    const float top =
        acrossBlock(largest, -INFINITY, tops, [](float a, float b) { return fmaxf(a, b); });
    const float place = acrossBlock(largest == top ? float(best) : INFINITY, INFINITY, places,
                                    [](float a, float b) { return fminf(a, b); });
    if (threadIdx.x == 0) step.ids(blockIdx.x) = isFinite(top) ? Index(place) : -1;
}

bool launchTuned(const Normalise& step, Stream stream) {
    const Index threads = roundUp(ceilDiv(step.y.shape[1], kInThread), kWarpSize);
    if (threads > kMostThreads || step.items() > INT_MAX) return false;
    CHECKED(launch(normaliseKernel, earlyGrid(unsigned(step.items()), unsigned(threads), stream),
                   step));
    return true;
}

bool launchTuned(const Choose& step, Stream stream) {
    constexpr Index kExactInFloat = 1 << 24;
    if (step.logits.stride[1] != 1 || step.logits.shape[1] > kExactInFloat) return false;
    CHECKED(launch(chooseKernel, earlyGrid(unsigned(step.items()), kMostThreads, stream), step));
    return true;
}

bool launchTuned(const Linear& step, Stream stream) { return tunedLinear(step, stream); }
bool launchTuned(const Attend& step, Stream stream) { return tunedAttention(step, stream); }

/// For the others, a thread for each item is the right kernel.
template <class Step>
bool launchTuned(const Step& step, Stream stream) {
    return launchPlain(step, stream, canStartEarly()), true;
}

}  // namespace

bool canStartEarly() {
    struct Answer {
        std::optional<bool> can;
    };
    std::optional<bool>& can = perThreadAndDevice<Answer>().can;
    if (!can) {
        cudaFuncAttributes compiled{};
        CHECKED(cudaFuncGetAttributes(&compiled, chooseKernel));
        can = compiled.ptxVersion >= 90 && CUDART_VERSION >= 12030;  // graphs learnt it in 12.3
    }
    return *can;
}

void addLanguageKernels() {
    gpuSteps.plain = launchAnyPlain;
    gpuSteps.tuned = [](const AnyStep& any, Stream stream) {
        return any.visit([&](const auto& step) { return launchTuned(step, stream); });
    };
}

}  // namespace tensorf::inline linked::detail::gpu
