// A radio telescope's numbers: the types of its samples, and where a kernel puts its sums.
// Read ops.h next.
#pragma once

#include <complex>
#include <variant>

#include "tensor.h"

namespace tensorf::inline linked {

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
        blend(out.re, sum.re, alpha, beta), blend(out.im, sum.im, alpha, beta);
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

}  // namespace detail
}  // namespace tensorf::inline linked
