// The vector forms of `activate` (ops.h) and `rowLayerAt` (fast/row_layers.h). All are built on one
// exp, which only ever sees x <= 0 and so cannot overflow. docs/library.md gives their errors. A
// NaN stays a NaN in each.
#include "fast/cpu_epilogue.h"

#include "fast/row_layers.h"
#include "fast/simd.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

namespace {

Vec inEveryLane(float x) { return x - Vec{}; }
Vec minusAbs(Vec x) { return Vec(Lanes<std::uint32_t>(x) | 0x80000000U); }

/// c[0] + c[1]·x + c[2]·x² + ..., by Horner's rule.
template <std::size_t kCount>
[[gnu::always_inline]] inline Vec polynomial(Vec x, const float (&c)[kCount]) {
    Vec sum = inEveryLane(c[kCount - 1]);
#pragma GCC unroll 8
    for (std::size_t i = kCount - 1; i > 0; --i) sum = multiplyAdd(sum, x, inEveryLane(c[i - 1]));
    return sum;
}

/// eˣ = power·(1 + rest). Kept apart, the two also give eˣ - 1 without cancellation.
struct Exponential {
    Vec power, rest;

    /// With x = n·ln 2 + r, the power is 2ⁿ, and r is small enough for a short polynomial.
    [[gnu::always_inline]] explicit Exponential(Vec x) {
        constexpr float kLog2E = 1.44269504f, kLeast = -87;  // below it, eˣ counts as zero
        constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;  // n·high is exact
        constexpr float kRounder = 0x1.8p23f + 127;  // leaves n + 127 in the sum's lowest bits
        // A least-squares fit of (eʳ - 1 - r) / r² for |r| <= ln 2 / 2.
        constexpr float kFit[]{0.5f, 0.166665405f, 0.0416663513f, 0.00836682785f, 0.00139412156f};
        const auto tiny = x < kLeast;
        x = tiny ? Vec{} : x;
        const Vec rounded = multiplyAdd(kLog2E, x, inEveryLane(kRounder));
        // By integers, because -ffast-math would cancel the rounder against itself.
        const Vec n = __builtin_convertvector(
            Lanes<std::int32_t>(rounded) - std::bit_cast<std::int32_t>(kRounder), Vec);
        const Vec r = multiplySubtract(kLn2Low, n, multiplySubtract(kLn2High, n, x));
        power = tiny ? Vec{} : Vec(Lanes<std::uint32_t>(rounded) << 23);  // into the exponent
        rest = multiplyAdd(r * r, polynomial(r, kFit), r);
    }

    Vec value() const { return multiplyAdd(power, rest, power); }
    Vec minusOne() const { return multiplyAdd(power, rest, power - 1); }
};

[[gnu::always_inline]] inline Vec sigmoidOf(Vec x) {
    const Vec e = Exponential(minusAbs(x)).value();
    return (x < 0 ? e : inEveryLane(1)) / (1 + e);
}

Vec tanhOf(Vec x) {
    const Vec e = Exponential(2 * minusAbs(x)).minusOne(), ofNegative = e / (2 + e);
    return x <= 0 ? ofNegative : -ofNegative;
}

Vec eluOf(Vec x, float alpha) { return x < 0 ? alpha * Exponential(minusAbs(x)).minusOne() : x; }

/// (1 + tanh u) / 2 is the sigmoid of 2u.
Vec geluTanhOf(Vec x) {
    constexpr float kTwiceU[]{2 * 0.797884561f, 2 * 0.797884561f * 0.044715f};
    return x * sigmoidOf(x * polynomial(x * x, kTwiceU));
}

/// The normal distribution's tail is exp(-x²/2) times something smooth in t = 1 / (1 + 0.3·|x|).
Vec geluOf(Vec x) {
    constexpr float kFit[]{0.119620203f,   0.120904113f, 0.098911391f,  0.132069265f,
                           -0.0606613722f, 0.214277172f, -0.161981341f, 0.0368605879f};
    const Vec t = 1 / multiplySubtract(0.3f, minusAbs(x), inEveryLane(1));
    const Vec tail = Exponential(-0.5f * x * x).value() * t * polynomial(t, kFit);
    return x * (x < 0 ? tail : 1 - tail);
}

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

/// Returns the row's largest value, and the sum of exp(x - that), whose terms may replace the row.
std::pair<float, float> exponentials(float* x, Index width, bool replace) {
    const auto value = [&](Index i) { return load(x + i); };
    const float top =
        reduceRow(width, -INFINITY, value, [](Vec a, Vec b) { return a < b ? b : a; });
    const auto term = [&](Index i) {
        const Vec e = Exponential(minusAbs(value(i) - top)).value();
        if (replace) store(x + i, e);
        return e;
    };
    return {top, sumOfRow(width, term)};
}

void rowInPlace(const LayerView& layer, float* x) {
    const Index width = layer.outputs();
    const auto value = [&](Index i) { return load(x + i); };
    float centre = 0, factor = 1, offset = 0;
    if (layer.type == LayerType::LayerNorm) {
        centre = sumOfRow(width, value) / float(width);
        const float squares =
            sumOfRow(width, [&](Index i) { return (value(i) - centre) * (value(i) - centre); });
        factor = inverseDeviation(squares / float(width), layer.epsilon);
    } else if (layer.type == LayerType::Softmax) {
        factor = 1 / exponentials(x, width, true).second;
    } else if (layer.type == LayerType::LogSoftmax) {
        const auto [top, sum] = exponentials(x, width, false);
        centre = top, offset = std::log(sum);
    }
    for (Index i = 0; i < width; i += kLanes) {
        const Vec g = multiplyAdd(factor, value(i) - centre, inEveryLane(-offset));
        store(x + i, multiplyAdd(g, load(layer.weight.data + i), load(layer.bias.data + i)));
    }
}

}  // namespace

/*inline*/ void activateRows(Activation activation, Matrix rows) {
    const float alpha = activation.alpha;
    if (activation.strict) replaceEach(rows, [](Vec x) { return overflowMarked(x); });
    switch (activation.kind) {
        case Activation::None: return;
        case Activation::Relu: return replaceEach(rows, [](Vec x) { return reluOf(x); });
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

/*inline*/ void softmaxInPlace(float* row, Index width) {
    const float factor = 1 / exponentials(row, width, true).second;
    replaceEach({row, {1, width}, {0, 1}}, [=](Vec e) { return factor * e; });
}

/*inline*/ void rowLayerInPlace(const LayerView& layer, Matrix rows) {
    for (Index row = 0; row < rows.shape[0]; ++row) rowInPlace(layer, &rows(row, 0));
    activateRows(layer.activation, rows);
}

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
