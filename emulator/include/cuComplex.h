// Complex numbers as pairs: x is the real part. The functions for float end in f.
#pragma once

#include "cuda_runtime.h"

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = float2;

#define CUDA_COMPLEX(f, T, Z)                                                               \
    inline Z make_##Z(T real, T imaginary) { return {real, imaginary}; }                    \
    inline T cuCreal##f(Z a) { return a.x; }                                                \
    inline T cuCimag##f(Z a) { return a.y; }                                                \
    inline T cuCabs##f(Z a) { return hypot(a.x, a.y); }                                     \
    inline Z cuConj##f(Z a) { return {a.x, -a.y}; }                                         \
    inline Z cuCadd##f(Z a, Z b) { return {a.x + b.x, a.y + b.y}; }                         \
    inline Z cuCsub##f(Z a, Z b) { return {a.x - b.x, a.y - b.y}; }                         \
    inline Z cuCmul##f(Z a, Z b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
    inline Z cuCfma##f(Z a, Z b, Z c) { return cuCadd##f(cuCmul##f(a, b), c); }             \
    inline Z cuCdiv##f(Z a, Z b) {                                                          \
        const T size = cuCabs##f(b); /* its square might overflow */                        \
        return cuCmul##f({a.x / size, a.y / size}, {b.x / size, -b.y / size});              \
    }
CUDA_COMPLEX(f, float, cuFloatComplex)
CUDA_COMPLEX(, double, cuDoubleComplex)
#undef CUDA_COMPLEX

inline cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
inline cuDoubleComplex cuComplexFloatToDouble(cuComplex a) { return {a.x, a.y}; }
inline cuComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
