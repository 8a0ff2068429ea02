#include "io/tokenizer.h"

#include <cstdlib>
#include <thread>

#include "io/safetensors.h"
#include "io/text_stream.h"
#include "tests/support.h"

using detail::forTerminal, detail::TextStream;

namespace {

using Ids = std::vector<Index>;
using Words = std::vector<std::string>;

std::string addedToken(int id, const std::string& content, bool normalized = false) {
    return R"({"id":)" + std::to_string(id) + R"(,"content":")" + content +
           R"(","lstrip":false,"rstrip":false,"single_word":false,"special":true,"normalized":)" +
           (normalized ? "true}" : "false}");
}

const std::string kByteLevel = R"({"type":"ByteLevel","add_prefix_space":false,"use_regex":true})";
const std::string kDigits = R"({"type":"Digits","individual_digits":true})";

std::string sequence(const std::string& steps) {
    return R"({"type":"Sequence","pretokenizers":[)" + steps + "]}";
}

/// A tokenizer that a test can change. Ġ is a space, Ċ a newline, Ã© the two bytes of é, Â² those
/// of ², Â and ł those of a no-break space, and á, ł and İ those of U+180E.
struct TokenizerFile {
    std::string json =
        R"({"version":"1.0","truncation":null,"padding":null,"normalizer":null,"added_tokens":[],)"
        R"("post_processor":null,"decoder":{"type":"ByteLevel","add_prefix_space":true},)"
        R"("pre_tokenizer":)" +
        kByteLevel +
        R"(,"model":{"type":"BPE","dropout":null,"unk_token":null,"byte_fallback":false,)"
        R"("continuing_subword_prefix":"","end_of_word_suffix":null,"ignore_merges":false,)"
        R"("vocab":{"a":0,"b":1,"c":2,"Ġ":3,"bc":4,"ab":5,"aa":6,"Ġa":7,"ĠĠ":8,"1":9,"11":10,)"
        R"("Ġ1":11,"'":12,"s":13,"'s":14,"sa":15,"Ċ":16,"Ã":17,"©":18,"Ã©":19,"Â":20,"²":21,)"
        R"("Â²":22,"1Â²":23,"á":24,"ł":25,"İ":26,"Ġá":27,"ĠÂ":28,"a1":29},)"
        R"("merges":["b c","a b","a a","Ġ a","Ġ Ġ","a 1","1 1","Ġ 1","s a","' s","Ã ©","Â ²",)"
        R"("1 Â²","Ġ á","Ġ Â"]}})";

    TokenizerFile& replace(const std::string& old, const std::string& replacement) {
        REQUIRE(contains(json, old));
        json.replace(json.find(old), old.size(), replacement);
        return *this;
    }
    TokenizerFile& add(const std::string& tokens) { return replace("[]", "[" + tokens + "]"); }
    Tokenizer load() const { return Tokenizer::fromJson(json); }
};

Tokenizer with(const std::string& old, const std::string& replacement) {
    return TokenizerFile().replace(old, replacement).load();
}

Tokenizer withSetting(const std::string& key, const std::string& value) {
    return with('"' + key + "\":null", '"' + key + "\":" + value);
}

Tokenizer withAdded(const std::string& tokens) { return TokenizerFile().add(tokens).load(); }

Words tokensOf(const Tokenizer& tokenizer, std::string_view text) {
    Words tokens;
    for (const Index id : tokenizer.encode(text)) tokens.push_back(tokenizer.decode({&id, 1}));
    return tokens;
}

}  // namespace

// ---- Encoding and decoding ----

TEST_CASE("the earliest merge in the list is made first, and of equal ones the leftmost") {
    const Tokenizer tokenizer = TokenizerFile().load();
    CHECK(tokenizer.encode("abc") == Ids{0, 4});
    CHECK(tokenizer.encode("aaa") == Ids{6, 0});
    CHECK(tokenizer.encode("aab aé") == Ids{0, 5, 7, 19});
    CHECK(tokenizer.encode("1²") == Ids{23});
    CHECK(tokenizer.encode("").empty());
}

