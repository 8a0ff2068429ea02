// The correlator on the tensor cores of any GPU from sm_80 on.
//
// A block walks through time for up to 256 inputs. While its warps multiply one stage of samples,
// the next two are on their way to shared memory (lines.cuh). The samples are read as they lie, and
// each sum is written once.
//
// Where that gives too few blocks, or sums too long for 32 bits, blocks take parts of the time and
// add them up atomically, in 64 bits.
#include <cmath>
#include <vector>

#include "fast/gpu_kernels.cuh"
#include "fast/radio/lines.cuh"
#include "fast/radio/output.cuh"
#include "fast/radio/repack.cuh"
#include "tensor.h"

namespace tensorf::inline linked::detail::gpu {

// ---- The tiling ----
//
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

// ---- The squares ----
//
// A warp's part of the correlator: up to two squares of 32 × 32 complex sums, on the tensor cores.
//
// They multiply real numbers. But with each sample's two parts side by side along k, both parts
// of conj(a)·b are real dot products over time:
//
//     re = (a.re, a.im) · (b.re, b.im)        im = (a.re, a.im) · (b.im, -b.re)

/// Some times of a block's eight groups, in shared memory. A warp reads one piece at several times
/// together, so each time has its pieces in another order, which spreads them over the banks.
template <class T>
struct Stage {
    static constexpr int kPiecesInGroup = kGroup / kInPiece<T>;
    static constexpr int kPieces = kGroupsInBlock * kPiecesInGroup;
    static constexpr int kTimes = (32 << 10) / (kPieces * kPieceBytes);  // three stages fit 99 KiB
    static constexpr int kTimesInStep = 32 / sizeof(T);                  // mma's k is 32 bytes

    uint4 pieces[kTimes][kPieces];

    __device__ uint4* at(unsigned time, unsigned piece) {
        return &pieces[time][piece ^ (sizeof(T) == 2 ? time % 8 : time % 4 * 2)];
    }
};

template <class Sum>
struct Square {
    Sum re[2][4][4] = {}, im[2][4][4] = {};
};

template <class T>
struct Squares;

/// Exact, for up to 65,535 times. -128 has no negative in a byte, so b.re is complemented instead.
/// That gives -b.re - 1, and leaves im short by the sum of a.im. For each group, one warp keeps
/// that sum, to be added at the end.
template <>
struct Squares<Ci8> {
    using Sum = int;
    Square<int> squares[2];
    int imaginary[4] = {};  // for four inputs of the summed group, at this lane's times

    /// 16 inputs at 16 times. To ldmatrix a sample is one 16-bit value, so transposing the tiles
    /// gives a lane one input at two times.
    template <bool kAsRows>
    __device__ static void load(unsigned (&to)[4], Stage<Ci8>& stage, int time, int group,
                                int half) {
        const unsigned lane = laneOfThread(), odd = lane / 8 % 2, late = lane / 16;
        // An a wants the other 8 inputs in its second register, and a b the other 8 times.
        const uint4* row = stage.at(lane % 8, 4 * group + 2 * half + (kAsRows ? odd : late));
        loadMatricesTransposed(to, row + (time + 8 * (kAsRows ? late : odd)) * Stage<Ci8>::kPieces);
    }

    template <Tiles kTiles>
    __device__ void add(Stage<Ci8>& stage, int time, const Job& job) {
        unsigned b[4][2], turned[4][2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            unsigned words[4];
            load<false>(words, stage, time, job.columns, half);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                b[2 * half + i / 2][i % 2] = words[i];
                turned[2 * half + i / 2][i % 2] = __byte_perm(words[i], 0, 0x2301) ^ 0xff00ff00;
            }
        }
#pragma unroll
        for (int s = 0; s < (kTiles > kOne ? 2 : 1); ++s)
#pragma unroll
            for (int m = 0; m < 2; ++m) {
                unsigned a[4];
                load<true>(a, stage, time, job.rows[s], m);
#pragma unroll
                for (int n = 0; n < 4; ++n) {
                    if ((kTiles >> (8 * s + 4 * m + n) & 1) == 0) continue;
                    mmaS8(squares[s].re[m][n], a, b[n]);
                    mmaS8(squares[s].im[m][n], a, turned[n]);
                }
            }
    }

