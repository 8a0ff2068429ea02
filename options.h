// The small vocabulary that the operations in ops.h share with their back ends.
// Read samples.h next.
#pragma once

#include <cmath>

#include "tensor.h"

namespace tensorf::inline linked {

/// What is done to each of a layer's outputs: `Activation::Relu`, or `{Activation::Elu, 0.5f}`.
struct Activation {
    enum Kind : int { None, Relu, LeakyRelu, Elu, Gelu, GeluTanh, Silu, Tanh, Sigmoid };
    Kind kind;
    float alpha;  // LeakyRelu's slope, and Elu's factor; PyTorch's unless given

    constexpr Activation(Kind which = None) : Activation(which, which == LeakyRelu ? 0.01f : 1) {}
    constexpr Activation(Kind which, float parameter)
        : kind(which), alpha(which == LeakyRelu || which == Elu ? parameter : 1) {}
    bool operator==(const Activation&) const = default;
};

namespace detail {

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"  // a new kind (docs/recipes.md) must have a case
template <class Real>
constexpr Real activate(Activation activation, Real x) {
    switch (activation.kind) {
        case Activation::Relu: return x < 0 ? 0 : x;  // asked this way round, a NaN stays a NaN
        case Activation::LeakyRelu: return x < 0 ? activation.alpha * x : x;
        case Activation::Elu: return x < 0 ? activation.alpha * std::expm1(x) : x;
        case Activation::Gelu:  // a ReLU with a rounded corner: x·P(a normal variable < x)
            return x / 2 * std::erfc(-x * Real(0.7071067811865476));
        case Activation::GeluTanh:  // nearly the same; 0.79... = √(2/π)
            return x / 2 *
                   (1 + std::tanh(Real(0.7978845608028654) * (x + Real(0.044715) * x * x * x)));
        case Activation::Silu: return x / (1 + std::exp(-x));
        case Activation::Tanh: return std::tanh(x);
        case Activation::Sigmoid: return 1 / (1 + std::exp(-x));
        case Activation::None: break;
    }
    return x;
}
#pragma GCC diagnostic pop

}  // namespace detail

/// What a layer (models/layer.h) does to a row x before its bias and its activation.
enum class LayerType {
    Linear,      // x·weightᵀ; the others multiply what follows by their weights, value by value
    Scale,       // x
    LayerNorm,   // (x - mean) / √(variance + epsilon)
    Softmax,     // exp(x) / Σ exp(x)
    LogSoftmax,  // x - log Σ exp(x)
};

/// The short cuts that a GPU's tensor cores may take in one call. The CPU takes none.
enum class Precision {
    F32,      // none: factors are used as they are stored, and sums are float or wider
    TF32,     // float factors are rounded to 10 bits of mantissa
    F16,      // float factors may be rounded to F16, which also ends at 65,504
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
