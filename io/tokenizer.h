// Text to token ids and back: byte-level BPE, read from a model's tokenizer.json.
// To print tokens as they come, see io/text_stream.h.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked {

/// It never changes, so copies share their tables, and any number of threads may use one.
class Tokenizer {
public:
    /// Refuses, by its name, any setting that is not implemented. Errors name the file.
    explicit Tokenizer(const std::string& path);

    /// The same from the file's text. Errors name only the cause.
    static Tokenizer fromJson(std::string_view json);

    /// The ids that Hugging Face's tokenizers gives. Throws if the text is not UTF-8, or has a
    /// character that the vocabulary cannot spell, which that library would drop.
    std::vector<Index> encode(std::string_view text) const;

    /// The tokens' bytes, which may end inside a character. An id without a token gives nothing.
    std::string decode(std::span<const Index> ids) const;

    /// One more than the largest id.
    Index size() const;

private:
    struct Tables;
    explicit Tokenizer(std::shared_ptr<const Tables> tables) : tables_(std::move(tables)) {}

    std::shared_ptr<const Tables> tables_;
};

}  // namespace tensorf::inline linked
