// The CPU's correlator: real dot products along time, between the planes of cpu_planes.h.
//
//     conj(a)·b = (a.re·b.re + a.im·b.im) + i·(a.re·b.im - a.im·b.re)
//
// The four products are summed apart and combined at the end, so no sample is negated and -128 is
// safe. Integers need only three, as Gauss saw: (a.re + a.im)·(b.re + b.im) is the sum of all four.
// A run of times is summed in registers, in a type that is fast, and the runs in one that is wide.
// Where the processor multiplies bytes, many inputs of 4 or 8 bits go to cpu_bytes.h instead.
#include "fast/cpu_bytes.h"

namespace tensorf::inline linked::detail {

namespace {

/// Planes hold Parts, registers hold the Sums of a run, and runs add up to Totals.
template <class P, class S>
struct ThreeProducts {
    using Part = P;
    using Sum = S;
    using Total = std::uint64_t;  // the third may wrap around; the result is right all the same
    static constexpr int kPlanes = 3, kProducts = 3;
    static constexpr int kFactors[kProducts][2] = {{0, 1}, {1, 0}, {2, 2}};  // planes of a and b

    static Total widen(Sum sum) { return std::int64_t(sum); }
    static Ci64 combine(const Total* sums, Index stride) {
        const Total reIm = sums[0], imRe = sums[stride], all = sums[2 * stride];
        return {std::int64_t(all - reIm - imRe), std::int64_t(reIm - imRe)};
    }
};

/// Floats would lose accuracy by Gauss's subtraction.
struct FourProducts {
    using Part = float;
    using Sum = float;
    using Total = double;
    static constexpr int kPlanes = 2, kProducts = 4;
    static constexpr int kFactors[kProducts][2] = {{0, 1}, {1, 0}, {0, 0}, {1, 1}};

    static Total widen(Sum sum) { return sum; }
    static Complex<double> combine(const Total* sums, Index stride) {
        return {sums[2 * stride] + sums[3 * stride], sums[0] - sums[stride]};
    }
};

/// The sums of a run hold all four products of every pair, and the totals only the result.
struct ByteProducts {
    using Part = std::int32_t;
    using Total = std::int64_t;
    [[maybe_unused]] static constexpr int kProducts = 2;

    static Ci64 combine(const Total* sums, Index stride) { return {sums[0], sums[stride]}; }
};

/// A vector holds twice as many 16-bit integers as floats. The products of Ci16 would overflow 32
/// bits at once, but a double holds a run of them exactly.
template <class T>
using MethodFor = std::conditional_t<
    OneOf<T, Ci4, Ci8>, ThreeProducts<std::int16_t, std::int32_t>,
    std::conditional_t<OneOf<T, Ci16>, ThreeProducts<double, double>, FourProducts>>;

constexpr int kStripRows = 6;        // against two columns: 12 sums, of 16 registers
constexpr Index kRunBytes = 2048;    // of one plane: a tile's eight planes fill half of L1
constexpr Index kPatchInputs = 128;  // enough to spend little of the time on filling planes

/// From one plane to the next. The extra line keeps them from competing for the same cache sets.
template <class Part>
constexpr Index kRunPitch = (kRunBytes + kLineBytes) / sizeof(Part);

/// totals[row][column] += Σ a[row][time]·b[column][time], for two columns at once.
template <int kRows, class Method, class Part = typename Method::Part>
void dotStrip(const Part* a, const Part* b, Index columns, Index times,
              typename Method::Total* totals, Index pitch) {
    constexpr Index kPitch = Method::kPlanes * kRunPitch<Part>;
    constexpr Index kStep = sizeof(Lanes<Part>) / sizeof(Part);
    for (Index column = 0; column < columns; column += 2, b += 2 * kPitch) {
        Lanes<typename Method::Sum> left[kRows] = {}, right[kRows] = {};
        for (Index time = 0; time < times; time += kStep) {
            const auto first = loadOnce<Lanes<Part>>(b + time);
            const auto second = loadOnce<Lanes<Part>>(b + kPitch + time);
#pragma GCC unroll 6
            for (Index row = 0; row < kRows; ++row) {
                const auto plane = loadOnce<Lanes<Part>>(a + row * kPitch + time);
                left[row] = multiplyAdd(plane, first, left[row]);
                right[row] = multiplyAdd(plane, second, right[row]);
            }
        }
#pragma GCC unroll 6
        for (Index row = 0; row < kRows; ++row) {
            const auto sums = sumLanes(left[row], right[row]);
            totals[row * pitch + column] += Method::widen(sums[0]);
            totals[row * pitch + column + 1] += Method::widen(sums[1]);
        }
    }
}

/// A part of the output: a square of one channel's matrix, or the whole triangles of several.
/// Its totals are (products, channels, side, side), with an even side.
struct Patch {
    Index channel, channels, row, rows, column, columns, side;

