// Byte-level BPE. Encoding cuts the text ever finer, and then joins bytes again:
//
//     the text                "It's lower<|end|>"
//     cut at added tokens     "It's lower"                     <|end|>
//     cut by a pattern        "It"  "'s"  " lower"
//     merge in each word                  " " l o w e r  →  " l" o w er  → ... →  " lower"
//
// This file has those steps first, and then the reading of tokenizer.json.
#include "io/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <queue>
#include <set>
#include <unordered_map>

#include "io/file.h"
#include "io/text_stream.h"

namespace tensorf::inline linked {

using namespace detail;

namespace {

// ---- Cutting text into words ----

/// GPT-2's words: the end of a contraction; letters, digits or other signs, each with one space
/// before them; and white space, which leaves its last character to what follows.
std::string wordPattern() {
    const std::string white = R"(\t-\r\x85\p{Z})";  // PCRE2's \s would take U+180E too
    return R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{L}\p{N})" + white + "]+|[" + white +
           "]+(?![^" + white + "])|[" + white + "]+";
}

using Pattern = std::shared_ptr<pcre2_code>;

Pattern compiled(const std::string& source) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                     PCRE2_UTF, &error, &offset, nullptr);
    if (code == nullptr) fail("PCRE2 cannot compile the pattern: error ", error);
    return {code, pcre2_code_free};
}

/// Visits each match, and each stretch between two; without a pattern, the whole text. The text
/// must be UTF-8: PCRE2's own check would read all the rest of it again for every match.
template <class Visit>
void split(const Pattern& pattern, std::string_view text, const Visit& visit) {
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                  pcre2_match_data_free);
    while (pattern && !text.empty()) {
        const int status = pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                       text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
        if (status == PCRE2_ERROR_NOMATCH) break;
        if (status < 0) fail("PCRE2 cannot match the pattern: error ", status);
        const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
        if (ends[0] > 0) visit(text.substr(0, ends[0]));
        visit(text.substr(ends[0], ends[1] - ends[0]));
        text.remove_prefix(ends[1]);
    }
    if (!text.empty()) visit(text);
}

using AddedTokens = std::map<std::string, int, std::less<>>;

/// The longest token that the text starts with, or null. In sorted order, it is the last token
/// before the text, or else lies within what that one and the text have in common.
const AddedTokens::value_type* longestAtStart(const AddedTokens& tokens, std::string_view text) {
    for (auto at = tokens.upper_bound(text); at != tokens.begin(); at = tokens.upper_bound(text)) {
        const auto& token = *std::prev(at);
        if (text.starts_with(token.first)) return &token;
        text = {text.begin(), std::ranges::mismatch(text, token.first).in1};
    }
    return nullptr;
}

/// Appends the id of each added token, and visits the text between them.
template <class Visit>
void split(const AddedTokens& tokens, std::string_view text, std::vector<Index>& ids,
           const Visit& visit) {
    for (std::size_t at = 0; at < text.size();) {
        if (const auto* token = longestAtStart(tokens, text.substr(at))) {
            visit(text.substr(0, at));
            ids.push_back(token->second);
            text.remove_prefix(std::exchange(at, 0) + token->first.size());
        } else {
            ++at;
        }
    }
    visit(text);
}

// ---- Merging a word's bytes ----

constexpr int kNone = -1;

struct Bpe {
    struct Merge {
        int rank, id;  // its place in the file's list, and the token that it makes
    };
    std::vector<int> idOfByte = std::vector(256, kNone);
    std::unordered_map<Index, Merge> merges;  // by the key of the two tokens' ids

    static Index key(int left, int right) { return left * (Index{1} << 32) + right; }
};

/// One token of a word, in a list that is linked by the positions of the tokens' first bytes.
struct Part {
    int id;
    Index before, after;
};

