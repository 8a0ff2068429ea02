// Mistakes in host code, one for each argument. A comment names the case and its kind of report at
// the line that the report must give.
#include <unistd.h>

#include <cstdio>

#define CASE(name) if (strcmp(argv[1], name) == 0)

__device__ int total;
__constant__ int weights[(1 + 2) * 3];
__constant__ int2 origin{0, 0};

__global__ void number(int* v) { v[threadIdx.x] = threadIdx.x; }
__global__ void twice(const int* in, int* out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }

__global__ void columns(int* v) {
    for (int row = 0; row < 256; ++row) v[row * 1024 + blockIdx.x * 32 + threadIdx.x] = row;
}
__global__ void sumInStep(int* sum) {
    volatile __shared__ int part[64];
    const int lane = threadIdx.x;
    part[lane] = 1;
    part[lane + 32] = 1;
    for (int step = 32; step > 0; step /= 2) part[lane] = part[lane] + part[lane + step];
    if (lane == 0) *sum = part[0];
}

float timeOfCopies(int* pinned, int* d, cudaStream_t up, cudaStream_t down) {
    cudaEvent_t start, end;
    float milliseconds = 0;
    cudaEventCreate(&start), cudaEventCreate(&end);
    cudaEventRecord(start);
    cudaMemcpyAsync(d, pinned, 1 << 20, cudaMemcpyHostToDevice, up);
    cudaMemcpyAsync(pinned + (1 << 18), d + (1 << 18), 1 << 20, cudaMemcpyDeviceToHost, down);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    cudaEventElapsedTime(&milliseconds, start, end);
    return milliseconds;
}

