// The CPU's tuned correlator and beamformer, and the checks of the radio operations in ops.h.
#pragma once

#include "fast/operands.h"
#include "samples.h"

namespace tensorf::inline linked::detail {

template <class T, class... Types>
concept OneOf = (std::is_same_v<T, Types> || ...);

/// They take any shape that is not empty.
void tunedCorrelate(const AnySamples& x, const Results& c);
void tunedBeamform(const Weights& w, const AnySamples& x, const Results& y);

/// Here their vectors would be nearly empty, and the plain loops are as fast.
constexpr bool isTinyCorrelation(Index times) { return times < 8; }
constexpr bool areTinyBeams(Index times, Index inputs) {
    return inputs == 0 || (times < 4 && inputs < 64);
}

/// Throws unless a correlation of so many times can be kept exactly, with these options.
void requireExactSums(const AnySamples& x, const Results& c);

/// Puts the lower triangles of `sums` into c, if there is a c. Throws if one is kOverflowed, and
/// then has written nothing. On a GPU, it waits for the stream.
void finishSums(const char* operation, View<Ci64, 3> sums, const Results* c, bool onGpu,
                Stream stream);

}  // namespace tensorf::inline linked::detail