/// A part for each byte, and one without an id at the end.
std::vector<Part> partsOf(const Bpe& bpe, std::string_view word) {
    std::vector<Part> parts;
    while (!word.empty()) {
        const auto [code, bytes] = takeCharacter(word);
        for (const char byte : bytes) {
            const int id = bpe.idOfByte[std::uint8_t(byte)];
            if (id == kNone)
                fail("the vocabulary cannot spell the character U+", std::hex, std::uppercase,
                     std::setfill('0'), std::setw(4), code, "; remove it from the text");
            parts.push_back({id, std::ssize(parts) - 1, std::ssize(parts) + 1});
        }
    }
    parts.push_back({kNone, kNone, kNone});
    return parts;
}

/// Joins the neighbours whose merge has the lowest rank, the leftmost first, until none has a
/// merge. Searching the word for them each time would take quadratic time, so they wait in a heap.
void encodeWord(const Bpe& bpe, std::string_view word, std::vector<Index>& ids) {
    std::vector<Part> parts = partsOf(bpe, word);
    const auto mergeAt = [&](Index at) -> const Bpe::Merge* {
        if (at == kNone) return nullptr;
        const auto found = bpe.merges.find(Bpe::key(parts[at].id, parts[parts[at].after].id));
        return found == bpe.merges.end() ? nullptr : &found->second;
    };
    using Offer = std::pair<int, Index>;  // a rank and a position
    std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
    const auto offer = [&](Index at) {
        if (const Bpe::Merge* merge = mergeAt(at)) offers.emplace(merge->rank, at);
    };

    for (Index at = 0; at < std::ssize(word); ++at) offer(at);
    while (!offers.empty()) {
        const auto [rank, at] = offers.top();
        offers.pop();
        const Bpe::Merge* merge = mergeAt(at);
        if (merge == nullptr || merge->rank != rank) continue;  // one of the two has merged since
        Part &left = parts[at], &right = parts[left.after];
        left = {merge->id, left.before, right.after};
        right.id = kNone;
        parts[left.after].before = at;
        offer(left.before);
        offer(at);
    }
    for (const Part& part : parts)
        if (part.id != kNone) ids.push_back(part.id);
}

// ---- Reading tokenizer.json ----

using Tree = nlohmann::json;
using Event = Tree::parse_event_t;

constexpr std::size_t kMostFileBytes = 16 << 20;  // GPT-2 has 1.3 MiB,
constexpr std::size_t kMostTokens = 1 << 19;      // 50,257 tokens and about as many merges,
constexpr std::size_t kLongestToken = 1024;       // and 256 bytes in the longest token's spelling
constexpr int kMostDepth = 16;
constexpr int kMostSettings = 20'000;  // values outside the two long lists; an added token has 8

void addToken(std::vector<std::string>& tokens, const std::string& token, const Tree& id) {
    if (token.empty() || token.size() > kLongestToken)
        fail("the token ", inQuotes(token), " must have from 1 to ", kLongestToken, " bytes");
    if (!id.is_number_unsigned() || id.get<std::size_t>() >= kMostTokens)
        fail("the token ", inQuotes(token), " must have an id from 0 to ", kMostTokens - 1);
    const auto at = id.get<std::size_t>();
    tokens.resize(std::max(tokens.size(), at + 1));
    if (!tokens[at].empty()) fail("two tokens have the id ", at);
    tokens[at] = token;
}

/// A merge is "a b" or ["a", "b"], and is kept in the first spelling.
void addToMerges(std::vector<std::string>& merges, bool inPair, Event event, const Tree& value) {
    if (event == Event::array_end) return;
    if (!inPair) merges.emplace_back();
    if (merges.size() > kMostTokens) fail("there are more merges than the limit of ", kMostTokens);
    if (!inPair && event == Event::array_start) return;
    if (event != Event::value || !value.is_string()) fail("a merge is not a pair of tokens");
    merges.back().append(merges.back().empty() ? "" : " ") += value.get_ref<const std::string&>();
}

