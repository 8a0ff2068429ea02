// Products of floats with narrow weights on the GPU: our own kernel for a new token, and cuBLAS's
// for a prompt.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "fast/cublas.cuh"
#include "fast/language/gpu.cuh"

namespace tensorf::inline linked::detail::gpu {

using namespace language;

namespace {

/// The type that the GPU converts in one instruction.
template <class T>
using Native = std::conditional_t<std::is_same_v<T, F16>, __half, T>;

// ---- One row. A block takes a few outputs, and a thread 16 bytes of each one's weights ----
//
// The weights are on their way before the kernel before this one has written x.

constexpr int kBlockOutputs = 4, kMostThreads = 768;

template <class T>
struct Pieces {
    static constexpr int kValues = 16 / sizeof(T);
    static constexpr bool kScaled = std::is_same_v<T, std::int8_t>;
    uint4 bits[kBlockOutputs];
    Bf16 scales[kBlockOutputs];

    __device__ Pieces(const WeightView& w, int piece) {
#pragma unroll
        for (int o = 0; o < kBlockOutputs; ++o) {
            const Index output = min(int(blockIdx.x) * kBlockOutputs + o, int(w.outputs) - 1);
            bits[o] = __ldcs(reinterpret_cast<const uint4*>(w.row<T>(output)) + piece);
            if (kScaled) scales[o] = w.scalesOf(output)[piece * kValues / int(kGroup)];
        }
    }

    __device__ void addProducts(const float* x, float (&sums)[kBlockOutputs]) const {
        float4 inputs[kValues / 4];
#pragma unroll
        for (int i = 0; i < kValues / 4; ++i) inputs[i] = quadAt(x + 4 * i);
#pragma unroll
        for (int o = 0; o < kBlockOutputs; ++o) {
            Native<T> w[kValues];
            memcpy(static_cast<void*>(w), &bits[o], sizeof w);
            float sum = 0;
#pragma unroll
            for (int i = 0; i < kValues / 4; ++i)
                sum += inputs[i].x * float(w[4 * i]) + inputs[i].y * float(w[4 * i + 1]) +
                       inputs[i].z * float(w[4 * i + 2]) + inputs[i].w * float(w[4 * i + 3]);
            sums[o] += kScaled ? sum * scales[o] : sum;
        }
    }
};

template <class T>
__global__ void __launch_bounds__(kMostThreads) oneRowKernel(const __grid_constant__ Linear step) {
    __shared__ float ofWarps[kMostThreads / kWarpSize][kBlockOutputs];
    constexpr int kValues = Pieces<T>::kValues;
    const int pieces = int(step.w.inputs) / kValues, own = int(threadIdx.x);
    const Index output = Index{blockIdx.x} * kBlockOutputs + own;
    const bool finishes = own < kBlockOutputs && output < step.w.outputs;
    const Pieces<T> first(step.w, min(own, pieces - 1));
    if (finishes && step.bias.shape[0] > 0) prefetchToCache(&step.bias(output));
    awaitEarlierKernel();

    float total = finishes ? step.start(0, output) : 0, sums[kBlockOutputs] = {};
    if (own < pieces) first.addProducts(step.x.data + own * kValues, sums);
    for (int piece = own + int(blockDim.x); piece < pieces; piece += int(blockDim.x))
        Pieces<T>(step.w, piece).addProducts(step.x.data + piece * kValues, sums);
#pragma unroll
    for (float& sum : sums) sum = sumOfWarp(sum);
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o)
        if (laneOfThread() == 0) ofWarps[own / kWarpSize][o] = sums[o];
    __syncthreads();
    if (!finishes) return;
    if (Pieces<T>::kScaled) total += step.w.exactPart(output, step.x.data);
    for (int warp = 0; warp < int(blockDim.x) / kWarpSize; ++warp) total += ofWarps[warp][own];
    step.y(0, output) = activate(step.activation, total);
}

template <class T>
bool oneRow(const Linear& step, Stream stream) {
    if (step.x.shape[0] != 1 || step.x.stride[1] != 1 || !isInQuads(step.x.data, {}) ||
        step.w.inputs % Pieces<T>::kValues != 0)
        return false;
    const Index threads =
        std::min<Index>(roundUp(step.w.inputs / Pieces<T>::kValues, kWarpSize), kMostThreads);
    const Index blocks = ceilDiv(step.w.outputs, kBlockOutputs);
    CHECKED(launch(oneRowKernel<T>, earlyGrid(unsigned(blocks), unsigned(threads), stream), step));
    return true;
}

// ---- Many rows of 16-bit weights ----
//
// Tensor cores want both factors in the weights' type. So each row of x is scaled to fit, and
// split into its rounded values and what the rounding left out: two rows, whose sums are added.

constexpr int kSplitThreads = 256;

///   parts (2 · rows, pitch)   scales (rows)
template <class T>
__global__ void splitKernel(Matrix x, View<T, 2> parts, float* scales) {
    __shared__ float sizes[kWarpSize];
    const Index row = blockIdx.x;
    awaitEarlierKernel();
    float largest = 0x1p-100f;
    for (Index i = threadIdx.x; i < x.shape[1]; i += kSplitThreads)
        largest = fmaxf(largest, fabsf(x(row, i)));
    largest = acrossBlock(largest, 0, sizes, [](float a, float b) { return fmaxf(a, b); });
    const float scale = __uint_as_float(__float_as_uint(largest) & 0x7f800000) * 0x1p-14f;
    if (threadIdx.x == 0) scales[row] = scale;
    for (Index i = threadIdx.x; i < x.shape[1]; i += kSplitThreads) {
        const float value = x(row, i) * (1 / scale);
        const T high(value);
        parts(2 * row, i) = high, parts(2 * row + 1, i) = T(value - float(high));
    }
}

struct JoinParts {
    Linear step;
    Matrix sums;  // (2 · rows, outputs)
    const float* scales;

