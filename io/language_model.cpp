// A folder as a Checkpoint. The weights are read in pieces, so the file is never in memory.
#include "io/language_model.h"

#include <filesystem>

#include "io/file.h"
#include "io/quotes.h"
#include "io/safetensors.h"
#include "models/gpt2.h"
#include "models/llama.h"

namespace tensorf::inline linked {

using namespace detail;

namespace {

/// As a message may show it: escaped, and not endless.
std::string shown(std::string_view words) {
    constexpr std::size_t kMostBytes = 200;
    return withEscapes(words.substr(0, kMostBytes)) + (words.size() > kMostBytes ? "..." : "");
}

std::string spelling(const Json& value) {
    if (value.kind != Json::List) return value.text;
    std::string list;
    for (const Json& item : value.items) list.append(list.empty() ? "" : ",") += spelling(item);
    return list;
}

void flatten(const Json& object, const std::string& prefix,
             std::map<std::string, std::string>& to) {
    for (const Json& member : object.items) {
        const std::string key = prefix + shown(member.key);
        if (member.kind == Json::Object)
            flatten(member, key + ".", to);
        else if (key.ends_with("token_id") && member.kind == Json::Null)
            to[key] = "";  // there is none, whatever the default
        else if (member.kind != Json::Null)
            to[key] = shown(spelling(member));
    }
}

Config readConfig(const std::string& path) {
    const Bytes json = readFile(path, 1 << 20);
    return parseConfig({reinterpret_cast<const char*>(json.data()), json.size()}, path);
}

bool isGpt2(Config& config) { return config.choice("model_type", {"gpt2", "llama"}) == "gpt2"; }

/// Its tokens take the place of config.json's, as in transformers.
void readGenerationConfig(const std::string& path, LanguageModel& model) {
    Config config = readConfig(path);
    model.startIds = config.ids("bos_token_id", model.size.vocabulary, model.startIds);
    model.endIds = config.ids("eos_token_id", model.size.vocabulary, model.endIds);
    config.choice("repetition_penalty", {"1.0", "1"});
    config.choice("num_beams", {"1"});
    config.refuseTheRest();
}

class Folder : public Checkpoint {
public:
    Folder(Config settings, const std::string& path, const LanguageOptions& given)
        : Checkpoint(std::move(settings), given), path_(path), file_(openSafetensors(path)) {
        // Saved with its head, a model has the rest under one more name.
        for (const auto& [name, entry] : file_.tensors()) {
            const bool within = name.starts_with("transformer.") || name.starts_with("model.");
            if (!names_.emplace(within ? name.substr(name.find('.') + 1) : name, name).second)
                fail(path, ": the tensor ", inQuotes(name), " is there under two names");
        }
    }

    /// Older files also hold a mask or angles, which are no weights, or a tied matrix twice.
    void requireAllUsed() {
        for (const auto& [name, inFile] : names_)
            if (!used_.contains(name) && !name.ends_with(".attn.bias") &&
                !name.ends_with(".attn.masked_bias") && !name.ends_with(".inv_freq") &&
                !(name == "lm_head.weight" && isCopyOfWords(name)))
                fail(path_, ": the tensor ", inQuotes(inFile),
                     " has no place in the model that config.json describes");
    }

private:
    std::string inFile(const std::string& name) const {
        return names_.contains(name) ? names_.at(name) : name;
    }

    bool isCopyOfWords(const std::string& head) {
        constexpr Index kAtOnce = 1 << 16;
        const std::string words =
            names_.contains("wte.weight") ? "wte.weight" : "embed_tokens.weight";
        const std::vector<Index>& shape = file_.tensors().at(inFile(words)).shape;
        storedType(head, shape);
        for (Index first = 0; first < elementCount(shape); first += kAtOnce) {
            std::vector<float> a(std::min(kAtOnce, elementCount(shape) - first)), b(a.size());
            read(head, first, a), read(words, first, b);
            if (a != b) return false;
        }
        return true;
    }

    WeightType storedType(const std::string& name, const std::vector<Index>& shape) override {
        const std::vector<Index> found =
            naming(path_, [&] { return file_.shape(inFile(name), shape.size()); });
        if (found != shape)
            reject(name, "it is " + text(found) + ", but config.json makes it " + text(shape));
        used_.insert(name);
        const std::string& type = file_.tensors().at(inFile(name)).type;
        return type == "F16"    ? WeightType::Float16
               : type == "BF16" ? WeightType::BFloat16
                                : WeightType::Float32;
    }

    void read(const std::string& name, Index first, std::span<float> values) override {
        file_.readPart(inFile(name), first, values);
    }

    [[noreturn]] void reject(const std::string& name, const std::string& cause) override {
        fail(path_, ": the tensor ", inQuotes(inFile(name)), ": ", cause);
    }

    std::string path_;
    Safetensors file_;
    std::map<std::string, std::string> names_;  // the file's, by the model's
    std::set<std::string> used_;
};

}  // namespace

Config detail::parseConfig(std::string_view json, const std::string& name) {
    const Json root = naming(name, [&] { return parseJson(json, "the file"); });
    if (root.kind != Json::Object) fail(name, ": the file is not a JSON object");
    std::map<std::string, std::string> values;
    flatten(root, "", values);
    return {std::move(values), name};
}

Config detail::configIn(const std::string& folder) {
    Config config = readConfig(std::filesystem::path(folder) / "config.json");
    if (!config.has("model_type")) config.refuse("model_type", "but must be gpt2 or llama");
    isGpt2(config);
    return config;
}

std::unique_ptr<LanguageModel> buildLanguageModel(Checkpoint& checkpoint) {
    if (isGpt2(checkpoint.config)) return std::make_unique<Gpt2>(checkpoint);
    return std::make_unique<Llama>(checkpoint);
}

std::unique_ptr<LanguageModel> loadLanguageModel(const std::string& folder,
                                                 const LanguageOptions& options) {
    const std::filesystem::path root(folder);
    const std::string generation = root / "generation_config.json",
                      weights = root / "model.safetensors";
    Config config = configIn(folder);
    std::error_code unknown;
    if (!std::filesystem::exists(weights, unknown) &&
        std::filesystem::exists(weights + ".index.json", unknown))
        fail(weights, ": weights in several files are not implemented; save them as this one");
    Folder checkpoint(std::move(config), weights, options);
    std::unique_ptr<LanguageModel> model = buildLanguageModel(checkpoint);
    checkpoint.requireAllUsed();
    if (std::filesystem::exists(generation, unknown)) readGenerationConfig(generation, *model);
    return model;
}

}  // namespace tensorf::inline linked