    __device__ void addImaginary(Stage<Ci8>& stage, int group) {
#pragma unroll
        for (int time = 0; time < Stage<Ci8>::kTimes; time += Stage<Ci8>::kTimesInStep)
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                unsigned a[4];
                load<true>(a, stage, time, group, half);
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    imaginary[2 * half + i % 2] =
                        __dp4a(int(a[i]), 0x01000100, imaginary[2 * half + i % 2]);
            }
    }

    /// All the block's warps call this, and pass each other their sums through `shared`.
    __device__ void finish(const Job& job, int (*shared)[kGroup]) {
        const int lane = laneOfThread();
#pragma unroll
        for (int row = 0; row < 4; ++row) {
            int sum = imaginary[row] + __shfl_xor_sync(kAllLanes, imaginary[row], 1);
            sum += __shfl_xor_sync(kAllLanes, sum, 2);
            if (job.summed >= 0 && lane % 4 == 0) shared[job.summed][8 * row + lane / 4] = sum;
        }
        __syncthreads();
#pragma unroll
        for (int s = 0; s < 2; ++s)
#pragma unroll
            for (int row = 0; row < 4; ++row) {
                const int sum = s < job.squares ? shared[job.rows[s]][8 * row + lane / 4] : 0;
#pragma unroll
                for (int i = 0; i < 8; ++i)
                    squares[s].im[row / 2][i / 2][row % 2 * 2 + i % 2] += sum;
            }
    }
};

/// As accurate as floats. A float is the sum of two TF32s, and of the four products of those the
/// smallest does not matter. Tensor cores round towards zero, so an mma sums only four samples,
/// and ordinary additions do the rest.
template <>
struct Squares<Complex<float>> {
    using Sum = float;
    Square<float> squares[2];

    template <int kCount>
    struct Split {
        unsigned high[kCount], low[kCount];

        __device__ void set(int i, float value) {
            high[i] = (__float_as_uint(value) + 0x1000) & ~0x1fffU;
            low[i] = __float_as_uint(value - __uint_as_float(high[i]));
        }
    };

    /// Of 8 inputs at 4 times, this lane's.
    __device__ static float2 load(Stage<Complex<float>>& stage, int time, int group, int eighth) {
        const int lane = laneOfThread(), input = kGroup * group + 8 * eighth + lane / 4;
        return reinterpret_cast<const float2*>(stage.at(time + lane % 4, input / 2))[input % 2];
    }

    __device__ static void addProduct(float (&sums)[4], const Split<4>& a, const Split<2>& b) {
        float part[4] = {};
        mmaTf32(part, a.low, b.high), mmaTf32(part, a.high, b.low), mmaTf32(part, a.high, b.high);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] += part[i];
    }

    template <Tiles kTiles>
    __device__ void add(Stage<Complex<float>>& stage, int time, const Job& job) {
        Split<2> b[4], turned[4];
#pragma unroll
        for (int n = 0; n < 4; ++n) {
            const float2 z = load(stage, time, job.columns, n);
            b[n].set(0, z.x), b[n].set(1, z.y), turned[n].set(0, z.y), turned[n].set(1, -z.x);
        }
#pragma unroll
        for (int s = 0; s < (kTiles > kOne ? 2 : 1); ++s)
#pragma unroll
            for (int m = 0; m < 2; ++m) {
                Split<4> a;
#pragma unroll
                for (int i = 0; i < 2; ++i) {
                    const float2 z = load(stage, time, job.rows[s], 2 * m + i);
                    a.set(i, z.x), a.set(i + 2, z.y);
                }
#pragma unroll
                for (int n = 0; n < 4; ++n) {
                    if ((kTiles >> (8 * s + 4 * m + n) & 1) == 0) continue;
                    addProduct(squares[s].re[m][n], a, b[n]);
                    addProduct(squares[s].im[m][n], a, turned[n]);
                }
            }
    }
};

// ---- The stores ----
//
// How the correlator's sums get from a warp's registers into the output.

template <class T>
using Total = decltype(widened(T{}));

/// All that the kernel is told.
template <class T>
struct Plan {
    Samples<T> lines;  // a line may be several channels, and in a band it is all of them
    Tiling tiling;
    Index times;  // for a block

    // Where the sums go: into `totals` if it has data, else to c.
    Output c;
    View<Total<T>, 3> totals;
    bool inDigits;
};

template <class Sum>
__device__ void addAtomically(Ci64& total, Complex<Sum> sum, int shift) {
    using Word = unsigned long long;
    atomicAdd(reinterpret_cast<Word*>(&total.re), Word(std::int64_t(sum.re)) << shift);
    atomicAdd(reinterpret_cast<Word*>(&total.im), Word(std::int64_t(sum.im)) << shift);
}

