// Step 5: threads.
// Step 4 keeps one core busy. The parts of c do not depend on each other, so each thread takes its
// own, and none needs a lock. Cutting along k instead would have two threads add to one sum.
// Read ../gpu_matmul/1_thread_an_output.cu next.
#include <numeric>

#include "fast/threads.h"
#include "lessons/cpu_matmul/steps.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

/// c (m, n) = a (m, k) · b (k, n). A job is as wide as a block of b. Jobs above one another pack
/// the same blocks, so the rows are cut no more than it takes to give every thread the same work.
void threadedMatmul(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const int threads = threadCount();
    const Index across = ceilDiv(n, kBlockColumns), bands = threads / std::gcd(across, threads);
    const Index rows = roundUp(ceilDiv(m, bands), kTileRows);
    parallelFor(ceilDiv(m, rows) * across, threads, [&](Index job, int /*thread*/) {
        const Index row = job / across * rows, column = job % across * kBlockColumns;
        const Matrix own = part(contiguous(c, m, n), row, column, rows, kBlockColumns);
        for (Index i = 0; i < own.shape[0]; ++i) std::fill_n(&own(i, 0), own.shape[1], 0.0f);
        addByBlocks(part(contiguous(a, m, k), row, 0, rows, k),
                    part(contiguous(b, k, n), 0, column, k, kBlockColumns), own);
    });
}

const Registered kEntry("matmul-cpu-threads", Side::Cpu, threadedMatmul,
                        {.flopsPerByte = kTileFlopsPerByte});

}  // namespace
