// The steps of a transformer, each with its one definition. A step is a number of items that do not
// depend on each other: the CPU does `at` for them in a loop, and the GPU in a thread each
// (plain.cuh). A row is one token. Read operations.h next.
#pragma once

#include <utility>

#include "fast/language/weights.h"
#include "fast/row_layers.h"

namespace tensorf::inline linked::detail::language {

using Ids = View<Index, 1>;

constexpr Index countOf(const Matrix& y) { return y.shape[0] * y.shape[1]; }

/// y's rows are those of the table that the ids name. A GPU cannot throw, so a wrong id gives NaN.
struct Gather {
    WeightView table;
    Ids ids;
    Matrix y;

    constexpr Index items() const { return countOf(y); }
    constexpr void at(Index item) const {
        const Index row = item / y.shape[1], i = item % y.shape[1], id = ids(row);
        y(row, i) = id >= 0 && id < table.outputs ? table(id, i) : NAN;
    }
};

/// y = a + b, or a·b, value by value.
struct Combine {
    Matrix a, b, y;
    bool multiplies;

    constexpr Index items() const { return countOf(y); }
    constexpr void at(Index item) const {
        const Index row = item / y.shape[1], i = item % y.shape[1];
        y(row, i) = multiplies ? a(row, i) * b(row, i) : a(row, i) + b(row, i);
    }
};

/// LayerNorm gives each row a mean of 0 and a variance of 1, and then applies a gain and a bias.
/// RMSNorm neither takes off the mean nor has a bias.
struct Normalise {
    Matrix x;
    Vector gain, bias;
    float epsilon;
    Matrix y;

    constexpr bool centres() const { return bias.shape[0] > 0; }
    constexpr Index items() const { return y.shape[0]; }
    constexpr void at(Index row) const {
        const Index width = y.shape[1];
        float mean = 0, squares = 0;
        for (Index i = 0; i < width && centres(); ++i) mean += x(row, i);
        mean /= float(width);
        for (Index i = 0; i < width; ++i) squares += (x(row, i) - mean) * (x(row, i) - mean);
        const float factor = inverseDeviation(squares / float(width), epsilon);
        for (Index i = 0; i < width; ++i)
            y(row, i) = (x(row, i) - mean) * factor * gain(i) + (centres() ? bias(i) : 0);
    }
};

/// y = activation(x·wᵀ + bias), with y's old values in the sum if it `adds`.
struct Linear {
    Matrix x;
    WeightView w;
    Vector bias;  // may be empty
    Matrix y;
    Activation activation;
    bool adds;

    /// All of a sum but its products.
    constexpr float start(Index row, Index output) const {
        return (bias.shape[0] > 0 ? bias(output) : 0) + (adds ? y(row, output) : 0);
    }

    constexpr Index items() const { return countOf(y); }
    constexpr void at(Index item) const {
        const Index row = item / w.outputs, output = item % w.outputs;
        float sum = 0;
        for (Index i = 0; i < w.inputs; ++i) sum += x(row, i) * w(output, i);
        y(row, output) = activate(activation, sum + start(row, output));
    }
};

/// Rotary positions. Values i and i + size/2 of a head are a point in a plane, which turns by an
/// angle that grows with the position, and more slowly for each later i. The product of a query and
/// a key then depends only on how far apart they stand.
struct Rotate {
    Matrix x;  // (rows, heads · size), in place
    Ids positions;
    Index size;
    float base;

    constexpr Index items() const { return x.shape[0] * size / 2; }
    constexpr void at(Index item) const {
        const Index half = size / 2, row = item / half, i = item % half;
        const float angle = float(positions(row)) * (1 / std::pow(base, float(i) / float(half)));
        const float cosine = std::cos(angle), sine = std::sin(angle);
        for (Index first = i; first < x.shape[1]; first += size) {
            const float a = x(row, first), b = x(row, first + half);
            x(row, first) = a * cosine - b * sine, x(row, first + half) = b * cosine + a * sine;
        }
    }
};

/// Causal attention. For each head, a token compares its query with the keys of all tokens up to
/// itself, and takes a mean of their values, weighted by the softmax of those scores. A token's key
/// and value never change, so they are kept for the tokens to come. Heads may share them.
struct Attend {
    Matrix q, k, v;               // (rows, heads · size), and twice (rows, key heads · size)
    Ids positions;                // (rows), each one more than the one before
    View<float, 3> keys, values;  // the cache: (key heads, capacity, size)
    Matrix y;                     // like q

