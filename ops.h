// The operations: matmul, affine, relu, softmax and argmax for networks, and correlate and beamform
// for a radio telescope. Each checks its operands, then runs where they are.
//
// In order: their vocabulary, the plain loop that defines each, the table through which faster
// kernels plug in, the call of BLAS, and what users call. Read models/mlp.h next.
#pragma once

#include <bit>
#include <climits>
#include <cmath>
#include <complex>
#include <functional>
#include <optional>
#include <variant>

#include "tensor.h"

#ifndef TENSORF_NO_BLAS  // define it to do without that library
#include <cblas.h>
#endif

namespace tensorf::inline linked {

// ---- A network's vocabulary ----

/// What is done to each of a layer's outputs: `Activation::Relu`, or `{Activation::Elu, 0.5f}`.
struct Activation {
    enum Kind : int { None, Relu, LeakyRelu, Elu, Gelu, GeluTanh, Silu, Tanh, Sigmoid };
    Kind kind;
    float alpha;  // LeakyRelu's slope, and Elu's factor; PyTorch's unless given
    /// A ReLU or a tanh would turn an overflow's infinity into a plausible number. A strict one
    /// turns it into a NaN, which stays. Mlp sets this itself.
    bool strict = false;

    constexpr Activation(Kind which = None) : Activation(which, which == LeakyRelu ? 0.01f : 1) {}
    constexpr Activation(Kind which, float parameter)
        : kind(which), alpha(which == LeakyRelu || which == Elu ? parameter : 1) {}
    constexpr bool operator==(const Activation& other) const {
        return kind == other.kind && alpha == other.alpha;
    }
};

/// What a layer does to a row x before its bias and its activation. These five files run linear
/// layers; the others plug in.
enum class LayerType {
    Linear,      // x·weightᵀ; the others multiply what follows by their weights, value by value
    Scale,       // x
    LayerNorm,   // (x - mean) / √(variance + epsilon)
    Softmax,     // exp(x) / Σ exp(x)
    LogSoftmax,  // x - log Σ exp(x)
};

/// The short cuts that a GPU's matrix units, its tensor cores, may take. The CPU takes none.
enum class Precision {
    F32,      // none: factors are used as they are stored, and sums are float or wider
    TF32,     // float factors are rounded to 10 bits of mantissa
    F16,      // float factors may be rounded to F16, which also ends at 65,504
    F16Sums,  // that, and tensors of F16 are summed in F16
};

/// A float of 16 bits. Tuned kernels take it; these five files only pass it on.
namespace detail::float16 {
template <int kMantissa>
struct Float16;
}
using F16 = detail::float16::Float16<10>;

struct MatmulOptions {
    double alpha = 1;
    double beta = 0;  // 0 means that the output is never read, so a NaN in it does no harm
    Precision precision = Precision::F32;
    Stream stream = nullptr;
    std::span<std::byte> workspace{};  // device memory that cuBLAS may use instead of its own
    bool cyclic = false;               // unused here; in a batch of products, a shorter one repeats
};

struct AffineOptions {
    Activation activation = Activation::None;
    double alpha = 1;
    double beta = 0;
    Precision precision = Precision::F32;
    Stream stream = nullptr;
    std::span<std::byte> workspace{};
};

// ---- A telescope's vocabulary ----
//
// An input is an antenna, and a channel a band of frequencies. A sample is a complex number: Ci8
// has two integers of 8 bits, and Cf32 two floats.

/// Integers are unscaled: 127 means 127. std::complex is not defined for them.
template <class Part>
struct [[gnu::may_alias]] Complex {
    Part re, im;

    bool operator==(const Complex&) const = default;
    friend std::ostream& operator<<(std::ostream& out, const Complex& z) {
        return out << '(' << +z.re << ',' << +z.im << ')';
    }
};

using Ci8 = Complex<std::int8_t>;
using Ci16 = Complex<std::int16_t>;
using Ci64 = Complex<std::int64_t>;  // an exact correlation
using Cf32 = std::complex<float>;
using Cf64 = std::complex<double>;

/// Two parts from -8 to 7 in one byte, in two's complement. The real one is the high nibble.
struct Ci4 {
    std::uint8_t bits;

