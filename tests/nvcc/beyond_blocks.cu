// Right code that reaches beyond a block: the grid's barrier, the device's heap, launches from a
// kernel, and a graph.
#include <cooperative_groups.h>

#include "expect.cuh"

constexpr int kBlocks = 5, kThreads = 40, kRounds = 3;

/// In each round a block hands its values to the one before it. What it first had stays in shared
/// memory.
__global__ void handOn(int* x) {
    __shared__ int first[kThreads];
    extern __shared__ int negated[];
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    const int i = int(grid.thread_rank());
    first[threadIdx.x] = x[i] = i, negated[threadIdx.x] = -i;
    for (int round = 0; round < kRounds; ++round) {
        grid.sync();
        const int taken = x[(i + kThreads) % grid.size()];
        cooperative_groups::sync(grid);
        x[i] = taken;
    }
    EXPECT_IN_KERNEL(first[threadIdx.x ^ 1] == (i ^ 1) && negated[threadIdx.x ^ 1] == -(i ^ 1));
}

struct Shape {
    __device__ virtual ~Shape() {}  // NOLINT(*equals-default): nvcc warns of __device__ there
    __device__ virtual int area() const = 0;
};

struct Square : Shape {
    int side;
    __device__ explicit Square(int length) : side(length) {}
    __device__ int area() const override { return side * side; }
};

__global__ void make(Shape** shapes) { shapes[threadIdx.x] = new Square(int(threadIdx.x)); }

__global__ void measure(Shape** shapes, int* x) {
    auto* own = static_cast<int*>(malloc(sizeof(int)));
    *own = shapes[threadIdx.x]->area();
    x[threadIdx.x] = *own;
    free(own);
    delete shapes[threadIdx.x];
}

__global__ void stores(int* x) { atomicExch(x, 1); }

__global__ void append(int* x, int digit) { *x = 10 * *x + digit; }

/// The last blocks are those that another core may run.
__global__ void launches(int* x, int depth) {
    if (blockIdx.x + 1 < gridDim.x || threadIdx.x > 0) return;
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(x, 9);
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    append<<<1, 1, 0, stream>>>(x, depth);
    if (depth < 3) launches<<<1, 1, 0, stream>>>(x, depth + 1);
    cudaStreamDestroy(stream);
}

void buildsGraph(int* x) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaGraphNode_t set, kernel, copy;
    int digit = 7;
    void* arguments[] = {&x, &digit};
    const cudaMemsetParams how{x, 0, 300, sizeof(int), 2, 1};
    const cudaKernelNodeParams launch{reinterpret_cast<void*>(append), 1, 1, 0, arguments, nullptr};
    cudaGraphCreate(&graph, 0);
    cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &how);
    cudaGraphAddKernelNode(&kernel, graph, &set, 1, &launch);
    cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, x + 2, x, sizeof(int), cudaMemcpyDefault);
    digit = 0;  // the node has its own copy
    cudaGraphInstantiate(&ready, graph, 0), cudaGraphLaunch(ready, nullptr),
        cudaDeviceSynchronize();
    EXPECT(x[1] == 300 && x[2] == 3007);

    const auto gives = [&](int last) {
        cudaGraphLaunch(ready, nullptr), cudaDeviceSynchronize();
        return x[2] == 3000 + last;
    };
    digit = 1, cudaGraphExecKernelNodeSetParams(ready, kernel, &launch);
    digit = 2, cudaGraphKernelNodeSetParams(kernel, &launch);
    EXPECT(gives(1));
    cudaGraphExecUpdateResultInfo info;
    EXPECT(cudaGraphExecUpdate(ready, graph, &info) == cudaSuccess && gives(2));

    cudaGraph_t other;
    cudaGraphNode_t foreign;  // in the same place as `kernel`
    cudaGraphCreate(&other, 0), cudaGraphAddMemsetNode(&set, other, nullptr, 0, &how);
    digit = 9, cudaGraphAddKernelNode(&foreign, other, &set, 1, &launch);
    EXPECT(cudaGraphExecKernelNodeSetParams(ready, foreign, &launch) == cudaErrorInvalidValue);
    cudaGetLastError();
    EXPECT(gives(2));

    cudaGraph_t outer;
    cudaGraphCreate(&outer, 0);
    EXPECT(cudaGraphExecUpdate(ready, outer, &info) == cudaErrorGraphExecUpdateFailure);
    cudaGetLastError();
    digit = 3, cudaGraphKernelNodeSetParams(kernel, &launch);
    cudaGraphAddChildGraphNode(&set, outer, nullptr, 0, graph);
    EXPECT(cudaGraphInstantiate(&ready, outer, 0) == cudaSuccess && gives(3));
}

int main() {
    int* x = nullptr;
    cudaMallocManaged(&x, sizeof(int) * kBlocks * kThreads);
    void* arguments[] = {&x};
    cudaLaunchCooperativeKernel(handOn, kBlocks, kThreads, arguments, sizeof(int) * kThreads);
    cudaDeviceSynchronize();
    for (int i = 0; i < kBlocks * kThreads; ++i)
        EXPECT(x[i] == (i + kRounds * kThreads) % (kBlocks * kThreads));
    EXPECT(cudaLaunchCooperativeKernel(handOn, 100000, 1024, arguments) ==
           cudaErrorCooperativeLaunchTooLarge);
    cudaGetLastError();

    Shape** shapes = nullptr;
    cudaMalloc(&shapes, sizeof(void*) * kThreads);
    make<<<1, kThreads>>>(shapes), measure<<<1, kThreads>>>(shapes, x);
    cudaDeviceSynchronize();
    EXPECT(x[7] == 49);
    buildsGraph(x);

    int *fresh = nullptr, told = 0;
    cudaMalloc(&fresh, sizeof told);
    stores<<<2, 2>>>(fresh), launches<<<5000, 32>>>(fresh, 2);
    cudaMemcpy(&told, fresh, sizeof told, cudaMemcpyDeviceToHost);
    EXPECT(told == 12399);
    return verdict();
}
