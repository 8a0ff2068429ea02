// Exact correlations, kept as Ci64: reporting an overflow, and rounding them.
#pragma once

#include "fast/gpu.h"

namespace tensorf::inline linked {

namespace detail {

template <class Action>
void eachSumOnCpu(View<Ci64, 3> sums, const Action& action) {
    for (Index channel = 0; channel < sums.shape[0]; ++channel)
        for (Index i = 0; i < sums.shape[1]; ++i)
            for (Index j = 0; j <= i; ++j) action(channel, i, j, sums(channel, i, j));
}

/// On a GPU, it waits for the stream.
inline void requireNoOverflow(const char* operation, const Tensor<Ci64, 3>& sums, Stream stream) {
    bool overflowed = sums.onDevice() && gpu::entries().anyOverflowed(view(sums), stream);
    if (!sums.onDevice())
        eachSumOnCpu(view(sums), [&](Index, Index, Index, Ci64 sum) {
            overflowed = overflowed || sum.re == kOverflowed || sum.im == kOverflowed;
        });
    if (overflowed) fail(operation, ": a sum has overflowed 64 bits; integrate for a shorter time");
}

}  // namespace detail

/// The correlate of ops.h, and an Error if adding to c has overflowed. With a stream we may not
/// wait to see that. The sum then stays marked, and roundSums throws.
template <detail::OneOf<Ci4, Ci8, Ci16> T>
void correlate(const Tensor<T, 3>& x, Tensor<Ci64, 3> c, const RadioOptions& options = {}) {
    correlate<T, Ci64>(x, c, options);
    if (c.size() > 0 && options.beta != 0 && (!c.onDevice() || options.stream == nullptr))
        detail::requireNoOverflow("correlate", c, nullptr);
}

/// c = alpha·sums + beta·c in the lower triangles: the one rounding of an exact correlation.
template <detail::OneOf<Cf32, Cf64> Out>
void roundSums(const Tensor<Ci64, 3>& sums, Tensor<Out, 3> c, const RadioOptions& options = {}) {
    using namespace detail;
    requireShape("roundSums", "sums", sums, {sums.shape(0), sums.shape(1), sums.shape(1)});
    requireShape("roundSums", "c", c, sums.shape());
    const bool onGpu = prepareOperands("roundSums", {{"sums", sums}}, {"c", c}, Output::Updated);
    const Results results = resultsIn(c, options);
    requireNoOverflow("roundSums", sums, options.stream);
    if (onGpu) return gpu::entries().putSums(view(sums), results, options.stream);
    eachSumOnCpu(view(sums),
                 [&](Index f, Index i, Index j, Ci64 sum) { results.put(f, i, j, sum); });
}

}  // namespace tensorf::inline linked
