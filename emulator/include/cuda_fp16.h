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
        const unsigned all = bits;  // one load
        if constexpr (kMantissa == 7)
            return __builtin_bit_cast(float, all << 16);  // a float's top half
        const unsigned size = all & 0x7fff, sign = (all & 0x8000) << 16;
        if (size < 0x400) return float(size) * (sign == 0 ? 0x1p-24f : -0x1p-24f);  // subnormal
        const unsigned rebias = size >= 0x7c00 ? 255 - 31 : 127 - 15;  // infinity and NaN stay so
        return __builtin_bit_cast(float, sign | ((size << 13) + (rebias << 23)));
    }

    friend Half operator+(Half a, Half b) { return double{a} + double{b}; }
    friend Half operator-(Half a, Half b) { return double{a} - double{b}; }
    friend Half operator*(Half a, Half b) { return double{a} * double{b}; }
    friend Half operator/(Half a, Half b) { return double{a} / double{b}; }
    friend Half operator-(Half a) { return -double{a}; }
    friend Half& operator+=(Half& a, Half b) { return a = a + b; }
    friend Half& operator-=(Half& a, Half b) { return a = a - b; }
    friend Half& operator*=(Half& a, Half b) { return a = a * b; }
    friend Half& operator/=(Half& a, Half b) { return a = a / b; }
    friend Half __hadd(Half a, Half b) { return a + b; }
    friend Half __hsub(Half a, Half b) { return a - b; }
    friend Half __hmul(Half a, Half b) { return a * b; }
    friend Half __hfma(Half a, Half b, Half c) { return double{a} * double{b} + double{c}; }
    friend bool __heq(Half a, Half b) { return a == b; }
    friend bool __hne(Half a, Half b) { return a < b || a > b; }
    friend bool __hlt(Half a, Half b) { return a < b; }
    friend bool __hle(Half a, Half b) { return a <= b; }
    friend bool __hgt(Half a, Half b) { return a > b; }
    friend bool __hge(Half a, Half b) { return a >= b; }
    friend bool __hisnan(Half a) { return isnan(float{a}); }
    friend int __hisinf(Half a) { return !isinf(float{a}) ? 0 : float{a} < 0 ? -1 : 1; }
    friend Half __hdiv(Half a, Half b) { return a / b; }
    friend Half __hmin(Half a, Half b) { return fminf(a, b); }
    friend Half __hmax(Half a, Half b) { return fmaxf(a, b); }
};

template <int kMantissa>
struct alignas(4) Halves {
    Half<kMantissa> x, y;

    Halves() = default;
    constexpr Halves(Half<kMantissa> low, Half<kMantissa> high) : x(low), y(high) {}

    friend Halves operator+(Halves a, Halves b) { return {a.x + b.x, a.y + b.y}; }
    friend Halves operator-(Halves a, Halves b) { return {a.x - b.x, a.y - b.y}; }
    friend Halves operator*(Halves a, Halves b) { return {a.x * b.x, a.y * b.y}; }
    friend Halves operator/(Halves a, Halves b) { return {a.x / b.x, a.y / b.y}; }
    friend Halves operator-(Halves a) { return {-a.x, -a.y}; }
    friend Halves& operator+=(Halves& a, Halves b) { return a = a + b; }
    friend Halves& operator-=(Halves& a, Halves b) { return a = a - b; }
    friend Halves& operator*=(Halves& a, Halves b) { return a = a * b; }
    friend Halves __h2div(Halves a, Halves b) { return a / b; }
    friend Halves __hmin2(Halves a, Halves b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }
    friend Halves __hmax2(Halves a, Halves b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }
    friend Halves __lowhigh2highlow(Halves a) { return {a.y, a.x}; }
    friend Halves __hadd2(Halves a, Halves b) { return a + b; }
    friend Halves __hsub2(Halves a, Halves b) { return a - b; }
    friend Halves __hmul2(Halves a, Halves b) { return a * b; }
    friend Halves __hfma2(Halves a, Halves b, Halves c) {
        return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
    }
    friend float __low2float(Halves a) { return a.x; }
    friend float __high2float(Halves a) { return a.y; }
};