    Ci4() = default;
    constexpr Ci4(int re, int im) : bits(std::uint8_t((re & 15) << 4 | (im & 15))) {}
    constexpr int re() const { return std::int8_t(bits) >> 4; }
    constexpr int im() const { return std::int8_t(bits << 4) >> 4; }

    friend std::ostream& operator<<(std::ostream& out, Ci4 z) {
        return out << Complex<int>{z.re(), z.im()};
    }
};

struct RadioOptions {
    double alpha = 1;
    double beta = 0;  // as for matmul
    Stream stream = nullptr;
};

/// What a part of a Ci64 becomes, and then stays, if adding to it overflows.
constexpr std::int64_t kOverflowed = INT64_MIN;

namespace detail {

template <class T, class... Types>
concept OneOf = (std::is_same_v<T, Types> || ...);

/// By the bits, because under -ffast-math the compiler takes every number to be finite.
constexpr bool isFinite(float x) { return std::bit_cast<std::uint32_t>(x) << 1 < 0xff000000; }
constexpr bool isNan(float x) { return std::bit_cast<std::uint32_t>(x) << 1 > 0xff000000; }

/// A layer as a kernel sees it.
struct LayerView {
    Matrix weight;  // (outputs, inputs) if the layer is linear, else (1, outputs)
    Vector bias;    // (outputs)
    Activation activation;
    LayerType type = LayerType::Linear;
    float epsilon = 0;  // what LayerNorm adds to the variance

    constexpr Index inputs() const { return weight.shape[1]; }
    constexpr Index outputs() const { return bias.shape[0]; }
    constexpr bool isLinear() const { return type == LayerType::Linear; }
};

/// A sample's parts, in a type that holds their products exactly.
constexpr Ci64 widened(Ci4 z) { return {z.re(), z.im()}; }
constexpr Ci64 widened(Ci8 z) { return {z.re, z.im}; }
constexpr Ci64 widened(Ci16 z) { return {z.re, z.im}; }
constexpr Complex<double> widened(Complex<float> z) { return {z.re, z.im}; }

/// GPU code cannot use std::complex, so kernels see the same memory as our Complex.
template <class T>
auto complexView(const Tensor<T, 3>& z) {
    if constexpr (requires { typename T::value_type; }) {
        using Same = Complex<typename T::value_type>;
        return View<Same, 3>{reinterpret_cast<Same*>(z.data()), z.shape(), z.strides()};
    } else {
        return view(z);
    }
}

template <class T>
using Samples = View<T, 3>;  // (times, channels, inputs)
using AnySamples = std::variant<Samples<Ci4>, Samples<Ci8>, Samples<Ci16>, Samples<Complex<float>>>;

/// out = alpha·sum + beta·out. With beta = 0, out is not read: 0·NaN would be NaN.
template <class Real, class Sum>
constexpr void blend(Real& out, Sum sum, double alpha, double beta) {
    if (beta != 0)
        out = Real(alpha * double(sum) + beta * out);
    else  // an integer that went through a double would be rounded twice
        out = alpha == 1 ? Real(sum) : Real(alpha * double(sum));
}

/// The same for exact sums, whose alpha is 1 and whose beta is 0 or 1.
template <class Sum>
constexpr void blend(std::int64_t& out, Sum sum, double /*alpha*/, double beta) {
    const std::int64_t old = beta == 0 ? 0 : out, more = std::int64_t(sum);
    const bool fits = more < 0 ? old > kOverflowed - more : old <= INT64_MAX - more;
    out = fits && old != kOverflowed ? old + more : kOverflowed;
}

/// An operation's output, of one of three types; the other two views have no data. Kernels hand
/// it their finished sums, and so need not know its type.
struct Results {
    View<Complex<float>, 3> floats{};
    View<Complex<double>, 3> doubles{};
    View<Ci64, 3> exact{};
    double alpha = 1, beta = 0;

