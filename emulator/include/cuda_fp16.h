// __half and __nv_bfloat16, with their pairs. Each operation is done exactly and rounded once.
#pragma once

#include "cuda_runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// Of the nearest value with so many bits of mantissa, or in a tie, of the even one (half.cpp).
std::uint16_t halfBits(double value, int mantissa);

/// A sign, 15 - kMantissa bits of exponent, and the mantissa.
template <int kMantissa>
struct Half {
    std::uint16_t bits;

    Half() = default;
    Half(double x) : bits(halfBits(x, kMantissa)) {}

    operator float() const {
        const unsigned all = bits;                                             // one load
        if constexpr (kMantissa == 7) return std::bit_cast<float>(all << 16);  // a float's top half
        const unsigned size = all & 0x7fff, sign = (all & 0x8000) << 16;
        if (size < 0x400) return float(size) * (sign == 0 ? 0x1p-24f : -0x1p-24f);  // subnormal
        const unsigned rebias = size >= 0x7c00 ? 255 - 31 : 127 - 15;  // infinity and NaN stay so
        return std::bit_cast<float>(sign | ((size << 13) + (rebias << 23)));
    }

    friend Half operator+(Half a, Half b) { return double{a} + double{b}; }
    friend Half operator-(Half a, Half b) { return double{a} - double{b}; }
    friend Half operator*(Half a, Half b) { return double{a} * double{b}; }
    friend Half operator/(Half a, Half b) { return double{a} / double{b}; }
    friend Half operator-(Half a) { return -double{a}; }
    friend Half& operator+=(Half& a, Half b) { return a = a + b; }
    friend Half& operator-=(Half& a, Half b) { return a = a - b; }
    friend Half& operator*=(Half& a, Half b) { return a = a * b; }
    friend Half __hadd(Half a, Half b) { return a + b; }
    friend Half __hsub(Half a, Half b) { return a - b; }
    friend Half __hmul(Half a, Half b) { return a * b; }
    friend Half __hfma(Half a, Half b, Half c) { return double{a} * double{b} + double{c}; }
};

template <int kMantissa>
struct alignas(4) Halves {
    Half<kMantissa> x, y;

    Halves() = default;
    constexpr Halves(Half<kMantissa> low, Half<kMantissa> high) : x(low), y(high) {}

    friend Halves operator+(Halves a, Halves b) { return {a.x + b.x, a.y + b.y}; }
    friend Halves operator-(Halves a, Halves b) { return {a.x - b.x, a.y - b.y}; }
    friend Halves operator*(Halves a, Halves b) { return {a.x * b.x, a.y * b.y}; }
    friend Halves __hadd2(Halves a, Halves b) { return a + b; }
    friend Halves __hsub2(Halves a, Halves b) { return a - b; }
    friend Halves __hmul2(Halves a, Halves b) { return a * b; }
    friend Halves __hfma2(Halves a, Halves b, Halves c) {
        return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
    }
    friend float __low2float(Halves a) { return a.x; }
    friend float __high2float(Halves a) { return a.y; }
};

}  // namespace tensorf::inline linked::detail::emulator

using __half = tensorf::detail::emulator::Half<10>;
using __half2 = tensorf::detail::emulator::Halves<10>;
using half = __half;
using half2 = __half2;
inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline float __half2float(__half x) { return x; }
inline __half2 __floats2half2_rn(float low, float high) { return {low, high}; }
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }

using __nv_bfloat16 = tensorf::detail::emulator::Half<7>;
using __nv_bfloat162 = tensorf::detail::emulator::Halves<7>;
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline float __bfloat162float(__nv_bfloat16 x) { return x; }
inline __nv_bfloat162 __floats2bfloat162_rn(float low, float high) { return {low, high}; }
inline float2 __bfloat1622float2(__nv_bfloat162 pair) { return {pair.x, pair.y}; }
