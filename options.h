// The small vocabulary that the operations in ops.h share with their back ends.
#pragma once

#include <complex>

#include "tensor.h"

namespace tensorf::inline linked {

enum class Activation { None, Relu };

/// The least precision that a product may be computed in. TF32 lets a GPU's tensor cores round
/// each factor to 10 bits of mantissa; the CPU has no such short cut and keeps all 23.
enum class Precision { F32, TF32 };

struct MatmulOptions {
    double alpha = 1;
    double beta = 0;  // 0 means that the output is never read, so a NaN in it does no harm
    Precision precision = Precision::F32;
    Stream stream = nullptr;
};

struct AffineOptions {
    Activation activation = Activation::None;
    Precision precision = Precision::F32;
    Stream stream = nullptr;
};

struct RadioOptions {
    double alpha = 1;
    double beta = 0;  // as for matmul
    Stream stream = nullptr;
};

/// A radio sample: a complex number in two signed bytes.
struct Ci8 {
    std::int8_t re, im;

    friend std::ostream& operator<<(std::ostream& out, Ci8 sample) {
        return out << std::complex<float>(sample.re, sample.im);
    }
};

using Cf32 = std::complex<float>;

namespace detail {

using Samples = View<Ci8, 3>;

/// GPU code cannot use std::complex, so kernels see one more axis: 0 is real, 1 is imaginary.
using ComplexView = View<float, 4>;

inline ComplexView complexView(const Tensor<Cf32, 3>& z) {
    return {reinterpret_cast<float*>(z.data()),
            {z.shape(0), z.shape(1), z.shape(2), 2},
            {2 * z.stride(0), 2 * z.stride(1), 2 * z.stride(2), 1}};
}

}  // namespace detail
}  // namespace tensorf::inline linked
