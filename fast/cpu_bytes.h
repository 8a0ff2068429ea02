// Exact products of 8-bit samples, for processors that multiply four pairs of bytes into each sum.
//
// A channel is taken as a real matrix x (times, columns), whose columns are re, im, re, im ... This
// file computes xᵀ·x, and cpu_correlate.cpp makes a correlation of it. A run of times is packed in
// strips of 16 columns, so that a lane of 32 bits holds four times of one column:
//
//     a line of a strip:   │ column 0: t0 t1 t2 t3 │ column 1: t0 t1 t2 t3 │ ... │ column 15 │
//     the next line:       │ column 0: t4 t5 t6 t7 │ ...
#pragma once

#include "fast/cpu_amx.h"
#include "fast/cpu_planes.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

// ---- The instruction ----

using Quads = Lanes<std::int32_t>;

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD) || \
    defined(TENSORF_LANES)
constexpr bool kHasByteProducts = true;
#else
constexpr bool kHasByteProducts = false;
#endif

/// x86 takes the left bytes as unsigned. Flipping their top bits adds 128 to each, and what that
/// adds to a sum is taken off again.
#if defined(__ARM_FEATURE_DOTPROD) && !defined(TENSORF_LANES)
constexpr std::int32_t kFlip = 0;
#else
constexpr std::int32_t kFlip = std::int32_t(0x80808080);
#endif

/// Adds four products of bytes to each lane.
inline Quads addByteProducts(Quads left, Quads right, Quads sum) {
#if defined(__AVX512VNNI__) && !defined(TENSORF_LANES)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));  // g++'s own copies the sum
#elif defined(__AVXVNNI__) && !defined(__AVX512F__) && !defined(TENSORF_LANES)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
#elif defined(__ARM_FEATURE_DOTPROD) && !defined(TENSORF_LANES)
    sum = vdotq_s32(sum, int8x16_t(left), int8x16_t(right));
#else
    for (int bit = 0; bit < 32; bit += 8) sum += (left >> bit & 255) * (right << (24 - bit) >> 24);
#endif
    return sum;
}

// ---- Packing ----

constexpr Index kByteRun = 512;  // times: the strips of a tile fill half of the first-level cache
constexpr Index kStripColumns = 16, kStripInputs = kStripColumns / 2;
constexpr Index kStripPitch = (kByteRun / 4 + 1) * kStripColumns;  // in lanes, with a spare line

/// In lanes of 32 bits: the strips of so many inputs, and a row of their sums, with a spare line.
constexpr Index stripsOf(Index inputs) { return inputs / kStripInputs * kStripPitch; }
constexpr Index sumsPitch(Index inputs) { return 2 * inputs + kStripColumns; }

/// Where a column's first four times are. The next four are kStripColumns further on.
inline Index placeOfColumn(Index column) {
    return column / kStripColumns * kStripPitch + column % kStripColumns;
}

/// One line of each strip, from four rows of bytes.
inline void packLines(const std::int8_t* const (&rows)[4], Index strips, std::int32_t* line) {
    for (Index at = 0; at < strips * kStripColumns; at += kStripColumns, line += kStripPitch) {
        __builtin_prefetch(line + kStripColumns, 1);
#if defined(__AVX512BW__) && !defined(TENSORF_LANES)
        // Two transposes of 4 by 4: of the rows' words, and then of the bytes of each four words.
        const auto words = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        const auto bytes = _mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400);
        __m512i all{};
        for (int i = 0; i < 4; ++i)
            all = _mm512_mask_broadcast_i32x4(all, __mmask16(15 << 4 * i),
                                              load<__m128i>(rows[i] + at));
        all = _mm512_shuffle_epi8(_mm512_maskz_permutexvar_epi32(0xffff, words, all), bytes);
        std::memcpy(line, &all, sizeof all);
#else
        using Bytes16 = Lanes<std::int8_t, 16>;
        using Pairs = Lanes<std::int16_t, 8>;
        const auto a = load<Bytes16>(rows[0] + at), b = load<Bytes16>(rows[1] + at),
                   c = load<Bytes16>(rows[2] + at), d = load<Bytes16>(rows[3] + at);
        const Pairs early[]{Pairs(interleave<0>(a, b)), Pairs(interleave<1>(a, b))},
            late[]{Pairs(interleave<0>(c, d)), Pairs(interleave<1>(c, d))};
        for (Index half = 0; half < 2; ++half) {
            const Pairs low = interleave<0>(early[half], late[half]),
                        high = interleave<1>(early[half], late[half]);
            std::memcpy(line + 8 * half, &low, sizeof low);
            std::memcpy(line + 8 * half + 4, &high, sizeof high);
        }
#endif
    }
}

