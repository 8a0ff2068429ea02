// What a GPU's own instructions do: CUDA's functions for a warp, and then those of
// fast/instructions.cuh. The lanes of a warp can read each other's registers.
#include "emulator/include/fast/instructions.cuh"

#include <cmath>
#include <optional>

#include "emulator/checks.h"
#include "emulator/include/cuda_fp16.h"
#include "emulator/replay.h"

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

void tensorf::detail::emulator::shuffleBits(Shuffle how, unsigned mask, Shuffled& mine, int by,
                                            int width) {
    const int lane = running->lane(), first = lane & -width, last = first + width - 1;
    by &= kLanesInWarp - 1;
    int source = first + (by & (width - 1));
    if (how == Shuffle::Up) source = lane - by < first ? lane : lane - by;
    if (how == Shuffle::Down) source = lane + by > last ? lane : lane + by;
    if (how == Shuffle::Xor) source = (lane ^ by) > last ? lane : lane ^ by;

    mine.source = source;
    acrossWarp(mask, &mine, [](const Lanes& lanes) {
        std::uint64_t given[kLanesInWarp];  // a lane that takes no part gives rubbish: here, a NaN
        for (int i = 0; i < kLanesInWarp; ++i)
            given[i] = lanes[i] == nullptr ? ~0ULL : static_cast<Shuffled*>(lanes[i])->bits;
        for (void* each : lanes)
            if (auto* to = static_cast<Shuffled*>(each)) to->bits = given[to->source];
    });
}

unsigned tensorf::detail::emulator::matchBits(unsigned mask, std::uint64_t bits) {
    struct Operands {
        std::uint64_t bits;
        unsigned same;
    } mine{bits, 0};
    acrossWarp(mask, &mine, [](const Lanes& lanes) {
        for (void* each : lanes)
            for (int lane = 0; each != nullptr && lane < kLanesInWarp; ++lane)
                if (auto* to = static_cast<Operands*>(each),
                    *other = static_cast<Operands*>(lanes[lane]);
                    other != nullptr && other->bits == to->bits)
                    to->same |= 1U << lane;
    });
    return mine.same;
}

namespace {

template <class T, class Combine>
T reduceWarp(unsigned mask, T value, Combine) {
    acrossWarp(mask, &value, [](const Lanes& lanes) {
        std::optional<T> all;
        for (void* each : lanes)
            if (const T* next = static_cast<T*>(each)) all = all ? Combine()(*all, *next) : *next;
        for (void* each : lanes)
            if (each != nullptr) *static_cast<T*>(each) = *all;
    });
    return value;
}

}  // namespace

unsigned __reduce_add_sync(unsigned mask, unsigned x) { return reduceWarp(mask, x, std::plus()); }
unsigned __reduce_and_sync(unsigned mask, unsigned x) {
    return reduceWarp(mask, x, std::bit_and());
}
unsigned __reduce_or_sync(unsigned mask, unsigned x) { return reduceWarp(mask, x, std::bit_or()); }
unsigned __reduce_xor_sync(unsigned mask, unsigned x) {
    return reduceWarp(mask, x, std::bit_xor());
}
unsigned __reduce_min_sync(unsigned mask, unsigned x) {
    return reduceWarp(mask, x, std::ranges::min);
}
unsigned __reduce_max_sync(unsigned mask, unsigned x) {
    return reduceWarp(mask, x, std::ranges::max);
}
int __reduce_add_sync(unsigned mask, int x) { return int(__reduce_add_sync(mask, unsigned(x))); }
int __reduce_min_sync(unsigned mask, int x) { return reduceWarp(mask, x, std::ranges::min); }
int __reduce_max_sync(unsigned mask, int x) { return reduceWarp(mask, x, std::ranges::max); }

void __nanosleep(unsigned) { giveWay(); }

long long clock64() {
    static thread_local long long cycles = 0;
    if (!didMoreThanStore) didMoreThanStore = true;
    return cycles += 1000;
}

