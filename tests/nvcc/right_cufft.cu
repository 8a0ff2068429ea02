// cuFFT against the sums that define it. With an argument, the output is too short.
#include <cufft.h>

#include <complex>

#include "expect.cuh"

template <class T>
T* managed(int count) {
    T* memory = nullptr;
    return cudaMallocManaged(&memory, count * sizeof(T)), memory;
}

double sample(int row, int column) { return (row * 5 + column * column) % 7 - 2; }

template <class Pair>
bool isSpectrum(Pair got, int rows, int columns, int u, int v, int sign = CUFFT_FORWARD) {
    std::complex<double> sum;
    for (int y = 0; y < rows; ++y)
        for (int x = 0; x < columns; ++x)
            sum += sample(y, x) *
                   std::polar(1.0, sign * 2 * M_PI * (1. * u * y / rows + 1. * v * x / columns));
    return std::abs(sum - std::complex<double>(got.x, got.y)) < (sizeof got == 8 ? 1e-3 : 1e-10);
}

void complexOfAnyLength() {
    for (const int n : {1, 13, 64, 90}) {
        cufftHandle plan;
        auto* x = managed<cufftDoubleComplex>(n);
        for (int i = 0; i < n; ++i) x[i] = {sample(0, i), 0};
        EXPECT(cufftPlan1d(&plan, n, CUFFT_Z2Z, 1) == CUFFT_SUCCESS);
        EXPECT(cufftExecZ2Z(plan, x, x, CUFFT_INVERSE) == CUFFT_SUCCESS);
        cudaDeviceSynchronize();
        for (int i = 0; i < n; ++i) EXPECT(isSpectrum(x[i], 1, n, 0, i, CUFFT_INVERSE));
        EXPECT(cufftDestroy(plan) == CUFFT_SUCCESS);
    }
}

/// In place, each row is padded to the bytes of its half of the spectrum.
void realThereAndBack(int rows, int columns, bool inPlace) {
    const int half = columns / 2 + 1, pitch = inPlace ? 2 * half : columns;
    auto* spectrum = managed<cufftComplex>(rows * half);
    float* x = inPlace ? &spectrum->x : managed<float>(rows * columns);
    for (int i = 0; i < rows * pitch; ++i) x[i] = float(sample(i / pitch, i % pitch));
    cufftHandle there, back;
    cufftPlan2d(&there, rows, columns, CUFFT_R2C), cufftPlan2d(&back, rows, columns, CUFFT_C2R);
    cufftExecR2C(there, x, spectrum), cudaDeviceSynchronize();
    for (int i = 0; i < rows * half; ++i)
        EXPECT(isSpectrum(spectrum[i], rows, columns, i / half, i % half));
    cufftExecC2R(back, spectrum, x), cudaDeviceSynchronize();
    for (int i = 0; i < rows * pitch; ++i)
        EXPECT(i % pitch >= columns ||
               fabs(x[i] - rows * columns * sample(i / pitch, i % pitch)) < 1e-3);
}

void interleavedSignals(int room) {
    int n = 6;
    auto *in = managed<cufftComplex>(2 * n), *out = managed<cufftComplex>(room);
    for (int i = 0; i < 2 * n; ++i) in[i] = {float(i % 2 * sample(0, i / 2)), 0};
    cufftHandle plan;
    cufftPlanMany(&plan, 1, &n, &n, 2, 1, &n, 1, n, CUFFT_C2C, 2);
    if (cufftExecC2C(plan, in, out, CUFFT_FORWARD) != CUFFT_SUCCESS) exit(1);
    cudaDeviceSynchronize();
    for (int i = 0; i < n; ++i) EXPECT(out[i].x == 0 && isSpectrum(out[n + i], 1, n, 0, i));
}

int main(int count, char**) {
    complexOfAnyLength();
    realThereAndBack(3, 8, false), realThereAndBack(4, 5, true);
    interleavedSignals(count > 1 ? 11 : 12);
    return verdict();
}
