// How the correlator reads samples: with cp.async, in aligned pieces of 16 bytes.
//
// A line is the samples of one channel at one time. It may start anywhere in a piece, so a kernel
// reads from the piece's start, and the first `lead` positions hold what does not belong to it:
//
//     │ . . . x x x x x │ x x x x x x x x │ x x . . . . . . │       lead 3, 15 inputs
//
// That needs neighbouring inputs, and the same lead at every time. Where the lead would change,
// Ci8 is shifted on its way (feeders.cuh), and has none. repack.cuh copies other views.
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

/// The lead of a channel's lines.
template <class T>
__host__ __device__ int leadOf(const Samples<T>& x, Index channel) {
    return x.stride[0] % kInPiece<T> == 0 || x.shape[0] == 1 ? leadOf(&x(0, channel, 0)) : 0;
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

template <class T>
bool canShift(const Samples<T>& x) {
    return std::is_same_v<T, Ci8> && inputsAreNeighbours(x) && x.stride[0] > 0;
}

/// The largest lead of any channel.
template <class T>
int mostLead(const Samples<T>& x) {
    int most = 0;
    for (Index channel = 0; channel < std::min<Index>(x.shape[1], kInPiece<T>); ++channel)
        most = std::max(most, leadOf(x, channel));
    return most;
}

/// A thread's place among a channel's lines: one piece, at times that lie kEvery apart.
template <class T, int kEvery>
class Pieces {
public:
    __device__ Pieces(const Samples<T>& x, Index channel, Index position, Index time)
        : left_(leadOf(&x(0, channel, 0)) + x.shape[2] - position),
          from_(&x(time, channel, 0) - leadOf(&x(0, channel, 0)) + (left_ > 0 ? position : 0)),
          step_(kEvery * x.stride[0]) {}

    /// Orders kCount of them, to where(0), where(1) and so on. Only `times` times exist, and later
    /// ones arrive as zeros. Positions beyond the line's end arrive as zeros or as other samples.
    template <int kCount, class Where>
    __device__ void fetch(int times, const Where& where) const {
        const T* from = from_;
        // Plain copies take a tenth of the instructions. They may run past a line's end, which
        // is safe while a later time follows.
        if ((kCount - 1) * kEvery + 1 < times) {
#pragma unroll
            for (int i = 0; i < kCount; ++i, from += step_) copyAsync<kPieceBytes>(where(i), from);
            return;
        }
#pragma unroll 1
        for (int i = 0; i < kCount; ++i, from += step_) {
            const Index count = i * kEvery < times ? left_ : 0;
            if (count >= kInPiece<T>) {
                copyAsync<kPieceBytes>(where(i), from);
                continue;
            }
            // cp.async can copy part of a piece, but compute-sanitizer takes that for all of it.
            *where(i) = uint4{};
#pragma unroll 1
            for (int at = 0; at < count; ++at) reinterpret_cast<T*>(where(i))[at] = from[at];
        }
    }

    __device__ void advanceInTime(int count) { from_ += count * step_; }

private:
    Index left_;  // samples from here to the line's end
    const T* from_;
    Index step_;
};

}  // namespace tensorf::inline linked::detail::gpu
