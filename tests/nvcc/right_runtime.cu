// CUDA's runtime, used rightly. It checks its own results, on a GPU too.
#include <cuda_profiler_api.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#define EXPECT(truth) ((truth) ? 0 : (printf("line %d: %s\n", __LINE__, #truth), ++failures))
#define OK(call) EXPECT((call) == cudaSuccess)

int failures = 0;
__constant__ int offsets[4];
__device__ int total;
__managed__ int both[2];

__global__ void number(int* v, int first) { v[threadIdx.x] = first + threadIdx.x; }
__global__ void twice(const int* in, int* out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }
__global__ void tally(int* count) { atomicAdd(count, 1); }
__global__ void raiseFlag(volatile int* v) {
    v[1] = 9;
    __threadfence_system();
    v[0] = 1;
}
__global__ void addOffsets() { atomicAdd(&total, offsets[threadIdx.x]); }

void device() {
    cudaDeviceProp p;
    int value = 0, blocks = 0, threads = 0;
    size_t limit = 0, before = 0, after = 0, all = 0;
    OK(cudaGetDeviceProperties(&p, 0));
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxGridDimY, 0));
    EXPECT(value == 65535 && p.totalConstMem == 65536 && p.regsPerBlock == 65536);
    OK(cudaRuntimeGetVersion(&value));
    EXPECT(value == CUDART_VERSION);
    OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20));
    OK(cudaDeviceGetLimit(&limit, cudaLimitPrintfFifoSize));
    EXPECT(limit == 4 << 20);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, number, 250, 0));
    EXPECT(blocks == p.maxThreadsPerMultiProcessor / 256);
    OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, number));
    EXPECT(blocks * threads == p.multiProcessorCount * p.maxThreadsPerMultiProcessor);
    OK(cudaProfilerStart());

    char* large;
    OK(cudaMemGetInfo(&before, &all));
    OK(cudaMalloc(&large, 256 << 20));
    OK(cudaMemGetInfo(&after, &all));
    EXPECT(before - after >= 256 << 20 && all == p.totalGlobalMem);
    OK(cudaMemset(large, 1, 4));
    OK(cudaMemcpyPeer(large + 4, 0, large, 0, 4));
    OK(cudaMemcpy(&value, large + 4, 4, cudaMemcpyDeviceToHost));
    EXPECT(value == 0x01010101 && cudaDeviceEnablePeerAccess(99, 0) == cudaErrorInvalidDevice);
    cudaGetLastError();
    OK(cudaFree(large));
}

void errorsOnPurpose() {
    int onHost = 0;
    number<<<1, 2000>>>(nullptr, 0);
    EXPECT(cudaPeekAtLastError() != cudaSuccess && cudaGetLastError() != cudaSuccess);
    OK(cudaGetLastError());
    cudaFree(&onHost);
    EXPECT(strcmp(cudaGetErrorString(cudaGetLastError()), "invalid argument") == 0);
    EXPECT(strcmp(cudaGetErrorName(cudaSetDevice(99)), "cudaErrorInvalidDevice") == 0);
    cudaGetLastError();
}

/// Nothing asks for the last error after these.
void errorsSeenOnlyInTheirStatus() {
    void* memory = nullptr;
    void* arguments[] = {&memory};
    EXPECT(cudaMalloc(&memory, size_t(1) << 50) == cudaErrorMemoryAllocation);
    EXPECT(cudaLaunchKernel((void*)tally, 1, 2000, arguments) != cudaSuccess);
}

void boxesAndSymbols() {
    char in[2][3][4], out[2][2][2] = {};
    for (int i = 0; i < 24; ++i) in[i / 12][i / 4 % 3][i % 4] = i;
    cudaMemcpy3DParms up = {}, down = {};
    up.srcPtr = make_cudaPitchedPtr(in, 4, 4, 3), up.extent = make_cudaExtent(4, 3, 2);
    OK(cudaMalloc3D(&up.dstPtr, up.extent));
    up.kind = cudaMemcpyHostToDevice, down.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&up));
    OK(cudaMemset2D(up.dstPtr.ptr, up.dstPtr.pitch, 99, 3, 2));
    down.srcPtr = up.dstPtr, down.srcPos = make_cudaPos(2, 1, 0);
    down.dstPtr = make_cudaPitchedPtr(out, 2, 2, 2), down.extent = make_cudaExtent(2, 2, 2);
    OK(cudaMemcpy3D(&down));
    EXPECT(out[0][0][0] == 99 && out[0][0][1] == 7 && out[0][1][0] == 10 && out[1][1][1] == 23);

    int values[] = {1, 2, 3, 4}, sum = 0;
    void* address;
    size_t bytes;
    OK(cudaMemcpyToSymbol(offsets, values, sizeof values));
    OK(cudaMemcpyToSymbolAsync(offsets, values, sizeof(int), 3 * sizeof(int)));
    OK(cudaGetSymbolAddress(&address, total));
    OK(cudaGetSymbolSize(&bytes, (const void*)offsets));
    OK(cudaMemset(address, 0, sizeof(int)));
    addOffsets<<<1, 4>>>();
    tally<<<1, 10>>>((int*)address);
    OK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    OK(cudaMemcpy(both, values, sizeof both, cudaMemcpyHostToDevice));
    EXPECT(both[1] == 2 && sum == 17 && bytes == sizeof values);
}