    bool onDiagonal() const { return row == column; }
    Index size() const { return channels * side * side; }
};

/// How a correlation is cut into patches. It depends on the shape alone, and so do the roundings.
struct Patches {
    Index channels, inputs, group;  // a group of channels shares a patch
    Index multiple;                 // of a patch's side
    Index across = ceilDiv(inputs, kPatchInputs), side = roundUp(ceilDiv(inputs, across), multiple);
    Index perGroup = across * (across + 1) / 2, count = ceilDiv(channels, group) * perGroup;

    Patch operator[](Index number) const {
        const Index channel = number / perGroup * group;
        Index row = 0, column = number % perGroup;
        while (column > row) column -= ++row;
        return {channel,       std::min(group, channels - channel),
                row * side,    std::min(side, inputs - row * side),
                column * side, std::min(side, inputs - column * side),
                side};
    }
};

/// Adds one run of one product to the totals of one channel. An odd size is rounded up: that reads
/// one plane too many, into totals that are never used.
template <class Method, class Part = typename Method::Part>
void dotPlanes(const Patch& patch, const Part* a, const Part* b, Index times,
               typename Method::Total* totals) {
    for (Index row = 0; row < patch.rows; row += kStripRows) {
        const Index rows = std::min<Index>(kStripRows, patch.rows - row);
        withConstant<kStripRows / 2>(ceilDiv(rows, 2), [&]<int kPairs>() {
            dotStrip<2 * kPairs, Method>(a + row * Method::kPlanes * kRunPitch<Part>, b,
                                         patch.onDiagonal() ? row + rows : patch.columns, times,
                                         totals + row * patch.side, patch.side);
        });
    }
}

template <class Method, class T, class Part>
void fillRun(const Samples<T>& x, Index begin, Index times, Index channel, Index input,
             Index inputs, Part* planes) {
    for (Index time = 0; time < times; time += kPieceTimes) {
        const View<T, 2> piece = pieceAt(x, begin + time, channel, input, inputs);
        NextPiece(piece, times - time).prefetch(kPieceTimes);
        toPlanes<Method::kPlanes, kRunPitch<Part>>(piece, planes + time);
    }
}

/// The patch's totals over the times from begin to end.
template <class Method, class T, class Part>
void correlatePatch(Method /*unused*/, const Samples<T>& x, const Patch& patch, Index begin,
                    Index end, Part* planes, typename Method::Total* totals) {
    constexpr Index kRun = kRunBytes / sizeof(Part), kPitch = kRunPitch<Part>;
    constexpr int kPlanes = Method::kPlanes;
    const auto [channel, channels, row, rows, column, columns, side] = patch;
    Part* const others = patch.onDiagonal() ? planes : planes + rows * kPlanes * kPitch;
    std::fill_n(totals, Method::kProducts * patch.size(), 0);
    for (Index time = begin; time < end; time += kRun) {
        const Index times = std::min(kRun, end - time);
        fillRun<Method>(x, time, times, channel, row, channels * rows, planes);
        if (!patch.onDiagonal()) fillRun<Method>(x, time, times, channel, column, columns, others);
        auto* square = totals;
        for (const auto& [a, b] : Method::kFactors)
            for (Index i = 0; i < channels; ++i, square += side * side)
                dotPlanes<Method>(patch, planes + (i * rows * kPlanes + a) * kPitch,
                                  others + (i * rows * kPlanes + b) * kPitch, times, square);
    }
}

template <class T>
void correlatePatch(ByteProducts /*unused*/, const Samples<T>& x, const Patch& patch, Index begin,
                    Index end, std::int32_t* memory, std::int64_t* totals) {
    constexpr Index kLongestSum = 1 << 15;  // times: two sums of such products fit in 32 bits
    const auto [channel, channels, row, rows, column, columns, side] = patch;
    std::int32_t *const right = memory, *const spare = right + stripsOf(side),
                        *const sums = spare + stripsOf(side);
    ByteBlock block{patch.onDiagonal() ? right : spare,
                    right,
                    roundUp(2 * rows, 32),
                    roundUp(2 * columns, 32),
                    0,
                    patch.onDiagonal(),
                    sums,
                    sumsPitch(side)};
    const auto pack = [&](Index time, Index times, Index input, Index inputs, std::int32_t* to) {
        packStrips<kPatchInputs, T>(
            {&x(time, patch.channel, input), {times, inputs}, {x.stride[0], x.stride[2]}},
            block.lines, to);
    };
    const auto bytesFrom = [&](Index time, Index input, Index inputs) -> View<char, 2> {
        if (time >= end || x.stride[2] != 1) return {};
        return {reinterpret_cast<char*>(&x(time, patch.channel, input)),
                {std::min(kByteRun, end - time), inputs * Index{sizeof(T)}},
                {x.stride[0] * Index{sizeof(T)}, 1}};
    };
    std::fill_n(totals, 2 * patch.size(), 0);
    for (Index first = begin; first < end; first += kLongestSum) {
        std::fill_n(sums, block.rows * block.pitch, 0);
        for (Index time = first; time < std::min(end, first + kLongestSum); time += kByteRun) {
            const Index times = std::min(kByteRun, end - time);
            block.lines = roundUp(ceilDiv(times, 4), 16);
            pack(time, times, column, columns, right);
            if (!patch.onDiagonal()) pack(time, times, row, rows, spare);
            block.next[0] = bytesFrom(time + times, column, columns);
            block.next[1] = bytesFrom(time + times, row, patch.onDiagonal() ? 0 : rows);
            multiplyBytes(block, spare);
        }
        for (Index i = 0; i < rows; ++i) {
            const std::int32_t *re = sums + 2 * i * block.pitch, *im = re + block.pitch;
            std::int64_t* const out = totals + i * side;
            for (Index j = 0, count = patch.onDiagonal() ? i + 1 : columns; j < count; ++j) {
                out[j] += re[2 * j] + im[2 * j + 1];
                out[side * side + j] += re[2 * j + 1] - im[2 * j];
            }
        }
    }
}

template <class Method>
void putPatch(const Patch patch, const typename Method::Total* totals, const Results c) {
    for (Index channel = 0; channel < patch.channels; ++channel)
        for (Index i = 0; i < patch.rows; ++i) {
            const auto* row = totals + (channel * patch.side + i) * patch.side;
            const auto put = [&](const Results& to) __attribute__((always_inline)) {
                for (Index j = 0; j < (patch.onDiagonal() ? i + 1 : patch.columns); ++j)
                    to.put(patch.channel + channel, patch.row + i, patch.column + j,
                           Method::combine(row + j, patch.size()));
            };
            // Told that it has the usual case, the compiler does it by vectors.
            const bool isUsual = c.floats.data != nullptr && c.alpha == 1 && c.beta == 0;
            isUsual ? put({.floats = c.floats}) : put(c);
        }
}

/// Each thread needs partCount Parts for its work.
template <class Method, class T>
void correlateByPatches(const Samples<T>& x, const Results& c, const Patches& patches,
                        Index partCount) {
    using Part = typename Method::Part;
    using Total = typename Method::Total;
    const Index times = x.shape[0];

    // Few patches would leave threads idle, so a long recording is also cut into spans of time.
    constexpr Index kEnoughJobs = 64, kLeastSpan = 16384;
    const Index spans =
        std::max<Index>(1, std::min(kEnoughJobs / patches.count, times / kLeastSpan));
    const Index span = roundUp(ceilDiv(times, spans), kPieceTimes), jobs = patches.count * spans;
    const int threads =
        threadsForJobs(jobs, double(times) * double(patches.count * patches[0].size()));

    const Index totalCount =
        roundUp(Method::kProducts * patches[0].size(), kLineBytes / sizeof(Total));
    Part* const planes = keptMemory<Part>(threads * partCount);
    Total* const totals = keptMemory<Total>((spans == 1 ? threads : jobs) * totalCount, 1);
    parallelFor(jobs, threads, [&](Index job, int thread) {
        const Patch patch = patches[job / spans];
        const Index begin = job % spans * span;
        Total* const sums = totals + (spans == 1 ? thread : job) * totalCount;
        correlatePatch(Method{}, x, patch, begin, std::min(times, begin + span),
                       planes + thread * partCount, sums);
        if (spans == 1) putPatch<Method>(patch, sums, c);
    });
    for (Index number = 0; spans > 1 && number < patches.count; ++number) {
        Total* const sums = totals + number * spans * totalCount;
        for (Index later = 1; later < spans; ++later)
            for (Index i = 0; i < totalCount; ++i) sums[i] += sums[later * totalCount + i];
        putPatch<Method>(patches[number], sums, c);
    }
}

template <class T>
void correlateSamples(const Samples<T>& x, const Results& c) {
    constexpr Index kLeastForBytes = 24;  // inputs: fewer would leave the strips too empty
    if constexpr (kHasByteProducts && OneOf<T, Ci4, Ci8>)
        if (x.shape[2] >= kLeastForBytes) {
            const Patches patches{x.shape[1], x.shape[2], 1, 2 * kStripInputs};
            const Index side = patches.side;
            return correlateByPatches<ByteProducts>(
                x, c, patches, 2 * stripsOf(side) + 2 * side * sumsPitch(side));
        }
    using Method = MethodFor<T>;
    const Patches patches{x.shape[1], x.shape[2], channelsAtOnce(x, kPatchInputs / 2), 2};
    const Index planes =
        patches.group * patches.side * (patches.across == 1 ? 1 : 2) * Method::kPlanes;
    correlateByPatches<Method>(x, c, patches, planes * kRunPitch<typename Method::Part>);
}

}  // namespace

/*inline*/ bool tunedCorrelate(const AnySamples& x, const Results& c, Stream /*stream*/) {
    std::visit([&](const auto& samples) { correlateSamples(samples, c); }, x);
    return true;
}

}  // namespace tensorf::inline linked::detail