TEST_CASE("a merge may be a string or a pair") {
    const Tokenizer tokenizer = with(R"("b c","a b")", R"(["b","c"],["a","b"])");
    CHECK(tokenizer.encode("abcabaa") == Ids{0, 4, 5, 6});
}

TEST_CASE("no merge reaches across the words of GPT-2's pattern") {
    const Tokenizer tokenizer = TokenizerFile().load();
    CHECK(tokensOf(tokenizer, "a1") == Words{"a", "1"});
    CHECK(tokensOf(tokenizer, "a'sa") == Words{"a", "'s", "a"});
    CHECK(tokensOf(tokenizer, "b  b  ") == Words{"b", " ", " ", "b", "  "});
    CHECK(tokensOf(tokenizer, "\n\n a") == Words{"\n", "\n", " a"});
    CHECK(with(R"("use_regex":true)", R"("use_regex":false)").encode("a1") == Ids{29});
}

TEST_CASE("a no-break space is white space to the pattern, and U+180E is not") {
    const Tokenizer tokenizer = TokenizerFile().load();
    CHECK(tokenizer.encode(" \u00a0a") == Ids{3, 20, 25, 0});
    CHECK(tokenizer.encode(" \u180ea") == Ids{27, 25, 26, 0});
}

TEST_CASE("Digits cuts out the numbers of any script, one by one or in runs") {
    TokenizerFile file;
    file.replace(kByteLevel, sequence(kDigits + "," + kByteLevel));
    CHECK(tokensOf(file.load(), "a 11²") == Words{"a", " ", "1", "1", "²"});
    file.replace(R"(digits":true)", R"(digits":false)");
    CHECK(tokensOf(file.load(), "a 111²") == Words{"a", " ", "11", "1²"});
}

TEST_CASE("add_prefix_space puts a space before each piece that has none") {
    TokenizerFile file;
    file.replace(R"(space":false)", R"(space":true)").add(addedToken(30, "<s>"));
    CHECK(tokensOf(file.load(), "a<s>a<s> a<s>") == Words{" a", "<s>", " a", "<s>", " a", "<s>"});
    CHECK(file.load().encode("").empty());
}

TEST_CASE("an added token is found inside a word: the leftmost, and of those the longest") {
    const Tokenizer tokenizer = withAdded(addedToken(30, "<s>") + "," + addedToken(31, "<s>b") +
                                          "," + addedToken(32, "b<") + "," + addedToken(15, "sa"));
    CHECK(tokenizer.encode("a<s>a") == Ids{0, 30, 0});
    CHECK(tokenizer.encode("<s>b<s>c") == Ids{31, 30, 2});
    CHECK(tokenizer.encode("'sab<") == Ids{12, 15, 32});
    CHECK(tokenizer.size() == 33);
}

TEST_CASE("an added token that is normalized gives way to one that is not") {
    const Tokenizer tokenizer = withAdded(addedToken(30, "cb", true) + "," + addedToken(31, "ba"));
    CHECK(tokenizer.encode("cbacb") == Ids{2, 31, 30});
}

TEST_CASE("decoding gives the bytes as they are, and nothing for an id without a token") {
    const Tokenizer tokenizer = with(R"("a1":29)", R"("a1":29,"not spelled":40)");
    CHECK(tokenizer.size() == 41);
    CHECK(tokenizer.decode(Ids{7, 16, 17}) == " a\n\xc3");
    CHECK(tokenizer.decode(Ids{-1, 35, 40, 41, INT64_MAX}) == "not spelled");
    CHECK(withAdded(addedToken(30, "é")).decode(Ids{30}) == "é");
}

