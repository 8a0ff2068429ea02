// The small vocabulary that the operations in ops.h share with their back ends.
#pragma once

#include <cmath>

#include "tensor.h"

namespace tensorf::inline linked {

enum class Activation { None, Relu, GeluTanh };

namespace detail {

template <class Real>
constexpr Real activate(Activation activation, Real x) {
    switch (activation) {
        case Activation::Relu: return x < 0 ? 0 : x;  // asked this way round, a NaN stays a NaN
        case Activation::GeluTanh:  // a ReLU with a rounded corner; 0.79... = √(2/π)
            return x / 2 *
                   (1 + std::tanh(Real(0.7978845608028654) * (x + Real(0.044715) * x * x * x)));
        case Activation::None: break;
    }
    return x;
}

}  // namespace detail

/// The short cuts that a GPU's tensor cores may take in one call. The CPU takes none.
enum class Precision {
    F32,      // none: factors are used as they are stored, and sums are float or wider
    TF32,     // float factors are rounded to 10 bits of mantissa
    F16,      // float factors are rounded to F16, which also ends at 65,504
    F16Sums,  // that, and tensors of F16 are summed in F16
};

struct MatmulOptions {
    double alpha = 1;
    double beta = 0;  // 0 means that the output is never read, so a NaN in it does no harm
    Precision precision = Precision::F32;
    Stream stream = nullptr;
    std::span<std::byte> workspace{};  // device memory that cuBLAS may use instead of its own
    bool cyclic = false;               // in a batch (matmul.h), a shorter operand repeats
};

struct AffineOptions {
    Activation activation = Activation::None;
    double alpha = 1;
    double beta = 0;
    Precision precision = Precision::F32;
    Stream stream = nullptr;
    std::span<std::byte> workspace{};
};

/// How Mlp::forward runs.
enum class Kernel {
    Auto,    // whichever of the two is faster
    Layers,  // one call of affine for each layer
    Fused,   // the whole network in one kernel from fast/; Layers where that cannot run
};

struct ForwardOptions {
    Kernel kernel = Kernel::Auto;
    Precision precision = Precision::F32;
    bool checkFinite = false;  // go layer by layer, and throw at the first NaN or infinity
};

}  // namespace tensorf::inline linked