    constexpr Index items() const { return step.items(); }
    constexpr void at(Index item) const {
        const Index row = item / step.w.outputs, output = item % step.w.outputs;
        const float sum = (sums(2 * row, output) + sums(2 * row + 1, output)) * scales[row];
        step.y(row, output) = activate(step.activation, sum + step.start(row, output));
    }
};

template <class T>
void onTensorCores(const Linear& step, Stream stream) {
    using Part = std::conditional_t<std::is_same_v<T, F16>, __half, __nv_bfloat16>;
    const WeightView& w = step.w;
    const Index rows = 2 * step.x.shape[0], width = roundUp(w.outputs, kGroup);
    const Index partFloats = rows * w.pitch / 2;
    const Scratch memory((partFloats + rows * width + rows) * sizeof(float), stream);
    const View<Part, 2> parts{static_cast<Part*>(memory.data()), {rows, w.inputs}, {w.pitch, 1}};
    const Matrix sums{
        static_cast<float*>(memory.data()) + partFloats, {rows, w.outputs}, {width, 1}};
    float* const scales = sums.data + rows * width;

    CHECKED(launch(splitKernel<Part>, earlyGrid(unsigned(rows / 2), kSplitThreads, stream), step.x,
                   parts, scales));
    const float one = 1, zero = 0;
    CHECKED(cublasGemmEx(cublasOn(stream, {}), CUBLAS_OP_T, CUBLAS_OP_N, int(w.outputs), int(rows),
                         int(w.inputs), &one, w.values, dataType<T>(), int(w.pitch), parts.data,
                         dataType<T>(), int(w.pitch), &zero, sums.data, CUDA_R_32F, int(width),
                         CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    launchPlain(JoinParts{step, sums, scales}, stream, canStartEarly());
}

// ---- Many rows of floats, and of int8, which is widened first ----

struct Widen {
    WeightView w;
    float* floats;  // (outputs, pitch)

    constexpr Index items() const { return w.outputs * w.pitch; }
    constexpr void at(Index item) const { floats[item] = w(item / w.pitch, item % w.pitch); }
};

void inFloats(const Linear& step, Stream stream) {
    const WeightView& w = step.w;
    Matrix weights{w.row<float>(0), {w.outputs, w.inputs}, {w.pitch, 1}};
    std::optional<Scratch> wide;
    if (w.type != WeightType::Float32) {
        weights.data =
            static_cast<float*>(wide.emplace(w.outputs * w.pitch * sizeof(float), stream).data());
        launchPlain(Widen{w, weights.data}, stream);
    }
    tryTable(true, &Entries::matmul, step.x, transposed(weights), step.y,
             MatmulOptions{.beta = step.adds ? 1.0 : 0.0, .stream = stream});
    if (step.bias.shape[0] > 0 || step.activation != Activation::None)
        tryTable(true, &Entries::biasAndActivate, step.y, step.bias, step.y, step.activation,
                 stream);
}

}  // namespace

bool tunedLinear(const Linear& step, Stream stream) {
    if (step.x.shape[0] > INT_MAX / 2) return false;
    withStoredType(step.w.type, [&]<class T>() {
        if (oneRow<T>(step, stream)) return;
        if constexpr (sizeof(T) == 2)
            onTensorCores<T>(step, stream);
        else
            inFloats(step, stream);
    });
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
