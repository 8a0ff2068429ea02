// The arithmetic that CUDA adds to the C library's. Where a GPU takes a short cut, as in __expf,
// the last bits differ.
#pragma once

#include <fenv.h>
#include <math.h>

#include <cstdint>
#include <limits>
#include <type_traits>

// A template gives way to a function of the same name in a newer C library, or in the program.
#define CUDA_FUNCTION template <class = void>

namespace tensorf::inline linked::detail::emulator {

template <class T, class... Types>
concept OneOf = (std::is_same_v<T, Types> || ...);

/// T, for a parameter that takes no part in deducing it.
template <class T>
using Just = std::enable_if_t<true, T>;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Keeps the compiler from moving a computation to where another rounding mode holds.
template <class T>
T opaque(T x) {
    const volatile T copy = x;
    return copy;
}

/// What does not fit becomes the nearest value that does. A NaN becomes 0 or the top bit.
template <class Integer, class Real>
Integer saturated(Real x) {
    using Limits = std::numeric_limits<Integer>;
    if (isnan(x))
        return sizeof x + sizeof(Integer) == 8 ? 0 : Integer(1ULL << (8 * sizeof(Integer) - 1));
    return x <= Real(Limits::min())   ? Limits::min()
           : x >= Real(Limits::max()) ? Limits::max()
                                      : Integer(x);
}

// arithmetic.cpp has these.
double sinOfHalfTurns(double x);
double cosOfHalfTurns(double x);
double inverseErfc(double x);
double inverseErf(double x);

}  // namespace tensorf::inline linked::detail::emulator

// ---- Integers and bits ----

template <tensorf::detail::emulator::Number A, tensorf::detail::emulator::Number B>
constexpr auto min(A a, B b) {
    const decltype(+a + +b) x = a, y = b;
    return y < x || x != x ? y : x;  // NOLINT: as for fmin, a number beats a NaN
}

template <tensorf::detail::emulator::Number A, tensorf::detail::emulator::Number B>
constexpr auto max(A a, B b) {
    const decltype(+a + +b) x = a, y = b;
    return y > x || x != x ? y : x;  // NOLINT
}