void __trap() {
    report("trap", *running, "it calls __trap()");
    stopLaunch();
}

namespace tensorf::inline linked::detail::gpu {

using namespace emulator;

namespace {

/// These instructions have no mask: they need all 32 lanes.
template <class Operands, void (*kStep)(const std::array<Operands*, kLanesInWarp>&)>
void wholeWarp(Operands mine) {
    struct Lane {
        Operands operands;
        bool whole;
    } lane{mine, false};
    acrossWarp(0xffffffff, &lane, [](const Lanes& lanes) {
        if (std::ranges::count(lanes, nullptr) > 0) return;
        std::array<Operands*, kLanesInWarp> all{};
        for (int i = 0; i < kLanesInWarp; ++i) {
            all[i] = &static_cast<Lane*>(lanes[i])->operands;
            static_cast<Lane*>(lanes[i])->whole = true;
        }
        kStep(all);
    });
    if (lane.whole) return;
    report("barrier", *running, "this instruction needs all 32 lanes, but some have returned");
    stopLaunch();
}

// ---- mma.sync ----
//
// A tensor core's operands are spread over the registers of a warp, in tiles of 8 rows of 16 bytes.
// Each lane holds 4 bytes of a tile: lane l has word l % 4 of row l / 4.
//
//     a, 16 rows × 32 bytes     b, 8 columns × 32 bytes     c, 16 × 8 sums
//     ┌──────┬──────┐           ┌──────┬──────┐             ┌────────────┐
//     │ a[0] │ a[2] │           │ b[0] │ b[1] │             │ c[0], c[1] │  two neighbours
//     ├──────┼──────┤           └──────┴──────┘             ├────────────┤  to a lane
//     │ a[1] │ a[3] │                                       │ c[2], c[3] │
//     └──────┴──────┘                                       └────────────┘

/// A float whose 13 lowest bits are ignored.
struct Tf32 {
    unsigned bits;
    operator float() const { return std::bit_cast<float>(bits & ~0x1fffU); }
};

/// Sums of integers wrap around.
int dot(int sum, const std::int8_t (&a)[32], const std::int8_t (&b)[32]) {
    int products = 0;
    for (int k = 0; k < 32; ++k) products += a[k] * b[k];
    return int(unsigned(sum) + unsigned(products));
}

/// Not IEEE's way. Hopper lines up the exact products with the largest term, cuts each off 25
/// bits below that, adds them, and cuts the total to a float. So long sums drift towards zero.
template <class T, int kCount>
float dot(float sum, const T (&a)[kCount], const T (&b)[kCount]) {
    const auto exponent = [](float x, int least) {
        return x == 0 ? -1000 : std::max(int(std::bit_cast<unsigned>(x) >> 23 & 0xff) - 127, least);
    };
    constexpr int kLeast = std::is_same_v<T, __half> ? -14 : -126;
    double terms[kCount], total = sum;
    int largest = std::max(exponent(sum, -126), -133);
    for (int k = 0; k < kCount; ++k) {
        const float x = a[k], y = b[k];
        total += terms[k] = double{x} * y;
        largest = std::max(largest, exponent(x, kLeast) + exponent(y, kLeast));
    }
    if (!std::isfinite(total)) return float(total);
    const double unit = std::ldexp(1.0, largest - 25);
    total = std::trunc(sum / unit);
    for (const double term : terms) total += std::trunc(term / unit);
    total *= unit;
    const auto nearest = float(total);
    const bool overflows = std::abs(total) >= 0x1p128;
    return std::abs(nearest) > std::abs(total) && !overflows ? std::nextafter(nearest, 0.f)
                                                             : nearest;
}

template <class Sum>
struct Fragments {
    Sum* c;
    const unsigned *a, *b;
};

template <class T, class Sum>
void multiply(const std::array<Fragments<Sum>*, kLanesInWarp>& lanes) {
    constexpr int kInWord = 4 / sizeof(T), kInTile = 4 * kInWord;
    T a[16][2 * kInTile], b[8][2 * kInTile];
    for (int lane = 0; lane < kLanesInWarp; ++lane) {
        const int row = lane / 4, k = lane % 4 * kInWord;
        for (int i = 0; i < 4; ++i)
            std::memcpy(&a[row + i % 2 * 8][k + i / 2 * kInTile], &lanes[lane]->a[i], 4);
        for (int i = 0; i < 2; ++i) std::memcpy(&b[row][k + i * kInTile], &lanes[lane]->b[i], 4);
    }
    for (int lane = 0; lane < kLanesInWarp; ++lane)
        for (int i = 0; i < 4; ++i) {
            Sum& sum = lanes[lane]->c[i];
            sum = dot(sum, a[lane / 4 + i / 2 * 8], b[lane % 4 * 2 + i % 2]);
        }
}

template <class T, class Sum>
void mma(Sum* c, const unsigned* a, const unsigned* b) {
    wholeWarp<Fragments<Sum>, multiply<T, Sum>>({c, a, b});
}

// ---- ldmatrix: lanes 8i to 8i + 7 point to the rows of tile i, which goes to register i ----

struct Row {
    unsigned* registers;
    std::uint16_t values[8];
};

template <bool kTransposed>
void deal(const std::array<Row*, kLanesInWarp>& lanes) {
    for (int lane = 0; lane < kLanesInWarp; ++lane)
        for (int tile = 0; tile < 4; ++tile) {
            const auto at = [&](int row, int column) -> unsigned {
                if (kTransposed) std::swap(row, column);
                return lanes[8 * tile + row]->values[column];
            };
            const int row = lane / 4, column = lane % 4 * 2;
            lanes[lane]->registers[tile] = at(row, column) | at(row, column + 1) << 16;
        }
}

template <bool kTransposed>
void ldmatrix(unsigned* registers, const void* from) {
    Row row{registers, {}};
    if (checks != nullptr) checks->accessBy("ldmatrix", from, 16, 16, Use::Read, true);
    std::memcpy(row.values, from, sizeof row.values);
    wholeWarp<Row, deal<kTransposed>>(row);
}

}  // namespace

void mmaF16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { mma<__half>(c, a, b); }
void mmaBf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    mma<__nv_bfloat16>(c, a, b);
}
void mmaTf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { mma<Tf32>(c, a, b); }
void mmaS8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    mma<std::int8_t>(c, a, b);
}

