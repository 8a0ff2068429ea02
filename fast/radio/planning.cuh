// How the host cuts a correlation into launches and blocks, so that any shape fills the GPU.
#pragma once

#include "fast/radio/store.cuh"

namespace tensorf::inline linked::detail::gpu {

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

}  // namespace tensorf::inline linked::detail::gpu