CUDA_FUNCTION unsigned umin(unsigned a, unsigned b) { return min(a, b); }
CUDA_FUNCTION unsigned umax(unsigned a, unsigned b) { return max(a, b); }
CUDA_FUNCTION long long llmin(long long a, long long b) { return min(a, b); }
CUDA_FUNCTION long long llmax(long long a, long long b) { return max(a, b); }
CUDA_FUNCTION unsigned long long ullmin(unsigned long long a, unsigned long long b) {
    return min(a, b);
}
CUDA_FUNCTION unsigned long long ullmax(unsigned long long a, unsigned long long b) {
    return max(a, b);
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __mul24(int a, int b) { return int(std::int64_t{a << 8 >> 8} * (b << 8 >> 8)); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return int(std::int64_t{a} * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(std::uint64_t{a} * b >> 32); }
inline long long __mul64hi(long long a, long long b) { return __int128_t{a} * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return __uint128_t{a} * b >> 64;
}
inline int __hadd(int a, int b) { return int((std::int64_t{a} + b) >> 1); }
inline int __rhadd(int a, int b) { return int((std::int64_t{a} + b + 1) >> 1); }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + max(a, b) - min(a, b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return unsigned((std::uint64_t{high} << 32 | low) << (by & 31) >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return unsigned((std::uint64_t{high} << 32 | low) >> (by & 31));
}
unsigned __brev(unsigned bits);
unsigned long long __brevll(unsigned long long bits);

/// The place of the offset-th set bit, counting from bit `base` up, or down if offset is negative.
unsigned __fns(unsigned mask, unsigned base, int offset);

/// sum + a·b, for two vectors of four bytes.
int __dp4a(int a, int b, int sum);
unsigned __dp4a(unsigned a, unsigned b, unsigned sum);

/// Each of the four lowest hex digits of `choice` picks one of the eight bytes of `high:low`.
unsigned __byte_perm(unsigned low, unsigned high, unsigned choice);

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(std::int64_t{high} << 32 | unsigned(low));
}

// ---- Fast functions. The C library declares most of their names for itself ----

#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
inline float __fdividef(float a, float b) { return a / b; }
inline float __frsqrt_rn(float x) { return float(1 / sqrt(double{x})); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
CUDA_FUNCTION float fdividef(float a, float b) { return a / b; }

// The checks would not see the stores of the C library's sincos.
#define sincos sinAndCos
#define sincosf sinAndCos
CUDA_FUNCTION void sinAndCos(float x, float* s, float* c) { *s = sinf(x), *c = cosf(x); }
CUDA_FUNCTION void sinAndCos(double x, double* s, double* c) { *s = sin(x), *c = cos(x); }

// ---- More functions: each for double, and for float with or without an f at its end ----

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUDA_REAL(name, result)                                               \
    CUDA_FUNCTION double name(double x) { return result; }                    \
    CUDA_FUNCTION float name##f(float x) { return float(name<>(double{x})); } \
    template <tensorf::detail::emulator::OneOf<float> T>                      \
    float name(T x) {                                                         \
        return name##f(x);                                                    \
    }
CUDA_REAL(rsqrt, 1 / sqrt(x))
CUDA_REAL(rcbrt, 1 / cbrt(x))
CUDA_REAL(sinpi, tensorf::detail::emulator::sinOfHalfTurns(x))
CUDA_REAL(cospi, tensorf::detail::emulator::cosOfHalfTurns(x))
CUDA_REAL(erfinv, tensorf::detail::emulator::inverseErf(x))
CUDA_REAL(erfcinv, tensorf::detail::emulator::inverseErfc(x))
CUDA_REAL(normcdf, erfc(-x* M_SQRT1_2) / 2)
CUDA_REAL(normcdfinv, -M_SQRT2* tensorf::detail::emulator::inverseErfc(2 * x))
#undef CUDA_REAL

#define CUDA_REALS(f, T)                                                                      \
    CUDA_FUNCTION void sincospi##f(T x, T* s, T* c) { *s = sinpi(x), *c = cospi(x); }         \
    CUDA_FUNCTION T rhypot##f(T a, T b) { return 1 / hypot(a, b); }                           \
    CUDA_FUNCTION T norm3d##f(T a, T b, T c) { return hypot(hypot(a, b), c); }                \
    CUDA_FUNCTION T norm4d##f(T a, T b, T c, T d) { return hypot(hypot(a, b), hypot(c, d)); } \
    CUDA_FUNCTION T rnorm3d##f(T a, T b, T c) { return 1 / norm3d##f(a, b, c); }              \
    CUDA_FUNCTION T rnorm4d##f(T a, T b, T c, T d) { return 1 / norm4d##f(a, b, c, d); }      \
    CUDA_FUNCTION T norm##f(int n, const T* x) {                                              \
        return n > 0 ? hypot(*x, norm##f<>(n - 1, x + 1)) : 0;                                \
    }                                                                                         \
    CUDA_FUNCTION T rnorm##f(int n, const T* x) { return 1 / norm##f(n, x); }
CUDA_REALS(, double)
CUDA_REALS(f, float)
#undef CUDA_REALS

// ---- Rounding: _rn is to the nearest, _rz towards zero, _ru up and _rd down ----

#define CUDA_IN_MODE(mode, T, name, result, ...)          \
    CUDA_FUNCTION T name(__VA_ARGS__) {                   \
        using namespace tensorf::detail::emulator;        \
        fesetround(mode);                                 \
        a = opaque(a);                                    \
        const T rounded = opaque(static_cast<T>(result)); \
        return fesetround(FE_TONEAREST), rounded;         \
    }
#define CUDA_ROUNDED(T, name, result, ...)                                    \
    CUDA_FUNCTION T name##_rn(__VA_ARGS__) { return static_cast<T>(result); } \
    CUDA_IN_MODE(FE_TOWARDZERO, T, name##_rz, result, __VA_ARGS__)            \
    CUDA_IN_MODE(FE_UPWARD, T, name##_ru, result, __VA_ARGS__)                \
    CUDA_IN_MODE(FE_DOWNWARD, T, name##_rd, result, __VA_ARGS__)
#define CUDA_ARITHMETIC(f, T)                    \
    CUDA_ROUNDED(T, __##f##add, a + b, T a, T b) \
    CUDA_ROUNDED(T, __##f##sub, a - b, T a, T b) \
    CUDA_ROUNDED(T, __##f##mul, a* b, T a, T b)  \
    CUDA_ROUNDED(T, __##f##div, a / b, T a, T b) \
    CUDA_ROUNDED(T, __##f##rcp, 1 / a, T a)      \
    CUDA_ROUNDED(T, __##f##sqrt, sqrt(a), T a)
#define CUDA_CONVERSIONS(real, name, Integer)           \
    CUDA_ROUNDED(real, __##name##2##real, a, Integer a) \
    CUDA_ROUNDED(Integer, __##real##2##name,            \
                 tensorf::detail::emulator::saturated<Integer>(nearbyint(a)), real a)
#define CUDA_ALL_CONVERSIONS(real)         \
    CUDA_CONVERSIONS(real, int, int)       \
    CUDA_CONVERSIONS(real, uint, unsigned) \
    CUDA_CONVERSIONS(real, ll, long long)  \
    CUDA_CONVERSIONS(real, ull, unsigned long long)
CUDA_ARITHMETIC(f, float)
CUDA_ARITHMETIC(d, double)
CUDA_ROUNDED(float, __fmaf, fmaf(a, b, c), float a, float b, float c)
CUDA_ROUNDED(double, __fma, fma(a, b, c), double a, double b, double c)
CUDA_ROUNDED(float, __double2float, a, double a)
CUDA_ALL_CONVERSIONS(float)
CUDA_ALL_CONVERSIONS(double)
// NOLINTEND(bugprone-macro-parentheses)

#undef CUDA_ALL_CONVERSIONS
#undef CUDA_CONVERSIONS
#undef CUDA_ARITHMETIC
#undef CUDA_ROUNDED
#undef CUDA_IN_MODE
#undef CUDA_FUNCTION
