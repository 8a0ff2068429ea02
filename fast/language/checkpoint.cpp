// The functions of checkpoint.h.
#include "fast/language/checkpoint.h"

#include <charconv>

namespace tensorf::inline linked {

using namespace detail;

// ---- Settings ----

namespace {

constexpr Index kMostSize = 1 << 24;

std::optional<Index> wholeNumber(std::string_view word) {
    Index value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    return error == std::errc() && end == word.data() + word.size() ? std::optional(value)
                                                                    : std::nullopt;
}

/// These matter only to training, to other heads than the language model's, or to other programs.
/// The last five suggest how to sample, which is the caller's choice.
bool changesNothing(std::string_view key) {
    for (const char* start : {"_",
                              "architectures",
                              "transformers",
                              "torch_dtype",
                              "dtype",
                              "use_cache",
                              "summary_",
                              "task_specific_params",
                              "id2label",
                              "label2id",
                              "initializer_range",
                              "pad_token_id",
                              "gradient_checkpointing",
                              "output_past",
                              "n_ctx",
                              "pretraining_tp",
                              "is_llama_config",
                              "reorder_and_upcast_attn",
                              "n_special",
                              "predict_special_tokens",
                              "output_attentions",
                              "output_hidden_states",
                              "do_sample",
                              "temperature",
                              "top_",
                              "max_length",
                              "max_new_tokens"})
        if (key.starts_with(start)) return true;
    return key.ends_with("pdrop") || key.ends_with("dropout");
}

}  // namespace

std::optional<std::string> Config::take(const std::string& key) {
    taken_.insert(key);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
}

void Config::refuse(const std::string& key, const std::string& cause) const {
    const auto found = values_.find(key);
    fail(name_, ": ", key, " is ", found == values_.end() ? "missing" : found->second, ", ", cause);
}

Index Config::size(const std::string& key, std::optional<Index> otherwise) {
    const std::optional<std::string> word = take(key);
    const std::optional<Index> value = word ? wholeNumber(*word) : otherwise;
    if (!value || *value < 1 || *value > kMostSize)
        refuse(key, "but must be a whole number from 1 to " + std::to_string(kMostSize));
    return *value;
}

float Config::number(const std::string& key, float otherwise) {
    const std::optional<std::string> word = take(key);
    if (!word) return otherwise;
    std::istringstream digits(*word);
    digits.imbue(std::locale::classic());
    float value = 0;
    if (!(digits >> value) || !digits.eof() || value <= 0)
        refuse(key, "but must be a positive number");
    return value;
}

std::vector<Index> Config::ids(const std::string& key, Index vocabulary,
                               const std::vector<Index>& otherwise) {
    const std::optional<std::string> words = take(key);
    std::vector<Index> found = words ? std::vector<Index>() : otherwise;
    std::istringstream list(words.value_or(""));
    for (std::string word; std::getline(list, word, ',');) {
        const std::optional<Index> id = wholeNumber(word);
        if (!id) refuse(key, "but must be a token's id, or a list of them");
        found.push_back(*id);
    }
    // transformers saves its defaults even for a vocabulary that has no such token.
    std::erase_if(found, [&](Index id) { return id < 0 || id >= vocabulary; });
    return found;
}

std::string Config::choice(const std::string& key, const std::vector<std::string>& implemented) {
    const std::string word = take(key).value_or(implemented.front());
    if (std::ranges::count(implemented, word) > 0) return word;
    std::string list;
    for (const std::string& one : implemented) list.append(list.empty() ? "" : " or ") += one;
    refuse(key, "but only " + list + " is implemented");
}

void Config::refuseTheRest() const {
    for (const auto& [key, value] : values_)
        if (!taken_.contains(key) && !changesNothing(key)) refuse(key, "which is not implemented");
}

// ---- Tensors ----

Tensorf<1> Checkpoint::vector(const std::string& name, Index length) {
    storedType(name, {length});
    const Tensorf<1> values(length), placed({length}, options.place);
    read(name, 0, std::span(values.data(), length));
    for (Index i = 0; i < length; ++i)
        if (!isFinite(values[i])) reject(name, "a value is not finite (NaN or infinity)");
    placed.copyFrom(values);
    return placed;
}

WeightMatrix Checkpoint::rounded(const std::string& name, Index outputs, Index inputs, bool turned,
                                 const WeightOptions& how) try {
    const auto fetch = [&](Index first, Index count) {
        if (floats_.size() < count) floats_ = Tensorf<1>(count);
        read(name, first, std::span(floats_.data(), count));
        return floats_.range(0, 0, count);
    };
    const Tensorf<2> all =
        turned ? fetch(0, outputs * inputs).reshape(inputs, outputs).transpose() : Tensorf<2>();
    const auto rowsAt = [&](Index first, Index count) {
        return turned ? all.range(0, first, first + count)
                      : fetch(first * inputs, count * inputs).reshape(count, inputs);
    };
    return {outputs, inputs, rowsAt, how};
} catch (const Error& error) {
    reject(name, error.what());
    throw;  // never reached, but a compiler cannot tell that of a virtual call
}

WeightMatrix Checkpoint::counted(WeightMatrix matrix) {
    weights += matrix.outputs() * matrix.inputs(), bytes += matrix.bytes();
    return matrix;
}

WeightMatrix Checkpoint::matrix(const std::string& name, Index outputs, Index inputs,
                                const Tensorf<1>& inputSizes) {
    const WeightType stored = storedType(name, {outputs, inputs}),
                     type = options.weights.value_or(stored);
    return counted(rounded(name, outputs, inputs, false, {type, options.place, inputSizes}));
}

WeightMatrix Checkpoint::turnedMatrix(const std::string& name, Index outputs, Index inputs) {
    const WeightType stored = storedType(name, {inputs, outputs}),
                     type = options.weights.value_or(stored);
    return counted(rounded(name, outputs, inputs, true, {type, options.place}));
}

WeightMatrix Checkpoint::table(const std::string& name, Index rows, Index width) {
    return rounded(name, rows, width, false, {storedType(name, {rows, width}), options.place});
}

// ---- Random tensors ----

WeightType RandomCheckpoint::storedType(const std::string& /*name*/,
                                        const std::vector<Index>& shape) {
    shape_ = shape;
    return WeightType::Float32;
}

/// A gain is near 1, and a matrix keeps the size of its inputs.
void RandomCheckpoint::read(const std::string& name, Index first, std::span<float> values) {
    const bool isGain = shape_.size() == 1 && name.ends_with("weight");
    const float spread = shape_.size() == 1 ? 0.2f : std::sqrt(3 / float(std::ranges::min(shape_)));
    std::uint32_t counter = 0;
    for (const char letter : name) counter = (counter + std::uint8_t(letter)) * 65599;
    counter += std::uint32_t(first);
    for (float& value : values) {
        std::uint32_t bits = counter++ * 0x9e3779b1;  // multiplications and shifts mix its bits
        bits = (bits ^ bits >> 15) * 0x85ebca77, bits = (bits ^ bits >> 13) * 0xc2b2ae3d;
        value = float(isGain) + spread * float(std::int32_t(bits)) * 0x1p-31f;
    }
}

void RandomCheckpoint::reject(const std::string& name, const std::string& cause) {
    fail("the random model's ", name, ": ", cause);
}

}  // namespace tensorf::inline linked
