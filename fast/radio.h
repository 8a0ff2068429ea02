// The CPU's tuned correlator and beamformer, and the checks of the radio operations in ops.h.
#pragma once

#include "fast/operands.h"
#include "samples.h"

namespace tensorf::inline linked::detail {

template <class T, class... Types>
concept OneOf = (std::is_same_v<T, Types> || ...);

/// These return false, having done nothing, where the plain loop is as good.
bool tunedCorrelate(const AnySamples& x, const Results& c);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y);

/// Throws unless a correlation of so many times can be kept exactly, with these options.
void requireExactSums(const AnySamples& x, const Results& c);

/// Puts the lower triangles of `sums` into c, if there is a c. Throws if one is kOverflowed, and
/// then has written nothing. On a GPU, it waits for the stream.
void finishSums(const char* operation, View<Ci64, 3> sums, const Results* c, bool onGpu,
                Stream stream);

}  // namespace tensorf::inline linked::detail