    template <class Sum>
    constexpr void put(Index i, Index j, Index k, Complex<Sum> sum) const {
        if (floats.data != nullptr) return putIn(floats(i, j, k), sum);
        doubles.data != nullptr ? putIn(doubles(i, j, k), sum) : putIn(exact(i, j, k), sum);
    }

    template <class Part, class Sum>
    constexpr void putIn(Complex<Part>& out, Complex<Sum> sum) const {
        blend(out.re, sum.re, alpha, beta);
        blend(out.im, sum.im, alpha, beta);
    }
};

template <class T>
Results resultsIn(const Tensor<T, 3>& out, const RadioOptions& options) {
    Results results{.alpha = options.alpha, .beta = options.beta};
    if constexpr (std::is_same_v<T, Cf32>) results.floats = complexView(out);
    if constexpr (std::is_same_v<T, Cf64>) results.doubles = complexView(out);
    if constexpr (std::is_same_v<T, Ci64>) results.exact = complexView(out);
    return results;
}

/// A beamformer's weights (beams, channels, inputs), of either type. A float holds any Ci16.
struct Weights {
    Index beams;
    View<Complex<float>, 3> floats{};
    View<Ci16, 3> integers{};

    Weights(View<Complex<float>, 3> w) : beams(w.shape[0]), floats(w) {}
    Weights(View<Ci16, 3> w) : beams(w.shape[0]), integers(w) {}

