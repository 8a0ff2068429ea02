// Step 3: a product at the memory's speed.
// With one row, each weight is used once, so no tile can help: the best that a product can do is to
// read its matrix as fast as the memory gives it. In step 2 a thread walked along a row of weights,
// and a warp's 32 loads lay in 32 rows. Here a warp walks along one row, 16 bytes to a lane, and
// there are 32 times as many threads to keep loads on their way.
// Read 4_narrow_weights.cu next.
#include "lessons/language/product.cuh"
#include "lessons/language/two_passes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

__global__ void warpAnOutputKernel(Linear step) {
    // lab: bandwidth
    const float4* x = sharedRow(step);
    const Index row = blockIdx.y, output = gpu::firstItem() / gpu::kWarpSize;
    if (output >= step.w.outputs) return;
    const auto* weights = reinterpret_cast<const float4*>(step.w.row<float>(output));
    float sum = 0;
#pragma unroll 4
    for (int i = gpu::laneOfThread(); i < step.w.pitch / 4; i += gpu::kWarpSize) {
        const float4 w = weights[i], in = x[i];
        sum += in.x * w.x + in.y * w.y + in.z * w.z + in.w * w.w;
    }
    sum = gpu::WholeWarp::total(sum);
    if (gpu::laneOfThread() == 0)
        step.y(row, output) = activate(step.activation, sum + step.start(row, output));
    // lab: end
}

void floatLinear(const Linear& step, Stream stream) {
    requireTaken(step.w.type == WeightType::Float32);
    launchWarpAnOutput(warpAnOutputKernel, step, stream);
}

ReadText prepare(const LanguageModel& model, Index capacity) {
    return withCache(Text(model, capacity, {.linear = floatLinear, .attend = attendInTwoPasses}));
}

const Registered kEntry("generate-gpu-coalesced", Side::Gpu, prepare);

}  // namespace
