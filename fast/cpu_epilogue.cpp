// The vector forms of `activate` (options.h) and `rowLayerAt` (fast/layer_view.h).
#include "fast/cpu_epilogue.h"

#include "fast/cpu_math.h"

namespace tensorf::inline linked::detail {

namespace {

template <class Function>
void replaceEach(Matrix rows, const Function& function) {
    for (Index row = 0; row < rows.shape[0]; ++row) {
        float* values = &rows(row, 0);
        for (Index i = 0; i < rows.shape[1]; i += kLanes)
            store(values + i, function(load(values + i)));
    }
}

/// Combines term(i) for the vector at each i of a row, and then the lanes. The padding counts as
/// `neutral`.
template <class Term, class Combine>
float reduceRow(Index width, float neutral, const Term& term, const Combine& combine) {
    Vec all = inEveryLane(neutral), laneNumbers{};
    for (int lane = 0; lane < kLanes; ++lane) laneNumbers[lane] = float(lane);
    Index i = 0;
    for (; i + kLanes <= width; i += kLanes) all = combine(all, term(i));
    if (i < width) all = laneNumbers < float(width - i) ? combine(all, term(i)) : all;
    for (int lanes = kLanes; lanes > 1; lanes /= 2)
        all = combine(interleave<0>(all, all), interleave<1>(all, all));
    return all[0];
}

template <class Term>
float sumOfRow(Index width, const Term& term) {
    return reduceRow(width, 0, term, [](Vec a, Vec b) { return a + b; });
}

void rowInPlace(const LayerView& layer, float* x) {
    const Index width = layer.outputs();
    const auto value = [&](Index i) { return load(x + i); };
    float centre = 0, factor = 1, offset = 0;
    if (layer.type == LayerType::LayerNorm) {
        centre = sumOfRow(width, value) / float(width);
        const float squares =
            sumOfRow(width, [&](Index i) { return (value(i) - centre) * (value(i) - centre); });
        factor = 1 / std::sqrt(squares / float(width) + layer.epsilon);
    } else if (layer.type != LayerType::Scale) {
        centre = reduceRow(width, -INFINITY, value, [](Vec a, Vec b) { return a < b ? b : a; });
        const bool keep = layer.type == LayerType::Softmax;
        const float sum = sumOfRow(width, [&](Index i) {
            const Vec e = Exponential(minusAbs(value(i) - centre)).value();
            if (keep) store(x + i, e);
            return e;
        });
        if (keep) centre = 0, factor = 1 / sum;
        if (!keep) offset = std::log(sum);
    }
    for (Index i = 0; i < width; i += kLanes) {
        const Vec g = multiplyAdd(factor, value(i) - centre, inEveryLane(-offset));
        store(x + i, multiplyAdd(g, load(layer.weight.data + i), load(layer.bias.data + i)));
    }
}

}  // namespace

void activateRows(Activation activation, Matrix rows) {
    const float alpha = activation.alpha;
    switch (activation.kind) {
        case Activation::None: return;
        case Activation::Relu: return replaceEach(rows, [](Vec x) { return x < 0 ? Vec{} : x; });
        case Activation::LeakyRelu:
            return replaceEach(rows, [=](Vec x) { return x < 0 ? alpha * x : x; });
        case Activation::Elu: return replaceEach(rows, [=](Vec x) { return eluOf(x, alpha); });
        case Activation::Gelu: return replaceEach(rows, [](Vec x) { return geluOf(x); });
        case Activation::GeluTanh: return replaceEach(rows, [](Vec x) { return geluTanhOf(x); });
        case Activation::Silu: return replaceEach(rows, [](Vec x) { return x * sigmoidOf(x); });
        case Activation::Tanh: return replaceEach(rows, [](Vec x) { return tanhOf(x); });
        case Activation::Sigmoid: return replaceEach(rows, [](Vec x) { return sigmoidOf(x); });
        default:  // one that you have added works from its definition, a value at a time
            for (Index row = 0; row < rows.shape[0]; ++row)
                for (Index i = 0; i < rows.shape[1]; ++i)
                    rows(row, i) = activate(activation, rows(row, i));
    }
}

void rowLayerInPlace(const LayerView& layer, Matrix rows) {
    for (Index row = 0; row < rows.shape[0]; ++row) rowInPlace(layer, &rows(row, 0));
    activateRows(layer.activation, rows);
}

}  // namespace tensorf::inline linked::detail
