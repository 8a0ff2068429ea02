// cuBLAS on small integers, so that each result is exact. With an argument, it makes a mistake.
#include <cublasLt.h>
#include <cublasXt.h>

#include <cstring>
#include <initializer_list>

#include "expect.cuh"

template <class T = float>
T* upload(std::initializer_list<T> values) {
    T* memory = nullptr;
    cudaMalloc(&memory, values.size() * sizeof(T));
    EXPECT(cublasSetVector(values.size(), sizeof(T), values.begin(), 1, memory, 1) == 0);
    return memory;
}

template <class T>
bool holds(const T* memory, std::initializer_list<double> expected) {
    T values[16], *next = values;
    bool same = cublasGetVector(expected.size(), sizeof(T), memory, 1, values, 1) == 0;
    for (const double value : expected) same = same && float(*next++) == value;
    return same;
}

const float one = 1, two = 2, zero = 0;
const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;

void vectors(cublasHandle_t blas) {
    float *x = upload<float>({3, -4, 0}), *y = upload<float>({1, 2, 3}), result = 0;
    int place = 0;
    EXPECT(cublasSdot(blas, 3, x, 1, y, 1, &result) == 0 && result == -5);
    EXPECT(cublasSdot(blas, 3, x, -1, y, 1, &result) == 0 && result == 1);
    EXPECT(cublasSnrm2(blas, 3, x, 1, &result) == 0 && fabsf(result - 5) < 1e-5f);
    EXPECT(cublasSasum(blas, 2, y, 2, &result) == 0 && result == 4);
    EXPECT(cublasIsamax(blas, 3, x, 1, &place) == 0 && place == 2);
    EXPECT(cublasIsamin(blas, 3, x, 1, &place) == 0 && place == 3);
    EXPECT(cublasSaxpy(blas, 3, &two, x, 1, y, 1) == 0 && holds(y, {7, -6, 3}));
    EXPECT(cublasSscal(blas, 2, &two, y, 2) == 0 && holds(y, {14, -6, 6}));
    EXPECT(cublasSswap(blas, 2, x, 1, y, 1) == 0 && holds(x, {14, -6, 0}) && holds(y, {3, -4, 6}));
    EXPECT(cublasScopy(blas, 3, x, 1, y, -1) == 0 && holds(y, {0, -6, 14}));

    double *u = upload<double>({1, 2}), *scalar = upload<double>({0});
    EXPECT(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE) == 0);
    EXPECT(cublasDdot(blas, 2, u, 1, u, 1, scalar) == 0);
    EXPECT(cublasDscal(blas, 2, scalar, u, 1) == 0 && holds(u, {5, 10}));
    EXPECT(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST) == 0);
}

__global__ void addOne(float* x) { x[threadIdx.x] += 1; }

void matrices(cublasHandle_t blas) {
    float *a = upload<float>({1, 2, 3, 4, 5, 6}), *x = upload<float>({1, 10, 100}),
          *c;  // a is 2 x 3
    cudaMalloc(&c, 9 * sizeof(float));
    EXPECT(cublasSgemm(blas, N, T, 2, 2, 3, &one, a, 2, a, 2, &zero, c, 2) == 0);
    addOne<<<1, 4>>>(c);
    EXPECT(holds(c, {36, 45, 45, 57}));
    EXPECT(cublasSgemv(blas, N, 2, 3, &one, a, 2, x, 1, &zero, c, 2) == 0 &&
           holds(c, {531, 45, 642}));
    EXPECT(cublasSgemv(blas, T, 2, 3, &two, a, 2, x, -1, &zero, c, 1) == 0 &&
           holds(c, {24, 68, 112}));
    EXPECT(cublasSgeam(blas, T, N, 3, 2, &one, a, 2, &two, a, 3, c, 3) == 0 &&
           holds(c, {3, 7, 11, 10, 14, 18}));
    EXPECT(cublasSger(blas, 2, 2, &one, x, 2, a, 1, c, 3) == 0 && holds(c, {4, 107, 11, 12, 214}));
    EXPECT(cublasSgemmStridedBatched(blas, T, N, 1, 1, 2, &one, a, 2, 2, x, 2, 0, &zero, c, 1, 1,
                                     3) == 0 &&
           holds(c, {21, 43, 65}));
    float **left = upload<float*>({a + 4, a}), **right = upload<float*>({x, x}),
          **out = upload<float*>({c, c + 1});
    EXPECT(cublasSgemmBatched(blas, T, N, 1, 1, 2, &one, left, 2, right, 2, &zero, out, 1, 2) ==
               0 &&
           holds(c, {65, 21}));

    const __half halfOne = 1.f, halfZero = 0.f;
    __half *h = upload<__half>({1.f, 2.f, 3.f, 4.f}),
           *square = upload<__half>({9.f, 9.f, 9.f, 9.f});
    EXPECT(cublasHgemm(blas, N, N, 2, 2, 2, &halfOne, h, 2, h, 2, &halfZero, square, 2) == 0 &&
           holds(square, {7, 10, 15, 22}));
    EXPECT(cublasGemmEx(blas, T, N, 2, 2, 2, &two, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, c,
                        CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP) == 0 &&
           holds(c, {10, 22, 22, 50}));
    EXPECT(cublasSgemmEx(blas, N, N, 2, 2, 2, &two, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, c,
                         CUDA_R_32F, 2) == 0 &&
           holds(c, {14, 20, 30, 44}));
}

