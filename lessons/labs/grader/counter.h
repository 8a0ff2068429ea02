// What a matmul asks of a CPU's memory, counted and not timed, so that a busy machine gives the
// same marks. The counts are those of the source, on a model with vectors of 16 bytes:
//
//   - a load is free if it repeats one of the last 16, as its value could still be in a register;
//   - so are the function's own variables, up to the busiest 4 KiB of its stack;
//   - the cache has 512 KiB, and addresses that are a multiple of 4 KiB apart share 128 lines.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace tensorf::inline linked::detail::labs {

constexpr std::size_t kVectorBytes = 16, kLineBytes = 64;

struct Counts {
    double accesses = 0;    // loads and stores of up to a vector
    double misses = 0;      // lines that the cache had to fetch
    bool readsAll = false;  // of the watched input
};

Counts countAccesses(std::span<const float> watched, const std::function<void()>& work);

/// Code that was compiled as Build::Counted calls this by itself.
void noteAccess(const void* address, std::size_t bytes, bool writes);

}  // namespace tensorf::inline linked::detail::labs