void loadMatrices(unsigned (&to)[4], const void* row) { ldmatrix<false>(to, row); }
void loadMatricesTransposed(unsigned (&to)[4], const void* row) { ldmatrix<true>(to, row); }

// ---- cp.async: the bytes may arrive at any time until the wait, and ours come last ----

void startCopy(void* to, const void* from, int size, int bytes) {
    if (checks != nullptr) {
        checks->accessBy("cp.async", from, unsigned(bytes), size, Use::Read, false);
        checks->accessBy("cp.async", to, size, size, Use::StartCopy, true);
    }
    PendingCopy copy{to, {}, size, running->openGroup};
    std::copy_n(static_cast<const std::byte*>(from), std::min(bytes, size), copy.bytes.begin());
    running->copies.push_back(copy);
    std::memset(to, kPoison, size);
}

void syncFromAnywhere() { emulator::syncBlockAnywhere(); }

void commitCopies() { ++running->openGroup; }

void finishCopies(int pending) {
    std::erase_if(running->copies, [&](const PendingCopy& copy) {
        if (copy.group >= running->openGroup - pending) return false;
        std::memcpy(copy.to, copy.bytes.data(), copy.size);
        if (checks != nullptr) checks->races.finishCopy(Address(copy.to), copy.size);
        return true;
    });
}

}  // namespace tensorf::inline linked::detail::gpu
