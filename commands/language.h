// What generate and score share: the folder, the model on its processor, and the kernel.
#pragma once

#include "commands/commands.h"
#include "commands/results.h"
#include "fast/language/decoder.h"

namespace tensorf::inline linked::detail {

/// --model, or where `make gpt2` puts GPT-2. Throws if there is no such folder.
std::string modelFolder(const Settings& settings);

/// By --weights; nothing for its default.
std::optional<WeightType> weightTypeNamed(const std::string& name);
const char* nameOf(WeightType type);

class LoadedModel {
public:
    /// --device auto decides by how many tokens are read at once, and how many are then written.
    LoadedModel(const std::string& folder, const Settings& settings, Index toRead, Index toWrite);

    const LanguageModel& model() const { return *model_; }
    const TextRun& run() const { return run_; }

    /// Throws if the tokenizer gave an id that the model lacks.
    void requireKnown(std::span<const Index> ids) const;

    /// Makes room for a text of so many tokens.
    void prepare(Index capacity);

    /// As a ReadText does, but the logits are on the CPU.
    Tensorf<2> read(std::span<const Index> text, Index known, Index wanted);
    Index readAndChoose(std::span<const Index> text, Index known);

private:
    std::unique_ptr<LanguageModel> model_;
    TextRun run_;
    std::optional<Decoder> decoder_;
    ReadText byKernel_;  // in the decoder's place, if --kernel names one
};

/// "on the CPU", with the weights and the kernel.
std::string whereRun(const TextRun& run);

}  // namespace tensorf::inline linked::detail
