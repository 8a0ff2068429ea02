// Activations on a few values at once, with the choice among them made once and not for each.
#pragma once

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

template <Activation::Kind... kKinds>
__device__ float4 activateAmong(Activation activation, float4 x) {
    const auto onAll = [&](Activation known) {
        x = {activate(known, x.x), activate(known, x.y), activate(known, x.z),
             activate(known, x.w)};
        return true;
    };
    if (((activation.kind == kKinds && onAll({kKinds, activation.alpha})) || ...)) return x;
#pragma unroll 1
    for (int turn = 0; turn < 4; ++turn)  // the rare ones, and one that you have added
        x = {x.y, x.z, x.w, activate(activation, x.x)};
    return x;
}

__device__ inline float4 activateFour(Activation activation, float4 x) {
    return activateAmong<Activation::LeakyRelu, Activation::Silu, Activation::Tanh, Activation::Elu,
                         Activation::Gelu, Activation::GeluTanh>(activation, x);
}

/// ReLU costs next to nothing, so the kernels apply it themselves.
constexpr bool isCostly(Activation activation) {
    return activation.kind != Activation::None && activation.kind != Activation::Relu;
}

/// As a call, the long code stays out of the way of a network that does not need it.
[[gnu::noinline]] static __device__ float4 activateByCall(Activation activation, float4 x) {
    return activateFour(activation, x);
}

/// An infinity becomes a NaN, as in a strict Activation.
__device__ inline float overflowMarked(float x) { return fmaf(0, x, x); }

__device__ inline float4 overflowMarked(float4 x) {
    return {overflowMarked(x.x), overflowMarked(x.y), overflowMarked(x.z), overflowMarked(x.w)};
}

__device__ inline float4 activated(Activation activation, float4 x) {
    if (isCostly(activation)) return activateByCall(activation, x);
    const float floor = activation.kind == Activation::Relu ? 0 : -INFINITY;
    const auto raised = [&](float value) { return value < floor ? floor : value; };
    return {raised(x.x), raised(x.y), raised(x.z), raised(x.w)};
}

}  // namespace tensorf::inline linked::detail::gpu