__device__ inline void addAtomically(Complex<double>& total, Complex<float> sum, int /*shift*/) {
    atomicAdd(&total.re, double(sum.re)), atomicAdd(&total.im, double(sum.im));
}

/// i and j are digits of inputs (repack.cuh).
template <class Total, class Sum>
__device__ void addDigits(const View<Total, 3>& totals, Index channel, unsigned i, unsigned j,
                          Complex<Sum> sum) {
    constexpr unsigned kCount = kDigits<Ci16>;
    int shift = int(i % kCount + j % kCount) * kDigitBits;
    if (i != j && i / kCount == j / kCount) ++shift, sum.im = 0;  // its mirror image counts too
    addAtomically(totals(channel, i / kCount, j / kCount), sum, shift);
}

/// A square in shared memory, where a lane can take a column, and so a warp can store a row.
template <class Sum>
struct Sheet {
    struct alignas(8) Entry {
        Sum re, im;
    };
    struct alignas(16) Pair {
        Entry first, second;
    };
    static constexpr int kWidth = kGroup + 8;  // keeps two rows out of each other's banks
    alignas(Pair) Entry sums[kGroup][kWidth];

    __device__ void fill(const Square<Sum>& square) {
        const int lane = laneOfThread();
#pragma unroll
        for (int row = 0; row < 4; ++row)
#pragma unroll
            for (int n = 0; n < 4; ++n) {
                const Sum *re = &square.re[row / 2][n][row % 2 * 2],
                          *im = &square.im[row / 2][n][row % 2 * 2];
                reinterpret_cast<Pair*>(sums[8 * row + lane / 4])[4 * n + lane % 4] =
                    Pair{{re[0], im[0]}, {re[1], im[1]}};
            }
    }
};

/// A lane's column belongs to one input j of one channel. Of its rows, those from j itself to the
/// channel's last input are wanted.
template <class T, class Sum>
__device__ void storeSheet(const Plan<T>& plan, const Sheet<Sum>& sheet, Index line, Index rowGroup,
                           Index columnGroup) {
    const int lane = laneOfThread();
    const Index place =
        min(rowGroup, columnGroup) * kGroup + lane - leadOf(&plan.lines(0, line, 0));
    if (place < 0 || place >= plan.lines.shape[2]) return;
    const Index channel = (line * plan.lines.shape[2] + place) / plan.tiling.inputs;
    const int j = int(place % plan.tiling.inputs);
    const int first =
        j - lane +
        int(max(rowGroup, columnGroup) - min(rowGroup, columnGroup)) * kGroup;  // row 0's i

    const bool mirrored = rowGroup < columnGroup;
    const auto* column = mirrored ? sheet.sums[lane] : sheet.sums[0] + lane;
    // The lanes go through the rows together, which coalesces their stores. But with few inputs
    // most rows are other channels', so each lane starts at its own.
    const int begin = plan.tiling.inputs < kGroup / 2 ? max(j - first, 0) : 0;
    const int end = min(plan.tiling.inputs - first, kGroup);
    const auto eachRow = [&](const auto& put) {
#pragma unroll 4
        for (int row = begin; row < end; ++row) {
            const int i = first + row;
            if (i < j) continue;
            const auto sum = column[mirrored ? row : row * Sheet<Sum>::kWidth];
            put(i, Complex<Sum>{sum.re, i == j ? 0 : mirrored ? -sum.im : sum.im});
        }
    };
    if (plan.c.direct.data != nullptr) {
        float2* out = &plan.c.direct(channel, 0, j);
        const Index step = plan.c.direct.stride[1];
        eachRow([&](int i, Complex<Sum> sum) {
            out[i * step] = float2{float(sum.re), float(sum.im)};
        });
    } else if (plan.totals.data != nullptr && !plan.inDigits) {
        Total<T>* out = &plan.totals(channel, 0, j);
        const Index step = plan.totals.stride[1];
        eachRow([&](int i, Complex<Sum> sum) { addAtomically(out[i * step], sum, 0); });
    } else {
        eachRow([&](int i, Complex<Sum> sum) {
            plan.inDigits ? addDigits(plan.totals, channel, i, j, sum)
                          : plan.c.put(channel, i, j, sum);
        });
    }
}

