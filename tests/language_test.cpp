// The decoder, the sampler, named tensors and the published models. tests/language/ holds the
// models against NumPy, and tries the commands.
#include "library/language.h"

#include "io/safetensors.h"
#include "tests/files.h"
#include "tests/support.h"

namespace {

using Ids = std::vector<Index>;

Gpt2 tinyGpt2(Place place, const std::string& context = "12") {
    RandomCheckpoint file({{"vocab_size", "19"},
                           {"n_positions", context},
                           {"n_embd", "16"},
                           {"n_head", "2"},
                           {"n_inner", "16"},
                           {"n_layer", "1"}},
                          {.place = place});
    return Gpt2(file);
}

Index largestOf(const Tensorf<1>& logits) {
    return std::max_element(logits.data(), logits.data() + logits.size()) - logits.data();
}

void checkClose(const Tensorf<1>& found, const Tensorf<1>& expected) {
    for (Index i = 0; i < expected.size(); ++i) REQUIRE(std::abs(found[i] - expected[i]) < 1e-4);
}

/// How often each of four tokens is drawn, whose probabilities are 0.1, 0.4, 0.2 and 0.3.
void checkShares(const SamplingOptions& options, std::array<double, 4> expected) {
    constexpr int kDraws = 10'000;
    const float logits[]{std::log(1.0f), std::log(4.0f), std::log(2.0f), std::log(3.0f)};
    Sampler sampler(options);
    std::array<double, 4> shares{};
    for (int i = 0; i < kDraws; ++i)
        shares.at(sampler(Tensorf<1>::wrap(logits, {4}))) += 1.0 / kDraws;
    const double total = std::reduce(expected.begin(), expected.end());
    for (int id = 0; id < 4; ++id)
        CHECK(std::abs(shares[id] - expected[id] / total) <= (expected[id] == 0 ? 0 : 0.02));
}

}  // namespace

TEST_ON_BOTH_SIDES("a decoder gives the same logits at once, token by token, and after a rewind") {
    const Gpt2 model = tinyGpt2(place);
    const Ids text{3, 18, 0, 7, 7};
    Decoder decoder(model, 5);
    const Tensorf<2> all = decoder.read(text, 5).clone();
    decoder.rewind(0);
    for (Index i = 0; i < 5; ++i) checkClose(decoder.read({&text[i], 1}).slice(0), all.slice(i));
    decoder.rewind(2);
    CHECK(decoder.readAndChoose({&text[2], 2}) == largestOf(all.slice(3)));
    CHECK(decoder.readAndChoose({&text[4], 1}) == largestOf(all.slice(4)));
    CHECK(decoder.length() == 5);
}

TEST_ON_BOTH_SIDES("a prompt longer than one call of forward is read in pieces") {
    if (place == Place::Device && detail::gpu::emulated()) return skip("needs a real GPU");
    const Gpt2 model = tinyGpt2(place, "600");
    for (const Index length : {257, 600}) {
        Ids text(length);
        for (Index i = 0; i < length; ++i) text[i] = i * i % 19;
        Decoder whole(model, length), single(model, length);
        const Tensorf<2> last = whole.read(text, 2);
        for (Index i = 0; i < length - 1; ++i) single.read({&text[i], 1});
        checkClose(single.read({&text.back(), 1}).slice(0), last.slice(1));
    }
}

TEST_CASE("a decoder refuses what does not fit, and stays as it was") {
    const Gpt2 model = tinyGpt2(Place::Cpu);
    CHECK_FAILS(Decoder(model, 13), "context of 1 to 12");
    Decoder decoder(model, 3);
    decoder.read(Ids{1, 2});
    CHECK_FAILS(decoder.read(Ids{1, 2}), "would have 4 tokens, but there is room for 3");
    CHECK_FAILS(decoder.read(Ids{19}), "no token 19");
    CHECK_FAILS(decoder.read(Ids{1}, 2), "cannot give logits for 2");
    CHECK_FAILS(decoder.rewind(3), "has 2 tokens");
    CHECK(decoder.length() == 2);
    CHECK(decoder.read(Ids{1}, 0).shape(0) == 0);
}

TEST_CASE("the sampler draws by the probabilities that its options leave") {
    checkShares({}, {1, 4, 2, 3});
    checkShares({.temperature = 0.5}, {1, 16, 4, 9});
    checkShares({.temperature = 0}, {0, 1, 0, 0});
    checkShares({.temperature = 1e-300}, {0, 1, 0, 0});
    checkShares({.topK = 3}, {0, 4, 2, 3});
    checkShares({.topP = 0.65}, {0, 4, 0, 3});
    checkShares({.topP = 0}, {0, 1, 0, 0});
    checkShares({.topK = 2, .topP = 0.5}, {0, 1, 0, 0});
    CHECK_FAILS(Sampler({.topP = 1.5}), "from 0 to 1");
    const float spoilt[]{1, NAN};
    CHECK_FAILS(Sampler({})(Tensorf<1>::wrap(spoilt, {2})), "not finite");
}

