// The definition of the layers that are not linear: LayerNorm, softmax and a scale.
#pragma once

#include "ops.h"

namespace tensorf::inline linked::detail {

/// Those who share the work on a row: member `first` of `step` takes every step-th value. This
/// team is one thread. On the GPU it is a warp (fast/cuda.cuh), which combines its lanes' values.
struct Alone {
    using Sum = double;
    Index first = 0, step = 1;

    static constexpr Sum total(Sum own) { return own; }
    static constexpr float largest(float own) { return own; }
};

/// A variance that has overflowed must not pass for a factor of zero.
constexpr float inverseDeviation(float variance, float epsilon) {
    return isFinite(variance) ? 1 / std::sqrt(variance + epsilon) : NAN;
}

/// One row through a layer that is not linear: y(i) = activation(g(x)(i)·weight(i) + bias(i)).
/// y may be x. Both are called with an index, and y returns a reference.
template <class Team, class In, class Out>
constexpr void rowLayerAt(const LayerView& layer, const Team& team, const In& x, const Out& y) {
    const Index width = layer.outputs();
    const auto sumOf = [&](const auto& term) {
        typename Team::Sum sum = 0;
        for (Index i = team.first; i < width; i += team.step) sum += term(x(i));
        return team.total(sum);
    };
    // Every g is (x - centre)·factor - offset, with an exp before the factor for softmax.
    float centre = 0, factor = 1, offset = 0;
    if (layer.type == LayerType::LayerNorm) {
        centre = float(sumOf([](float value) { return value; }) / width);
        const auto squares =
            sumOf([&](float value) { return (value - centre) * (value - centre); });
        factor = inverseDeviation(float(squares / width), layer.epsilon);
    } else if (layer.type != LayerType::Scale) {
        centre = -INFINITY;
        for (Index i = team.first; i < width; i += team.step)
            centre = std::fmax(centre, float(x(i)));
        centre = team.largest(centre);
        const auto sum = float(sumOf([&](float value) { return std::exp(value - centre); }));
        if (layer.type == LayerType::Softmax) factor = 1 / sum;
        if (layer.type == LayerType::LogSoftmax) offset = std::log(sum);
    }
    for (Index i = team.first; i < width; i += team.step) {
        const float moved = float(x(i)) - centre;
        const float g = (layer.type == LayerType::Softmax ? std::exp(moved) : moved) * factor;
        y(i) = activate(layer.activation, (g - offset) * layer.weight(0, i) + layer.bias(i));
    }
}

template <class T>
constexpr View<T, 1> rowOf(const View<T, 2>& matrix, Index row) {
    return {&matrix(row, 0), {matrix.shape[1]}, {matrix.stride[1]}};
}

inline bool rowLayerOnCpu(const LayerView& layer, Matrix x, Matrix y, Stream /*stream*/) {
    for (Index row = 0; row < x.shape[0]; ++row)
        rowLayerAt(layer, Alone{}, rowOf(x, row), rowOf(y, row));
    return true;
}

}  // namespace tensorf::inline linked::detail