/// totals (folds · channels, inputs, inputs). A warp adds up the folds of a sum, if there are any.
template <class Sum>
__global__ void finishKernel(View<Complex<Sum>, 3> totals, Index channels, Results c) {
    const Index inputs = totals.shape[1], lanes = totals.shape[0] > channels ? kWarpSize : 1;
    for (Index at = firstItem(); at < channels * inputs * inputs * lanes; at += itemStep()) {
        const Index item = at / lanes, lane = at % lanes;
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i < j) continue;
        Complex<Sum> sum{};
        for (Index fold = channel + lane * channels; fold < totals.shape[0];
             fold += lanes * channels)
            sum.re += totals(fold, i, j).re, sum.im += totals(fold, i, j).im;
        for (int distance = int(lanes) / 2; distance > 0; distance /= 2) {
            sum.re += __shfl_xor_sync(kAllLanes, sum.re, distance);
            sum.im += __shfl_xor_sync(kAllLanes, sum.im, distance);
        }
        if (lane == 0) c.put(channel, i, j, sum);
    }
}

// ---- The plan ----
//
// How the host cuts a correlation into launches and blocks, so that any shape fills the GPU.

/// For a block. Each time adds up to 2·128² to a 32-bit sum, and a float's errors grow with them.
template <class T>
constexpr Index kMostTimes = std::is_same_v<T, Ci8> ? 65536 - 64 : 4096;
constexpr Index kMostInBand = kGroup + 1;           // inputs that always lie within two groups
constexpr Index kWideLine = Index{8} * 7 * kGroup;  // whole blocks for both kinds of band

template <class T>
bool isBand(const Samples<T>& x) {
    return x.shape[2] <= kMostInBand && (x.shape[1] == 1 || x.stride[1] == x.shape[2]);
}

/// Channels too large for a band but of two groups or so would leave most warps idle. So a block
/// takes several, as one triangle of up to five groups, and stores only their own parts of it.
template <class T>
Index channelsInTriangle(const Samples<T>& x) {
    const Index inputs = x.shape[2], room = (kPanel + 1) * kGroup - mostLead(x);
    return isBand(x) || x.stride[1] != inputs ? 1 : std::max<Index>(room / inputs, 1);
}

/// A short line would leave most of a block idle. But if the times follow one another in memory,
/// so many of them can be taken as one, with that many times the channels.
template <class T>
Index foldsOf(const Samples<T>& x) {
    const Index width = x.shape[1] * x.shape[2];
    if (!isBand(x) || !inputsAreNeighbours(x) || x.stride[0] != width || width >= kWideLine)
        return 1;
    return roundUp(ceilDiv(kWideLine, width), kInPiece<T>);
}

/// Blocks run in waves, one on each multiprocessor. Cutting the time into parts can fill the last
/// wave, but then every block pays for its atomics, about as much as for so many more times.
template <class T>
Index timesForBlock(Index times, Index blocks, bool band) {
    const Index atOnce = attributeOfGpu(cudaDevAttrMultiProcessorCount), extra = band ? 200 : 2000;
    const auto cost = [&](Index parts) {
        return ceilDiv(blocks * parts, atOnce) * (ceilDiv(times, parts) + (parts > 1 ? extra : 0));
    };
    const Index least = ceilDiv(times, kMostTimes<T>);
    Index best = least;
    for (Index parts = least; parts < least + atOnce; ++parts)
        if (cost(parts) < cost(best)) best = parts;
    return ceilDiv(times, best);
}

template <class T>
Plan<T> planFor(const Samples<T>& x) {
    const auto [times, channels, inputs] = x.shape;
    Plan<T> plan{x, {0, int(inputs)}, 0, {}, {}, false};
    if (isBand(x)) {
        plan.lines = {x.data, {times, 1, channels * inputs}, {x.stride[0], 0, 1}};
        plan.tiling.lead = leadOf(x.data);
        plan.tiling.own = ownInBand(int(inputs), plan.tiling.lead);
    }
    if (const Index together = channelsInTriangle(x); together > 1 && channels % together == 0)
        plan.lines = {x.data,
                      {times, channels / together, together * inputs},
                      {x.stride[0], together * inputs, 1}};
    plan.tiling.groups = ceilDiv(mostLead(plan.lines) + plan.lines.shape[2], kGroup);

    plan.times = timesForBlock<T>(times, plan.lines.shape[1] * plan.tiling.blocks(), isBand(x));
    plan.times = roundUp(plan.times, Stage<T>::kTimes);
    return plan;
}

