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

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

constexpr int kGroup = 32, kGroupsInBlock = 8, kPanel = kGroupsInBlock / 2;

/// A square is 2 × 4 of mma's tiles of 16 × 8. Bit 8s + 4m + n stands for tile (m, n) of square s.
enum Tiles : unsigned {
    kNothing = 0,
    kOne = 0x00ff,
    kTwo = 0xffff,
    kOneOnDiagonal = 0x00f3,  // two of its tiles lie above it
    kTwoFromDiagonal = 0xfff3,
    // In a band, one channel spans the two groups, and only its corner of the second square counts.
    kSmallCorner = 0x0cf3,
    kWideCorner = 0x0ff3,
    kTallCorner = 0xccf3,
};

/// A warp's work. The numbers are places among its block's groups.
struct Job {
    int squares, columns, rows[2];
    int summed;  // the group whose imaginary parts it adds up (the squares say why), or -1
    Tiles corner = kTwoFromDiagonal;

    constexpr Tiles tiles() const {
        if (squares == 0) return kNothing;
        if (rows[0] != columns) return squares == 1 ? kOne : kTwo;
        return squares == 1 ? kOneOnDiagonal : corner;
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

constexpr int kNone = 15;

/// A row of the table below as four bits for each warp, so that a kernel needs no memory for it.
consteval unsigned byWarp(const char (&row)[2 * kGroupsInBlock]) {
    unsigned bits = 0;
    for (int at = 0; at < 2 * kGroupsInBlock; at += 2)
        bits |= unsigned(row[at] == '.' ? kNone : row[at] - '0') << 2 * at;
    return bits;
}

/// The triangle of one to five groups. Five are one block, so that 130 inputs are not three; to
/// fit, some of their squares lie above the diagonal, and stand for their mirror images.
constexpr Job jobInTriangle(int groups, int warp) {
    const auto pick = [&](unsigned upToThree, unsigned four, unsigned five) {
        return int((groups == 5 ? five : groups == 4 ? four : upToThree) >> 4 * warp & kNone);
    };
    // clang-format off
    //                               up to three groups         four groups                five groups
    //                        warp   0 1 2 3 4 5 6 7            0 1 2 3 4 5 6 7            0 1 2 3 4 5 6 7
    const int columns = pick(byWarp("0 0 1 0 1 2 . ."), byWarp("0 2 0 1 1 3 0 1"), byWarp("4 4 0 0 1 2 3 3"));
    const int first   = pick(byWarp("0 1 1 2 2 2 . ."), byWarp("0 2 2 2 1 3 3 3"), byWarp("4 1 0 2 1 2 3 4"));
    const int second  = pick(byWarp(". . . . . . . ."), byWarp("1 3 . . . . . ."), byWarp("0 2 1 3 2 3 1 ."));
    const int summed  = pick(byWarp("0 1 2 . . . . ."), byWarp(". . 0 1 . . 2 3"), byWarp("0 1 2 3 . . . 4"));
    // clang-format on
    const int squares = (first < groups ? 1 : 0) + (second < groups ? 1 : 0);
    return {squares, columns, {first, second}, summed < groups ? summed : -1};
}

/// How many of a block's groups are its own in a band: the next block has the last one's rows too.
constexpr int ownInBand(int inputs, int lead) {
    const bool spans = kGroup % inputs != 0 || lead % inputs != 0;
    return spans ? kGroupsInBlock - 1 : kGroupsInBlock;
}

struct Tiling {
    Index groups;  // in a line
    int inputs;    // of a channel
    int lead = 0;  // of a band
    int own = 0;   // 0 for a triangle

    constexpr Index blocks() const {
        if (own > 0) return ceilDiv(groups, own);
        const Index panels = groups == kPanel + 1 ? 1 : ceilDiv(groups, kPanel);
        return panels * (panels + 1) / 2;
    }

    constexpr Tile tile(Index block, int warp) const {
        if (own > 0) return inBand(block * own, warp);
        if (blocks() == 1) return {0, kPanel, int(groups), jobInTriangle(int(groups), warp)};
        // Row r of a triangle starts at r(r + 1)/2.
        const auto row = Index((std::sqrt(8 * double(block) + 1) - 1) / 2 + 1e-9);
        const Index column = block - row * (row + 1) / 2;
        const int count = groupsFrom(row * kPanel, kPanel), first = warp / kPanel * 2;
        if (row == column) return {row * kPanel, 0, count, jobInTriangle(count, warp)};
        const Job job{std::clamp(count - first, 0, 2),
                      warp % kPanel,
                      {kPanel + first, kPanel + first + 1},
                      warp < count ? kPanel + warp : -1};
        return {column * kPanel, row * kPanel, kPanel + count, job};
    }

private:
    constexpr int groupsFrom(Index first, Index most) const {
        return int(std::min(most, groups - first));
    }

    constexpr Tile inBand(Index first, int warp) const {
        const int count = groupsFrom(first, kGroupsInBlock);
        const int before = int(((first + warp + 1) * kGroup - lead) % inputs);  // the group's end
        const Tiles corner = before > 16            ? kWideCorner
                             : inputs - before > 16 ? kTallCorner
                                                    : kSmallCorner;
        const int squares = warp < own ? std::clamp(count - warp, 0, before > 0 ? 2 : 1) : 0;
        return {first,
                first + kPanel,
                count,
                {squares, warp, {warp, warp + 1}, warp < count ? warp : -1, corner}};
    }
};

}  // namespace tensorf::inline linked::detail::gpu
