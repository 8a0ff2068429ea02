// The cases for a kernel that runs a language model: tiny random models read a prompt, and then one
// token after another. The answer is that of the plain steps on the CPU, from the whole text at
// once.
#pragma once

#include "commands/check/rig.h"
#include "models/gpt2.h"
#include "models/llama.h"

namespace tensorf::inline linked::detail::checking {

struct TextCase {
    const char* name;
    std::map<std::string, std::string> settings;
    Index prompt, tokens;  // the second counts the prompt's too

    std::unique_ptr<LanguageModel> model(const LanguageOptions& options) const {
        RandomCheckpoint file(settings, options);
        if (settings.contains("n_embd")) return std::make_unique<Gpt2>(file);
        return std::make_unique<Llama>(file);
    }
};

inline std::vector<TextCase> textCases() {
    const auto gpt2 = [](const char* width, const char* heads, const char* hidden,
                         const char* layers) {
        return std::map<std::string, std::string>{{"vocab_size", "37"}, {"n_positions", "64"},
                                                  {"n_embd", width},    {"n_head", heads},
                                                  {"n_inner", hidden},  {"n_layer", layers}};
    };
    return {{"GPT-2, width 64", gpt2("64", "1", "64", "1"), 2, 4},
            {"GPT-2, width 15", gpt2("15", "3", "261", "1"), 1, 3},
            {"Llama, 4 heads on 2",
             {{"vocab_size", "11"},
              {"hidden_size", "8"},
              {"num_attention_heads", "4"},
              {"num_key_value_heads", "2"},
              {"head_dim", "4"},
              {"intermediate_size", "9"},
              {"num_hidden_layers", "2"}},
             9,
             12}};
}

inline Expected logitsByDefinition(const LanguageModel& model, std::span<const Index> ids,
                                   Index wanted) {
    // The logits are about 1, and sums in another order differ by 1e-6. Beside int8, whose own
    // rounding moves them by 1e-2, a kernel may round its inputs to 16 bits.
    const double tolerance = model.weights == WeightType::Int8 ? 1e-3 : 1e-4;
    const Index count = std::ssize(ids);
    const language::UsingKernel none(language::cpuSteps, nullptr);
    const Tokens tokens =
        model.newTokens(count, wanted, model.newCache(count)).holding(ids, 0, wanted);
    model.forward(tokens, nullptr);
    Expected expected(wanted, model.size.vocabulary);
    std::copy_n(tokens.logits.data(), tokens.logits.size(), expected.value.data());
    expected.tolerance.fill(tolerance);
    return expected;
}

/// Returns whether the kernel passed.
inline bool tryText(const TextEntry& kernel, Rig& rig, const TextCase& one, WeightType type) {
    const auto reference = one.model({type}), model = one.model({type, rig.place()});
    const Index vocabulary = model->size.vocabulary, inPrompt = std::min<Index>(one.prompt, 2);
    std::vector<Index> ids(one.tokens);
    for (Index& id : ids) id = rig.random.below(vocabulary);
    const Index rows = inPrompt + one.tokens - one.prompt;
    const Matrix out = rig.output("logits", Tensorf<2>(rows, vocabulary));
    const std::string name = std::string(one.name) + (type == WeightType::Float32   ? ""
                                                      : type == WeightType::Float16 ? ", f16"
                                                                                    : ", int8");
    return rig.passes(name, logitsByDefinition(*reference, ids, rows), [&] {
        const ReadText read = kernel(*model, one.tokens);
        const Tensorf<2> all = Tensorf<2>::wrap(out.data, out.shape, rig.place());
        all.range(0, 0, inPrompt).copyFrom(read(std::span(ids).first(one.prompt), 0, inPrompt));
        for (Index known = one.prompt, row = inPrompt; known < one.tokens; ++known, ++row)
            all.range(0, row, row + 1).copyFrom(read(std::span(ids).first(known + 1), known, 1));
    });
}

inline void tryCases(const TextEntry& kernel, Rig& rig) {
    const bool narrow = rig.precision() == Precision::F16;
    for (const TextCase& one : textCases())
        for (const WeightType type : narrow ? std::vector{WeightType::Float16, WeightType::Int8}
                                            : std::vector{WeightType::Float32})
            if (!tryText(kernel, rig, one, type)) return;
}

}  // namespace tensorf::inline linked::detail::checking
