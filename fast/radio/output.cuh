// The output of a tuned radio kernel.
#pragma once

#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

/// In the usual case a kernel can store its floats as they are, with one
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

template <class T>
void skip(View<T, 3>& all, int axis, Index count) {
    if (all.data != nullptr) all.data += count * all.stride[axis];
}

/// The same output, or weights, from one channel on.
inline Results from(Index channel, Results all) {
    skip(all.floats, 0, channel), skip(all.doubles, 0, channel), skip(all.exact, 0, channel);
    return all;
}

inline Weights from(Index channel, Weights all) {
    skip(all.floats, 1, channel), skip(all.integers, 1, channel);
    return all;
}

}  // namespace tensorf::inline linked::detail::gpu
