// Step 1: a thread for each pair of inputs.
// A correlation is a sum over time for each channel and each pair (i, j), and no sum depends on
// another. So a thread takes one. The pair (j, i) is only the conjugate of (i, j), so the threads
// above the diagonal return at once.
//
// That is the engine's plain kernel: correlateKernel in kernels.cu. Read 2_triangle.cu next.
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

void threadPerPair(Samples<Ci8> x, const Results& c) { table(true).plain.correlate(x, c, nullptr); }

const Registered kEntry("correlate-gpu-pairs", Side::Gpu, threadPerPair);

}  // namespace