TEST_CASE("text that cannot be encoded is refused, and none of it is dropped") {
    const Tokenizer tokenizer = TokenizerFile().load();
    CHECK_FAILS(tokenizer.encode("aé\xff"), "the text is not UTF-8 at byte offset 3");
    CHECK_FAILS(tokenizer.encode("a\xc3"), "offset 1");
    CHECK_FAILS(tokenizer.encode("\xed\xa0\x80"), "offset 0");  // a surrogate
    CHECK_FAILS(tokenizer.encode("a ü"), "the vocabulary cannot spell the character U+00FC");
    CHECK_FAILS(tokenizer.encode(std::string(1, '\0')), "U+0000");
}

TEST_CASE("a very long word, run of spaces or list of words takes no quadratic time") {
    constexpr int kPairs = 100'000;
    const Tokenizer tokenizer = TokenizerFile().load();
    CHECK(tokenizer.encode(repeated("aa", kPairs)) == Ids(kPairs, 6));
    CHECK(tokenizer.encode(repeated("  ", kPairs)) == Ids(kPairs, 8));
    CHECK(tokenizer.encode(repeated(" a", kPairs)) == Ids(kPairs, 7));
}

TEST_CASE("a copy of a tokenizer outlives the original, and threads can share it") {
    std::optional<Tokenizer> original = TokenizerFile().load();
    const Tokenizer copy = *original;
    original.reset();
    std::vector<Ids> results(4);
    std::vector<std::thread> threads;
    threads.reserve(results.size());
    for (Ids& ids : results)
        threads.emplace_back([&copy, &ids] { ids = copy.encode(repeated(" a", 1000)); });
    for (std::thread& thread : threads) thread.join();
    CHECK(results == std::vector(4, Ids(1000, 7)));
}

