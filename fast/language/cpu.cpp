// A transformer's two costly steps on the CPU.
//
// For a new token, a product is bound by reading the weights, so they are widened in registers. For
// a prompt it is bound by arithmetic, and goes to the register tile of fast/cpu_product.cpp.
#include "fast/cpu.h"

#include "fast/cpu_epilogue.h"
#include "fast/cpu_rows.h"
#include "fast/language/steps.h"

namespace tensorf::inline linked::detail::language {

namespace {

// ---- A few rows ----

/// So many rows of weights, far apart, are read side by side. They share each load of x, and one
/// stream alone would not keep the memory busy. The numbers are the best on a Xeon, and on an EPYC.
constexpr Index kRowStreams = kLanes == 16 ? 4 : 6, kBytesAhead = kLanes == 16 ? 1024 : 256;

/// A group of inputs, as the floats that they are.
template <class T>
struct Inputs {
    float values[kGroup];

    explicit Inputs(const float (&x)[kGroup]) { std::ranges::copy(x, values); }

    Vec addProducts(const T* weights, const Bf16* /*scale*/, Vec total) const {
        Vec sum = load(values) * loadFloats(weights);
#pragma GCC unroll 8
        for (Index i = kLanes; i < kGroup; i += kLanes)
            sum = multiplyAdd(load(values + i), loadFloats(weights + i), sum);
        return total + sum;
    }
};

/// Turning int8 into floats takes longer than reading it. So the inputs become integers too, of 16
/// bits, whose rounding is 256 times finer than the weights'.
template <>
struct alignas(kLineBytes) Inputs<std::int8_t> {
    std::int16_t values[kGroup];
    float step;

    explicit Inputs(const float (&x)[kGroup])
        : step(std::max(largestSize(x) / INT16_MAX, 0x1p-126f)) {
        constexpr float kRounder = 0x1.8p23f;  // leaves the nearest integer in a sum's lowest bits
        for (Index i = 0; i < kGroup; ++i)
            values[i] = std::int16_t(std::bit_cast<std::int32_t>(x[i] * (1 / step) + kRounder));
    }