    constexpr Index size() const { return keys.shape[2]; }
    constexpr Index heads() const { return q.shape[1] / size(); }
    constexpr Index sharing() const { return heads() / keys.shape[0]; }
    constexpr float scale() const { return 1 / std::sqrt(float(size())); }
    constexpr bool fits(Index past) const {
        return past >= 0 && past <= keys.shape[1] - q.shape[0];
    }

    /// Of the `past` tokens from the cache, and of the later ones from this call's rows.
    constexpr const float* keyAt(Index time, Index head, Index past) const {
        return time < past ? &keys(head, time, 0) : &k(time - past, head * size());
    }
    constexpr const float* valueAt(Index time, Index head, Index past) const {
        return time < past ? &values(head, time, 0) : &v(time - past, head * size());
    }

    constexpr void remember(Index row, Index keyHead, Index past, Index i) const {
        keys(keyHead, past + row, i) = k(row, keyHead * size() + i);
        values(keyHead, past + row, i) = v(row, keyHead * size() + i);
    }

    constexpr Index items() const { return q.shape[0] * heads(); }
    constexpr void at(Index item) const {
        const Index row = item / heads(), head = item % heads(), keyHead = head / sharing();
        const Index past = positions(0);
        const float* query = &q(row, head * size());
        float* out = &y(row, head * size());
        for (Index i = 0; i < size(); ++i) out[i] = fits(past) ? 0 : NAN;
        if (!fits(past)) return;

        const auto score = [&](Index time) {
            const float* key = keyAt(time, keyHead, past);
            float sum = 0;
            for (Index i = 0; i < size(); ++i) sum += query[i] * key[i];
            return sum * scale();
        };
        float largest = -INFINITY, total = 0;
        for (Index time = 0; time <= past + row; ++time) largest = std::max(largest, score(time));
        for (Index time = 0; time <= past + row; ++time) {
            const float weight = std::exp(score(time) - largest);
            const float* value = valueAt(time, keyHead, past);
            for (Index i = 0; i < size(); ++i) out[i] += weight * value[i];
            total += weight;
        }
        for (Index i = 0; i < size(); ++i) out[i] /= total;
        for (Index i = 0; i < size() && head % sharing() == 0; ++i) remember(row, keyHead, past, i);
    }
};

/// The greedy choice: where each row is largest, or -1 if that is a NaN or an infinity.
struct Choose {
    Matrix logits;
    Ids ids;

    constexpr Index items() const { return logits.shape[0]; }
    constexpr void at(Index row) const {
        float top = -INFINITY;
        for (Index i = 0; i < logits.shape[1] && !isNan(top); ++i)
            if (!(logits(row, i) <= top)) top = logits(row, i), ids(row) = i;
        if (!isFinite(top)) ids(row) = -1;
    }
};

// ---- The table, as in ops.h, with one entry for all the steps ----

struct AnyStep : std::variant<Gather, Combine, Normalise, Linear, Rotate, Attend, Choose> {
    using variant::variant;

    template <class Action>
    auto visit(const Action& action) const {
        return std::visit(action, static_cast<const variant&>(*this));
    }
};

/// It may decline a step, by returning false with nothing done. No step is empty.
using StepKernel = bool (*)(const AnyStep& step, Stream stream);

struct StepTable {
    StepKernel tuned = nullptr, plain = nullptr;
};

inline bool stepByLoop(const AnyStep& any, Stream /*stream*/) {
    any.visit([](const auto& step) {
        for (Index item = 0; item < step.items(); ++item) step.at(item);
    });
    return true;
}

inline StepTable cpuSteps{.plain = stepByLoop}, gpuSteps{};

/// While it lives, a processor has another tuned kernel, or none.
class UsingKernel {
public:
    UsingKernel(StepTable& table, StepKernel kernel)
        : table_(table), before_(std::exchange(table.tuned, kernel)) {}
    UsingKernel(const UsingKernel&) = delete;
    ~UsingKernel() { table_.tuned = before_; }

private:
    StepTable& table_;
    StepKernel before_;
};

bool tunedStepOnCpu(const AnyStep& step, Stream stream);  // cpu.cpp

template <class Step>
void perform(bool onGpu, const Step& step, Stream stream) {
    const StepTable& kernels = onGpu ? gpuSteps : cpuSteps;
    if (step.items() == 0 || (kernels.tuned != nullptr && kernels.tuned(step, stream))) return;
    if (kernels.plain == nullptr) fail("this build has no kernels for a transformer on the GPU");
    kernels.plain(step, stream);
}

}  // namespace tensorf::inline linked::detail::language
