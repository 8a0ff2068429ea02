// CUDA's built-in variables, and the functions by which threads work together. Arithmetic is in
// math_functions.h.
#pragma once

#include <math.h>
#include <time.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "math_functions.h"
#include "vector_types.h"

// ---- The few calls that the rest is built from (scheduler.cpp) ----

namespace tensorf::inline linked::detail::emulator {

/// Waits for the whole block. Then votesAtBarrier tells how many of its threads voted true.
void syncBlock(bool vote);
void syncBlockAnywhere();  // its threads need not all wait at one place
int votesAtBarrier();
void syncGrid();

/// The kernel means the host to see its memory while it runs, so the host need not wait for it.
void speakToHost();

constexpr int kLanesInWarp = 32;
struct Lanes;

/// Waits for the lanes in `mask`. Then `step` runs, once, on all of their operands.
void acrossWarp(unsigned mask, void* operands, void (*step)(const Lanes&));

/// The lanes that come to this place together with the caller, as __activemask gives them.
unsigned activeLanes();

/// Tells the checks of an atomic operation, and lets a thread that spins on one give way.
enum class Atomic { Changes, Compares, Replaces };
void beforeAtomic(const void* address, std::size_t bytes, Atomic kind);

/// `extern __shared__ T x[];` becomes `T (&x)[] = DynamicShared();`.
struct DynamicShared {
    static void* memory();
    template <class T>
    operator T&() const {
        return *static_cast<T*>(memory());
    }
};

}  // namespace tensorf::inline linked::detail::emulator

// Each core has its own, which scheduler.cpp sets for the thread that it runs.
extern __thread const uint3 threadIdx, blockIdx;
extern __thread const dim3 blockDim, gridDim;
inline constexpr int warpSize = 32;

// ---- Barriers ----

[[gnu::always_inline]] inline void __syncthreads() { tensorf::detail::emulator::syncBlock(false); }
inline int __syncthreads_count(int vote) {
    tensorf::detail::emulator::syncBlock(vote != 0);
    return tensorf::detail::emulator::votesAtBarrier();
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
void __syncwarp(unsigned mask = 0xffffffff);
void __threadfence();
void __threadfence_block();
inline void __threadfence_system() { tensorf::detail::emulator::speakToHost(), __threadfence(); }

/// Lets the other threads have a turn.
void __nanosleep(unsigned nanoseconds);

/// There are no cycles to count, so this goes up by a fixed amount each time that it is read.
long long clock64();

[[noreturn]] void __trap();

// ---- Votes and shuffles (instructions.cpp). `width` cuts the warp into groups that act alone ----

inline unsigned __activemask() { return tensorf::detail::emulator::activeLanes(); }
unsigned __ballot_sync(unsigned mask, int vote);
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

unsigned __reduce_add_sync(unsigned mask, unsigned value);
unsigned __reduce_min_sync(unsigned mask, unsigned value);
unsigned __reduce_max_sync(unsigned mask, unsigned value);
unsigned __reduce_and_sync(unsigned mask, unsigned value);
unsigned __reduce_or_sync(unsigned mask, unsigned value);
unsigned __reduce_xor_sync(unsigned mask, unsigned value);
int __reduce_add_sync(unsigned mask, int value);
int __reduce_min_sync(unsigned mask, int value);
int __reduce_max_sync(unsigned mask, int value);

namespace tensorf::inline linked::detail::emulator {

enum class Shuffle { To, Up, Down, Xor };
struct Shuffled {
    std::uint64_t bits;
    int source;
};
void shuffleBits(Shuffle how, unsigned mask, Shuffled& mine, int by, int width);

template <class T>
[[gnu::always_inline]] inline T shuffle(Shuffle how, unsigned mask, T value, int by, int width) {
    static_assert(sizeof value <= 8, "a shuffle moves one number");
    Shuffled mine{};
    std::memcpy(&mine.bits, &value, sizeof value);
    shuffleBits(how, mask, mine, by, width);
    std::memcpy(static_cast<void*>(&value), &mine.bits, sizeof value);
    return value;
}

/// The lanes whose bits are the same as this one's.
unsigned matchBits(unsigned mask, std::uint64_t bits);

/// Stores change(old) and returns old. No other thread runs in between.
template <class T, class Change>
__attribute__((no_sanitize("thread"))) T atomically(T* address, Change change,
                                                    Atomic kind = Atomic::Changes) {
    beforeAtomic(address, sizeof(T), kind);
    const T old = *address;
    *address = change(old);
    return old;
}

}  // namespace tensorf::inline linked::detail::emulator

#define SHUFFLE(name, how)                                                                       \
    template <class T>                                                                           \
    [[gnu::always_inline]] inline T name(unsigned mask, T value, int by, int width = warpSize) { \
        using tensorf::detail::emulator::Shuffle;                                                \
        return shuffle(Shuffle::how, mask, value, by, width); /* NOLINT */                       \
    }
SHUFFLE(__shfl_sync, To)
SHUFFLE(__shfl_up_sync, Up)
SHUFFLE(__shfl_down_sync, Down)
SHUFFLE(__shfl_xor_sync, Xor)
#undef SHUFFLE

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return tensorf::detail::emulator::matchBits(mask, bits);
}