void triangles(cublasHandle_t blas) {
    float *a = upload<float>({2, 3, 9, 4}), *b = upload<float>({1, 5.5});  // the 9 is not below
    EXPECT(cublasStrsm(blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_NON_UNIT, 2,
                       1, &two, a, 2, b, 2) == 0 &&
           holds(b, {1, 2}));
    EXPECT(cublasStrsm(blas, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER, T, CUBLAS_DIAG_UNIT, 1, 2,
                       &one, a, 2, b, 1) == 0 &&
           holds(b, {-17, 2}));
}

void lightAndOnHost() {
    // By rows: (2, 3) · (2, 3)ᵀ + 2c.
    float *a = upload<float>({1, 2, 3, 4, 5, 6}), *b = upload<float>({1, 0, 0, 0, 1, 10}),
          *c = upload<float>({1, 2, 3, 4}), *d = upload<float>({0, 0, 0, 0});
    cublasLtHandle_t light;
    cublasLtMatmulDesc_t how;
    cublasLtMatrixLayout_t wide, square;
    const cublasLtOrder_t byRows = CUBLASLT_ORDER_ROW;
    cublasLtCreate(&light), cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_TRANSB, &T, sizeof T);
    cublasLtMatrixLayoutCreate(&wide, CUDA_R_32F, 2, 3, 3),
        cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2);
    for (cublasLtMatrixLayout_t layout : {wide, square})
        cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &byRows,
                                         sizeof byRows);
    EXPECT(cublasLtMatmul(light, how, &one, a, wide, b, wide, &two, c, square, d, square, nullptr,
                          nullptr, 0, nullptr) == 0);
    EXPECT(holds(d, {3, 36, 10, 73}) && holds(c, {1, 2, 3, 4}));

    // 2c is beyond a half, but the whole is not.
    __half *left = upload<__half>({-300.f}), *right = upload<__half>({200.f}),
           *start = upload<__half>({40000.f}), *sum = upload<__half>({0.f});
    cublasLtMatrixLayoutCreate(&square, CUDA_R_16F, 1, 1, 1);
    EXPECT(cublasLtMatmul(light, how, &one, left, square, right, square, &two, start, square, sum,
                          square, nullptr, nullptr, 0, nullptr) == 0 &&
           holds(sum, {20000}));

    cublasXtHandle_t anywhere;
    int device = 0;
    float x[] = {1, 2, 3, 4}, sums[] = {1, 1, 7, 1, 1};
    cublasXtCreate(&anywhere), cublasXtDeviceSelect(anywhere, 1, &device);
    EXPECT(cublasXtSgemm(anywhere, T, N, 2, 2, 2, &one, x, 2, x, 2, &one, sums, 3) == 0);
    EXPECT(sums[0] == 6 && sums[1] == 12 && sums[2] == 7 && sums[4] == 26);
}

int mistake(cublasHandle_t blas, const char* which) {
    float *a = upload<float>({1, 2, 3, 4}), onHost[4] = {};
    if (!strcmp(which, "leading"))
        return cublasSgemm(blas, N, N, 2, 2, 2, &one, a, 1, a, 2, &zero, a, 2);
    if (!strcmp(which, "long")) return cublasSscal(blas, 5, &two, a, 1);
    return cublasSaxpy(blas, 4, &two, onHost, 1, a, 1);
}

int main(int count, char** arguments) {
    cublasHandle_t blas;
    EXPECT(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS);
    if (count > 1) return printf("%d\n", mistake(blas, arguments[1])), 0;
    vectors(blas);
    matrices(blas);
    triangles(blas);
    lightAndOnHost();
    EXPECT(cublasDestroy(blas) == CUBLAS_STATUS_SUCCESS);
    return verdict();
}
