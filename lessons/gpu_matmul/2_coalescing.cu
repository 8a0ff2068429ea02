// Step 2: neighbouring threads read neighbouring addresses.
// A GPU runs 32 threads, a warp, as one, and memory serves a warp in sectors of 32 bytes. In step 1
// a warp had 32 rows of c, so it read a column of a, and used 4 bytes of each of 32 sectors. Give
// it 32 columns, and its loads coalesce: one value of a for all, and 128 bytes in a row of b.
//
//     step 1:  row = item % m, column = item / m
//     step 2:  row = item / n, column = item % n
//
// That is the engine's plain kernel: matmulKernel in kernels.cu. Read 3_shared_tile.cu next.
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

void coalesced(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    table(true).plain.matmul(contiguous(a, m, k), contiguous(b, k, n), contiguous(c, m, n), {});
}

// For 32 multiply-adds a warp fetches 5 sectors of 32 bytes: one from a, and four from b.
const Registered kEntry("matmul-gpu-coalesced", Side::Gpu, coalesced,
                        {.flopsPerByte = 64.0 / (5 * 32)});

}  // namespace
