// A launch that is long enough for its checked blocks to use all cores. The argument picks what its
// later blocks do besides. It prints a sum of all results, and how many threads of the system ran
// it.
#include <unistd.h>

#include <cstdio>
#include <set>
#include <string>

constexpr int kBlocks = 1200, kThreads = 64, kCount = kBlocks * kThreads, kLate = 450;
constexpr int kAhead = 250 * kThreads;  // to a block that runs at the same time on another core
constexpr int kZeros = 1 << 20;  // so far into new memory it holds 0, which a kernel may write too

/// Block kLate does it, and from kChain on all later ones too.
enum Deed {
    kNone,
    kWriteBack,
    kReadBack,
    kReadAhead,
    kTileRace,
    kUnwritten,
    kNoWait,
    kChain,
    kBeyond,
    kPrint,
    kTicket,
    kClock
};

/// Most deeds change only an index, so that it takes no new line to show them.
__global__ void work(int* x, int* fresh, char* letters, int* runners, Deed deed) {
    __shared__ int tile[kThreads];
    extern __shared__ int more[];
    const int t = threadIdx.x, i = blockIdx.x * kThreads + t;
    if (blockIdx.x < kLate || (blockIdx.x > kLate && deed < kChain)) deed = kNone;
    tile[deed == kTileRace ? t / 2 : t] = more[t] = x[i ^ 1] + i;
    __syncthreads();
    x[i] += i + 1;  // twice would be wrong
    fresh[deed == kUnwritten ? i + kCount : i] = 0;
    fresh[i] += tile[kThreads - 1 - t] - more[t / 2];
    letters[deed == kWriteBack && t == 5 ? 77 : i] = char(i);
    x[i] += 1000000 / x[deed == kChain ? i - kThreads : i];
    x[i] += x[deed == kReadAhead ? i + kAhead : deed == kBeyond ? kCount : i];
    x[i] += x[deed == kReadBack ? t : i];
    if (deed == kPrint && i % 5000 == 0) printf("%d ", i);
    if (deed == kTicket) x[i] += atomicAdd(runners + kBlocks, 1) * i;
    x[i] += int((deed == kClock ? clock64 : +[] { return 0LL; })() % 1000003);
    if (t == 0) runners[blockIdx.x] = gettid();
}

__global__ void gather(int* x, const int* fresh, const char* letters) {
    const int i = blockIdx.x * kThreads + threadIdx.x;
    x[i] += fresh[i] + letters[i];
}

int main(int, char** argv) {
    const auto deed = Deed(std::stoi(argv[1]));
    int *x = nullptr, *fresh = nullptr, *runners = nullptr;
    char* letters = nullptr;
    cudaMallocManaged(&x, kCount * sizeof(int)),
        cudaMallocManaged(&runners, (kBlocks + 1) * sizeof(int));
    cudaMalloc(&fresh, (kZeros + 2 * kCount) * sizeof(int)), cudaMalloc(&letters, kCount);
    work<<<kBlocks, kThreads, kThreads * sizeof(int)>>>(x, fresh + kZeros, letters, runners, deed);
    if (deed == kNoWait) printf("%d ", x[kLate * kThreads]);
    gather<<<kBlocks, kThreads>>>(x, fresh + kZeros, letters);
    if (cudaDeviceSynchronize() != cudaSuccess) return printf("stopped\n0"), 1;
    unsigned sum = 0;
    for (int i = 0; i < kCount; ++i) sum = 31 * sum + x[i];
    printf("%u\n%zu", sum, std::set(runners, runners + kBlocks).size());
}