#define HALF_FUNCTION(one, two, result)          \
    template <int kMantissa>                     \
    Half<kMantissa> one(Half<kMantissa> a) {     \
        const double x = a;                      \
        return result;                           \
    }                                            \
    template <int kMantissa>                     \
    Halves<kMantissa> two(Halves<kMantissa> a) { \
        return {one(a.x), one(a.y)};             \
    }
HALF_FUNCTION(__hneg, __hneg2, -x)
HALF_FUNCTION(__habs, __habs2, fabs(x))
HALF_FUNCTION(hrcp, h2rcp, 1 / x)
HALF_FUNCTION(hsqrt, h2sqrt, sqrt(x))
HALF_FUNCTION(hrsqrt, h2rsqrt, 1 / sqrt(x))
HALF_FUNCTION(hexp, h2exp, exp(x))
HALF_FUNCTION(hexp2, h2exp2, exp2(x))
HALF_FUNCTION(hlog, h2log, log(x))
HALF_FUNCTION(hlog2, h2log2, log2(x))
HALF_FUNCTION(hsin, h2sin, sin(x))
HALF_FUNCTION(hcos, h2cos, cos(x))
HALF_FUNCTION(htanh, h2tanh, tanh(x))
HALF_FUNCTION(hfloor, h2floor, floor(x))
HALF_FUNCTION(hceil, h2ceil, ceil(x))
HALF_FUNCTION(hrint, h2rint, rint(x))
HALF_FUNCTION(htrunc, h2trunc, trunc(x))
#undef HALF_FUNCTION

template <class T>
requires OneOf<T, Half<10>, Half<7>, Halves<10>, Halves<7>> T
atomicAdd(T* address, tensorf::detail::emulator::Just<T> value) {
    using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;
    const auto add = [=](Bits old) {
        return __builtin_bit_cast(Bits, __builtin_bit_cast(T, old) + value);
    };
    return __builtin_bit_cast(T, atomically(reinterpret_cast<Bits*>(address), add));
}

}  // namespace tensorf::inline linked::detail::emulator

using __half = tensorf::detail::emulator::Half<10>;
using __half2 = tensorf::detail::emulator::Halves<10>;
using __nv_bfloat16 = tensorf::detail::emulator::Half<7>;
using __nv_bfloat162 = tensorf::detail::emulator::Halves<7>;
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define HALF_CONVERSIONS(name, One, Two)                                                         \
    inline One __float2##name(float x) { return x; }                                             \
    inline One __float2##name##_rn(float x) { return x; }                                        \
    inline One __double2##name(double x) { return x; }                                           \
    inline One __int2##name##_rn(int x) { return x; }                                            \
    inline float __##name##2float(One x) { return x; }                                           \
    inline int __##name##2int_rn(One x) { return __float2int_rn(x); }                            \
    inline int __##name##2int_rz(One x) { return __float2int_rz(x); }                            \
    inline unsigned short __##name##_as_ushort(One x) { return x.bits; }                         \
    inline short __##name##_as_short(One x) { return short(x.bits); }                            \
    inline One __ushort_as_##name(unsigned short bits) { return __builtin_bit_cast(One, bits); } \
    inline One __short_as_##name(short bits) { return __builtin_bit_cast(One, bits); }           \
    inline Two make_##name##2(One low, One high) { return {low, high}; }                         \
    inline Two __halves2##name##2(One low, One high) { return {low, high}; }                     \
    inline Two __##name##2##name##2(One both) { return {both, both}; }                           \
    inline Two __float2##name##2_rn(float both) { return {both, both}; }                         \
    inline Two __floats2##name##2_rn(float low, float high) { return {low, high}; }              \
    inline Two __float22##name##2_rn(float2 pair) { return {pair.x, pair.y}; }                   \
    inline float2 __##name##22float2(Two pair) { return {pair.x, pair.y}; }                      \
    inline One __low2##name(Two pair) { return pair.x; }                                         \
    inline One __high2##name(Two pair) { return pair.y; }
HALF_CONVERSIONS(half, __half, __half2)
HALF_CONVERSIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)
#undef HALF_CONVERSIONS
