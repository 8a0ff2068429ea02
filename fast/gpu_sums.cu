// Exact correlations on the GPU: looking for an overflow, and rounding them.
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

template <class Action>
__device__ void eachSum(const View<Ci64, 3>& sums, const Action& action) {
    const Index inputs = sums.shape[1];
    for (Index item = firstItem(); item < sums.shape[0] * inputs * inputs; item += itemStep()) {
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i >= j) action(channel, i, j, sums(channel, i, j));
    }
}

__global__ void overflowKernel(View<Ci64, 3> sums, int* found) {
    eachSum(sums, [&](Index, Index, Index, Ci64 sum) {
        if (sum.re == kOverflowed || sum.im == kOverflowed) atomicOr(found, 1);
    });
}

__global__ void putKernel(View<Ci64, 3> sums, Results c) {
    eachSum(sums, [&](Index channel, Index i, Index j, Ci64 sum) { c.put(channel, i, j, sum); });
}

Grid threadPerSum(const View<Ci64, 3>& sums, Stream stream) {
    return threadPerItem(sums.shape[0] * sums.shape[1] * sums.shape[2], stream);
}

}  // namespace

bool anyOverflowed(View<Ci64, 3> sums, Stream stream) {
    int found = 0;
    const Scratch flag(sizeof found, stream);
    setBytes(flag.data(), 0, sizeof found, stream);
    CHECKED(
        launch(overflowKernel, threadPerSum(sums, stream), sums, static_cast<int*>(flag.data())));
    copy(&found, flag.data(), sizeof found, stream);
    wait(stream);
    return found != 0;
}

void putSums(View<Ci64, 3> sums, const Results& c, Stream stream) {
    CHECKED(launch(putKernel, threadPerSum(sums, stream), sums, c));
}

}  // namespace tensorf::inline linked::detail::gpu