void CUDART_CB keepLast(void* v) { ((int*)v)[32] = ((int*)v)[31]; }

void everyWayToWait(int* v, int* d, cudaStream_t a, cudaStream_t b, cudaStream_t alone) {
    cudaEvent_t done;
    int pageable[32];
    OK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
    number<<<1, 32, 0, alone>>>(d, 1);
    OK(cudaEventRecord(done, alone));
    OK(cudaStreamWaitEvent(a, done));
    twice<<<1, 32, 0, a>>>(d, d);
    twice<<<1, 32>>>(d, d);  // the null stream comes after a, and b after it
    twice<<<1, 32, 0, b>>>(d, v);
    while (cudaStreamQuery(b) == cudaErrorNotReady) continue;
    EXPECT(v[31] == 256);

    number<<<1, 32, 0, a>>>(v, 2);
    OK(cudaMemcpy(pageable, d, sizeof pageable, cudaMemcpyDeviceToHost));
    EXPECT(v[31] == 33);
    number<<<1, 32, 0, alone>>>(v, 3);
    OK(cudaLaunchHostFunc(alone, keepLast, v));
    OK(cudaEventRecord(done, alone));
    OK(cudaEventSynchronize(done));
    EXPECT(v[32] == 34);

    OK(cudaMemset(v, 0, sizeof(int)));
    tally<<<1, 32, 0, a>>>(v);
    tally<<<1, 32, 0, cudaStreamPerThread>>>(v);
    OK(cudaDeviceSynchronize());
    EXPECT(v[0] == 64);

    cudaGraph_t graph;
    cudaGraphExec_t replay;
    OK(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
    OK(cudaEventRecord(done, a));
    OK(cudaStreamWaitEvent(b, done));
    twice<<<1, 1, 0, b>>>(v, v);
    OK(cudaEventRecord(done, b));
    OK(cudaStreamWaitEvent(a, done));
    OK(cudaStreamEndCapture(a, &graph));
    OK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 3; ++i) OK(cudaGraphLaunch(replay, alone));
    OK(cudaStreamSynchronize(alone));
    EXPECT(v[0] == 512);
}

/// The host uses the rest of a page while the device has a part of it.
void neighbours(int* v, cudaStream_t stream) {
    int ends[2];
    EXPECT(pipe(ends) == 0);
    v[64] = 5, v[100] = 7;
    twice<<<1, 1, 0, stream>>>(v + 64, v);
    EXPECT(write(ends[1], v + 100, 4) == 4 && read(ends[0], v + 101, 4) == 4);
    twice<<<1, 1, 0, stream>>>(v + 64, v);
    v[102] = v[64] + v[101];
    std::thread other([v] {
        for (int i = 0; i < 20000; ++i) ((volatile int*)v)[200] = v[64] + i;
    });
    for (int i = 0; i < 50; ++i) twice<<<1, 1, 0, stream>>>(v + 64, v);
    other.join();
    OK(cudaStreamSynchronize(stream));
    EXPECT(v[0] == 10 && v[102] == 12 && v[200] == 20004);
}

void kindsOfMemory(int* managed, int* pinned, cudaStream_t stream) {
    cudaPointerAttributes found;
    OK(cudaPointerGetAttributes(&found, managed + 1));
    EXPECT(found.type == cudaMemoryTypeManaged);
    OK(cudaPointerGetAttributes(&found, pinned));
    EXPECT(found.type == cudaMemoryTypeHost && found.devicePointer == pinned);
    pinned[0] = 0;
    raiseFlag<<<1, 1, 0, stream>>>(pinned);
    while (*(volatile int*)pinned == 0) continue;
    EXPECT(((volatile int*)pinned)[1] == 9);

    const cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
#if CUDART_VERSION < 13000
    OK(cudaMemPrefetchAsync(managed, 128, cudaCpuDeviceId));
#endif
    OK(cudaMemAdvise(managed, 128, cudaMemAdviseSetPreferredLocation, gpu));
    OK(cudaMemPrefetchAsync(managed, 128, gpu, 0, stream));

    int *heap = new int[4096], *mapped, *scratch;
    OK(cudaHostRegister(heap, 4096 * sizeof(int), cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, heap, 0));
    OK(cudaMallocAsync(&scratch, 128, stream));
    number<<<1, 32, 0, stream>>>(scratch, 1);
    twice<<<1, 32, 0, stream>>>(scratch, mapped);
    OK(cudaFreeAsync(scratch, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(heap[31] == 64);
    OK(cudaHostUnregister(heap));
    delete[] heap;
}

int main() {
    device();
    errorsOnPurpose();
    boxesAndSymbols();

    int *managed, *pinned, *d, least, greatest, priority;
    cudaStream_t a, b, alone;
    OK(cudaMallocManaged(&managed, 4096));
    OK(cudaHostAlloc(&pinned, 4096, cudaHostAllocMapped));
    OK(cudaMalloc(&d, 128));
    OK(cudaStreamCreate(&a));
    OK(cudaStreamCreate(&b));
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&alone, cudaStreamNonBlocking, greatest - 1));
    OK(cudaStreamGetPriority(alone, &priority));
    EXPECT(priority == greatest && greatest < least);
    for (int* v : {managed, pinned}) everyWayToWait(v, d, a, b, alone), neighbours(v, a);
    kindsOfMemory(managed, pinned, a);
    OK(cudaDeviceReset());
    errorsSeenOnlyInTheirStatus();
    return failures;
}
