// A timing lesson: copies with an offset and a stride, then three ways to transpose a matrix.
// Prints each one's name and microseconds. The argument is the matrix's side, a multiple of 32.
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kTile = 32, kRows = 8;  // a block has kTile × kRows threads

__global__ void gather(float* out, const float* in, int offset, int stride) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[offset + i * stride];
}

__global__ void naive(float* out, const float* in, int n) {
    const int x = blockIdx.x * kTile + threadIdx.x;
    for (int y = blockIdx.y * kTile + threadIdx.y, i = 0; i < kTile; i += kRows) {
        const float value = in[(y + i) * n + x];
        out[x * n + y + i] = value;
    }
}

template <int kPadding>
__global__ void tiled(float* out, const float* in, int n) {
    __shared__ float tile[kTile][kTile + kPadding];
    const int left = blockIdx.x * kTile, top = blockIdx.y * kTile, x = threadIdx.x;
    for (int y = threadIdx.y; y < kTile; y += kRows) tile[y][x] = in[(top + y) * n + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < kTile; y += kRows) out[(left + y) * n + top + x] = tile[x][y];
}

template <class Launch>
void time(const char* name, Launch launch) {
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    cudaEventRecord(start);
    launch();
    cudaEventRecord(stop), cudaEventSynchronize(stop);
    float milliseconds = 0;
    cudaEventElapsedTime(&milliseconds, start, stop);
    std::printf("%s %g\n", name, 1000 * milliseconds);
    cudaEventDestroy(start), cudaEventDestroy(stop);
}

int main(int count, char** arguments) {
    const int n = count > 1 ? int(std::strtol(arguments[1], nullptr, 10)) : 128,
              blocks = n * n / 1024;
    const size_t bytes = n * n * sizeof(float);
    std::vector<float> values(n * n);
    for (int i = 0; i < n * n; ++i) values[i] = float(i);
    float *in, *out;
    cudaMalloc(&in, bytes), cudaMalloc(&out, bytes);
    cudaMemcpy(in, values.data(), bytes, cudaMemcpyHostToDevice);

    time("aligned", [&] { gather<<<blocks, 128>>>(out, in, 0, 1); });
    time("offset1", [&] { gather<<<blocks, 128>>>(out, in, 1, 1); });
    time("offset8", [&] { gather<<<blocks, 128>>>(out, in, 8, 1); });
    time("stride2", [&] { gather<<<blocks, 128>>>(out, in, 0, 2); });
    time("stride8", [&] { gather<<<blocks, 128>>>(out, in, 0, 8); });

    int wrong = 0;
    const auto transpose = [&](const char* name, void (*kernel)(float*, const float*, int)) {
        cudaMemset(out, 0, bytes);
        time(name, [&] { kernel<<<dim3(n / kTile, n / kTile), dim3(kTile, kRows)>>>(out, in, n); });
        cudaMemcpy(values.data(), out, bytes, cudaMemcpyDeviceToHost);
        for (int i = 0; i < n * n; ++i) wrong += int(values[i]) != i % n * n + i / n;
    };
    transpose("naive", naive);
    transpose("tiled", tiled<0>);
    transpose("padded", tiled<1>);
    cudaFree(in), cudaFree(out);
    return wrong > 0 || cudaGetLastError() != cudaSuccess;
}