/// How many channels go into a first launch. Those that do not fill a triangle get a second. So do
/// those of a band's last wave if it is mostly empty: then only they pay for being cut in time.
template <class T>
Index channelsAtFirst(const Samples<T>& x) {
    const Index channels = x.shape[1], inputs = x.shape[2], lead = leadOf(x.data);
    if (!isBand(x)) return channels - channels % channelsInTriangle(x);
    const Index inWave =
        attributeOfGpu(cudaDevAttrMultiProcessorCount) * kGroup * ownInBand(int(inputs), int(lead));
    const Index positions = lead + channels * inputs, last = positions % inWave;
    return !hasLines(x) || last > inWave * 3 / 4 ? channels : (positions - last - lead) / inputs;
}

// ---- The kernel ----

namespace {

constexpr int kThreads = kGroupsInBlock * kWarpSize, kStages = 3;

/// Brings a block's samples, a stage at a time. A thread always takes the same piece.
template <class T>
class Feeder {
public:
    __device__ Feeder(const Samples<T>& lines, Index line, const Tile& tile, Index start, int times)
        : pieces_(lines, line,
                  tile.groupAt(piece() / kInGroup) * kGroup + piece() % kInGroup * kInPiece<T>,
                  start + row()),
          times_(int(piece() / kInGroup) < tile.count ? times : 0) {}

    __device__ void fetchNext(Stage<T>& stage) {
        constexpr int kCount = Stage<T>::kTimes / kEvery;
        if (times_ > 0)
            pieces_.template fetch<kCount>(
                times_ - row(), [&](int i) { return stage.at(row() + i * kEvery, piece()); });
        commitCopies();
        pieces_.advanceInTime(kCount);
        times_ -= Stage<T>::kTimes;
    }

private:
    static constexpr unsigned kInGroup = Stage<T>::kPiecesInGroup,
                              kEvery = kThreads / Stage<T>::kPieces;
    __device__ static unsigned piece() { return threadIdx.x % Stage<T>::kPieces; }
    __device__ static unsigned row() { return threadIdx.x / Stage<T>::kPieces % kEvery; }