    constexpr Complex<float> operator()(Index beam, Index channel, Index input) const {
        if (floats.data != nullptr) return floats(beam, channel, input);
        const Ci16 w = integers(beam, channel, input);
        return {float(w.re), float(w.im)};
    }
};

// ---- The plain loops ----
//
// A constexpr function here computes one output. With --expt-relaxed-constexpr, nvcc compiles such
// a function for the GPU too. So the CPU calls it from loops, the GPU (kernels.cu) from one thread
// for each output, and the two share one definition.

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"  // a kind that you add must have a case
template <class Real>
constexpr Real activate(Activation activation, Real x) {
    if (activation.strict && !isFinite(float(x))) return NAN;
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

namespace plain {

constexpr void matmulAt(Matrix a, Matrix b, Matrix c, const MatmulOptions& options, Index i,
                        Index j) {
    // lab: layer
    float sum = 0;
    for (Index k = 0; k < a.shape[1]; ++k) sum += a(i, k) * b(k, j);
    // With beta = 0, c is not read: 0·NaN would be NaN.
    c(i, j) = float(options.alpha) * sum + (options.beta == 0 ? 0 : float(options.beta) * c(i, j));
    // lab: end
}

inline void matmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    for (Index i = 0; i < c.shape[0]; ++i)
        for (Index j = 0; j < c.shape[1]; ++j) matmulAt(a, b, c, options, i, j);
}

/// y = activation(x + bias). An empty bias adds nothing.
constexpr void biasAndActivateAt(Matrix x, Vector bias, Matrix y, Activation activation, Index row,
                                 Index i) {
    // lab: layer
    y(row, i) = activate(activation, bias.shape[0] == 0 ? x(row, i) : x(row, i) + bias(i));
    // lab: end
}

inline void biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation) {
    for (Index row = 0; row < x.shape[0]; ++row)
        for (Index i = 0; i < x.shape[1]; ++i) biasAndActivateAt(x, bias, y, activation, row, i);
}

inline void softmax(Matrix x, Matrix y) {
    // lab: softmax
    // exp overflows a float from 89 up. Subtracting the row's largest value changes no ratio, and
    // leaves every exp between 0 and 1.
    for (Index row = 0; row < x.shape[0]; ++row) {
        float largest = -INFINITY;
        double sum = 0;
        for (Index i = 0; i < x.shape[1]; ++i) largest = std::max(largest, x(row, i));
        for (Index i = 0; i < x.shape[1]; ++i) sum += y(row, i) = std::exp(x(row, i) - largest);
        for (Index i = 0; i < x.shape[1]; ++i) y(row, i) /= float(sum);
    }
    // lab: end
}

constexpr Index argmaxOf(Matrix x, Index row) {
    Index best = 0;
    for (Index i = 0; i < x.shape[1]; ++i) {
        if (isNan(x(row, i))) return i;
        if (x(row, i) > x(row, best)) best = i;
    }
    return best;
}

/// How alike inputs i and j are in one channel. For integers the sum is exact.
template <class T>
constexpr void correlateAt(Samples<T> x, const Results& c, Index channel, Index i, Index j) {
    decltype(widened(T{})) sum{};
    for (Index time = 0; time < x.shape[0]; ++time) {
        const auto a = widened(x(time, channel, i)), b = widened(x(time, channel, j));
        sum.re += a.re * b.re + a.im * b.im;  // conj(a)·b
        sum.im += a.re * b.im - a.im * b.re;
    }
    c.put(channel, i, j, sum);
}

template <class T>
void correlate(Samples<T> x, const Results& c) {
    for (Index channel = 0; channel < x.shape[1]; ++channel)
        for (Index i = 0; i < x.shape[2]; ++i)
            for (Index j = 0; j <= i; ++j) correlateAt(x, c, channel, i, j);
}

/// One sample of one beam: the weights turn each input's phase, so that a wave from the beam's
/// direction adds up, and waves from elsewhere cancel.
template <class T>
constexpr void beamformAt(const Weights& w, Samples<T> x, const Results& y, Index channel,
                          Index beam, Index time) {
    Complex<float> sum{};
    for (Index input = 0; input < x.shape[2]; ++input) {
        const Complex<float> weight = w(beam, channel, input);
        const auto sample = widened(x(time, channel, input));
        sum.re += weight.re * float(sample.re) - weight.im * float(sample.im);
        sum.im += weight.re * float(sample.im) + weight.im * float(sample.re);
    }
    y.put(channel, beam, time, sum);
}

template <class T>
void beamform(const Weights& w, Samples<T> x, const Results& y) {
    for (Index channel = 0; channel < x.shape[1]; ++channel)
        for (Index beam = 0; beam < w.beams; ++beam)
            for (Index time = 0; time < x.shape[0]; ++time)
                beamformAt(w, x, y, channel, beam, time);
}

}  // namespace plain

// ---- The table ----

struct Pass;  // one call of Mlp::forward, in models/mlp.h
using Fused = std::function<bool(const Pass&)>;

/// An entry for each operation. It may be empty, and it may decline a call by returning false with
/// nothing done. Its operands have been checked, and its output is not empty. If alpha is 0, the
/// left factor has no columns.
struct Entries {
    std::function<bool(Matrix a, Matrix b, Matrix c, const MatmulOptions&)> matmul{};
    std::function<bool(Matrix x, Vector bias, Matrix y, Activation, Stream)> biasAndActivate{};
    std::function<bool(const LayerView&, Matrix x, Matrix y, const MatmulOptions&)> affine{};
    std::function<bool(const LayerView&, Matrix x, Matrix y, Stream)> rowLayer{};
    std::function<bool(Matrix x, Matrix y, Stream)> softmax{};
    std::function<bool(Matrix x, View<Index, 1> labels, Stream)> argmax{};
    std::function<bool(const AnySamples& x, const Results& c, Stream)> correlate{};
    std::function<bool(const Weights&, const AnySamples& x, const Results& y, Stream)> beamform{};
    /// Called once for each network. It leaves in *kernel a function that runs all the layers.
    std::function<bool(std::span<const LayerView>, Fused* kernel)> network{};
};

/// A processor's kernels. A call goes to the first row that takes it.
///
///              on the CPU                         on the GPU
///     tuned    faster ones, if any are linked     the same
///     vendor   BLAS, below                        cuBLAS, in kernels.cu
///     plain    empty: the loops above run         the same loops as kernels, in kernels.cu
struct Table {
    Entries tuned{}, vendor{}, plain{};
};

inline Table& table(bool onGpu) {
    static auto* const kTables = new Table[2];  // never freed: they serve before main and after it
    return kTables[int(onGpu)];
}

/// Does nothing here. The single header overloads it, to compile only the kernels that are called.
template <class Entry>
void fillOnDemand(Entry /*entry*/) {}

/// Offers a call to one entry of each row, and returns whether any took it. A GPU's plain row takes
/// all that the CPU has a loop for.
template <class Entry, class... Arguments>
bool tryTable(bool onGpu, Entry Entries::*entry, const Arguments&... arguments) {
    fillOnDemand(entry);
    const Table& rows = table(onGpu);
    for (const Entries* row : {&rows.tuned, &rows.vendor, &rows.plain})
        if (row->*entry && (row->*entry)(arguments...)) return true;
    return false;
}

// ---- BLAS ----
// The standard library of matrices, whose product is called gemm. It takes a matrix whose rows or
// whose columns are contiguous, with a "leading dimension" from one to the next. The strides of a
// view tell which it is, so nothing is copied.

template <class T>
struct BlasMatrix {
    T* data;
    int leading;
    bool transposed;  // its columns are contiguous, not its rows
};

/// c (m, n) = a (m, k) · b (k, n), in row-major terms. c is never transposed.
template <class T>
struct Gemm {
    BlasMatrix<T> a, b, c;
    int m, n, k;
};

/// The leading dimension of a matrix whose rows are contiguous and in order, else 0.
/// The stride of an axis of one entry is never used, so it may be anything.
template <class T>
int leadingDimension(View<T, 2> a) {
    const auto [rows, columns] = a.shape;
    const Index leading = rows == 1 ? columns : a.stride[0];
    const bool fits = columns <= leading && leading <= INT_MAX;
    return fits && (columns == 1 || a.stride[1] == 1) ? static_cast<int>(leading) : 0;
}

template <class T>
std::optional<BlasMatrix<T>> asBlasMatrix(View<T, 2> a) {
    if (const int leading = leadingDimension(a)) return BlasMatrix<T>{a.data, leading, false};
    if (const int leading = leadingDimension(transposed(a)))
        return BlasMatrix<T>{a.data, leading, true};
    return std::nullopt;
}

/// The product as one BLAS call, if its views allow that. For a c whose rows are not contiguous,
/// it is cᵀ = bᵀ·aᵀ, in which a and b have changed places.
template <class T>
std::optional<Gemm<T>> asGemm(View<T, 2> a, View<T, 2> b, View<T, 2> c) {
    if (a.shape[1] == 0) return std::nullopt;  // libraries disagree about an empty sum
    if (leadingDimension(c) == 0) {
        std::swap(a, b);
        a = transposed(a), b = transposed(b), c = transposed(c);
    }
    const auto left = asBlasMatrix(a), right = asBlasMatrix(b), out = asBlasMatrix(c);
    if (!left || !right || !out) return std::nullopt;
    return Gemm<T>{*left, *right, *out, int(c.shape[0]), int(c.shape[1]), int(a.shape[1])};
}

#ifndef TENSORF_NO_BLAS
inline CBLAS_TRANSPOSE flag(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

inline void cpuGemm(const Gemm<float>& product, float alpha, float beta) {
    const auto& [a, b, c, m, n, k] = product;
    if (m == 1)  // gemm would first repack b, which takes longer than using it once
        cblas_sgemv(CblasRowMajor, flag(!b.transposed), b.transposed ? n : k, b.transposed ? k : n,
                    alpha, b.data, b.leading, a.data, a.transposed ? a.leading : 1, beta, c.data,
                    1);
    else
        cblas_sgemm(CblasRowMajor, flag(a.transposed), flag(b.transposed), m, n, k, alpha, a.data,
                    a.leading, b.data, b.leading, beta, c.data, c.leading);
}

inline bool blasMatmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    const std::optional<Gemm<float>> product = asGemm(a, b, c);
    if (product) cpuGemm(*product, float(options.alpha), float(options.beta));
    return product.has_value();
}

/// This is how a kernel plugs in: it takes its entry before main starts.
inline const bool kBlasAdded = (table(false).vendor.matmul = blasMatmul, true);
#endif

// ---- The rules for operands, checked before anything is written ----

/// What an operation does with the values that its output held before.
enum class Output {
    Overwritten,  // replaces all of them, so the output may follow the inputs to their side
    InPlace,      // the same, and the output may be the very view that is the input
    Updated,      // reads some, or leaves some alone
};

inline Output outputUse(double beta) { return beta == 0 ? Output::Overwritten : Output::Updated; }

struct Operand : Strided {
    const char* name;

