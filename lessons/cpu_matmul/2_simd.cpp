// Step 2: a vector at a time.
// Step 1 spent a load, a multiply-add and a store on each float. The same three instructions can
// work on a vector of kLanes neighbours: 4 with NEON, 8 with AVX2, 16 with AVX-512 (fast/simd.h).
// Read 3_register_tile.cpp next.
#include "lessons/cpu_matmul/steps.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

/// c (m, n) += a (m, k) · b (k, n)
void lessons::addByVectors(Matrix a, Matrix b, Matrix c) {
    // lab: simd
    const Index m = c.shape[0], n = c.shape[1], k = a.shape[1];
    for (Index row = 0; row < m; ++row)
        for (Index inner = 0; inner < k; ++inner) {
            const float factor = a(row, inner);
            const float* in = &b(inner, 0);
            float* out = &c(row, 0);
            Index column = 0;
            for (; column + kLanes <= n; column += kLanes)
                store(out + column, multiplyAdd(factor, load(in + column), load(out + column)));
            for (; column < n; ++column) out[column] += factor * in[column];  // under a vector
        }
    // lab: end
}

namespace {

// Fewer instructions, but the same bytes as in step 1.
const Registered kEntry("matmul-cpu-simd", Side::Cpu, fromZero<addByVectors>,
                        {.flopsPerByte = 2.0 / 12});

}  // namespace
