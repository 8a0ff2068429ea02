// The instructions of inline PTX, as the functions that emulator/ptx.awk calls. The template's
// arguments are an instruction's types.
#pragma once

#include "../include/fast/instructions.cuh"  // the twin, not the engine's
#include "device_functions.h"

namespace tensorf::inline linked::detail::emulator::ptx {

// clang-format off
using s8 = std::int8_t;   using u8 = std::uint8_t;        using b8 = u8;
using s16 = std::int16_t; using u16 = std::uint16_t;      using b16 = u16;
using s32 = int;          using u32 = unsigned;           using b32 = u32;
using s64 = long long;    using u64 = unsigned long long; using b64 = u64;
using f32 = float;        using f64 = double;             using pred = bool;
struct f16; struct bf16; struct tf32;  // only for mma
// clang-format on

// ---- Operands ----

struct Register {
    u64 bits;
};
struct Predicate : Register {};
struct Double : Register {};  // a literal, which an instruction on floats converts

template <class T>
Register held(T value) {
    Register result{};
    if constexpr (std::is_integral_v<T>)
        result.bits = u64(value);  // NOLINT(bugprone-signed-char-misuse): with its sign
    else
        std::memcpy(&result.bits, &value, sizeof value);
    return result;
}

template <class T>
T as(Register from) {
    T value;
    return std::memcpy(static_cast<void*>(&value), &from.bits, sizeof value), value;
}
template <OneOf<f32> T>
T as(Double literal) {
    return T(as<f64>(literal));
}
template <class T, Number Literal>
T as(Literal literal) {
    return T(literal);
}

template <class T>
void give(Register from, T& variable) {
    variable = as<std::remove_volatile_t<T>>(from);
}

/// {%0, %1}
template <int kCount>
struct Several {
    Register* at[kCount];

