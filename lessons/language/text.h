// What the steps of this ladder share: a text's memory on the GPU, and one pass of some tokens
// through a model (models/gpt2.h). The ladder is about its products and its attention. The small
// steps between them, such as the norms, stay the engine's.
#pragma once

#include "fast/language/model.h"
#include "fast/registry.h"

namespace tensorf::inline linked::detail::lessons {

using language::Attend;
using language::Linear;

/// Null stands for the plain kernel, a thread for each item of fast/language/steps.h.
struct TextKernels {
    void (*linear)(const Linear& step, Stream stream) = nullptr;
    void (*attend)(const Attend& step, Stream stream) = nullptr;
};

struct Text {
    const LanguageModel& model;
    TextKernels kernels;
    Tokens room;

    Text(const LanguageModel& given, Index capacity, TextKernels chosen = {})
        : model(given),
          kernels(chosen),
          room(given.newTokens(capacity, std::min(capacity, kMostWanted),
                               given.newCache(capacity))) {}

    /// Queues the model's kernels for the tokens.
    void launch(const Tokens& tokens, Stream stream) const {
        static TextKernels ours;
        static language::StepKernel engines;
        ours = kernels, engines = language::gpuSteps.tuned;
        const language::UsingKernel only(
            language::gpuSteps, [](const language::AnyStep& any, Stream on) {
                if (const auto* step = std::get_if<Linear>(&any))
                    return ours.linear != nullptr && (ours.linear(*step, on), true);
                if (const auto* step = std::get_if<Attend>(&any))
                    return ours.attend != nullptr && (ours.attend(*step, on), true);
                return engines != nullptr && engines(any, on);
            });
        model.forward(tokens, stream);
    }

    /// Takes the ids, which stand from `position` on, through the model. Their keys and values stay
    /// in the cache. Returns the logits for the last `wanted` of them, on the GPU.
    Tensorf<2> pass(std::span<const Index> ids, Index position, Index wanted) const {
        const Tokens tokens = room.holding(ids, position, wanted);
        launch(tokens, nullptr);
        return tokens.logits;
    }
};

ReadText withCache(const Text& text);                     // step 2
void narrowLinear(const Linear& step, Stream stream);     // step 4
void attendInOnePass(const Attend& step, Stream stream);  // step 5

}  // namespace tensorf::inline linked::detail::lessons
