// Any step on the GPU, by its definition: a thread for each item.
#pragma once

#include "fast/cuda.cuh"
#include "fast/language/steps.h"

namespace tensorf::inline linked::detail::gpu {

template <class Step>
__global__ void stepKernel(const __grid_constant__ Step step) {
    awaitEarlierKernel();
    for (Index item = firstItem(); item < step.items(); item += itemStep()) step.at(item);
}

template <class Step>
void launchPlain(const Step& step, Stream stream, bool startsEarly = false) {
    Grid grid = threadPerItem(step.items(), stream);
    grid.startsEarly = startsEarly;
    CHECKED(launch(stepKernel<Step>, grid, step));
}

inline bool launchAnyPlain(const language::AnyStep& any, Stream stream) {
    any.visit([&](const auto& step) { launchPlain(step, stream); });
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
