// Launches that repeat. Each case changes one thing that a replay could overlook, in the middle of
// a timing loop, and looks at the result of every launch.
#include <cstdio>

#include "expect.cuh"

constexpr int kLaunches = 8, kBlocks = 2000, kThreads = 256;

__constant__ int constant;
__managed__ int managed;
__device__ decltype(0) disguised;
__device__ int& hidden() {
    static int value = 0;
    return value;
}
__global__ void setHidden(int value) { hidden() = value; }
__global__ void setDisguised(int value) { disguised = value; }
__global__ void allocate(int** box) { *box = new int(0); }
__global__ void setThrough(int** box, int value) { **box = value; }

enum Deed { kStore, kAdd, kPrint, kClock };

/// `runs` is the host's, which only an unchecked kernel can reach. No replay knows of it.
__global__ void sum(int* result, int** box, int argument, Deed deed, int* runs) {
    __syncthreads();
    if (blockIdx.x != kBlocks / 2 || threadIdx.x != 0) return;
    ++*runs;
    *result =
        (deed == kAdd ? *result : 0) + **box + argument + constant + managed + hidden() + disguised;
    if (deed == kPrint) printf(".");
    if (deed == kClock) *result = int(clock64() > 0);
}

int *result = nullptr, **box = nullptr;

/// Before each launch, `prepare` is given a value that changes once, and returns the sum to expect.
template <class Prepare>
int countRuns(Deed deed, Prepare prepare) {
    static int argument = 0;  // gives each case a recording of its own
    ++argument;
    int runs = 0, found = 0;
    for (int i = 0; i < kLaunches; ++i) {
        const int expected = prepare(i == kLaunches - 2 ? 7 : 0);
        sum<<<kBlocks, kThreads>>>(result, box, argument, deed, &runs);
        cudaMemcpy(&found, result, sizeof found, cudaMemcpyDeviceToHost);
        EXPECT(found == (deed == kClock ? 1 : expected + argument));
    }
    return runs;
}

/// The same with nothing between the launches, but `change` before the last.
int lastOfStreak(void (*change)()) {
    int runs = 0, found = 0;
    for (int i = 0; i < kLaunches; ++i) {
        if (i == kLaunches - 1) cudaDeviceSynchronize(), change();
        sum<<<kBlocks, kThreads>>>(result, box, 0, kStore, &runs);
    }
    cudaMemcpy(&found, result, sizeof found, cudaMemcpyDeviceToHost);
    EXPECT(runs <= 4);
    return found;
}

void pointAt(int* input) { cudaMemcpy(box, &input, sizeof input, cudaMemcpyHostToDevice); }
int upload(int* to, int value) {
    return cudaMemcpy(to, &value, sizeof value, cudaMemcpyHostToDevice), value;
}

/// As courses have it. Optimised as C++ allows, the loop would never end.
bool lacksItsReturn(const volatile int* values, int count) {
    for (int i = 0; i < count; ++i) EXPECT(values[i] == 0);
}  // NOLINT

int main() {
    int *input = nullptr, *pinned = nullptr, registered = 0;
    cudaMalloc(&result, sizeof(int)), cudaMalloc(&box, sizeof(int*));
    cudaMalloc(&input, sizeof(int)), cudaMallocHost(&pinned, sizeof(int));
    pointAt(input), upload(input, 0);
    lacksItsReturn(pinned, 1);

    EXPECT(countRuns(kStore, [](int) { return 0; }) < kLaunches);
    EXPECT(countRuns(kStore, [](int) { return upload(result, -1), 0; }) < kLaunches);
    EXPECT(countRuns(kPrint, [](int) { return 0; }) == kLaunches);
    EXPECT(countRuns(kClock, [](int) { return 0; }) == kLaunches);
    countRuns(kAdd, [](int value) { return upload(result, value); });
    countRuns(kStore, [&](int value) { return upload(input, value); });
    countRuns(kStore, [](int value) { return cudaMemcpyToSymbol(constant, &value, 4), value; });
    countRuns(kStore, [](int value) { return managed = value; });
    countRuns(kStore, [](int value) { return setHidden<<<1, 1>>>(value), value; });
    countRuns(kStore, [](int value) { return setDisguised<<<1, 1>>>(value), value; });
    EXPECT(lastOfStreak([] { managed = 1; }) == 1);
    EXPECT(lastOfStreak([] { managed = 0, setHidden<<<1, 1>>>(2); }) == 2);
    EXPECT(lastOfStreak([] { upload(result, -1); }) == 2);
    setHidden<<<1, 1>>>(0);
    pointAt(pinned);
    countRuns(kStore, [&](int value) { return *pinned = value; });
    cudaHostRegister(&registered, sizeof registered, 0), pointAt(&registered);
    countRuns(kStore, [&](int value) { return registered = value; });
    pointAt(input), cudaHostUnregister(&registered), allocate<<<1, 1>>>(box);
    countRuns(kStore, [](int value) { return setThrough<<<1, 1>>>(box, value), value; });
    return verdict();
}
