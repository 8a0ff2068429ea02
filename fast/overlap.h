// Whether two views whose extents meet have a byte in common. They do if a walk up from one's
// lowest byte, by its strides, can meet a walk down from the other's highest.
#pragma once

#include <map>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// For each size of step in bytes, largest first, how often it may be taken.
using Steps = std::map<Index, Index, std::greater<>>;

/// Whether the steps from this one on, which add up to `reach` at most, can add up to `distance`.
/// Ordinary views leave one or two choices for each. The budget ends the search for contrived ones,
/// with the safe answer.
inline bool canWalk(Steps::const_iterator step, Index distance, Index reach, int& budget) {
    if (distance == 0 || --budget < 0) return true;
    const auto [size, most] = *step;
    const Index rest = reach - size * most;
    for (Index taken = std::min(most, distance / size); taken >= 0; --taken) {
        const Index left = distance - taken * size;
        if (left > rest) break;
        if (canWalk(std::next(step), left, rest, budget)) return true;
    }
    return false;
}

inline bool shareNoByte(const Strided& a, const Strided& b) {
    Steps steps{{1, a.elementBytes + b.elementBytes - 2}};
    for (const Strided& t : {a, b})
        for (std::size_t axis = 0; axis < t.shape.size(); ++axis)
            steps[std::abs(t.strides[axis]) * t.elementBytes] += t.shape[axis] - 1;
    const auto [lowA, reachA] = extent(a);
    const auto [lowB, reachB] = extent(b);
    int budget = 1'000'000;
    return !canWalk(steps.begin(), lowB + reachB - lowA, reachA + reachB, budget);
}

inline const bool kSearchAdded = (onlyInterleave = shareNoByte, true);

}  // namespace tensorf::inline linked::detail
