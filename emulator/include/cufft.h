// cuFFT's plans and transforms in one to three dimensions (program/cufft.cpp).
#pragma once

#include "cuComplex.h"

using cufftHandle = int;
using cufftReal = float;
using cufftDoubleReal = double;
using cufftComplex = cuComplex;
using cufftDoubleComplex = cuDoubleComplex;

#define _CUFFT_H_  // programs such as NVIDIA's samples test for it
#define CUFFT_FORWARD (-1)
#define CUFFT_INVERSE 1

// clang-format off
enum cufftResult { CUFFT_SUCCESS, CUFFT_INVALID_PLAN, CUFFT_ALLOC_FAILED, CUFFT_INVALID_TYPE, CUFFT_INVALID_VALUE,
                   CUFFT_INTERNAL_ERROR, CUFFT_EXEC_FAILED, CUFFT_SETUP_FAILED, CUFFT_INVALID_SIZE,
                   CUFFT_UNALIGNED_DATA, CUFFT_INCOMPLETE_PARAMETER_LIST, CUFFT_INVALID_DEVICE, CUFFT_PARSE_ERROR,
                   CUFFT_NO_WORKSPACE, CUFFT_NOT_IMPLEMENTED, CUFFT_LICENSE_ERROR, CUFFT_NOT_SUPPORTED };
enum cufftType { CUFFT_R2C = 0x2a, CUFFT_C2R = 0x2c, CUFFT_C2C = 0x29, CUFFT_D2Z = 0x6a, CUFFT_Z2D = 0x6c, CUFFT_Z2Z = 0x69 };
// clang-format on
using cufftResult_t = cufftResult;

cufftResult cufftPlanMany(cufftHandle* plan, int rank, int* sizes, int* inSizes, int inStride,
                          int inDistance, int* outSizes, int outStride, int outDistance,
                          cufftType type, int batch);
inline cufftResult cufftPlan1d(cufftHandle* plan, int n, cufftType type, int batch) {
    return cufftPlanMany(plan, 1, &n, nullptr, 1, 0, nullptr, 1, 0, type, batch);
}
inline cufftResult cufftPlan2d(cufftHandle* plan, int rows, int columns, cufftType type) {
    int sizes[] = {rows, columns};
    return cufftPlanMany(plan, 2, sizes, nullptr, 1, 0, nullptr, 1, 0, type, 1);
}
inline cufftResult cufftPlan3d(cufftHandle* plan, int slices, int rows, int columns,
                               cufftType type) {
    int sizes[] = {slices, rows, columns};
    return cufftPlanMany(plan, 3, sizes, nullptr, 1, 0, nullptr, 1, 0, type, 1);
}
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream);
cufftResult cufftDestroy(cufftHandle plan);

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* in, cufftComplex* out, int direction);
cufftResult cufftExecR2C(cufftHandle plan, cufftReal* in, cufftComplex* out);
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* in, cufftReal* out);
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out,
                         int direction);
cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out);
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* in, cufftDoubleReal* out);