    template <class T, int N>
    Operand(const char* called, const Tensor<T, N>& tensor)
        : Strided(strided(tensor)), name(called) {}
    std::string described() const { return std::string(name) + " " + text(shape); }
    const char* side() const { return storage->onDevice ? "GPU" : "CPU"; }
};

template <class T, int N>
void requireShape(const char* operation, const char* name, const Tensor<T, N>& tensor,
                  const typename Tensor<T, N>::Shape& expected) {
    if (tensor.shape() != expected)
        fail(operation, ": ", name, " is ", text(tensor.shape()), ", but must be ", text(expected),
             " to fit the other operands");
}

/// An operand must be on the same side as the first, and there on the calling thread's GPU.
inline void requireBeside(const char* operation, const Operand& first, const Operand& other) {
    const Storage& storage = *other.storage;
    const std::string_view call = first.storage->onDevice ? ".copyToDevice()" : ".copyToCpu()";
    if (storage.onDevice != first.storage->onDevice)
        fail(operation, ": ", first.described(), " is on the ", first.side(), ", but ",
             other.described(), " is on the ", other.side(), "; ",
             storage.wrapped ? "wrapped memory cannot move, so go through copyFrom"
                             : std::string("call ").append(other.name).append(call) + " first");
    const int current = storage.onDevice ? gpuMemory().currentDevice() : -1;
    if (storage.onDevice && storage.gpuNumber >= 0 && storage.gpuNumber != current)
        fail(operation, ": ", other.described(), " is on GPU ", storage.gpuNumber,
             ", but the current one is ", current, "; call cudaSetDevice, or go through copyFrom");
}

/// Checks that the inputs are on one side and that the output can be written without harming
/// them, then brings the output to that side if it may move. Returns whether that is the GPU.
inline bool prepareOperands(const char* operation, std::initializer_list<Operand> inputs,
                            const Operand& output, Output use) {
    const Operand& first = *inputs.begin();
    requireWritable(operation, output.name, output);
    for (const Operand& input : inputs) {
        requireBeside(operation, first, input);
        const bool inPlace = use == Output::InPlace && input.data == output.data &&
                             std::ranges::equal(input.strides, output.strides);
        if (!inPlace && overlap(input, output))
            fail(operation, ": the output ", output.described(), " overlaps the input ",
                 input.described(), "; give it memory of its own");
    }
    Storage& storage = *output.storage;
    const bool coversStorage = elementCount(output.shape) * output.elementBytes == storage.bytes;
    if (use != Output::Updated && !storage.wrapped && coversStorage)
        storage.moveTo(first.storage->onDevice, false);
    requireBeside(operation, first, output);
    return storage.onDevice;
}

/// Of a (..., m, k) and b (..., k, n).
inline void requireBlasSizes(const char* operation, Sizes a, Sizes b) {
    if (std::max({a.rbegin()[1], a.back(), b.rbegin()[1], b.back()}) > INT_MAX)
        fail(operation, ": the operands are ", text(a), " and ", text(b),
             ", but BLAS takes no size above ", INT_MAX, "; split them with range()");
}

/// Checks the operands of affine, and returns whether they are on the GPU.
template <class T>
bool prepareAffine(const Tensor<T, 2>& x, const Tensor<T, 2>& w, const Tensor<T, 1>& bias,
                   const Tensor<T, 2>& y, const AffineOptions& options) {
    if (x.shape(1) != w.shape(1))
        fail("affine: x is ", text(x.shape()), " and w is ", text(w.shape()),
             ", but they must be (batch, inputs) and (outputs, inputs)");
    requireShape("affine", "bias", bias, {w.shape(0)});
    requireShape("affine", "y", y, {x.shape(0), w.shape(0)});
    requireBlasSizes("affine", x.shape(), w.shape());
    return prepareOperands("affine", {{"x", x}, {"w", w}, {"bias", bias}}, {"y", y},
                           outputUse(options.beta));
}

inline MatmulOptions productOptions(const AffineOptions& options) {
    return {options.alpha, options.beta, options.precision, options.stream, options.workspace};
}

/// The left factor of a product. As in BLAS, the factors are not read if alpha is 0.
template <class T>
View<T, 2> leftFactor(View<T, 2> a, double alpha) {
    if (alpha == 0) a.shape[1] = 0;
    return a;
}

}  // namespace detail