/// Returns the settings. The two long lists are taken out as they pass the parser, since in its
/// tree they would need several times the memory.
Tree parse(std::string_view json, std::vector<std::string>& tokens,
           std::vector<std::string>& merges) {
    std::array<std::string, kMostDepth + 1> path;  // the latest key at each depth
    std::array<std::set<std::string>, kMostDepth + 1> keys;
    int settings = 0;
    const auto keep = [&](int depth, Event event, const Tree& value) {
        if (depth >= kMostDepth) fail("the JSON nests deeper than ", kMostDepth, " levels");
        if (event == Event::key) path[depth] = value.get_ref<const std::string&>();
        const std::string_view list = path[1] == "model" ? std::string_view(path[2]) : "";
        if (list == "vocab" && depth == 2 && event == Event::array_start)
            fail("model.vocab is a list, as in a Unigram model, but only BPE is implemented");
        if (list == "vocab" && depth > 2) {
            if (event != Event::key) addToken(tokens, path[3], value);
            return false;
        }
        if (list == "merges" && depth > 2) {
            addToMerges(merges, depth > 3, event, value);
            return event == Event::array_start;
        }
        if (event == Event::object_start) keys[depth + 1].clear();
        if (event == Event::key && !keys[depth].insert(path[depth]).second)
            fail("the JSON has the key ", inQuotes(path[depth]), " twice");
        const bool isNew = event == Event::value || value.is_discarded();  // or not yet filled
        if (isNew && ++settings > kMostSettings)
            fail("the settings have more values than the limit of ", kMostSettings);
        return true;
    };
    if (json.size() > kMostFileBytes)
        fail("the JSON is larger than the limit of ", kMostFileBytes >> 20, " MiB");
    Tree tree = Tree::parse(json.begin(), json.end(), keep, /*allow_exceptions=*/false);
    // The parser would take a zero byte for the end of the text.
    if (!tree.is_object() || json.find('\0') != std::string_view::npos)
        fail("this is not a valid JSON object in UTF-8");
    return tree;
}

// All that is implemented: for each key, its values or the name of its type. Null may be left out.
// Truncation and padding are left over from the last batch, and transformers resets them too.
constexpr const char* kFile = R"({"version": [null, "1.0"], "model": "object",
    "added_tokens": "array", "pre_tokenizer": "object", "decoder": "object",
    "post_processor": "any", "normalizer": [null], "truncation": "any", "padding": "any"})";
constexpr const char* kModel = R"({"type": [null, "BPE"], "vocab": "object", "merges": "array",
    "dropout": [null, 0], "unk_token": [null], "fuse_unk": "any", "byte_fallback": [null, false],
    "continuing_subword_prefix": [null, ""], "end_of_word_suffix": [null, ""],
    "ignore_merges": [null, false]})";
constexpr const char* kAddedToken = R"({"id": "number", "content": "string", "special": "any",
    "normalized": "boolean", "lstrip": [false], "rstrip": [false], "single_word": [false]})";
constexpr const char* kSequence = R"({"type": ["Sequence"], "pretokenizers": "array"})";
constexpr const char* kDigits = R"({"type": ["Digits"], "individual_digits": "boolean"})";
constexpr const char* kByteLevel = R"({"type": ["ByteLevel"], "add_prefix_space": "boolean",
    "use_regex": [null, true, false], "trim_offsets": "any"})";
constexpr const char* kEmptyTemplate = R"({"type": ["TemplateProcessing"], "pair": "any",
    "single": [[{"Sequence": {"id": "A", "type_id": 0}}]], "special_tokens": "any"})";

Tree member(const Tree& object, const std::string& key) {
    return object.contains(key) ? object[key] : Tree();
}

