// Step 2: the triangle only.
// In step 1 nearly half the threads had nothing to do. A warp that is wholly idle costs little, but
// one that crosses the diagonal takes as long as a full one, and with 32 inputs or fewer they all
// do. Number the pairs of the triangle, and every lane has work. Read 3_tiles.cu next.
#include "fast/cuda.cuh"
#include "fast/registry.h"
#include "lessons/correlator/triangle.h"
#include "ops.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kThreads = 256;           // of a block
constexpr Index kMostBlocks = 1 << 16;  // these fill any GPU; beyond, a thread takes several items

/// x (times, channels, inputs)   c (channels, inputs, inputs)
__global__ void triangleKernel(Samples<Ci8> x, Results c) {
    const Index channels = x.shape[1], pairs = triangle(x.shape[2]);
    for (Index item = gpu::firstItem(); item < channels * pairs; item += gpu::itemStep()) {
        const auto [i, j] = pairNumbered(item % pairs);
        plain::correlateAt(x, c, item / pairs, i, j);
    }
}

void triangleOnly(Samples<Ci8> x, const Results& c) {
    const Index items = x.shape[1] * triangle(x.shape[2]);
    const unsigned blocks = std::min(ceilDiv(items, kThreads), kMostBlocks);
    triangleKernel<<<blocks, kThreads>>>(x, c);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("correlate-gpu-triangle", Side::Gpu, triangleOnly);

}  // namespace
