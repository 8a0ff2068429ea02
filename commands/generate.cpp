// tensorf generate: continues a text, one token after another.
#include <numeric>

#include "commands/language.h"
#include "commands/output.h"
#include "io/text_stream.h"
#include "io/tokenizer.h"

namespace tensorf::inline linked::detail {

namespace {

/// A model cannot predict from nothing, so an empty prompt is the token that starts a text.
std::vector<Index> promptFor(std::vector<Index> ids, const LoadedModel& loaded) {
    const LanguageModel& model = loaded.model();
    if (ids.empty() && model.startIds.empty())
        fail(loaded.run().folder, ": an empty prompt needs a bos_token_id within the vocabulary");
    if (ids.empty()) ids = {model.startIds.front()};
    if (std::ssize(ids) > model.size.context)
        fail("the prompt has ", ids.size(), " tokens, but the model's context is ",
             model.size.context);
    loaded.requireKnown(ids);
    return ids;
}

void show(const std::string& text) {
    if (!(std::cout << forTerminal(text) << std::flush))
        fail("cannot write the text to standard output");
}

void tellSpeed(const Generation& result, bool sampled) {
    std::string words = counted(std::ssize(result.ids), "token") + " " + whereRun(result.run);
    if (result.tokensPerSecond) words += format(", %.1f tokens/s", *result.tokensPerSecond);
    if (result.promptSeconds)
        words += format("; the prompt's %zu took %.3f s", result.promptIds.size(),
                        *result.promptSeconds);
    if (sampled) words += "; --seed " + std::to_string(result.seed);
    complain(words);
}

}  // namespace

int generate(const GenerateRequest& request, const Settings& settings) {
    const std::string folder = modelFolder(settings);
    const Tokenizer tokenizer(folder + "/tokenizer.json");
    const std::vector<Index> given =
        naming("the prompt", [&] { return tokenizer.encode(request.prompt); });
    LoadedModel loaded(folder, settings, std::ssize(given), request.tokens);
    const LanguageModel& model = loaded.model();

    Generation result{loaded.run(), promptFor(given, loaded),
                      request.seed.value_or(std::random_device()())};
    std::vector<Index> text = result.promptIds;
    const Index longest = std::min(std::ssize(text) + request.tokens, model.size.context);
    loaded.prepare(longest);
    Sampler sampler({request.temperature, request.topK, request.topP, result.seed});
    TextStream stream;
    const auto append = [&](const std::string& characters) {
        result.text += characters;
        if (!settings.json) show(characters);
    };
    if (!settings.json) show(request.prompt);

    std::vector<double> seconds;  // of each step; the first reads the prompt
    result.stop = longest < std::ssize(text) + request.tokens ? "context" : "tokens";
    for (Index known = 0, id = 0; std::ssize(text) < longest; text.push_back(id)) {
        seconds.push_back(secondsOf([&] {
            id = request.temperature == 0 ? loaded.readAndChoose(text, known)
                                          : sampler(loaded.read(text, known, 1).slice(0));
        }));
        known = std::ssize(text);
        if (std::ranges::count(model.endIds, id) > 0) {
            result.stop = "end";
            break;
        }
        result.ids.push_back(id);
        append(stream.add(tokenizer.decode({&id, 1})));
    }
    append(stream.finish());

    if (!seconds.empty() && !result.run.emulated) {
        result.promptSeconds = seconds.front();
        const std::span later = std::span(seconds).subspan(seconds.size() > 1 ? 1 : 0);
        result.tokensPerSecond =
            double(later.size()) / std::accumulate(later.begin(), later.end(), 0.0);
    }
    std::cout << (settings.json ? toJson(result) : "\n") << std::flush;
    if (result.stop == "context")
        complain("the text ends here, for it fills the model's context of " +
                 counted(model.size.context, "token"));
    tellSpeed(result, request.temperature > 0);
    return 0;
}

}  // namespace tensorf::inline linked::detail
