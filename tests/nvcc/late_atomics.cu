// Blocks that count in shared memory and then draw a ticket. Only the emulator promises their
// order.
#include <unistd.h>

#include <set>

#include "expect.cuh"

constexpr int kBlocks = 20000, kThreads = 256;
__managed__ int next, tickets[kBlocks], runners[kBlocks];

__global__ void draw() {
    __shared__ int count;
    extern __shared__ int more[];
    if (threadIdx.x == 0) count = more[0] = 0;
    __syncthreads();
    if (threadIdx.x < 2 || blockIdx.x % 7 == 0) atomicAdd(&count, 1), atomicAdd(more, 1);
    __syncthreads();
    if (threadIdx.x > 0) return;
    EXPECT_IN_KERNEL(count == more[0] && count == (blockIdx.x % 7 == 0 ? kThreads : 2));
    tickets[blockIdx.x] = atomicAdd(&next, 1), runners[blockIdx.x] = gettid();
}

int main() {
    draw<<<kBlocks, kThreads, sizeof(int)>>>();
    cudaDeviceSynchronize();
    int inOrder = 0;
    while (inOrder < kBlocks && tickets[inOrder] == inOrder) ++inOrder;
    EXPECT(inOrder == kBlocks && std::set(runners, runners + kBlocks).size() > 1);
    return verdict();
}
