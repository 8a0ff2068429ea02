// Who computes which part of the correlator's triangles.
//
// Positions along a line come in groups of 32. A square is the sums of one group (its rows) with
// another (its columns). A block holds eight groups, and each of its eight warps computes one or
// two squares with the same columns. There are three kinds of block:
//
//     below the diagonal      on it, here with the      a band, where a line is many small channels
//     4 + 4 groups            warps' numbers            end to end, each within two groups
//         0 1 2 3                 0                         0
//         0 1 2 3                 0 4                       0 1
//         4 5 6 7                 2 3 1                       1 2
//         4 5 6 7                 6 7 1 5                       2 ...
//
// Warps w and w + 4 share a tensor core. A square on the diagonal is a quarter less work, so the
// two cores with three squares get two of those each.
#pragma once

#include <cmath>

#include "tensor.h"

namespace tensorf::inline linked::detail::gpu {

constexpr int kGroup = 32, kGroupsInBlock = 8, kPanel = kGroupsInBlock / 2;

/// A square is 2 × 4 of mma's tiles of 16 × 8. Bit 8s + 4m + n stands for tile (m, n) of square s.
enum Tiles : unsigned {
    kNothing = 0,
    kOne = 0x00ff,
    kTwo = 0xffff,
    kOneOnDiagonal = 0x00f3,  // two of its tiles lie above it
    kTwoFromDiagonal = 0xfff3,
    kTwoInBand = 0xcff3,  // and two of the second square's are further from it than 32
};

/// A warp's work. The numbers are places among its block's groups.
struct Job {
    int squares, columns, rows[2];
    int summed;  // the group whose imaginary parts it adds up (squares.cuh says why), or -1
    bool band = false;

    constexpr Tiles tiles() const {
        if (squares == 0) return kNothing;
        if (rows[0] != columns) return squares == 1 ? kOne : kTwo;
        return squares == 1 ? kOneOnDiagonal : band ? kTwoInBand : kTwoFromDiagonal;
    }
};

/// A block's groups: `count` of them, the first four from `low` on and the others from `high` on.
struct Tile {
    Index low, high;
    int count;
    Job job;

    constexpr Index groupAt(int place) const {
        return place < kPanel ? low + place : high + place - kPanel;
    }
};

/// The triangle of one to five groups. Five are one block, so that 130 inputs are not three; to
/// fit, some of their squares lie above the diagonal, and stand for their mirror images.
constexpr Job jobInTriangle(int groups, int warp) {
    // A hex digit for each warp, from the right. f is none.
    constexpr unsigned kNone = 0xffffffff;
    const auto digit = [&](unsigned upToThree, unsigned four, unsigned five) {
        return int((groups == 5 ? five : groups == 4 ? four : upToThree) >> 4 * warp & 15);
    };
    const int columns = digit(0xff210100, 0x10311020, 0x33210044);
    const int first = digit(0xff222110, 0x33312220, 0x43212014);
    const int second = digit(kNone, 0xffffff31, 0xf1323120);
    const int summed = digit(0xfffff210, 0x32ff10ff, 0x4fff3210);
    return {(first < groups ? 1 : 0) + (second < groups ? 1 : 0),
            columns,
            {first, second},
            summed < groups ? summed : -1};
}

struct Tiling {
    enum Kind { Triangle, Band, Diagonal };  // Diagonal: a band where no channel spans two groups
    Kind kind;
    Index groups;  // in a line

    constexpr Index blocks() const {
        if (kind != Triangle)
            return ceilDiv(groups, kind == Band ? kGroupsInBlock - 1 : kGroupsInBlock);
        const Index panels = groups == kPanel + 1 ? 1 : ceilDiv(groups, kPanel);
        return panels * (panels + 1) / 2;
    }

    constexpr Tile tile(Index block, int warp) const {
        const auto from = [&](Index first, Index most) {
            return int(std::min(most, groups - first));
        };
        if (kind != Triangle) {
            const int own = kind == Band ? kGroupsInBlock - 1 : kGroupsInBlock;
            const int count = from(block * own, kGroupsInBlock);
            const int squares = warp >= own ? 0 : std::clamp(count - warp, 0, kind == Band ? 2 : 1);
            return {block * own,
                    block * own + kPanel,
                    count,
                    {squares, warp, {warp, warp + 1}, warp < count ? warp : -1, true}};
        }
        if (blocks() == 1) return {0, kPanel, int(groups), jobInTriangle(int(groups), warp)};
        // Row r of a triangle starts at r(r + 1)/2.
        const auto row = Index((std::sqrt(8 * double(block) + 1) - 1) / 2 + 1e-9);
        const Index column = block - row * (row + 1) / 2;
        const int count = from(row * kPanel, kPanel), first = warp / kPanel * 2;
        if (row == column) return {row * kPanel, 0, count, jobInTriangle(count, warp)};
        return {column * kPanel,
                row * kPanel,
                kPanel + count,
                {std::clamp(count - first, 0, 2),
                 warp % kPanel,
                 {kPanel + first, kPanel + first + 1},
                 warp < count ? kPanel + warp : -1}};
    }
};

}  // namespace tensorf::inline linked::detail::gpu
