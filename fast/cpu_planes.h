// Samples in the order that the CPU's radio kernels want: each input's real parts in one plane,
// and its imaginary parts in the next. A vector then holds consecutive times, however few the
// inputs are, and no kernel that reads planes needs to know the samples' type or strides.
//
//     samples   time 0: a b c        planes   a.re: time 0, 1, 2 ...
//               time 1: a b c                 a.im: time 0, 1, 2 ...
//               time 2: a b c                 b.re: time 0, 1, 2 ...
//
// Read cpu_correlate.cpp and cpu_beamform.cpp next.
#pragma once

#include <bit>
#include <tuple>

#include "fast/cpu.h"
#include "fast/cpu_pack.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

/// Planes are filled by pieces of so many times: a whole number of vectors of any type.
constexpr Index kPieceTimes = std::max(32, 2 * kLanes);

/// (times, inputs) of one channel, from `time` on. See channelsAtOnce for inputs beyond its last.
template <class T>
View<T, 2> pieceAt(const Samples<T>& x, Index time, Index channel, Index input, Index inputs) {
    return {&x(time, channel, input),
            {std::min(kPieceTimes, x.shape[0] - time), inputs},
            {x.stride[0], x.stride[2]}};
}

/// Where each channel's inputs follow the last one's in memory, several channels can be read as
/// one of up to `width` inputs. With few inputs, only that uses the whole of a cache line.
template <class T>
Index channelsAtOnce(const Samples<T>& x, Index width) {
    const bool follow = x.stride[1] == x.shape[2] * x.stride[2];
    return follow ? std::clamp<Index>(width / x.shape[2], 1, x.shape[1]) : 1;
}

/// Fetches the piece after the given one: a processor foresees no jump from time to time.
class NextPiece {
public:
    template <class T>
    NextPiece(const View<T, 2>& piece, Index timesLeft, Index times = kPieceTimes)
        : first_(reinterpret_cast<const char*>(piece.data)),
          stride_(piece.stride[0] * Index{sizeof(T)}),
          bytes_(piece.shape[1] * Index{sizeof(T)}),
          end_(piece.stride[1] == 1 && stride_ != bytes_ ? std::min(timesLeft, 2 * times) : 0),
          time_(times) {}

    [[gnu::always_inline]] void prefetch(Index times) {
        for (; times > 0 && time_ < end_; --times, ++time_)
            for (Index byte = 0; byte < bytes_; byte += kLineBytes)
                __builtin_prefetch(first_ + time_ * stride_ + byte, 0, 2);
    }

private:
    const char* first_;
    Index stride_, bytes_, end_, time_;
};

/// An integer as large as a sample, to move it whole.
template <class T>
using SampleBits =
    std::tuple_element_t<std::countr_zero(sizeof(T)),
                         std::tuple<std::int8_t, std::int16_t, std::int32_t, std::int64_t>>;

/// So many samples fill 16 bytes, within which every processor shuffles quickly.
template <class T>
constexpr int kShuffled = 16 / sizeof(T);

/// Transposes a square of kShuffled times and inputs, through registers.
template <class T>
[[gnu::always_inline]] inline void transposeSamples(const T* from, Index stride, T* to) {
    constexpr Index kSide = kShuffled<T>;
    using Row = Lanes<SampleBits<T>, kSide>;
    Row rows[kSide];
#pragma GCC unroll 16
    for (Index i = 0; i < kSide; ++i) rows[i] = load<Row>(from + i * stride);
    transposeVectors(rows);
#pragma GCC unroll 16
    for (Index i = 0; i < kSide; ++i) std::memcpy(to + i * kPieceTimes, &rows[i], sizeof(Row));
}

/// to[input][time] = x(time, input), with zeros from the last time up to kPieceTimes.
template <class T>
[[gnu::always_inline]] inline void gatherTimes(const View<T, 2> x, T* to) {
    constexpr Index kSide = kShuffled<T>;
    const auto [times, inputs] = x.shape;
    const Index bySquares = times == kPieceTimes && x.stride[1] == 1 ? inputs / kSide * kSide : 0;
    if (times < kPieceTimes) std::fill_n(to, inputs * kPieceTimes, T{});
    for (Index time = 0; time < kPieceTimes; time += kSide)
        for (Index input = 0; input < bySquares; input += kSide)
            transposeSamples(&x(time, input), x.stride[0], to + input * kPieceTimes + time);
    for (Index input = bySquares; input < inputs; ++input)
        for (Index time = 0; time < times; ++time) to[input * kPieceTimes + time] = x(time, input);
}

/// Compilers vectorise this best if it shifts whole words.
template <class Part, class T>
[[gnu::always_inline]] inline Complex<Part> partsOf(const T& sample) {
    static_assert(std::endian::native == std::endian::little);
    if constexpr (std::is_same_v<T, Complex<float>>) {
        return {sample.re, sample.im};
    } else {
        using Word = std::conditional_t<sizeof(Part) == 2, std::int16_t, std::int32_t>;
        constexpr int kBits = 4 * sizeof(T), kRest = 8 * sizeof(Word) - kBits;
        const Word word{load<SampleBits<T>>(&sample)};
        const auto high = Part(word >> kBits), low = Part(Word(word << kRest) >> kRest);
        return std::is_same_v<T, Ci4> ? Complex<Part>{high, low} : Complex<Part>{low, high};
    }
}

/// Planes from contiguous samples (kPieceTimes, kInputs). A third plane is re + im.
template <int kInputs, int kPlanes, Index kPitch, class T, class Part>
void splitParts(const T* __restrict from, Part* __restrict planes) {
    for (Index time = 0; time < kPieceTimes; ++time)
#pragma GCC unroll 2
        for (Index input = 0; input < kInputs; ++input) {
            const auto [re, im] = partsOf<Part>(from[time * kInputs + input]);
            Part* const to = planes + input * kPlanes * kPitch + time;
            to[0] = re, to[kPitch] = im;
            if constexpr (kPlanes == 3) to[2 * kPitch] = re + im;
        }
}

template <int kPlanes, Index kPitch, class T, class Part>
void gatherAndSplit(const View<T, 2>& x, Part* planes) {
    constexpr Index kInputs = 2 * kLineBytes / sizeof(T);
    alignas(kLineBytes) T gathered[kInputs * kPieceTimes];
    for (Index first = 0; first < x.shape[1]; first += kInputs) {
        const Index inputs = std::min(kInputs, x.shape[1] - first);
        gatherTimes<T>({&x(0, first), {x.shape[0], inputs}, x.stride}, gathered);
        for (Index input = 0; input < inputs; ++input, planes += kPlanes * kPitch)
            splitParts<1, kPlanes, kPitch>(gathered + input * kPieceTimes, planes);
    }
}

/// Fills kPieceTimes of each input's kPlanes planes, which are kPitch apart. The two polarisations
/// of one dish, which many recordings hold, take a short cut.
template <int kPlanes, Index kPitch, class T, class Part>
[[gnu::always_inline]] inline void toPlanes(const View<T, 2>& x, Part* planes) {
    if (x.shape[0] == kPieceTimes && x.shape[1] == 2 && x.stride[0] == 2 && x.stride[1] == 1)
        return splitParts<2, kPlanes, kPitch>(x.data, planes);
    gatherAndSplit<kPlanes, kPitch>(x, planes);
}

/// Threads for so many jobs, unless all their products take less time than waking one.
inline int threadsForJobs(Index jobs, double products) {
    return products < 100'000 ? 1 : int(std::min<Index>(jobs, threadCount()));
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