template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* same) {
    const unsigned matching = __match_any_sync(mask, value);
    *same = matching == __ballot_sync(mask, 1);
    return *same ? mask : 0;
}

// The forms without a mask are only for GPUs before sm_70. emulator/nvcc says if the code is.
#ifdef TENSORF_OLD_GPU
#define WITHOUT_MASK(name) \
    auto name(auto... arguments) { return name##_sync(__activemask(), arguments...); }
#else
#define WITHOUT_MASK(name)                                                                      \
    template <class... Arguments>                                                               \
    int name(Arguments...) {                                                                    \
        static_assert(sizeof...(Arguments) == 0, "GPUs from sm_70 on have no " #name            \
                                                 "(...): use " #name "_sync(0xffffffff, ...)"); \
        return 0;                                                                               \
    }
#endif
WITHOUT_MASK(__shfl)
WITHOUT_MASK(__shfl_up)
WITHOUT_MASK(__shfl_down)
WITHOUT_MASK(__shfl_xor)
WITHOUT_MASK(__ballot)
WITHOUT_MASK(__any)
WITHOUT_MASK(__all)
#undef WITHOUT_MASK

// ---- Atomics. They are templates, so that a program's own atomicAdd for double comes first ----

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ATOMIC_IN_SCOPE(name, system, kind, result, ...)                                 \
    template <tensorf::detail::emulator::OneOf<__VA_ARGS__> T>                           \
    T name(T* address, tensorf::detail::emulator::Just<T> value) {                       \
        namespace emulator = tensorf::detail::emulator;                                  \
        if constexpr (system) emulator::speakToHost();                                   \
        return emulator::atomically(                                                     \
            address, [value]([[maybe_unused]] T old) { return static_cast<T>(result); }, \
            emulator::Atomic::kind);                                                     \
    }
#define ATOMIC(name, ...)                             \
    ATOMIC_IN_SCOPE(name, false, __VA_ARGS__)         \
    ATOMIC_IN_SCOPE(name##_block, false, __VA_ARGS__) \
    ATOMIC_IN_SCOPE(name##_system, true, __VA_ARGS__)
ATOMIC(atomicAdd, Changes, old + value, int, unsigned, unsigned long long, float, double)
ATOMIC(atomicSub, Changes, old - value, int, unsigned)
ATOMIC(atomicExch, Replaces, value, int, unsigned, unsigned long long, float)
ATOMIC(atomicMin, Changes, value < old ? value : old, int, unsigned, long long, unsigned long long)
ATOMIC(atomicMax, Changes, value > old ? value : old, int, unsigned, long long, unsigned long long)
ATOMIC(atomicInc, Changes, old >= value ? 0 : old + 1, unsigned)
ATOMIC(atomicDec, Changes, old == 0 || old > value ? value : old - 1, unsigned)
ATOMIC(atomicAnd, Changes, (old & value), int, unsigned, long long, unsigned long long)
ATOMIC(atomicOr, Changes, old | value, int, unsigned, long long, unsigned long long)
ATOMIC(atomicXor, Changes, old ^ value, int, unsigned, long long, unsigned long long)
#undef ATOMIC
#undef ATOMIC_IN_SCOPE
// NOLINTEND(bugprone-macro-parentheses)

template <tensorf::detail::emulator::OneOf<int, unsigned, unsigned long long, unsigned short> T>
T atomicCAS(T* address, tensorf::detail::emulator::Just<T> expected,
            tensorf::detail::emulator::Just<T> value) {
    return tensorf::detail::emulator::atomically(
        address, [=](T old) { return old == expected ? value : old; },
        tensorf::detail::emulator::Atomic::Compares);
}
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS

// ---- Loads and stores. These only tell a GPU's caches what to keep ----

#define __ldg(...) (*(__VA_ARGS__))
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __ldlu __ldg
#define __ldcv __ldg
#define __stcs(address, ...) void(*(address) = (__VA_ARGS__))
#define __stwb __stcs
#define __stcg __stcs
#define __stwt __stcs