// ---- What users call ----
//
// Inputs are references to const. An output is a view passed by value, so `y.slice(0)` can be
// one. An output that is wholly overwritten and covers its storage moves to its inputs' side.

/// c = alpha·a·b + beta·c.
///   a (m, k)   b (k, n)   c (m, n)
/// For a transposed operand pass `a.transpose()`: BLAS is told by the view, and nothing is copied.
inline void matmul(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> c,
                   const MatmulOptions& options = {}) {
    using namespace detail;
    if (a.shape(1) != b.shape(0))
        fail("matmul: a is ", text(a.shape()), " and b is ", text(b.shape()),
             ", so the inner sizes differ (", a.shape(1), " and ", b.shape(0), ").",
             a.shape(1) == b.shape(1) ? " Did you mean to transpose b?" : "");
    requireShape("matmul", "c", c, {a.shape(0), b.shape(1)});
    requireBlasSizes("matmul", a.shape(), b.shape());
    const bool onGpu =
        prepareOperands("matmul", {{"a", a}, {"b", b}}, {"c", c}, outputUse(options.beta));
    if (c.size() == 0) return;
    const Matrix left = leftFactor(view(a), options.alpha);
    if (!tryTable(onGpu, &Entries::matmul, left, view(b), view(c), options))
        plain::matmul(left, view(b), view(c), options);
}

