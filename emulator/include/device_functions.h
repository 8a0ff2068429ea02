// CUDA's built-in variables and functions, in C++.
#pragma once

#include <math.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "vector_types.h"

// ---- The few calls that the rest is built from (scheduler.cpp) ----

namespace tensorf::inline linked::detail::emulator {

/// threadIdx and the rest. One thread runs at a time, so one copy serves them all.
struct Position {
    uint3 thread, block;
    dim3 threads, blocks;
};
extern Position position;

/// Waits for the whole block, and returns how many of its threads voted true.
int syncBlock(bool vote);

constexpr int kLanesInWarp = 32;
using Lanes = std::array<void*, kLanesInWarp>;  // each lane's operands; null if it takes no part

/// Waits for the lanes in `mask`. Then `step` runs, once, on all of their operands.
void acrossWarp(unsigned mask, void* operands, void (*step)(const Lanes&));

/// Tells the checks of an atomic operation, and lets a thread that spins on one give way.
void beforeAtomic(const void* address, std::size_t bytes, bool compares);

/// `extern __shared__ T x[];` becomes `T (&x)[] = DynamicShared();`.
struct DynamicShared {
    static void* memory();
    template <class T>
    operator T&() const {
        return *static_cast<T*>(memory());
    }
};

}  // namespace tensorf::inline linked::detail::emulator

inline constexpr const uint3& threadIdx = tensorf::detail::emulator::position.thread;
inline constexpr const uint3& blockIdx = tensorf::detail::emulator::position.block;
inline constexpr const dim3& blockDim = tensorf::detail::emulator::position.threads;
inline constexpr const dim3& gridDim = tensorf::detail::emulator::position.blocks;
inline constexpr int warpSize = 32;

// ---- Barriers ----

inline void __syncthreads() { tensorf::detail::emulator::syncBlock(false); }
inline int __syncthreads_count(int vote) { return tensorf::detail::emulator::syncBlock(vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
void __syncwarp(unsigned mask = 0xffffffff);
void __threadfence();
void __threadfence_block();

// ---- Votes and shuffles (instructions.cpp). `width` cuts the warp into groups that act alone ----

unsigned __ballot_sync(unsigned mask, int vote);
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

namespace tensorf::inline linked::detail::emulator {

enum class Shuffle { To, Up, Down, Xor };
std::uint64_t shuffleBits(Shuffle how, unsigned mask, std::uint64_t bits, int by, int width);

template <class T>
T shuffle(Shuffle how, unsigned mask, T value, int by, int width) {
    static_assert(sizeof value <= 8, "a shuffle moves one number");
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = shuffleBits(how, mask, bits, by, width);
    std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
    return value;
}

/// As in CUDA, `long` is not among the integers.
template <class T, bool kFloats>
constexpr bool kAtomic =
    std::is_floating_point_v<T> ? kFloats
                                : std::is_same_v<T, int> || std::is_same_v<T, unsigned> ||
                                      std::is_same_v<T, long long> ||
                                      std::is_same_v<T, unsigned long long>;

/// Stores change(old) and returns old. No other thread runs in between.
template <class T, class Change>
__attribute__((no_sanitize("thread"))) T atomically(T* address, Change change,
                                                    bool compares = false) {
    beforeAtomic(address, sizeof(T), compares);
    const T old = *address;
    *address = change(old);
    return old;
}

}  // namespace tensorf::inline linked::detail::emulator

#define SHUFFLE(name, how)                                                 \
    template <class T>                                                     \
    T name(unsigned mask, T value, int by, int width = warpSize) {         \
        using tensorf::detail::emulator::Shuffle;                          \
        return shuffle(Shuffle::how, mask, value, by, width); /* NOLINT */ \
    }
SHUFFLE(__shfl_sync, To)
SHUFFLE(__shfl_up_sync, Up)
SHUFFLE(__shfl_down_sync, Down)
SHUFFLE(__shfl_xor_sync, Xor)
#undef SHUFFLE

// ---- Atomics ----

#define ATOMIC(name, result, floats)                                                      \
    template <class T>                                                                    \
    T name(T* address, std::type_identity_t<T> value) {                                   \
        static_assert(tensorf::detail::emulator::kAtomic<T, floats>,                      \
                      "no " #name " for this type");                                      \
        return tensorf::detail::emulator::atomically(                                     \
            address, [value]([[maybe_unused]] T old) { return static_cast<T>(result); }); \
    }
ATOMIC(atomicAdd, old + value, true)
ATOMIC(atomicSub, old - value, false)
ATOMIC(atomicExch, value, true)
ATOMIC(atomicMin, std::min(old, value), false)
ATOMIC(atomicMax, std::max(old, value), false)
ATOMIC(atomicInc, old >= value ? 0 : old + 1, false)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1, false)
ATOMIC(atomicAnd, (old & value), false)
ATOMIC(atomicOr, old | value, false)
ATOMIC(atomicXor, old ^ value, false)
#undef ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
    return tensorf::detail::emulator::atomically(
        address, [=](T old) { return old == expected ? value : old; }, true);
}

// ---- Arithmetic. Where a GPU takes a short cut, as in __expf, the last bits differ ----

/// sum + a·b, for two vectors of four bytes.
int __dp4a(int a, int b, int sum);
unsigned __dp4a(unsigned a, unsigned b, unsigned sum);

/// Each of the four lowest hex digits of `choice` picks one of the eight bytes of `high:low`.
unsigned __byte_perm(unsigned low, unsigned high, unsigned choice);

template <class A, class B>
requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr auto min(A a, B b) { return std::min<decltype(a + b)>(a, b); }

template <class A, class B>
requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr auto max(A a, B b) { return std::max<decltype(a + b)>(a, b); }

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline int __clz(int bits) { return std::countl_zero(unsigned(bits)); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) noexcept { return 1 / sqrtf(x); }
#define __expf(x) expf(x)  // the C library declares these two names for itself
#define __logf(x) logf(x)

// These only tell a GPU's caches what to keep.
#define __ldg(...) (*(__VA_ARGS__))
#define __ldcs __ldg
#define __stcs(address, ...) void(*(address) = (__VA_ARGS__))
