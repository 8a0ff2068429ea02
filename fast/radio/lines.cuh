// How the tuned radio kernels read samples: with cp.async, in aligned pieces of 16 bytes.
//
// A line is the samples of one channel at one time. It may start anywhere in a piece, so a kernel
// reads from the piece's start, and the first `lead` positions hold what does not belong to it:
//
//     │ . . . x x x x x │ x x x x x x x x │ x x 0 0 0 0 0 0 │       lead 3, 15 inputs
//
// That needs neighbouring inputs, and the same lead at every time. Other views are copied first.
#pragma once

#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

constexpr int kPieceBytes = 16;

template <class T>
constexpr int kInPiece = kPieceBytes / sizeof(T);

template <class T>
__host__ __device__ int leadOf(const T* first) {
    return int(reinterpret_cast<std::uintptr_t>(first) % kPieceBytes / sizeof(T));
}

template <class T>
bool inputsAreNeighbours(const Samples<T>& x) {
    return (x.stride[2] == 1 || x.shape[2] == 1) && alignmentOf(x.data) >= sizeof(T);
}

template <class T>
bool hasLines(const Samples<T>& x) {
    return inputsAreNeighbours(x) &&
           ((x.stride[0] > 0 && x.stride[0] % kInPiece<T> == 0) || x.shape[0] == 1);
}

/// The largest lead of any channel.
template <class T>
int mostLead(const Samples<T>& x) {
    int most = 0;
    for (Index channel = 0; channel < std::min<Index>(x.shape[1], kInPiece<T>); ++channel)
        most = std::max(most, leadOf(&x(0, channel, 0)));
    return most;
}

/// A thread's place among a channel's lines: one piece, at times that lie kEvery apart.
template <class T, int kEvery>
class Pieces {
public:
    __device__ Pieces(const Samples<T>& x, Index channel, Index position, Index time)
        : origin_(&x(0, channel, 0) - leadOf(&x(0, channel, 0))),
          left_(leadOf(&x(0, channel, 0)) + x.shape[2] - position),
          from_(origin_ + time * x.stride[0] + (left_ > 0 ? position : 0)),
          step_(kEvery * x.stride[0]) {}

    /// Orders kCount of them, to where(0), where(1) and so on. Only `times` times exist, and later
    /// ones arrive as zeros. Positions beyond the line's end arrive as zeros or as other samples.
    template <int kCount, class Where>
    __device__ void fetch(int times, const Where& where) const {
        const T* from = from_;
        // Plain copies take a tenth of the instructions. Only the last line has nothing after it.
        if ((kCount - 1) * kEvery + 1 < times) {
#pragma unroll
            for (int i = 0; i < kCount; ++i, from += step_) copyAsync<kPieceBytes>(where(i), from);
            return;
        }
        const int bytes = int(sizeof(T) * std::clamp<Index>(left_, 0, kPieceBytes / sizeof(T)));
#pragma unroll 1
        for (int i = 0; i < kCount; ++i, from += step_) {
            const bool exists = i * kEvery < times;
            copyAsync<kPieceBytes>(where(i), exists ? from : origin_, exists ? bytes : 0);
        }
    }

    __device__ void advanceInTime(int count) { from_ += count * step_; }

    __device__ void advanceInLine(int positions) {
        left_ -= positions;
        from_ += left_ > 0 ? positions : 0;
    }

private:
    const T* origin_;
    Index left_;  // samples from here to the line's end
    const T* from_;
    Index step_;
};

/// An operation's output. In the usual case a kernel can store its floats as they are, with one
/// instruction where Results::put takes sixty.
struct Output : Results {
    View<float2, 3> direct{};  // has data in that case, and its last stride is 1

    Output() = default;
    explicit Output(const Results& all) : Results(all) {
        if (alpha == 1 && beta == 0 && floats.stride[2] == 1 &&
            alignmentOf(floats.data) >= sizeof(float2))
            direct = {reinterpret_cast<float2*>(floats.data), floats.shape, floats.stride};
    }
};

// ---- Copies that have lines ----

/// Tensor cores multiply bytes, so a Ci16 becomes three inputs: its digits in base 64.
template <class T>
constexpr int kDigits = std::is_same_v<T, Ci16> ? 3 : 1;
constexpr int kDigitBits = 6;

constexpr Ci8 digitOf(Ci4 z, int) { return {std::int8_t(z.re()), std::int8_t(z.im())}; }
constexpr Ci8 digitOf(Ci8 z, int) { return z; }
constexpr Complex<float> digitOf(Complex<float> z, int) { return z; }
constexpr Ci8 digitOf(Ci16 z, int digit) {
    const int shift = digit * kDigitBits, mask = digit == 2 ? -1 : (1 << kDigitBits) - 1;
    return {std::int8_t(z.re >> shift & mask),
            std::int8_t(z.im >> shift & mask)};  // the top is signed
}

template <class T>
using Digit = decltype(digitOf(T{}, 0));

/// The channels of a copy follow one another. A thread takes one place among them, for some times.
template <class T>
__global__ void repackKernel(Samples<T> x, Samples<Digit<T>> copy, Index rows) {
    const Index width = copy.shape[1] * copy.shape[2];
    for (Index item = firstItem(); item < rows * width; item += itemStep()) {
        const Index channel = item % width / copy.shape[2], input = item % width % copy.shape[2];
#pragma unroll 4
        for (Index time = item / width; time < x.shape[0]; time += rows)
            copy(time, channel, input) =
                digitOf(x(time, channel, input / kDigits<T>), int(input % kDigits<T>));
    }
}

/// Calls work(copy, firstChannel) for a few channels at a time. Unless it is `padded`, a copy is
/// contiguous, and so may lack lines.
template <class T, class Work>
void eachCopy(Samples<T> x, bool padded, Stream stream, const Work& work) {
    constexpr Index kCopyBytes = 256 << 20, kTimesForThread = 16;
    const auto [times, channels, inputs] = x.shape;
    const Index digits = inputs * kDigits<T>, bytes = sizeof(Digit<T>);
    const Index parts =
        ceilDiv(channels, std::max<Index>(1, kCopyBytes / (times * digits * bytes)));
    for (Index first = 0, count = ceilDiv(channels, parts); first < channels; first += count) {
        count = std::min(count, channels - first);
        const Index step = roundUp(count * digits, padded ? kInPiece<Digit<T>> : 1);
        const Scratch memory(times * step * bytes, stream);
        const Samples<T> part{&x(0, first, 0), {times, count, inputs}, x.stride};
        const Samples<Digit<T>> copy{
            static_cast<Digit<T>*>(memory.data()), {times, count, digits}, {step, digits, 1}};
        const Index rows = ceilDiv(times, kTimesForThread);
        CHECKED(launch(repackKernel<T>, threadPerItem(rows * count * digits, stream), part, copy,
                       rows));
        work(copy, first);
    }
}

template <class T>
void skip(View<T, 3>& all, int axis, Index count) {
    if (all.data != nullptr) all.data += count * all.stride[axis];
}

/// The same output, from one channel on.
inline Results from(Index channel, Results all) {
    skip(all.floats, 0, channel), skip(all.doubles, 0, channel), skip(all.exact, 0, channel);
    return all;
}

}  // namespace tensorf::inline linked::detail::gpu