/// y = activation(alpha·x·wᵀ + beta·y + bias): one layer of a network.
///   x (batch, inputs)   w (outputs, inputs)   bias (outputs)   y (batch, outputs)
inline void affine(const Tensorf<2>& x, const Tensorf<2>& w, const Tensorf<1>& bias, Tensorf<2> y,
                   const AffineOptions& options = {}) {
    using namespace detail;
    const bool onGpu = prepareAffine(x, w, bias, y, options);
    if (y.size() == 0) return;
    const LayerView layer{view(w), view(bias), options.activation};
    if (tryTable(onGpu, &Entries::affine, layer, leftFactor(view(x), options.alpha), view(y),
                 productOptions(options)))
        return;  // both steps in one

    matmul(x, w.transpose(), y, productOptions(options));
    if (!tryTable(onGpu, &Entries::biasAndActivate, view(y), layer.bias, view(y), layer.activation,
                  options.stream))
        plain::biasAndActivate(view(y), layer.bias, view(y), layer.activation);
}

/// y = max(x, 0). y may be x.
inline void relu(const Tensorf<2>& x, Tensorf<2> y, Stream stream = nullptr) {
    using namespace detail;
    requireShape("relu", "y", y, x.shape());
    const bool onGpu = prepareOperands("relu", {{"x", x}}, {"y", y}, Output::InPlace);
    if (y.size() == 0) return;
    if (!tryTable(onGpu, &Entries::biasAndActivate, view(x), Vector{}, view(y), Activation::Relu,
                  stream))
        plain::biasAndActivate(view(x), {}, view(y), Activation::Relu);
}

/// Turns each row of scores into probabilities: exp(x) / Σ exp(x). y may be x.
///   x (batch, classes)   y (batch, classes)
inline void softmax(const Tensorf<2>& x, Tensorf<2> y, Stream stream = nullptr) {
    using namespace detail;
    requireShape("softmax", "y", y, x.shape());
    const bool onGpu = prepareOperands("softmax", {{"x", x}}, {"y", y}, Output::InPlace);
    if (y.size() == 0) return;
    if (!tryTable(onGpu, &Entries::softmax, view(x), view(y), stream))
        plain::softmax(view(x), view(y));
}

