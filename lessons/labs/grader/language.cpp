// The checks of week 5: a language model. exercises.cpp has the other weeks'.
#include "fast/cpu_pack.h"
#include "fast/language/model.h"
#include "lessons/labs/grader/trial.h"

namespace tensorf::inline linked::detail::labs {

namespace {

using namespace checking;
using namespace language;

struct ToyModel : LanguageModel {
    std::function<void(const Tokens&, Stream)> work;

    void forward(const Tokens& t, Stream stream) const override { work(t, stream); }
};

struct TextCounts {
    double rowsForToken, forwardsForNewToken;
};

/// The model's one logit is Σ (position + 1) · id over the text so far, which it has in the cache.
TextCounts tryText(Trial& trial, Index prompt, Index wanted, const char* hint) {
    constexpr Index kNew = 4;
    Index rows = 0, forwards = 0;
    ToyModel model;
    model.work = [&](const Tokens& t, Stream stream) {
        ++forwards;
        emulator::enqueue(stream, cudaGraphNodeTypeKernel, [t, &rows] {
            float* kept = t.cache[0].keys.data();
            for (Index i = 0, last = t.logits.size() - t.ids.size(); i < t.ids.size();
                 ++i, ++rows) {
                const Index at = t.positions[i];
                kept[at] = (at > 0 ? kept[at - 1] : 0) + float((at + 1) * t.ids[i]);
                if (last + i >= 0) t.logits(last + i, 0) = kept[at];
            }
            return cudaSuccess;
        });
    };
    std::vector<Index> ids(prompt + kNew);
    const Expected expected(wanted + kNew, 1);
    for (Index at = 0, sum = 0; at < std::ssize(ids); ++at) {
        sum += (at + 1) * (ids[at] = 1 + trial.rig.random.below(99));
        if (at >= prompt - wanted) expected.value(at - prompt + wanted, 0) = double(sum);
    }
    const Matrix out = trial.rig.output("logits", Tensorf<2>(wanted + kNew, 1));
    const auto work = [&] {
        const ReadText read = trial.kernel<TextEntry>()(model, std::ssize(ids));
        const auto append = [&](Index known, Index end, Index count) {
            Tensorf<2>::wrap(&out(end - count - prompt + wanted, 0), {count, 1}, Place::Device)
                .copyFrom(read(std::span(ids).first(end), known, count));
        };
        append(0, prompt, wanted);
        forwards = 0;
        for (Index known = prompt; known < prompt + kNew; ++known) append(known, known + 1, 1);
    };
    trial.require("a prompt of " + std::to_string(prompt) + ", then token by token", expected, work,
                  hint);
    return {double(rows) / double(ids.size()), double(forwards) / kNew};
}

TextCounts tryTexts(Trial& trial) {
    const TextCounts counts =
        tryText(trial, 5, 1, "Does each token get its id, and its position in the whole text?");
    tryText(trial, trial.ragged(7, 19), 3,
            "Here the logits of the prompt's last three tokens are wanted.");
    tryText(trial, 1, 1, "");
    return counts;
}

/// The student's file runs a model that is only these steps. On the CPU, `definition` writes to y.
void trySteps(Trial& trial, const std::string& name, const AnyStep& definition, const Tensorf<2>& y,
              const std::vector<AnyStep>& steps, const char* hint) {
    stepByLoop(definition, nullptr);
    const Expected expected(y.shape(0), y.shape(1));
    std::copy_n(y.data(), y.size(), expected.value.data());
    expected.tolerance.fill(1e-3);  // sums in another order differ by far less
    ToyModel model;
    model.work = [&](const Tokens& /*t*/, Stream stream) {
        for (const AnyStep& any : steps)
            any.visit([&](const auto& step) { perform(true, step, stream); });
    };
    const Index id[]{0};
    trial.require(
        name, expected, [&] { trial.kernel<TextEntry>()(model, 1)(id, 0, 1); }, hint);
}

void limitSectors(Trial& trial, const char* what, Index bytes, double most) {
    const double share = 32 * trial.traffic("global load") / double(bytes);
    trial.limit(what, share, most);
    trial.requireOwnWork(share >= 1);
    trial.explainTraffic();
}

/// The weights are drawn as bits, since rounding is an exercise.
template <class Bits>
void tryLinear(Trial& trial, WeightType type, const Shape& shape, bool adds, const char* hint) {
    const auto [rows, outputs, inputs] = shape;
    Rig& rig = trial.rig;
    const Index pitch = roundUp(inputs, kGroup);
    const Tensor<Bits, 2> values(outputs, pitch);
    const Tensor<Bf16, 2> scales(outputs, pitch / kGroup);
    const Tensorf<2> exact = rig.random.tensor(outputs, kExact),
                     x = rig.random.tensor(rows, inputs), y = rig.random.tensor(rows, outputs);
    const Tensorf<1> bias = rig.random.tensor(outputs);
    for (Index output = 0; output < outputs; ++output)
        for (Index i = type == WeightType::Int8 ? kExact : 0; i < inputs; ++i) {
            values(output, i) =
                Bits(sizeof(Bits) == 4 ? rig.random.value()
                     : sizeof(Bits) == 2
                         ? float(0x3000 + rig.random.below(0xc00) + 0x8000 * rig.random.below(2))
                         : float(rig.random.below(255) - 127));
            scales(output, i / kGroup).bits = std::uint16_t(0x3b00 + rig.random.below(0x100));
        }
    WeightView w{type, outputs, inputs, pitch, values.data()};
    if (type == WeightType::Int8)
        w.scales = scales.data(), w.exact = exact.data(), w.exactInputs = {0, 1, 2, 3, 4, 5, 6, 7};
    const Activation activation = adds ? Activation::None : Activation::GeluTanh;
    const Linear definition{view(x), w, view(bias), view(y), activation, adds};
    w.values = rig.input("weights", values).data;
    if (type == WeightType::Int8)
        w.scales = rig.input("scales", scales).data, w.exact = rig.input("exact", exact).data;
    const Linear step{rig.input("x", x),        w,          rig.input("bias", bias),
                      rig.output("y", y, adds), activation, adds};
    trySteps(
        trial,
        "(rows, outputs, inputs) = " + text(shape) + (type == WeightType::Int8 ? ", int8" : ""),
        definition, y, {step}, hint);
}

template <class Bits>
void tryLinears(Trial& trial, WeightType type) {
    constexpr Index kOutputs = 16, kInputs = 1024, kBytes = kOutputs * kInputs * sizeof(Bits);
    tryLinear<Bits>(trial, type, {1, kOutputs, kInputs}, false, "");
    trial.limit("global loads for 512 bytes of weights",
                512 * trial.traffic("global load", &emulator::Traffic::requests) / kBytes, 3);
    limitSectors(trial, "sectors loaded for each sector of weights", kBytes, 1.5);
    tryLinear<Bits>(trial, type, {2, trial.ragged(9, 15), trial.ragged(257, 299)}, false, kEdges);
    tryLinear<Bits>(trial, type, {3, 1, trial.ragged(3, 9)}, true,
                    "This step adds to y: see Linear::start.");
}

/// The last row has a call of its own, so it must find the other rows in the cache.
void tryAttention(Trial& trial, const Shape& shape, Index heads, Index keyHeads, float loudness,
                  const char* hint) {
    const auto [past, rows, size] = shape;
    Rig& rig = trial.rig;
    const Tensorf<2> q = rig.random.tensor(rows, heads * size), y(q.shape()),
                     k = rig.random.tensor(rows, keyHeads * size),
                     v = rig.random.tensor(rows, keyHeads * size);
    for (float& value : std::span(q.data(), q.size())) value *= loudness;
    const Tensorf<3> keys = rig.random.tensor(keyHeads, past + rows, size),
                     values = rig.random.tensor(keyHeads, past + rows, size),
                     keptKeys(keys.shape(), Place::Device), keptValues(keys.shape(), Place::Device);
    keptKeys.copyFrom(keys), keptValues.copyFrom(values);
    const Tensor<Index, 1> positions(rows);
    for (Index row = 0; row < rows; ++row) positions[row] = past + row;

    const Attend all{
        rig.input("q", q), rig.input("k", k), rig.input("v", v), rig.input("positions", positions),
        view(keptKeys),    view(keptValues),  rig.output("y", y)};
    const auto some = [&](Index first, Index count) {
        Attend step = all;
        for (Matrix* one : {&step.q, &step.k, &step.v, &step.y})
            *one = part(*one, first, 0, count, one->shape[1]);
        step.positions = {&all.positions(first), {count}, {1}};
        return step;
    };
    trySteps(trial, "(past, rows, head size) = " + text(shape),
             Attend{view(q), view(k), view(v), view(positions), view(keys), view(values), view(y)},
             y, {some(0, rows - 1), some(rows - 1, 1)}, hint);
}

}  // namespace

void cache(Trial& trial) {
    trial.limit("rows through the model for each token", tryTexts(trial).rowsForToken, 1);
}

void bandwidth(Trial& trial) { tryLinears<float>(trial, WeightType::Float32); }

void narrow(Trial& trial) {
    tryLinears<std::uint16_t>(trial, WeightType::Float16);
    tryLinear<std::int8_t>(
        trial, WeightType::Int8, {2, trial.ragged(9, 15), trial.ragged(545, 599)}, true,
        "F16 was right. In int8 each 32 inputs have a scale, and some columns are exact.");
}

void onePass(Trial& trial) {
    constexpr Index kTokens = 128, kSize = 64;
    tryAttention(trial, {kTokens - 1, 1, kSize}, 1, 1, 1, "");
    limitSectors(trial, "sectors loaded for each sector of keys and values",
                 2 * kTokens * kSize * sizeof(float), 1.25);
    tryAttention(trial, {0, 1, trial.ragged(3, 31)}, 1, 1, 1, "Most warps have no token here.");
    tryAttention(
        trial, {trial.ragged(9, 19), 3, trial.ragged(97, 127)}, 4, 2, 1,
        "Four heads share two heads' keys here, and the last row needs the others' in the cache.");
    tryAttention(trial, {trial.ragged(33, 47), 1, 32}, 2, 2, 300,
                 "These scores pass 89, where a float's exp overflows.");
}

void graph(Trial& trial) {
    trial.limit("calls of forward for each new token", tryTexts(trial).forwardsForNewToken, 0);
}

}  // namespace tensorf::inline linked::detail::labs