    template <class T>
    void read(T (&values)[kCount]) const {
        for (int i = 0; i < kCount; ++i) values[i] = as<T>(*at[i]);
    }
    void write(const auto* values) const {
        for (int i = 0; i < kCount; ++i) *at[i] = held(values[i]);
    }
};
auto several(auto&&... registers) { return Several<sizeof...(registers)>{{&registers...}}; }

/// An address in shared memory has 32 bits (device.cpp).
unsigned toShared(const void* pointer);
char* fromShared(unsigned address);

/// [%0 + 4]
void* global(Register base, auto... offset) { return (as<char*>(base) + ... + as<int>(offset)); }
void* shared(Register base, auto... offset) {
    return fromShared((as<u32>(base) + ... + as<int>(offset)));
}

// ---- Special registers ----

unsigned laneid(), warpid(), smid(), nsmid();
inline unsigned lanemask_eq() { return 1U << laneid(); }
inline unsigned lanemask_lt() { return lanemask_eq() - 1; }
inline unsigned lanemask_le() { return lanemask_lt() | lanemask_eq(); }
inline unsigned lanemask_gt() { return ~lanemask_le(); }
inline unsigned lanemask_ge() { return ~lanemask_lt(); }
inline uint3 tid() { return threadIdx; }
inline uint3 ctaid() { return blockIdx; }
inline dim3 ntid() { return blockDim; }
inline dim3 nctaid() { return gridDim; }
inline unsigned clock() { return unsigned(::clock64()); }
using ::clock64;

// ---- Instructions with a result. `a`, `b` and `c` have the type T, and `by` is unsigned ----

template <Number T>
void selp(Register& result, auto a, auto b, Register first) {
    result = held(first.bits != 0 ? as<T>(a) : as<T>(b));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTX(name, parameters, ...)                                               \
    template <Number T>                                                          \
    void name(Register& result, auto... sources) {                               \
        result = held([] parameters { return __VA_ARGS__; }(as<T>(sources)...)); \
    }
#define PTX_1(name, value) PTX(name, (T a), T(value))
#define PTX_2(name, value) PTX(name, (T a, T b), T(value))
#define PTX_3(name, value) PTX(name, (T a, T b, T c), T(value))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
PTX_1(mov, a)            PTX_1(neg, -a)            PTX_1(abs, a <= 0 ? 0 - a : a)
PTX_2(add, a + b)        PTX_2(sub, a - b)         PTX_2(mul, a * b)
PTX_2(div, a / b)        PTX_2(rem, a % b)         PTX_2(mul_hi, __int128_t{a} * b >> 8 * sizeof a)
PTX_2(min, ::min(a, b))  PTX_2(max, ::max(a, b))   PTX(mul_wide, (T a, T b), s64{a} * u64(b))
PTX_3(fma, ::fma(a, b, c))                         PTX_3(mad, std::is_integral_v<T> ? a * b + c : T(::fma(a, b, c)))
PTX_1(rcp, 1 / a)        PTX_1(sqrt, ::sqrt(a))    PTX_1(rsqrt, ::rsqrt(a))
PTX_1(sin, ::sin(a))     PTX_1(cos, ::cos(a))      PTX_1(tanh, ::tanh(a))
PTX_1(ex2, exp2(a))      PTX_1(lg2, log2(a))
PTX_2(and_, a & b)       PTX_2(or_, a | b)         PTX_2(xor_, a ^ b)
PTX_1(not_, sizeof a == 1 ? a == 0 : T(-1) - a)
PTX(shl, (T a, u32 by), by >= 8 * sizeof a ? T() : T(a << by))
PTX(shr, (T a, u32 by), by >= 8 * sizeof a ? T(a >> (8 * sizeof a - 1) >> 1) : T(a >> by))
PTX_1(popc, __popcll(a)) PTX_1(clz, __clzll(a) - 64 + 8 * sizeof a)
PTX_1(brev, __brevll(a) >> (64 - 8 * sizeof a))
PTX(setp_eq, (T a, T b), a == b)  PTX(setp_ne, (T a, T b), a < b || a > b)
PTX(setp_lt, (T a, T b), a < b)   PTX(setp_le, (T a, T b), a <= b)
PTX(setp_gt, (T a, T b), a > b)   PTX(setp_ge, (T a, T b), a >= b);
// clang-format on

#undef PTX_3
#undef PTX_2
#undef PTX_1
#undef PTX

template <Number To, Number From>
void cvt(Register& result, auto a) {
    result = held(To(as<From>(a)));
}
template <Number To>
Register heldAs(auto whole) {
    if constexpr (std::is_integral_v<To>)
        return held(saturated<To>(whole));
    else
        return held(To(whole));
}
template <Number To, Number From>
void cvt_rzi(Register& result, auto a) {
    result = heldAs<To>(trunc(as<From>(a)));
}
template <Number To, Number From>
void cvt_rni(Register& result, auto a) {
    result = heldAs<To>(nearbyint(as<From>(a)));
}

/// A global address is a pointer already.
template <Number T>
void cvta(Register& result, Register a) {
    result = a;
}
template <Number T>
void cvta_to_shared(Register& result, Register a) {
    result = held(toShared(as<void*>(a)));
}

// ---- Memory ----

template <class T, int kCount>
struct alignas(kCount * sizeof(T)) Vector {
    T values[kCount];
};

template <Number T>
void ld(Register& result, void* from) {
    result = held(*static_cast<T*>(from));
}
template <Number T, int kCount>
void ld(Several<kCount> results, void* from) {
    const auto whole = *static_cast<Vector<T, kCount>*>(from);
    results.write(whole.values);
}
template <Number T>
void st(void* to, auto a) {
    *static_cast<T*>(to) = as<T>(a);
}
template <Number T, int kCount>
void st(void* to, Several<kCount> sources) {
    Vector<T, kCount> whole;
    sources.read(whole.values);
    *static_cast<Vector<T, kCount>*>(to) = whole;
}

template <Number T>
void atom_add(Register& old, void* at, auto a) {
    old = held(atomicAdd(static_cast<T*>(at), as<T>(a)));
}
template <Number T>
void atom_cas(Register& old, void* at, auto expected, auto a) {
    old = held(atomicCAS(static_cast<T*>(at), as<T>(expected), as<T>(a)));
}
template <Number T>
void red_add(void* at, auto a) {
    atomicAdd(static_cast<T*>(at), as<T>(a));
}

void cp_async(void* to, void* from, auto size, auto... bytes) {
    gpu::startCopy(to, from, as<int>(size), (as<int>(size), ..., as<int>(bytes)));
}
void cp_async(void* to, void* from, auto size, Predicate zeros) {
    cp_async(to, from, size, zeros.bits != 0 ? 0 : as<int>(size));
}
inline void cp_async_commit_group() { gpu::commitCopies(); }
void cp_async_wait_group(auto pending) { gpu::finishCopies(as<int>(pending)); }
inline void cp_async_wait_all() { gpu::commitCopies(), gpu::finishCopies(0); }

inline void membar() { __threadfence(); }
inline void membar_cta() { __threadfence_block(); }
inline void membar_sys() { __threadfence_system(); }

// ---- Threads together ----

/// Of the whole block, whichever barrier it names.
void bar(auto /*number*/) { __syncthreads(); }

/// Of `bounds`, bits 8 to 12 say which bits of a lane number its group. Bits 0 to 4 are the last
/// place in the group that can be a source, or for Up the first.
inline int sourceOf(Shuffle how, int by, int bounds) {
    const int lane = int(laneid()), group = bounds >> 8 & 31;
    const int limit = (lane & group) | (bounds & 31 & ~group);
    by &= 31;
    if (how == Shuffle::Up) return lane - by >= limit ? lane - by : lane;
    const int source = how == Shuffle::Down  ? lane + by
                       : how == Shuffle::Xor ? lane ^ by
                                             : (lane & group) | (by & ~group);
    return source <= limit ? source : lane;
}

#define PTX_SHUFFLE(name, how)                                                   \
    template <Number T>                                                          \
    void name(Register& result, auto a, auto by, auto bounds, auto mask) {       \
        const int source = sourceOf(Shuffle::how, as<int>(by), as<int>(bounds)); \
        result = held(__shfl_sync(as<u32>(mask), as<T>(a), source));             \
    }
PTX_SHUFFLE(shfl_idx, To)
PTX_SHUFFLE(shfl_up, Up)
PTX_SHUFFLE(shfl_down, Down)
PTX_SHUFFLE(shfl_bfly, Xor)
#undef PTX_SHUFFLE

template <Number T>
void vote_ballot(Register& result, Register vote, auto mask) {
    result = held(__ballot_sync(as<u32>(mask), vote.bits != 0));
}

/// With fewer than four tiles, the later lanes' addresses mean nothing.
template <OneOf<b16>, bool kTransposed = false, int kTiles>
void ldmatrix(Several<kTiles> results, void* row) {
    unsigned tiles[4];
    if (kTiles < 4) row = __shfl_sync(~0U, row, int(laneid()) % (8 * kTiles));
    kTransposed ? gpu::loadMatricesTransposed(tiles, row) : gpu::loadMatrices(tiles, row);
    results.write(tiles);
}
template <class T>
void ldmatrix_trans(auto results, void* row) {
    ldmatrix<T, true>(results, row);
}

#define PTX_MMA(shape, Sum, Factor, multiply)                                  \
    template <OneOf<Sum>, OneOf<Factor>, OneOf<Factor>, OneOf<Sum> T>          \
    void mma_##shape(Several<4> d, Several<4> a, Several<2> b, Several<4> c) { \
        unsigned left[4], right[2];                                            \
        T sums[4];                                                             \
        a.read(left), b.read(right), c.read(sums);                             \
        gpu::multiply(sums, left, right);                                      \
        d.write(sums);                                                         \
    }
PTX_MMA(m16n8k16, f32, f16, mmaF16)
PTX_MMA(m16n8k16, f32, bf16, mmaBf16)
PTX_MMA(m16n8k8, f32, tf32, mmaTf32)
PTX_MMA(m16n8k32, s32, s8, mmaS8)
#undef PTX_MMA

}  // namespace tensorf::inline linked::detail::emulator::ptx

inline size_t __cvta_generic_to_shared(const void* pointer) {
    return tensorf::detail::emulator::ptx::toShared(pointer);
}