/// Throws unless the object keeps to one of the above. Its type comes first, as it says the most.
void require(const Tree& object, const std::string& prefix, const char* implemented) {
    constexpr std::size_t kMostShown = 100;
    const Tree rules = Tree::parse(implemented);
    const auto check = [&](const std::string& key) {
        const Tree value = member(object, key), rule = member(rules, key);
        if (rule == "any" || rule == value.type_name() || (rule.is_null() && value.is_null()))
            return;
        if (rule.is_array() && std::find(rule.begin(), rule.end(), value) != rule.end()) return;
        if (value.is_null()) fail("the setting ", inQuotes(prefix + key), " is missing");
        const Tree shown = value.contains("type") ? value["type"] : value;
        fail(inQuotes(prefix + key), " is ", withEscapes(shown.dump().substr(0, kMostShown)),
             ", which is not implemented", rule.is_null() ? "" : "; expected " + rule.dump());
    };
    if (rules.contains("type")) check("type");
    for (const auto& rule : rules.items()) check(rule.key());
    for (const auto& setting : object.items()) check(setting.key());
}

void requireImplemented(const Tree& settings) {
    if (!settings.contains("model")) fail("this JSON has no \"model\", so it is no tokenizer.json");
    require(settings["model"], "model.", kModel);
    require(settings, "", kFile);
    require(settings["decoder"], "decoder.", kByteLevel);
    if (const Tree last = member(settings, "post_processor"); !last.is_null())
        require(last, "post_processor.", last.contains("single") ? kEmptyTemplate : kByteLevel);
}

/// The file spells each byte as a visible character: as itself if Latin-1 shows it, and the others
/// in their order from U+0100, which makes a space "Ġ". Nothing if the token is not spelled so.
std::optional<std::string> bytesOf(std::string_view token) {
    const auto isVisible = [](int c) { return (c > 32 && c < 127) || (c > 160 && c != 173); };
    static const std::string kInvisible = [&] {
        std::string all;
        for (int byte = 0; byte < 256; ++byte)
            if (!isVisible(byte)) all += char(byte);
        return all;
    }();
    std::string bytes;
    while (!token.empty()) {
        const UChar32 code = takeCharacter(token).code;
        if (!isVisible(code) || code >= 256 + std::ssize(kInvisible)) return std::nullopt;
        bytes += code < 256 ? char(code) : kInvisible[code - 256];
    }
    return bytes;
}

using Vocabulary = std::unordered_map<std::string, int>;  // by the file's spelling

}  // namespace

struct Tokenizer::Tables {
    std::vector<std::string> tokens;  // the bytes of each id; none if it has no token
    AddedTokens added, addedNormalized;
    Pattern digits, words;  // either may be null
    bool prefixSpace = false;
    Bpe bpe;

    explicit Tables(std::string_view json) {
        std::vector<std::string> merges;
        const Tree settings = parse(json, tokens, merges);
        requireImplemented(settings);
        readPreTokenizer(settings["pre_tokenizer"]);
        Vocabulary vocabulary = readVocabulary();
        bpe.merges.reserve(merges.size());
        for (int rank = 0; rank < std::ssize(merges); ++rank)
            readMerge(merges[rank], rank, vocabulary);
        for (const Tree& token : settings["added_tokens"]) readAddedToken(token, vocabulary);
    }

    void readPreTokenizer(const Tree& given) {
        const bool isSequence = member(given, "type") == "Sequence";
        if (isSequence) require(given, "pre_tokenizer.", kSequence);
        const Tree steps = isSequence ? given["pretokenizers"] : Tree::array({given});
        for (std::size_t i = 0; i < steps.size(); ++i)
            require(steps[i], "pre_tokenizer.", i + 1 < steps.size() ? kDigits : kByteLevel);
        if (steps.empty() || steps.size() > 2)
            fail("the pre_tokenizer must be one ByteLevel, after at most one Digits");
        if (steps.size() == 2)
            digits = compiled(steps[0]["individual_digits"] == true ? R"(\p{N})" : R"(\p{N}+)");
        if (member(steps.back(), "use_regex") != false) words = compiled(wordPattern());
        prefixSpace = steps.back()["add_prefix_space"] == true;
    }

