// The work behind include/mma.h. Each function waits for the whole warp, like a __syncwarp.
#include "emulator/checks.h"
#include "emulator/include/mma.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr int kLongest = 32, kDeepest = 16;  // a fragment's rows; a factor's columns

/// Calls visit(i, row, column) for the first element of each of a lane's runs.
template <class Visit>
void eachRun(const Spread& spread, int lane, const Visit& visit) {
    int i = 0;
    for (int column = lane % 4 * spread.run; column < spread.columns; column += 4 * spread.run)
        for (int row = lane / 4; row < spread.rows; row += 8, i += spread.run)
            visit(i, row, column);
}

/// A tensor core ignores the 13 lowest bits of a float.
float valueOf(float x) { return std::bit_cast<float>(std::bit_cast<unsigned>(x) & ~0x1fffU); }
float valueOf(auto x) { return x; }

template <class T, class Sum>
struct Operands {
    Spread ofA, ofB;
    const T *a, *b;
    Sum* sums;
    bool done = false;
};

/// Sums of integers are exact in a float. The others are rounded as IEEE says, which is quicker
/// than the way of a tensor core (instructions.cpp), and differs from it in the last bits.
template <class T, class Sum>
void multiply(const Lanes& lanes) {
    if (std::ranges::count(lanes, nullptr) > 0) return;
    float a[kLongest][kDeepest] = {}, b[kLongest][kDeepest] = {};
    for (int lane = 0; lane < kLanesInWarp; ++lane) {
        const auto unpack = [&](const Spread& spread, const T* from, auto& to) {
            eachRun(spread, lane, [&](int i, int row, int column) {
                for (int j = 0; j < spread.run; ++j) to[row][column + j] = valueOf(from[i + j]);
            });
        };
        const auto& mine = *static_cast<Operands<T, Sum>*>(lanes[lane]);
        unpack(mine.ofA, mine.a, a), unpack(mine.ofB, mine.b, b);
    }
    for (int lane = 0; lane < kLanesInWarp; ++lane) {
        auto& mine = *static_cast<Operands<T, Sum>*>(lanes[lane]);
        eachRun({mine.ofA.rows, mine.ofB.rows, 2, sizeof(Sum)}, lane,
                [&](int i, int row, int column) {
                    float left = 0, right = 0;
                    for (int k = 0; k < kDeepest; ++k)
                        left += a[row][k] * b[column][k], right += a[row][k] * b[column + 1][k];
                    mine.sums[i] += Sum(left), mine.sums[i + 1] += Sum(right);
                });
        mine.done = true;
    }
}

}  // namespace

void moveFragment(Spread spread, void* elements, const void* matrix, unsigned leading, bool byRows,
                  bool stores) {
    const std::size_t size = spread.elementBytes,
                      line = (byRows ? spread.columns : spread.rows) * size;
    if (checks != nullptr) checks->requireAligned(Address(matrix), std::min<std::size_t>(line, 16));
    if (leading * size % 16 != 0 && line >= 16)
        fault("misaligned", words("wmma needs a leading dimension of a multiple of 16 bytes, not ",
                                  leading * size));
    __syncwarp();
    const int together = byRows ? spread.run : 1;  // elements that are neighbours in memory too
    eachRun(spread, running->lane(), [&](int i, std::size_t row, std::size_t column) {
        for (int j = 0; j < spread.run; j += together) {
            const std::size_t index =
                byRows ? row * leading + column : (column + j) * leading + row;
            char* const there = static_cast<char*>(const_cast<void*>(matrix)) + index * size;
            char* const here = static_cast<char*>(elements) + (i + j) * size;
            if (checks != nullptr)
                checks->access(there, together * size, stores ? Use::Write : Use::Read);
            std::memcpy(stores ? there : here, stores ? here : there, together * size);
        }
    });
    __syncwarp();
}

template <class T, class Sum>
void multiplyFragments(Spread ofA, const T* a, Spread ofB, const T* b, Sum* sums) {
    Operands<T, Sum> mine{ofA, ofB, a, b, sums};
    acrossWarp(0xffffffff, &mine, multiply<T, Sum>);
    if (!mine.done) fault("barrier", "mma_sync needs all 32 lanes, but some have returned");
}

template void multiplyFragments(Spread, const __half*, Spread, const __half*, float*);
template void multiplyFragments(Spread, const __nv_bfloat16*, Spread, const __nv_bfloat16*, float*);
template void multiplyFragments(Spread, const float*, Spread, const float*, float*);
template void multiplyFragments(Spread, const signed char*, Spread, const signed char*, int*);
template void multiplyFragments(Spread, const unsigned char*, Spread, const unsigned char*, int*);

}  // namespace tensorf::inline linked::detail::emulator
