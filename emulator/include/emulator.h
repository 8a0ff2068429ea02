// The few calls that the headers of this folder are built from. scheduler.cpp defines them.
#pragma once

#include <array>
#include <cstddef>

#include "vector_types.h"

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