    /// Turns the tokens from their spelling into their bytes.
    Vocabulary readVocabulary() {
        if (tokens.empty()) fail("the vocabulary is empty");
        Vocabulary vocabulary(tokens.size());
        for (int id = 0; id < std::ssize(tokens); ++id) {
            if (tokens[id].empty()) continue;
            if (!vocabulary.emplace(tokens[id], id).second)
                fail("the vocabulary has the token ", inQuotes(tokens[id]), " twice");
            if (const auto bytes = bytesOf(tokens[id])) {
                tokens[id] = *bytes;
                if (bytes->size() == 1) bpe.idOfByte[std::uint8_t(bytes->front())] = id;
            }
        }
        return vocabulary;
    }

    void readMerge(const std::string& merge, int rank, const Vocabulary& vocabulary) {
        const auto idOf = [&](const std::string& token) {
            const auto found = vocabulary.find(token);
            if (found != vocabulary.end()) return found->second;
            fail("the merge ", inQuotes(merge), " needs ", inQuotes(token), ", which is no token");
        };
        if (std::ranges::count(merge, ' ') != 1)
            fail("the merge ", inQuotes(merge), " is not a pair of tokens");
        const std::size_t space = merge.find(' ');
        const std::string left = merge.substr(0, space), right = merge.substr(space + 1);
        const int leftId = idOf(left), rightId = idOf(right);
        bpe.merges[Bpe::key(leftId, rightId)] = {rank, idOf(left + right)};
    }

    /// tokenizers numbers a new token itself, whatever the file says, so the two must agree.
    void readAddedToken(const Tree& token, Vocabulary& vocabulary) {
        require(token, "added_tokens.", kAddedToken);
        const auto content = token["content"].get<std::string>();
        const auto [entry, isNew] = vocabulary.emplace(content, int(vocabulary.size()));
        if (isNew) addToken(tokens, content, token["id"]);
        if (token["id"] != entry->second)
            fail("the added token ", inQuotes(content), " has the id ", token["id"].dump(),
                 ", but its place in the vocabulary is ", entry->second);
        if (added.contains(content) || addedNormalized.contains(content))
            fail("the token ", inQuotes(content), " is added twice");
        (token["normalized"] == true ? addedNormalized : added)[content] = entry->second;
    }
};

// ---- The interface ----

Tokenizer::Tokenizer(const std::string& path) {
    const Bytes file = readFile(path, kMostFileBytes);
    const std::string_view json(reinterpret_cast<const char*>(file.data()), file.size());
    *this = naming(path, [&] { return fromJson(json); });
}

Tokenizer Tokenizer::fromJson(std::string_view json) {
    return Tokenizer(std::make_shared<const Tables>(json));
}

std::vector<Index> Tokenizer::encode(std::string_view text) const {
    for (std::string_view rest = text; !rest.empty();)
        if (const std::size_t offset = text.size() - rest.size(); takeCharacter(rest).code < 0)
            fail("the text is not UTF-8 at byte offset ", offset);

    const Tables& tables = *tables_;
    std::vector<Index> ids;
    const auto byMerges = [&](std::string_view word) { encodeWord(tables.bpe, word, ids); };
    const auto byWords = [&](std::string_view piece) {
        std::string spaced = tables.prefixSpace && !piece.starts_with(' ') ? " " : "";
        split(tables.words, spaced.append(piece), byMerges);
    };
    const auto byDigits = [&](std::string_view piece) { split(tables.digits, piece, byWords); };
    // Tokens that are marked as normalized are looked for only in what the others leave.
    split(tables.added, text, ids,
          [&](std::string_view piece) { split(tables.addedNormalized, piece, ids, byDigits); });
    return ids;
}

std::string Tokenizer::decode(std::span<const Index> ids) const {
    std::string bytes;
    for (const Index id : ids)
        if (id >= 0 && id < size()) bytes += tables_->tokens[id];
    return bytes;
}

Index Tokenizer::size() const { return std::ssize(tables_->tokens); }

}  // namespace tensorf::inline linked
