// The functions of lessons/labs/grader/counter.h.
#include "lessons/labs/grader/counter.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

namespace tensorf::inline linked::detail::labs {

namespace {

using Address = std::uintptr_t;

constexpr std::size_t kRegisters = 16, kFreeStackLines = 64, kSets = 64, kWays = 128;

/// Puts a key at the front of those that were used last, and says whether it was among them.
bool recall(std::span<Address> recent, Address key) {
    const auto place = std::find(recent.begin(), recent.end() - 1, key);
    const bool found = *place == key;
    std::move_backward(recent.begin(), place, place + 1);
    recent.front() = key;
    return found;
}

struct Model {
    Address stackTop, watchedStart;
    std::vector<bool> read;           // for each float of the watched input
    std::vector<double> stackUses{};  // for each line, from the top down
    Address registers[kRegisters]{}, cache[kSets][kWays]{};
    Counts counts{};

    void access(Address address, std::size_t bytes, bool writes) {
        if (address >= Address(__builtin_frame_address(0))) {
            const std::size_t line = (stackTop - std::min(address, stackTop)) / kLineBytes;
            if (line >= stackUses.size()) stackUses.resize(line + 1);
            ++stackUses[line];
            return;
        }
        for (Address at = address; at < address + bytes && !writes; at += sizeof(float))
            if (const Address i = (at - watchedStart) / sizeof(float); i < read.size())
                read[i] = true;
        if (!writes && recall(registers, address)) return;
        ++counts.accesses;
        const Address line = address / kLineBytes;
        if (!recall(cache[line % kSets], line)) ++counts.misses;
    }
};

thread_local Model* model = nullptr;

}  // namespace

Counts countAccesses(std::span<const float> watched, const std::function<void()>& work) {
    Model own{Address(__builtin_frame_address(0)), Address(watched.data()),
              std::vector<bool>(watched.size())};
    struct Scope {
        ~Scope() { model = nullptr; }
    } const scope;
    model = &own;
    work();

    std::vector<double>& uses = own.stackUses;
    std::sort(uses.rbegin(), uses.rend());
    own.counts.accesses +=
        std::accumulate(uses.begin() + std::min(uses.size(), kFreeStackLines), uses.end(), 0.0);
    own.counts.readsAll = std::find(own.read.begin(), own.read.end(), false) == own.read.end();
    return own.counts;
}

void noteAccess(const void* address, std::size_t bytes, bool writes) {
    for (std::size_t done = 0; done < bytes && model != nullptr; done += kVectorBytes)
        model->access(Address(address) + done, std::min(bytes - done, kVectorBytes), writes);
}

}  // namespace tensorf::inline linked::detail::labs

// The calls of the thread sanitizer, as in emulator/checks.cpp. The linker's --wrap sends them
// here.

using tensorf::detail::labs::noteAccess;

#define ACCESSES(kind, bytes)                                                          \
    void __wrap___tsan_##kind##read##bytes(void* at) { noteAccess(at, bytes, false); } \
    void __wrap___tsan_##kind##write##bytes(void* at) { noteAccess(at, bytes, true); }

extern "C" {

// clang-format off
ACCESSES(, 1) ACCESSES(, 2) ACCESSES(, 4) ACCESSES(, 8) ACCESSES(, 16)
ACCESSES(unaligned_, 2) ACCESSES(unaligned_, 4) ACCESSES(unaligned_, 8) ACCESSES(unaligned_, 16)

void __wrap___tsan_read_range(void* at, std::size_t bytes) { noteAccess(at, bytes, false); }
void __wrap___tsan_write_range(void* at, std::size_t bytes) { noteAccess(at, bytes, true); }
// clang-format on

void* __wrap___tsan_memmove(void* to, const void* from, std::size_t bytes) {
    noteAccess(from, bytes, false);
    noteAccess(to, bytes, true);
    return std::memmove(to, from, bytes);
}

void* __wrap___tsan_memcpy(void* to, const void* from, std::size_t bytes) {
    return __wrap___tsan_memmove(to, from, bytes);
}
}