/// Where each row has its largest value. As in NumPy, the first of equals wins, and so does a NaN.
///   x (batch, classes)   labels (batch)
inline void argmax(const Tensorf<2>& x, Tensor<Index, 1> labels, Stream stream = nullptr) {
    using namespace detail;
    if (x.shape(1) == 0) fail("argmax: x is ", text(x.shape()), ", so a row has no largest value");
    requireShape("argmax", "labels", labels, {x.shape(0)});
    const bool onGpu =
        prepareOperands("argmax", {{"x", x}}, {"labels", labels}, Output::Overwritten);
    if (labels.size() == 0) return;
    if (!tryTable(onGpu, &Entries::argmax, view(x), view(labels), stream))
        for (Index row = 0; row < x.shape(0); ++row) labels[row] = plain::argmaxOf(view(x), row);
}

/// c[f][i][j] = alpha·Σt conj(x[t][f][i])·x[t][f][j] + beta·c[f][i][j], for i ≥ j.
///   x (times, channels, inputs)   c (channels, inputs, inputs)
/// The upper triangle would be the conjugate of the lower one, and is left alone. Integers are
/// summed exactly and rounded once; a c of Ci64 is not rounded, and with beta = 1 adds up calls.
template <detail::OneOf<Ci4, Ci8, Ci16, Cf32> T, detail::OneOf<Cf32, Cf64, Ci64> Out>
void correlate(const Tensor<T, 3>& x, Tensor<Out, 3> c, const RadioOptions& options = {}) {
    using namespace detail;
    static_assert(!OneOf<T, Cf32> || !OneOf<Out, Ci64>, "floats have no exact sums: use Cf64");
    requireShape("correlate", "c", c, {x.shape(1), x.shape(2), x.shape(2)});
    // Each time adds at most 2·32768², so a 64-bit sum has room for just under 2³² of them.
    if (OneOf<T, Ci16> && x.shape(0) >> 32 != 0)
        fail("correlate: ", x.shape(0), " times of Ci16 could overflow 64 bits; split them");
    if (OneOf<Out, Ci64> && (options.alpha != 1 || (options.beta != 0 && options.beta != 1)))
        fail("correlate: exact sums need alpha 1 and beta 0 or 1, not ", options.alpha, " and ",
             options.beta, "; scale them when they are rounded");
    const bool onGpu = prepareOperands("correlate", {{"x", x}}, {"c", c}, Output::Updated);
    if (c.size() == 0) return;
    const Results sums = resultsIn(c, options);
    if (!tryTable(onGpu, &Entries::correlate, complexView(x), sums, options.stream))
        plain::correlate(complexView(x), sums);
}

/// y[f][b][t] = alpha·Σn w[b][f][n]·x[t][f][n] + beta·y[f][b][t], with no conjugation.
///   w (beams, channels, inputs)   x (times, channels, inputs)   y (channels, beams, times)
template <detail::OneOf<Ci16, Cf32> W, detail::OneOf<Ci4, Ci8, Ci16, Cf32> T>
void beamform(const Tensor<W, 3>& w, const Tensor<T, 3>& x, Tensor<Cf32, 3> y,
              const RadioOptions& options = {}) {
    using namespace detail;
    requireShape("beamform", "w", w, {w.shape(0), x.shape(1), x.shape(2)});
    requireShape("beamform", "y", y, {x.shape(1), w.shape(0), x.shape(0)});
    const bool onGpu =
        prepareOperands("beamform", {{"x", x}, {"w", w}}, {"y", y}, outputUse(options.beta));
    if (y.size() == 0) return;
    const Weights weights = complexView(w);
    const Results beams = resultsIn(y, options);
    if (!tryTable(onGpu, &Entries::beamform, weights, complexView(x), beams, options.stream))
        plain::beamform(weights, complexView(x), beams);
}

}  // namespace tensorf::inline linked
