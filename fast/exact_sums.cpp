// The limits of exact correlations: the last two functions of fast/radio.h.
#include "fast/gpu.h"
#include "fast/radio.h"

namespace tensorf::inline linked::detail {

void requireExactSums(const AnySamples& x, const Results& c) {
    // Each time adds at most 2·32768², so a 64-bit sum has room for just under 2³² of them.
    if (const auto* wide = std::get_if<Samples<Ci16>>(&x); wide && wide->shape[0] >> 32 != 0)
        fail("correlate: ", wide->shape[0], " times of Ci16 could overflow 64 bits; split them");
    if (c.exact.data != nullptr && (c.alpha != 1 || (c.beta != 0 && c.beta != 1)))
        fail("correlate: exact sums need alpha 1 and beta 0 or 1, not ", c.alpha, " and ", c.beta,
             "; scale them in roundSums");
}

void finishSums(const char* operation, View<Ci64, 3> sums, const Results* c, bool onGpu,
                Stream stream) {
    const auto eachSum = [&](const auto& action) {
        for (Index channel = 0; channel < sums.shape[0]; ++channel)
            for (Index i = 0; i < sums.shape[1]; ++i)
                for (Index j = 0; j <= i; ++j) action(channel, i, j, sums(channel, i, j));
    };
    bool overflowed = onGpu && gpu::anyOverflowed(sums, stream);
    if (!onGpu)
        eachSum([&](Index, Index, Index, Ci64 sum) {
            overflowed = overflowed || sum.re == kOverflowed || sum.im == kOverflowed;
        });
    if (overflowed) fail(operation, ": a sum has overflowed 64 bits; integrate for a shorter time");
    if (c == nullptr) return;
    if (onGpu) return gpu::putSums(sums, *c, stream);
    eachSum([&](Index channel, Index i, Index j, Ci64 sum) { c->put(channel, i, j, sum); });
}

}  // namespace tensorf::inline linked::detail