    Pieces<T, kEvery> pieces_;
    int times_;  // still to be fetched
};

/// The tiles must be known at compile time, so there is a copy of the loop for each choice.
template <Tiles kTiles, Tiles... kOthers, class T>
__device__ void addStage(Squares<T>& sums, Stage<T>& stage, const Job& job, Tiles tiles) {
    if (tiles == kTiles) {
#pragma unroll(sizeof(T) == 2 ? 4 : 1)  // floats have no registers to spare
        for (int time = 0; time < Stage<T>::kTimes; time += Stage<T>::kTimesInStep)
            sums.template add<kTiles>(stage, time, job);
    } else if constexpr (sizeof...(kOthers) > 0) {
        addStage<kOthers...>(sums, stage, job, tiles);
    }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    correlateKernel(const __grid_constant__ Plan<T> plan) {
    extern __shared__ uint4 memory[];
    auto* stages = reinterpret_cast<Stage<T>*>(memory);
    const int warp = int(threadIdx.x) / kWarpSize;
    const auto tiles = unsigned(plan.tiling.blocks()), lines = unsigned(plan.lines.shape[1]);
    const Index line = blockIdx.x / tiles % lines, start = blockIdx.x / tiles / lines * plan.times;
    const int times = int(min(plan.times, plan.lines.shape[0] - start));
    const Tile tile = plan.tiling.tile(blockIdx.x % tiles, warp);
    Feeder<T> feeder(plan.lines, line, tile, start, times);

    const Job job = tile.job;
    const Tiles wanted = job.tiles();
    constexpr bool kBytes = std::is_same_v<T, Ci8>;
    Squares<T> sums;
    feeder.fetchNext(stages[0]), feeder.fetchNext(stages[1]);
    for (int done = 0, now = 0; done < times;
         done += Stage<T>::kTimes, now = now == kStages - 1 ? 0 : now + 1) {
        awaitCopies<1>();
        __syncthreads();  // this stage has arrived, and everyone is done with the last one
        Stage<T>& last = stages[now == 0 ? kStages - 1 : now - 1];
        // Warps w and w + 4 share a tensor core, so one fetches while the other multiplies.
        if (warp >= kPanel) feeder.fetchNext(last);
        addStage<kTwo, kTwoFromDiagonal, kOneOnDiagonal, kOne, kSmallCorner, kWideCorner,
                 kTallCorner>(sums, stages[now], job, wanted);
        if constexpr (kBytes)
            if (job.summed >= 0) sums.addImaginary(stages[now], job.summed);
        if (warp < kPanel) feeder.fetchNext(last);
    }
    __syncthreads();

    auto* sheets = reinterpret_cast<Sheet<typename Squares<T>::Sum>*>(memory);
    if constexpr (kBytes)
        sums.finish(job, reinterpret_cast<int(*)[kGroup]>(sheets + kGroupsInBlock));
    auto& sheet = sheets[warp];
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        if (s == job.squares) return;
        sheet.fill(sums.squares[s]);
        __syncwarp();
        storeSheet(plan, sheet, line, tile.groupAt(job.rows[s]), tile.groupAt(job.columns));
        __syncwarp();
    }
}

template <class T>
void run(const Plan<T>& plan, Stream stream) {
    const Index blocks =
        plan.tiling.blocks() * plan.lines.shape[1] * ceilDiv(plan.lines.shape[0], plan.times);
    CHECKED(launchLarge(correlateKernel<T>, blocks, kThreads, kStages * sizeof(Stage<T>), stream,
                        plan));
}

/// x has lines, or can be folded so that it has.
template <class T>
void correlateLines(const Samples<T>& x, int digits, const Results& c, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const Index folds = hasLines(x) && times < 2 * foldsOf(x) ? 1 : foldsOf(x);
    const Index whole = times / folds, left = times % folds;
    const std::array<Index, 3> stride{folds * x.stride[0], folds > 1 ? inputs : x.stride[1], 1};
    std::vector<Plan<T>> plans;
    if (whole > 0) plans.push_back(planFor<T>({x.data, {whole, folds * channels, inputs}, stride}));
    if (left > 0)
        plans.push_back(
            planFor<T>({&x(whole * folds, 0, 0), {1, left * channels, inputs}, stride}));
    if (folds == 1 && digits == 1 && plans[0].times >= times) {
        plans[0].c = Output(c);
        return run(plans[0], stream);
    }

    const Index side = inputs / digits, bytes = folds * channels * side * side * sizeof(Total<T>);
    const Scratch memory(bytes, stream);
    const View<Total<T>, 3> totals{static_cast<Total<T>*>(memory.data()),
                                   {folds * channels, side, side},
                                   {side * side, side, 1}};
    gpuMemory().setBytes(totals.data, 0, bytes, stream);
    for (Plan<T>& plan : plans) {
        plan.totals = totals, plan.inDigits = digits > 1;
        run(plan, stream);
    }
    const Grid grid = threadPerItem(channels * side * side * (folds > 1 ? kWarpSize : 1), stream);
    CHECKED(launch(finishKernel<decltype(totals.data->re)>, grid, totals, channels, c));
}

template <class T>
void correlateInParts(const Samples<T>& x, const Results& c, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const Index first = channelsAtFirst(x);
    if (first <= 0 || first == channels) return correlateLines(x, 1, c, stream);
    correlateLines<T>({x.data, {times, first, inputs}, x.stride}, 1, c, stream);
    correlateLines<T>({&x(0, first, 0), {times, channels - first, inputs}, x.stride}, 1,
                      from(first, c), stream);
}

template <class T>
void correlateAny(const Samples<T>& x, const Results& c, Stream stream) {
    if constexpr (std::is_same_v<T, Digit<T>>)
        if (hasLines(x) || foldsOf(x) > 1) return correlateInParts(x, c, stream);
    const Index inputs = x.shape[2] * kDigits<T>;
    const bool willFold = inputs <= kMostInBand && x.shape[1] * inputs < kWideLine;
    eachCopy(x, !willFold, stream, [&](const Samples<Digit<T>>& copy, Index first) {
        correlateLines(copy, kDigits<T>, from(first, c), stream);
    });
}

}  // namespace

bool hasTensorCores() {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, correlateKernel<Ci8>));
    return compiled.ptxVersion >= 80;
}

bool tunedCorrelate(const AnySamples& samples, const Results& c, Stream stream) {
    const Index times = std::visit([](const auto& x) { return x.shape[0]; }, samples);
    if (times == 0 || !hasTensorCores()) return false;
    std::visit([&](const auto& x) { correlateAny(x, c, stream); }, samples);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
