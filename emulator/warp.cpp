// CUDA's functions for a warp, and for bytes. The lanes of a warp can read each other's registers.
#include "emulator/checks.h"
#include "emulator/scheduler.h"

using namespace tensorf::detail::emulator;

void __syncwarp(unsigned mask) {
    acrossWarp(mask, running, [](const Lanes& threads) {
        if (checks != nullptr) checks->races.passWarpBarrier(threads);
    });
}

void __threadfence() {
    if (checks != nullptr) checks->races.passFence(true);
}

void __threadfence_block() {
    if (checks != nullptr) checks->races.passFence(false);
}

unsigned __ballot_sync(unsigned mask, int vote) {
    unsigned ballot = vote != 0 ? 1 : 0;
    acrossWarp(mask, &ballot, [](const Lanes& lanes) {
        unsigned all = 0;
        for (int lane = 0; lane < kLanesInWarp; ++lane)
            if (lanes[lane] != nullptr) all |= *static_cast<unsigned*>(lanes[lane]) << lane;
        for (void* result : lanes)
            if (result != nullptr) *static_cast<unsigned*>(result) = all;
    });
    return ballot;
}

std::uint64_t tensorf::detail::emulator::shuffleBits(Shuffle how, unsigned mask, std::uint64_t bits,
                                                     int by, int width) {
    const int lane = running->lane(), first = lane & -width, last = first + width - 1;
    by &= kLanesInWarp - 1;
    int source = first + (by & (width - 1));
    if (how == Shuffle::Up) source = lane - by < first ? lane : lane - by;
    if (how == Shuffle::Down) source = lane + by > last ? lane : lane + by;
    if (how == Shuffle::Xor) source = (lane ^ by) > last ? lane : lane ^ by;

    struct Operands {
        int source;
        std::uint64_t given, taken;
    } mine{source, bits, ~0ULL};  // from a lane that takes no part comes rubbish: here, a NaN
    acrossWarp(mask, &mine, [](const Lanes& lanes) {
        for (void* each : lanes)
            if (auto* to = static_cast<Operands*>(each); to && lanes[to->source] != nullptr)
                to->taken = static_cast<Operands*>(lanes[to->source])->given;
    });
    return mine.taken;
}

int __dp4a(int a, int b, int sum) {
    auto total = unsigned(sum);  // it wraps around
    for (int shift = 0; shift < 32; shift += 8)
        total += unsigned(std::int8_t(a >> shift) * std::int8_t(b >> shift));
    return int(total);
}

unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
    return sum;
}

unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i)
        result |= unsigned(bytes >> 8 * (choice >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
