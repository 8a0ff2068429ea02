// Launches and `extern __shared__`, in the spellings that nvcc takes.
#include <cstdio>

// NOLINTBEGIN(modernize-use-nullptr,performance-unnecessary-value-param): these are what is tested

#define EXPECT(value)                                              \
    if (cudaDeviceSynchronize() != cudaSuccess || *out != (value)) \
    return printf("line %d: %d, not %d\n", __LINE__, *out, int(value)), 1

struct Pair {
    int first, second;
};

/// Counts its conversions, and cannot be copied.
struct Buffer {
    int *memory, conversions = 0;
    explicit Buffer(int* given) : memory(given) {}
    Buffer(const Buffer&) = delete;
    operator int*() { return ++conversions, memory; }
};

int copies = 0;
struct Counted {
    int value;
    Counted(int given) : value(given) {}
    Counted(const Counted& other) : value(other.value) { ++copies; }
};

__global__ void set(int* out, int value = 7, const int* more = NULL) {
    if (threadIdx.x == 0) *out = value + (more ? *more : 0);
}
__global__ void add(int* out, Pair pair) { *out = pair.first + pair.second; }
__global__ void size(int* out, float) { *out = 4; }
__global__ void size(int* out, double) { *out = 8; }
__global__ void take(int* out, Counted counted) { atomicAdd(out, counted.value); }
__global__ void refer(int& out) { out = 11; }

namespace space {
template <class T, int kTimes = 1>
__global__ void scale(T* out, T value, const int* more, size_t extra = 0) {
    *out = value * kTimes + (more ? *more : 0) + extra;
}
template <class F, class... Arguments>
__global__ void apply(int* out, F f, Arguments... arguments) {
    *out = f(arguments...);
}
}  // namespace space

extern __shared__ int everywhere[];
template <class T>
__global__ void share(T* out) {
    // clang-format off
    extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
    __shared__ extern volatile int first[], rows[][2];
    static volatile __shared__ int own;
    // clang-format on
    everywhere[0] = 1;
    own = 20;
    reinterpret_cast<T*>(bytes)[3] = 300;
    __syncthreads();
    *out = first[0] + own + rows[1][1];
}

template <class T>
struct Stream;
template <class T>
int operator<<(Stream<T>, int);

// clang-format off
template <class T>
struct Stream {
    friend int operator<< <T>(Stream, int);
};

#define LAUNCH(kernel, ...) (kernel)<<<1, \
                                       1>>>(__VA_ARGS__)
#define PASTE(start) start##t<<<1, 1>>>
#define ALONE(blocks, threads) <<<blocks, threads>>>

int main() {
    int* out;
    cudaMallocManaged(&out, sizeof *out);
    set<<<1, 1>>>(out); EXPECT(7);
    set << < 1, 64 >> 1 >> > (out, 2, NULL); EXPECT(2);
    if (out) ::set<<<dim3(1 << 0), sizeof(Stream<Stream<int>>)>>>(out, 3, 0); else set<<<1, 1>>>(0);
    EXPECT(3);
    add  // it's <<<here>>>(
        <<<1, /* >>>( */
           1>>>
        (out, {4, 5});
    static_assert(__LINE__ == 91, "no line has moved");
    EXPECT(9);
    size<<<1, 1>>>(out, 1.0f); EXPECT(4);
    size<<<1, 1>>>(out, 1.0); EXPECT(8);
    space::scale<<<1, 1>>>(out, 5, NULL); EXPECT(5);
    space::scale<<<1, 1>>>(out, *out, 0, 1); EXPECT(6);
    space::scale<int, (3 > 2) + 1><<<1, 1>>>(out, 5, out); EXPECT(16);
    space::apply<<<1, 1>>>(out, [=] __device__(int a, int b) { return a * b; }, 3, 4); EXPECT(12);
    LAUNCH(set, out, 13, NULL); EXPECT(13);
    PASTE(se)(out, 14); EXPECT(14);
    add ALONE(1, 1)(out, Pair{7, 8}); EXPECT(15);
    refer<<<1, 1>>>(*out); EXPECT(11);

    void (*table[])(int*, double) = {nullptr, size}, (*pointer)(int*, float) = size;
    int next = 1;
    table[next++]<<<1, 1>>>(out, 0); EXPECT(4 * next);
    if (next) (*pointer)<<<1, 1>>>(out, 0); EXPECT(4);

    Buffer buffer(out);
    set<<<1, 32>>>(buffer, next++); EXPECT(2);
    if (buffer.conversions != 1 || next != 3) return puts("converted more than once"), 1;
    size<<<1, 1>>>(buffer, 1.0); EXPECT(8);
    const Counted counted(1);
    take<<<1, 32>>>(out, counted); EXPECT(40);
    if (copies >= 32) return puts("a constructor ran for each thread"), 1;

    Pair pair = {20, 1};
    void* arguments[] = {&out, &pair};
    cudaLaunchKernel((void*)add, 1, 1, arguments, 0, 0); EXPECT(21);
    share<<<1, 1, 16>>>(out); EXPECT(321);

    const char quote = '"', *plain = "a<<<1, 1>>>(\")", *raw = R"x(")
b<<<1, 1>>>())x";
    return quote != '"' || strlen(plain) != 14 || strlen(raw) != 16;
}
// NOLINTEND(modernize-use-nullptr,performance-unnecessary-value-param)
