// Step 1: walk along rows.
// The plain loop (ops.h) goes down a column of b, so it uses 4 bytes of each cache line of 64 that
// it fetches, and every addition waits for the one before. With the two inner loops swapped, b and
// c are read in the order in which they lie, and neighbouring additions are independent.
// Read steps.h, then 2_simd.cpp.
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

/// c (m, n) = a (m, k) · b (k, n): a row of c is a weighted sum of the rows of b.
void orderedMatmul(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    std::fill_n(c, m * n, 0.0f);
    for (Index row = 0; row < m; ++row)
        for (Index inner = 0; inner < k; ++inner) {
            const float factor = a[row * k + inner];
            for (Index column = 0; column < n; ++column) {
                c[row * n + column] += factor * b[inner * n + column];
                // No instruction, but g++ and clang vectorise no loop that holds an asm. Without
                // it they would take step 2 unasked, and its gain would be counted here.
                asm("");
            }
        }
}

// A multiply-add loads two floats and stores one.
const Registered kEntry("matmul-cpu-ordered", Side::Cpu, orderedMatmul, {.flopsPerByte = 2.0 / 12});

}  // namespace