/// Packs x (times, up to kMostInputs), with zeros up to whole strips and to `lines` lines.
template <Index kMostInputs, class T>
void packStrips(const View<T, 2> x, Index lines, std::int32_t* packed) {
    constexpr Index kAhead = 8;  // times: a processor foresees no jump from one to the next
    const auto [times, inputs] = x.shape;
    const bool asItIs = std::is_same_v<T, Ci8> && x.stride[1] == 1 && inputs % kStripInputs == 0;
    Ci8 copies[4][kMostInputs] = {};
    for (Index line = 0; line < lines; ++line) {
        const std::int8_t* rows[4];
        for (Index i = 0, time = 4 * line; i < 4; ++i, ++time) {
            rows[i] = &copies[i][0].re;
            for (Index at = 0; time + kAhead < times && at < inputs; at += kLineBytes / sizeof(T))
                __builtin_prefetch(&x(time + kAhead, at));
            if (time >= times)
                std::fill_n(copies[i], inputs, Ci8{});
            else if (asItIs)
                rows[i] = reinterpret_cast<const std::int8_t*>(&x(time, 0));
            else
                for (Index input = 0; input < inputs; ++input) {
                    const auto [re, im] = widened(x(time, input));
                    copies[i][input] = {std::int8_t(re), std::int8_t(im)};
                }
        }
        packLines(rows, ceilDiv(inputs, kStripInputs), packed + line * kStripColumns);
    }
}

// ---- The products ----

/// sums (rows, columns) += leftᵀ·right over one run. The sizes are multiples of 32, and the
/// lines of 16.
struct ByteBlock {
    const std::int32_t *left, *right;
    Index rows, columns, lines;
    bool triangle;  // nothing above the diagonal is needed
    std::int32_t* sums;
    Index pitch;
    View<char, 2> next[2]{};  // the bytes of the next run's samples, for each side
};

constexpr int kByteRows = kVectorRegisters / 4, kByteVectors = 3;

/// Each lane of a row of the tile is another column. `excess` is what the flipped bits add.
template <int kVectors>
[[gnu::noinline]] void byteTile(const ByteBlock block, Index row, Index column,
                                const Quads* excess) {
    const std::int32_t *left = block.left + placeOfColumn(row), *right[kVectors];
    for (Index v = 0; v < kVectors; ++v)
        right[v] = block.right + placeOfColumn(column + v * kLanes);
    Quads sums[kByteRows][kVectors] = {};
    for (Index at = 0; at < block.lines * kStripColumns; at += kStripColumns) {
        Quads columns[kVectors];
#pragma GCC unroll 3
        for (Index v = 0; v < kVectors; ++v) columns[v] = loadOnce<Quads>(right[v] + at);
#pragma GCC unroll 8
        for (Index r = 0; r < kByteRows; ++r)
#pragma GCC unroll 3
            for (Index v = 0; v < kVectors; ++v)
                sums[r][v] = addByteProducts(left[at + r] + Quads{}, columns[v], sums[r][v]);
    }
#pragma GCC unroll 8
    for (Index r = 0; r < kByteRows; ++r)
#pragma GCC unroll 3
        for (Index v = 0; v < kVectors; ++v) {
            std::int32_t* const out = block.sums + (row + r) * block.pitch + column + v * kLanes;
            const Quads total = load<Quads>(out) + (sums[r][v] - excess[v]);
            std::memcpy(out, &total, sizeof total);
        }
}