TEST_CASE("GPT-2's tokenizer gives the ids that Hugging Face's does") {
    const char* folder = std::getenv("TENSORF_GPT2");
    if (folder == nullptr) return skip("TENSORF_GPT2 does not name the model's folder");
    const auto answers = needData("gpt2/reference.json"), book = needData("gpt2/gpt2-opticks.txt");
    if (!answers || !book) return;
    const Tokenizer tokenizer(std::string(folder) + "/tokenizer.json");
    const auto check = [&](const std::string& text, const detail::Json& entry) {
        Ids expected;
        for (const detail::Json& id : entry.find("ids")->items) expected.push_back(*id.size);
        CHECK(tokenizer.encode(text) == expected);
        CHECK(tokenizer.decode(expected) == text);
    };
    const detail::Json reference = detail::parseJson(textOf(*answers), "the reference");
    const std::vector<detail::Json>& prompts = reference.find("prompts")->items;
    CHECK(prompts.size() == 12);
    for (const detail::Json& prompt : prompts) check(prompt.find("text")->text, prompt);
    check(textOf(*book), *reference.find("perplexity"));
    CHECK(tokenizer.size() == 50'257);
}

// ---- The file ----

TEST_CASE("a tokenizer's file reads the same with a byte order mark and CRLF") {
    const TempFolder folder;
    const std::string json = TokenizerFile().replace(",", ",\r\n").json;
    CHECK(Tokenizer(folder.write("x", "\xef\xbb\xbf" + json + "\r\n")).encode("abc") == Ids{0, 4});
}

TEST_CASE("a post-processor that adds no token is accepted, and any other refused") {
    const auto around = [](const std::string& parts) {
        return withSetting("post_processor", R"({"type":"TemplateProcessing","single":[)" + parts +
                                                 R"({"Sequence":{"id":"A","type_id":0}}]})");
    };
    CHECK(withSetting("post_processor", kByteLevel).encode("a") == Ids{0});
    CHECK(around("").encode("a") == Ids{0});
    CHECK_FAILS(around(R"({"SpecialToken":{"id":"<s>"}},)"), R"("post_processor.single" is)");
    CHECK_FAILS(withSetting("post_processor", R"({"type":"RobertaProcessing"})"),
                R"("post_processor.type" is "RobertaProcessing", which is not implemented)");
}

TEST_CASE("a setting of the tokenizer that is not implemented is refused by its name") {
    CHECK_FAILS(with("BPE", "WordPiece"),
                R"("model.type" is "WordPiece", which is not implemented; expected [null,"BPE"])");
    CHECK_FAILS(Tokenizer::fromJson(R"({"model":{"vocab":[["a",-1.5]]}})"), "Unigram");
    CHECK_FAILS(with("1.0", "2.0"), R"("version" is "2.0")");
    CHECK_FAILS(withSetting("normalizer", R"({"type":"NFC"})"), R"("normalizer" is "NFC")");
    CHECK(withSetting("truncation", R"({"max_length":1})").encode("a a").size() == 2);
    CHECK_FAILS(withSetting("dropout", "0.1"), R"("model.dropout" is 0.1)");
    CHECK_FAILS(withSetting("unk_token", R"("a")"), "model.unk_token");
    CHECK_FAILS(withSetting("end_of_word_suffix", R"("</w>")"), "model.end_of_word_suffix");
    CHECK_FAILS(with(R"(prefix":"")", R"(prefix":"##")"), "model.continuing_subword_prefix");
    CHECK_FAILS(with(R"(fallback":false)", R"(fallback":true)"), "model.byte_fallback");
    CHECK_FAILS(with(R"(merges":false)", R"(merges":true)"), "model.ignore_merges");
    CHECK_FAILS(with(R"("dropout":null)", R"("novelty":1)"), R"("model.novelty" is 1)");
    CHECK_FAILS(with("ByteLevel", "Metaspace"), R"("decoder.type" is "Metaspace")");
    for (const std::string key : {"lstrip", "rstrip", "single_word"}) {
        TokenizerFile file;
        file.add(addedToken(30, "<s>")).replace(key + "\":false", key + "\":true");
        CHECK_FAILS(file.load(), "added_tokens." + key);
    }
}

TEST_CASE("a pre-tokenizer is one ByteLevel after at most one Digits, or is refused") {
    const auto steps = [](const std::string& list) { return with(kByteLevel, sequence(list)); };
    CHECK(steps(kByteLevel).encode("abc") == Ids{0, 4});
    CHECK_FAILS(steps(R"({"type":"Split"},)" + kByteLevel), R"("pre_tokenizer.type" is "Split")");
    CHECK_FAILS(steps(kByteLevel + "," + kDigits), R"(is "ByteLevel")");
    CHECK_FAILS(steps(kDigits + "," + kDigits + "," + kByteLevel), "at most one Digits");
    CHECK_FAILS(steps(""), "must be one ByteLevel");
    CHECK_FAILS(with(kByteLevel, "null"), R"(the setting "pre_tokenizer" is missing)");
    CHECK_FAILS(with(R"(space":false)", R"(space":0)"), R"(is 0, which is not implemented)");
}

TEST_CASE("a wrong tokenizer file is refused with its name and the cause") {
    const TempFolder folder;
    const auto read = [&](const std::string& json) { return Tokenizer(folder.write("x", json)); };
    const std::string good = TokenizerFile().json;
    CHECK_FAILS(Tokenizer(folder.path("none")), "none: cannot open the file");
    CHECK_FAILS(read(R"({"n_layer":12})"), R"(x: this JSON has no "model")");
    for (const std::string& json : Words{"[]", good.substr(0, 600), good + '\0', good + "}"})
        CHECK_FAILS(read(json), "x: this is not a valid JSON object");
    CHECK_FAILS(with("padding", "normalizer"), R"(has the key "normalizer" twice)");
    CHECK_FAILS(with(R"("b":1)", R"("b":0)"), "two tokens have the id 0");
    CHECK_FAILS(with(R"("b":1)", R"("a":1)"), R"(has the token "a" twice)");
    CHECK_FAILS(with("b c", "b d"), R"(the merge "b d" needs "d", which is no token)");
    CHECK_FAILS(with("b c", "c b"), R"(needs "cb")");
    for (const char* merge : {R"("bc")", R"("a b c")", R"(["b"])", R"(["b",["c"]])", "{}", "7"})
        CHECK_FAILS(with(R"("b c")", merge), "is not a pair of tokens");
    CHECK_FAILS(withAdded(addedToken(31, "<s>")), "id 31, but its place in the vocabulary is 30");
    CHECK_FAILS(withAdded(addedToken(30, "a")), "id 30, but its place in the vocabulary is 0");
    CHECK_FAILS(withAdded(addedToken(0, "a") + "," + addedToken(0, "a")), "is added twice");
    CHECK_FAILS(withAdded(addedToken(30, "")), "must have from 1 to 1024 bytes");
}

TEST_CASE("a tokenizer past a limit is refused") {
    for (const std::string id : {"524288", "-1", "1.5", "\"1\"", "[1]", "99999999999999999999"})
        CHECK_FAILS(with(R"("b":1)", R"("b":)" + id), R"("b" must have an id from 0 to 524287)");
    CHECK_FAILS(with("a1", std::string(1025, 'a')), "must have from 1 to 1024 bytes");
    CHECK_FAILS(Tokenizer::fromJson(std::string(100'000, '[')), "nests deeper than 16 levels");
    CHECK_FAILS(withAdded(repeated("0,", 20'000) + "0"), "more values than the limit of 20000");
    CHECK_FAILS(with(R"("b c",)", repeated(R"("",)", 1 << 19)), "than the limit of 524288");
    CHECK_FAILS(Tokenizer::fromJson(std::string((16 << 20) + 1, ' ')), "the limit of 16 MiB");
}

// ---- Printing ----

TEST_CASE("a text stream holds a character back until it is whole") {
    TextStream stream;
    CHECK(stream.add("a\xf0\x9f") == "a");
    CHECK(stream.add("").empty());
    CHECK(stream.add("\x9a").empty());
    CHECK(stream.add("\x80!\xc3") == "🚀!");
    CHECK(stream.finish() == "\ufffd");
    CHECK(stream.finish().empty());
    CHECK(stream.add("\xff") == "\ufffd");  // no later byte could mend it
}

TEST_CASE("a text stream replaces wrong bytes as Python does, wherever they are cut") {
    const std::pair<std::string, std::string> cases[] = {
        {"a\xf1\x80\x80\xe1\x80\xc2z\x80y\x80\xbfx", "a\ufffd\ufffd\ufffdz\ufffdy\ufffd\ufffdx"},
        {"\xc0\xaf\xe0\x80\xbf", repeated("\ufffd", 5)},  // longer than they need be
        {"\xed\xa0\x80", repeated("\ufffd", 3)},          // a surrogate
        {"\xf4\x90\x80\x80", repeated("\ufffd", 4)},      // past U+10FFFF
        {"\uffffé\xf0\x9f\x9a", "\uffffé\ufffd"}};
    for (const auto& [bytes, expected] : cases)
        for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
            TextStream stream;
            std::string text = stream.add(bytes.substr(0, cut));
            text += stream.add(bytes.substr(cut));
            CHECK(text + stream.finish() == expected);
        }
}

TEST_CASE("text for a terminal has escapes for what would steer it, and for nothing else") {
    const std::string ordinary = "a\\n \"b\"\n\té 東京 👨\u200d👩\u200d👧 \u200c\u00a0";
    CHECK(forTerminal(ordinary) == ordinary);
    CHECK(forTerminal("\x1b[2J\r\x7f\u009b") == R"(\x1b[2J\x0d\x7f\u009b)");
    CHECK(forTerminal(std::string(1, '\0')) == R"(\x00)");
    CHECK(forTerminal("\u202ez\u202c\u2066\u2069\u200f\u061c") ==
          R"(\u202ez\u202c\u2066\u2069\u200f\u061c)");
}