TEST_CASE("a mapped tensor outlives its map, and writing to it leaves the file alone") {
    const TempFolder folder;
    for (const char* padding : {"", " ", "  ", "   "}) {  // one of them aligns the values
        ModelFile file;
        file.header += padding;
        const std::string path = folder.write("model.safetensors", file.bytes());
        const Tensorf<2> w = mapSafetensors(path).at("w").as<float, 2>();
        CHECK(w(1, 1) == 2);
        w(1, 1) = 5;
        CHECK(textOf(path) == file.bytes());
    }
    const auto tensors = mapSafetensors(folder.write(
        "half", ModelFile().replace(R"("F32","shape":[2],)", R"("BF16","shape":[4],)").bytes()));
    CHECK(tensors.size() == 4);
    CHECK(tensors.at("b").floats<1>()[3] == 1);  // the upper half of the float 1
    CHECK_FAILS((tensors.at("b").as<float, 1>()), "of type BF16, and not F32");
    CHECK_FAILS((tensors.at("w").as<float, 3>()), "has not 3 axes");
    CHECK_FAILS(mapSafetensors(folder.write("cut", ModelFile().bytes().substr(0, 99))), "cut");
}

// ---- The published models, against what transformers gives ----

namespace {

using detail::Json;

Ids idsIn(const Json& object, const char* key) {
    Ids ids;
    for (const Json& item : object.find(key)->items) ids.push_back(item.size.value_or(-1));
    return ids;
}

void checkPrompt(const LanguageModel& model, const Json& prompt) {
    INFO(prompt.find("text")->text);
    Ids ids = idsIn(prompt, "ids");
    const Ids greedy = idsIn(prompt, "greedy_ids");
    Decoder decoder(model, std::ssize(ids) + std::ssize(greedy));
    const Tensorf<1> logits = decoder.read(ids).slice(0);
    for (const Json& best : prompt.find("top5")->items)
        CHECK(std::abs(logits[Index(best.find("id")->number)] - best.find("logit")->number) < 1e-3);
    for (ids = {largestOf(logits)}; ids.size() < greedy.size();)
        ids.push_back(decoder.readAndChoose({&ids.back(), 1}));
    CHECK(ids == greedy);
}

/// The logarithms of a row's probabilities.
std::vector<double> logsOf(const Tensorf<1>& logits) {
    std::vector<double> logs(logits.data(), logits.data() + logits.size());
    const double shift = logProbability(logits, 0) - logs[0];
    for (double& value : logs) value += shift;
    return logs;
}

void checkPublished(const char* variable, const std::string& referencePath, Place place) {
    if (!needFull()) return;
    const char* folder = std::getenv(variable);
    if (folder == nullptr) return skip(std::string(variable) + " does not name the model's folder");
    if (place == Place::Device && detail::gpu::emulated()) return skip("needs a real GPU");
    const auto textPath = needData("gpt2/gpt2-opticks.txt");
    if (!textPath) return;
    const Json reference = detail::parseJson(textOf(referencePath), "the reference");
    const Tokenizer tokenizer(std::string(folder) + "/tokenizer.json");
    const auto model = loadLanguageModel(folder, {WeightType::Float32, place});
    for (const Json& prompt : reference.find("prompts")->items) {
        CHECK(tokenizer.encode(prompt.find("text")->text) == idsIn(prompt, "ids"));
        if (prompt.find("top5") != nullptr) checkPrompt(*model, prompt);
    }

    const Ids text = tokenizer.encode(textOf(*textPath));
    const Index scored = std::ssize(text) - 1;
    const auto narrow = loadLanguageModel(folder, {WeightType::Int8, place});
    Decoder exact(*model, scored), rounded(*narrow, scored);
    double surprise = 0, divergence = 0;
    for (Index first = 0, rows = 0; first < scored; first += rows) {
        rows = std::min<Index>(128, scored - first);
        const std::span piece = std::span(text).subspan(first, rows);
        const Tensorf<2> a = exact.read(piece, rows), b = rounded.read(piece, rows);
        for (Index row = 0; row < rows; ++row) {
            const std::vector<double> p = logsOf(a.slice(row)), q = logsOf(b.slice(row));
            surprise -= p[text[first + row + 1]] / double(scored);
            divergence +=
                std::inner_product(p.data(), p.data() + p.size(), q.data(), 0.0, std::plus(),
                                   [](double x, double y) { return std::exp(x) * (x - y); }) /
                double(scored);
        }
    }
    const Json& expected = *reference.find("perplexity");
    CHECK(double(text.size()) == expected.find("tokens")->number);
    CHECK(std::exp(surprise) == doctest::Approx(expected.find("perplexity")->number).epsilon(2e-5));
    MESSAGE("int8 is ", divergence, " nats from f32");
    CHECK(divergence < 0.002);
}

}  // namespace

TEST_ON_BOTH_SIDES("GPT-2 gives the tokens, logits and perplexity of transformers") {
    if (const auto reference = needData("gpt2/reference.json"))
        checkPublished("TENSORF_GPT2", *reference, place);
}

TEST_ON_BOTH_SIDES("SmolLM2 gives the tokens, logits and perplexity of transformers") {
    checkPublished("TENSORF_SMOLLM2", sourcePath("tests/fixtures/smollm2.json"), place);
}
