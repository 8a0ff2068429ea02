// Loading a language model from a folder, as huggingface.co has it. docs/language.md says which.
#pragma once

#include "fast/language/model.h"

namespace tensorf::inline linked {

/// Reads config.json and model.safetensors. The first says whether it is a Gpt2 or a Llama.
std::unique_ptr<LanguageModel> loadLanguageModel(const std::string& folder,
                                                 const LanguageOptions& options = {});

/// The same, from any checkpoint.
std::unique_ptr<LanguageModel> buildLanguageModel(Checkpoint& checkpoint);

namespace detail {

/// From the text of a config.json. `name` starts each error.
Config parseConfig(std::string_view json, const std::string& name);

/// Throws at once if the model is of another type.
Config configIn(const std::string& folder);

}  // namespace detail
}  // namespace tensorf::inline linked
