// Step 4: narrow weights.
// Step 3 reads at the memory's speed, so the only way on is to read less. The same 16 bytes hold 8
// weights of F16, or 16 of int8 with a scale (fast/language/weights.h). They become floats in
// registers, so the inputs and the sums lose nothing.
// Read 5_attention_in_one_pass.cu next.
#include <cuda_fp16.h>

#include "lessons/language/product.cuh"
#include "lessons/language/two_passes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

/// T is __half or std::int8_t.
template <class T>
__global__ void narrowKernel(Linear step) {
    // lab: narrow
    constexpr int kInPiece = 16 / sizeof(T);
    const float4* x = sharedRow(step);
    const Index row = blockIdx.y, output = gpu::firstItem() / gpu::kWarpSize;
    if (output >= step.w.outputs) return;
    const auto* pieces = reinterpret_cast<const uint4*>(step.w.row<T>(output));
    float sum = 0;
#pragma unroll 4
    for (int i = gpu::laneOfThread(); i < step.w.pitch / kInPiece; i += gpu::kWarpSize) {
        const uint4 bits = pieces[i];
        T w[kInPiece];
        memcpy(static_cast<void*>(w), &bits, sizeof bits);
        float ofPiece = 0;
        for (int j = 0; j < kInPiece; j += 4) {
            const float4 in = x[(i * kInPiece + j) / 4];
            ofPiece += in.x * float(w[j]) + in.y * float(w[j + 1]) + in.z * float(w[j + 2]) +
                       in.w * float(w[j + 3]);
        }
        if (sizeof(T) == 1) ofPiece *= step.w.scalesOf(output)[i / (language::kGroup / kInPiece)];
        sum += ofPiece;
    }
    sum = gpu::WholeWarp::total(sum);
    if (gpu::laneOfThread() > 0) return;
    sum += step.w.exactPart(output, reinterpret_cast<const float*>(x));
    step.y(row, output) = activate(step.activation, sum + step.start(row, output));
    // lab: end
}

ReadText prepare(const LanguageModel& model, Index capacity) {
    return withCache(Text(model, capacity, {.linear = narrowLinear, .attend = attendInTwoPasses}));
}

const Registered kEntry("generate-gpu-narrow", Side::Gpu, prepare, {.precision = Precision::F16});

}  // namespace

void lessons::narrowLinear(const Linear& step, Stream stream) {
    const bool halves = step.w.type == WeightType::Float16;
    requireTaken(halves || step.w.type == WeightType::Int8);
    launchWarpAnOutput(halves ? narrowKernel<__half> : narrowKernel<std::int8_t>, step, stream);
}