// clang-format off
int main(int, char** argv) {
    static int h[8192];
    int *d, *managed, *pinned;
    float time;
    cudaStream_t a, b, alone;
    cudaEvent_t early, late;
    cudaMalloc(&d, 2 << 20), cudaMallocManaged(&managed, 4096), cudaMallocHost(&pinned, 2 << 20);
    cudaStreamCreate(&a), cudaStreamCreate(&b);
    cudaStreamCreateWithFlags(&alone, cudaStreamNonBlocking);
    cudaEventCreate(&early), cudaEventCreate(&late);
    cudaMemset(d, 0, 2 << 20), cudaDeviceSynchronize();
    printf("started\n");

    CASE("read") {
        number<<<1, 32>>>(managed);
        printf("%d\n", managed[31]);  // read: missing wait
    }
    CASE("overwrite") {
        cudaMemcpyAsync(d, pinned, 128, cudaMemcpyHostToDevice, a);
        pinned[3] = 1;  // overwrite: missing wait
    }
    CASE("overwrite-beside-output") {
        twice<<<1, 32>>>(managed, managed + 32);
        managed[3] = 1;  // overwrite-beside-output: missing wait
    }
    CASE("string") {
        cudaMemcpyAsync(pinned, d, 128, cudaMemcpyDeviceToHost, a);
        printf("(%s)\n", (char*)pinned);  // string: missing wait
    }
    CASE("memcpy") {
        cudaMemcpyAsync(pinned, d, sizeof h, cudaMemcpyDeviceToHost, a);
        cudaStreamSynchronize(b);
        memcpy(h, pinned, 1000 * strlen(argv[1]));  // memcpy: missing wait
    }
    CASE("system-call") {
        cudaMemsetAsync(pinned, '.', 4, a);
        if (write(1, pinned, 4) != 4) return 0;  // system-call: missing wait
    }
    CASE("registered") {
        cudaHostRegister(h, sizeof h, cudaHostRegisterDefault);
        cudaMemcpyAsync(h, d, sizeof h, cudaMemcpyDeviceToHost, a);
        printf("%d\n", h[4096]);  // registered: missing wait
    }
    CASE("early-event") {
        cudaEventRecord(early, a);
        number<<<1, 32, 0, a>>>(managed);
        cudaEventSynchronize(early);
        printf("%d\n", managed[0]);  // early-event: missing wait
    }
    CASE("copy-within") {
        number<<<1, 32>>>(managed);
        cudaMemcpy(d, d + 32, 128, cudaMemcpyDeviceToDevice);
        printf("%d\n", managed[0]);  // copy-within: missing wait
    }
    CASE("two-streams") {
        cudaMemcpyAsync(d, pinned, 128, cudaMemcpyHostToDevice, a);
        twice<<<1, 32, 0, b>>>(d, d + 32);  // two-streams: missing wait
    }
    CASE("non-blocking") {
        number<<<1, 32, 0, alone>>>(d);
        cudaMemcpy(h, d, 128, cudaMemcpyDeviceToHost);  // non-blocking: missing wait
    }
    CASE("early-free") {
        number<<<1, 32, 0, a>>>(d);
        cudaFreeAsync(d, b);  // early-free: missing wait
    }
    CASE("early-time") {
        cudaEventRecord(early), number<<<1, 32>>>(d), cudaEventRecord(late);
        cudaEventElapsedTime(&time, early, late);  // early-time: failed call
    }
    CASE("direction") cudaMemcpy(h, d, 128, cudaMemcpyHostToDevice);  // direction: failed call
    CASE("pointer") cudaMemset(&d, 0, 4);  // pointer: failed call
    CASE("long-copy") cudaMemcpy(managed, h, sizeof h, cudaMemcpyDefault);  // long-copy: failed call
    CASE("symbol") cudaMemcpyToSymbol(&total, h, 4);  // symbol: failed call
    CASE("wrong-free") cudaFree(pinned);  // wrong-free: failed call
    CASE("double-free") {
        cudaFree(d);
        cudaFree(d);  // double-free: failed call
    }
    CASE("abort") {
        cudaMalloc(&d, size_t(1) << 50);  // abort: failed call
        abort();
    }
    CASE("no-room") {
        d = nullptr, cudaMalloc(&d, size_t(1) << 50);
        number<<<1, 32>>>(d);
        if (cudaPeekAtLastError() != cudaSuccess) return 1;
    }
    CASE("big-block") {
        number<<<1, 2000>>>(d);  // big-block: launch
        if (cudaDeviceSynchronize() != cudaSuccess) return 0;
    }
    CASE("variable") total = 3;  // variable: device variable
    CASE("brackets") weights[0] = 3;  // brackets: device variable
    CASE("braces") origin.x = 3;  // braces: device variable
    CASE("thrown-away") {
        cudaMemset(h, 0, 4);  // thrown-away: failed call
        cudaGetLastError();
    }
    CASE("no-stream") cudaStreamDestroy(a), number<<<1, 32, 0, a>>>(d);  // no-stream: failed call
    CASE("no-event") cudaEventSynchronize(nullptr);  // no-event: failed call
    CASE("twice") cudaEventDestroy(early), cudaEventDestroy(early);  // twice: failed call
    CASE("no-graph") {
        cudaGraph_t graph;
        cudaGraphCreate(&graph, 0), cudaGraphDestroy(graph);
        cudaGraphDestroy(graph);  // no-graph: failed call
    }
    CASE("no-device") cudaDeviceGetAttribute(h, cudaDevAttrWarpSize, 1);  // no-device: failed call
    CASE("swapped") cudaMemcpyToSymbol(h, weights, sizeof weights);  // swapped: failed call
    CASE("as-pointer") cudaMemcpy(h, weights, 4, cudaMemcpyDefault);  // as-pointer: failed call
    CASE("strided") {
        columns<<<32, 32, 0, a>>>(d);
        cudaMemcpyAsync(pinned, d + 200 * 1024, 4, cudaMemcpyDeviceToHost, b);  // strided: missing wait
    }
    CASE("in-step") {
        sumInStep<<<1, 32>>>(managed), cudaDeviceSynchronize();
        printf("%d\n", *managed);
    }
    CASE("dereference") printf("%d\n", d[5]);  // dereference: device pointer

    CASE("sticky") {
        number<<<1, 32>>>(managed + 1000);
        printf("%s ", cudaGetErrorName(cudaDeviceSynchronize()));
        cudaGetLastError();
        printf("%d ", cudaMemset(d, 0, 4));
        cudaDeviceReset();
        printf("%d\n", cudaMalloc(&d, 4));
    }
    CASE("long-queue") {
        for (int i = 0; i < 100000; ++i) cudaMemcpyAsync(pinned + i, d, 4, cudaMemcpyDeviceToHost, a);
        cudaDeviceSynchronize();
        number<<<1, 32>>>(managed);
        printf("%d\n", managed[31]);
    }
    CASE("overlap") {
        printf("%g ", timeOfCopies(pinned, d, a, a));
        printf("%g\n", timeOfCopies(pinned, d, a, b));
    }
    exit(h[100]);
}