    Vec addProducts(const std::int8_t* weights, const Bf16* scale, Vec total) const {
        using Shorts = Lanes<std::int16_t>;
        Lanes<std::int32_t> sum{};
#pragma GCC unroll 4
        for (Index i = 0; i < kGroup; i += 2 * Index{kLanes})
            sum = multiplyAdd(load<Shorts>(values + i), loadAsShorts(weights + i), sum);
        const auto bits = Lanes<std::uint32_t>(Lanes<std::uint16_t>{} + scale->bits) << 16;
        return multiplyAdd(Vec(bits) * step, __builtin_convertvector(sum, Vec), total);
    }
};

/// Zeros fill the last group of each row, and stand for the inputs of the exact columns.
template <class T>
const Inputs<T>* inGroups(Matrix x, const WeightView& w) {
    auto* const groups = reinterpret_cast<Inputs<T>*>(
        keptMemory<float>(x.shape[0] * w.pitch / kGroup * Index{sizeof(Inputs<T>)} / 4, 4));
    for (Index row = 0, done = 0; row < x.shape[0]; ++row)
        for (Index first = 0; first < w.pitch; first += kGroup) {
            float group[kGroup] = {};
            const Matrix given = part(x, row, first, 1, kGroup);
            copyMatrix(Matrix{group, given.shape, {kGroup, 1}}, given);
            for (const int input : w.exactInputs)
                if (w.exact != nullptr && input / kGroup == first / kGroup)
                    group[input % kGroup] = 0;
            new (groups + done++) Inputs<T>(group);
        }
    return groups;
}

/// dots[s] = x·w[outputs[s]], but for the exact columns.
template <class T>
[[gnu::always_inline]] inline void dotProducts(const Inputs<T>* x, const WeightView& w,
                                               const Index (&outputs)[kRowStreams], float* dots) {
    constexpr bool kScaled = std::is_same_v<T, std::int8_t>;
    const T* rows[kRowStreams];
    const Bf16* scales[kRowStreams];
    for (Index s = 0; s < kRowStreams; ++s) {
        rows[s] = w.row<T>(outputs[s]), scales[s] = kScaled ? w.scalesOf(outputs[s]) : nullptr;
        for (Index i = 0; i < w.pitch / kGroup && kScaled; i += kLineBytes / 2)
            __builtin_prefetch(w.scalesOf(outputs[s] + 2) + i);
    }
    Vec sums[kRowStreams] = {};
    for (Index group = 0; group < w.pitch / kGroup; ++group) {
#pragma GCC unroll 8
        for (Index s = 0; s < kRowStreams; ++s) {
            const T* from = rows[s] + group * kGroup;
            for (Index at = 0; at < kGroup * Index{sizeof(T)}; at += kLineBytes)
                __builtin_prefetch(reinterpret_cast<const char*>(from) + at + kBytesAhead);
            sums[s] = x[group].addProducts(from, kScaled ? scales[s] + group : nullptr, sums[s]);
        }
    }
#pragma GCC unroll 4
    for (Index s = 0; s < kRowStreams; s += 2) {
        const auto pair = sumLanes(sums[s], sums[s + 1]);
        dots[s] = pair[0], dots[s + 1] = pair[1];
    }
}

constexpr Index kMostOutputs = 1024;  // of one job

template <class T>
void fewRows(const Linear& step, const Inputs<T>* x, Index first, Index count) {
    // An odd distance keeps the streams out of each other's sets of the cache.
    const Index rows = step.x.shape[0], share = ceilDiv(count, kRowStreams) | 1;
    float memory[kFewRows][kMostOutputs];
    std::fill_n(memory[0], rows * kMostOutputs, 0.0f);
    const Matrix sums{memory[0], {rows, count}, {kMostOutputs, 1}};
    for (Index i = 0; i < share; ++i)
        for (Index row = 0; row < rows; ++row) {
            Index outputs[kRowStreams];  // the last stands in for those beyond it
            for (Index s = 0; s < kRowStreams; ++s)
                outputs[s] = first + std::min(s * share + i, count - 1);
            float dots[kRowStreams];
            dotProducts(x + row * (step.w.pitch / kGroup), step.w, outputs, dots);
            for (Index s = 0; s < kRowStreams; ++s) memory[row][outputs[s] - first] = dots[s];
        }
    for (Index row = 0; row < rows; ++row)
        for (Index i = 0; i < count; ++i)
            memory[row][i] += step.start(row, first + i) +
                              step.w.exactPart(first + i, &step.x(row, 0), step.x.stride[1]);
    activateRows(step.activation, sums);
    copyMatrix(part(step.y, 0, first, rows, count), sums);
}

// ---- Many rows ----

/// Some rows of weights as floats: where they lie, or else in the thread's own memory.
template <class T>
Matrix widenedRows(const WeightView& w, Index first, Index count) {
    if constexpr (std::is_same_v<T, float>)
        return {w.row<T>(first), {count, w.inputs}, {w.pitch, 1}};
    const Index pitch = paddedRow(w.pitch);
    const Matrix floats{keptMemory<float>(count * pitch, 3), {count, w.inputs}, {pitch, 1}};
    for (Index row = 0, output = first; row < count; ++row, ++output) {
        const T* from = w.row<T>(output);
        float* to = &floats(row, 0);
        for (Index group = 0; group < w.pitch / kGroup; ++group) {
            for (Index i = group * kGroup; i < (group + 1) * kGroup; i += kLanes)
                if constexpr (std::is_same_v<T, std::int8_t>)
                    store(to + i, float(w.scalesOf(output)[group]) * loadAsFloats(from + i));
                else
                    store(to + i, loadFloats(from + i));
        }
        for (int i = 0; i < kExact && w.exact != nullptr; ++i)
            to[w.exactInputs[i]] = w.exact[output * kExact + i];
    }
    return floats;
}

template <class T>
void manyRows(const Linear& step, Index first, Index count) {
    Vector bias = step.bias;
    if (bias.shape[0] > 0) bias = {&bias(first), {count}, bias.stride};
    floatProduct({step.x, transposed(widenedRows<T>(step.w, first, count)),
                  part(step.y, 0, first, step.x.shape[0], count), bias, step.activation},
                 {.beta = step.adds ? 1.0 : 0.0}, 1);
}

/// Each job takes some of the outputs.
template <class T>
void linearOnCpu(const Linear& step) {
    constexpr Index kWeightsPerThread = 1 << 16;
    const WeightView& w = step.w;
    const Index rows = step.x.shape[0];
    const bool few = rows <= kFewRows;
    const Index threads =
        std::clamp<Index>(rows * w.outputs * w.inputs / kWeightsPerThread, 1, threadCount());
    const Index jobs = roundUp(ceilDiv(w.outputs, few ? kMostOutputs : 16 * kLanes), threads);
    const Index each = roundUp(ceilDiv(w.outputs, jobs), kLineFloats);
    const Inputs<T>* x = few ? inGroups<T>(step.x, w) : nullptr;
    parallelFor(ceilDiv(w.outputs, each), int(threads), [&](Index job, int /*thread*/) {
        const Index first = job * each, count = std::min(each, w.outputs - first);
        few ? fewRows(step, x, first, count) : manyRows<T>(step, first, count);
    });
}

// ---- Attention ----

/// For a new token it is bound by reading the cache, so some heads go side by side, as streams.
void attendOneRow(const Attend& step, Index first, Index heads) {
    const Index size = step.size(), seen = step.positions(0) + 1, pitch = paddedRow(seen);
    float* const scores = keptMemory<float>(heads * roundUp(pitch, 256), 3);
    const float *keys[kRowStreams], *values[kRowStreams], *query = &step.q(0, first * size);
    for (Index h = 0; h < heads; ++h) {
        const Index keyHead = (first + h) / step.sharing();
        keys[h] = &step.keys(keyHead, 0, 0), values[h] = &step.values(keyHead, 0, 0);
    }
    const float scale = step.scale();
    for (Index time = 0; time < seen; ++time)
        for (Index h = 0; h < heads; ++h) {
            const float* key = keys[h] + time * step.keys.stride[1];
            Vec sum{};
            for (Index i = 0; i < size; i += kLanes) {
                __builtin_prefetch(key + 2 * size + i);
                sum = multiplyAdd(load(query + h * size + i), load(key + i), sum);
            }
            scores[h * pitch + time] = scale * sumLanes(sum, sum)[0];
        }
    for (Index h = 0; h < heads; ++h) softmaxInPlace(scores + h * pitch, seen);
    float* const y = &step.y(0, first * size);
    std::fill_n(y, heads * size, 0.0f);
    for (Index time = 0; time < seen; ++time)
        for (Index h = 0; h < heads; ++h) {
            const float *value = values[h] + time * step.values.stride[1],
                        weight = scores[h * pitch + time];
            for (Index i = 0; i < size; i += kLanes) {
                __builtin_prefetch(value + 2 * size + i);
                store(y + h * size + i,
                      multiplyAdd(weight, load(value + i), load(y + h * size + i)));
            }
        }
}

/// Two products and a softmax.
void attendBlock(const Attend& step, Index head, Index first, Index rows) {
    const Index size = step.size(), keyHead = head / step.sharing();
    const Index seen = step.positions(first + rows - 1) + 1, pitch = paddedRow(seen);
    const auto cached = [&](const View<float, 3>& all) {
        return Matrix{&all(keyHead, 0, 0), {seen, size}, {all.stride[1], 1}};
    };
    const Matrix scores{keptMemory<float>(rows * roundUp(pitch, 256), 3), {rows, seen}, {pitch, 1}};
    floatProduct(
        {part(step.q, first, head * size, rows, size), transposed(cached(step.keys)), scores},
        {.alpha = step.scale()}, 1);
    for (Index row = 0; row < rows; ++row) {
        const Index own = seen - rows + row + 1;
        softmaxInPlace(&scores(row, 0), own);
        std::fill(&scores(row, 0) + own, &scores(row, 0) + seen, 0.0f);
    }
    floatProduct({scores, cached(step.values), part(step.y, first, head * size, rows, size)}, {},
                 1);
}

void attendOnCpu(const Attend& step) {
    constexpr Index kBlockRows = 48, kWorkPerThread = 1 << 14;
    const Index rows = step.q.shape[0], past = step.positions(0),
                blocks = ceilDiv(rows, kBlockRows);
    for (Index row = 0; row < rows; ++row)
        for (Index keyHead = 0; keyHead < step.keys.shape[0]; ++keyHead)
            for (Index i = 0; i < step.size(); ++i) step.remember(row, keyHead, past, i);
    const Index threads =
        std::clamp<Index>(countOf(step.q) * (past + rows) / kWorkPerThread, 1, threadCount());
    if (rows == 1 && step.size() % kLanes == 0) {
        const Index each = std::min(ceilDiv(step.heads(), threads), kRowStreams);
        return parallelFor(
            ceilDiv(step.heads(), each), int(threads), [&](Index job, int /*thread*/) {
                attendOneRow(step, job * each, std::min(each, step.heads() - job * each));
            });
    }
    parallelFor(step.heads() * blocks, int(threads), [&](Index job, int /*thread*/) {
        const Index first = job % blocks * kBlockRows;
        attendBlock(step, job / blocks, first, std::min(kBlockRows, rows - first));
    });
}

}  // namespace

bool tunedStepOnCpu(const AnyStep& any, Stream /*stream*/) {
    const WithoutSubnormals flushing;
    if (const auto* step = std::get_if<Linear>(&any))
        return withStoredType(step->w.type, [&]<class T>() { linearOnCpu<T>(*step); }), true;
    if (const auto* step = std::get_if<Attend>(&any)) return attendOnCpu(*step), true;
    return false;
}

}  // namespace tensorf::inline linked::detail::language