inline void multiplyByVectors(ByteBlock block, std::int32_t* spare) {
    for (Index row = 0; row < block.rows; row += kStripColumns)
        for (Index i = 0, at = placeOfColumn(row); i < block.lines * kStripColumns; ++i)
            spare[at + i] = block.left[at + i] ^ kFlip;
    block.left = spare;
    for (Index column = 0; column < block.columns; column += kByteVectors * kLanes) {
        const Index vectors = std::min<Index>(kByteVectors, (block.columns - column) / kLanes);
        Quads excess[kByteVectors] = {};
        for (Index line = 0; line < block.lines && kFlip != 0; ++line)
#pragma GCC unroll 3
            for (Index v = 0; v < kByteVectors; ++v) {
                const Index at = placeOfColumn(column + std::min(v, vectors - 1) * kLanes);
                excess[v] = addByteProducts(kFlip + Quads{},
                                            load<Quads>(block.right + at + line * kStripColumns),
                                            excess[v]);
            }
        const Index first = block.triangle ? column - column % kByteRows : 0;
        for (Index row = first; row < block.rows; row += kByteRows) {
            const Index needed =
                block.triangle ? ceilDiv(row + kByteRows - column, kLanes) : vectors;
            withConstant<kByteVectors>(std::min(vectors, needed), [&]<int kVectors>() {
                byteTile<kVectors>(block, row, column, excess);
            });
        }
    }
}

#ifdef TENSORF_AMX
/// AMX wants each column of the left side in a line of its own: 16 lines, transposed as lanes.
inline void transposeLines(const std::int32_t* from, std::int32_t* to) {
    Quads lines[kLanes];
#pragma GCC unroll 16
    for (Index i = 0; i < kLanes; ++i) lines[i] = load<Quads>(from + i * kLanes);
    transposeVectors(lines);
#pragma GCC unroll 16
    for (Index i = 0; i < kLanes; ++i) std::memcpy(to + i * kLanes, &lines[i], sizeof(Quads));
}

/// The matrix unit leaves the rest of the core idle, which meanwhile sends for the next samples.
inline void multiplyByAmx(const ByteBlock& block) {
    constexpr Index kSide = 2 * kStripColumns;
    const Index down = block.rows / kSide;
    const Index squares = block.triangle ? down * (down + 1) / 2 : down * block.columns / kSide;
    const Index times = block.next[0].shape[0];
    const Index share = ceilDiv(times, squares * block.lines / amx::kLines);
    Index time = 0;
    const auto fetch = [&] {
        for (const Index end = std::min(time + share, times); time < end; ++time)
            for (const View<char, 2>& side : block.next)
                for (Index at = 0; at < side.shape[1]; at += kLineBytes)
                    __builtin_prefetch(&side(time, 0) + at, 0, 2);
    };

    const amx::Tiles tiles;
    alignas(kLineBytes) std::int32_t left[2 * kStripPitch];  // it stays in the first-level cache
    for (Index row = 0; row < block.rows; row += kSide) {
        for (const Index strip : {Index{0}, kStripPitch})
            for (Index at = strip; at < strip + block.lines * kLanes; at += amx::kLines * kLanes)
                transposeLines(block.left + placeOfColumn(row) + at, left + at);
        for (Index column = 0; column < (block.triangle ? row + kSide : block.columns);
             column += kSide)
            tiles.addSquare(left, block.right + placeOfColumn(column), kStripPitch, block.lines,
                            block.sums + row * block.pitch + column, block.pitch,
                            block.triangle && column == row, fetch);
    }
}
#endif

/// The left side comes packed as the right does, and may go to `spare` in another form.
inline void multiplyBytes(const ByteBlock& block, std::int32_t* spare) {
#ifdef TENSORF_AMX
    if (amx::usable()) return multiplyByAmx(block);
#endif
    multiplyByVectors(block, spare);
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
