// tensorf score: how well a model predicts a text. The perplexity is exp of the mean of -log p over
// its tokens: among how many equally likely ones the model seems to choose.
#include "commands/language.h"
#include "commands/output.h"
#include "io/text_file.h"
#include "io/tokenizer.h"

namespace tensorf::inline linked::detail {

namespace {

/// Σ -log p of the window's tokens from `first` on.
double surpriseOf(LoadedModel& loaded, std::span<const Index> window, Index first,
                  const std::function<void(Index)>& done) {
    double sum = 0;
    // Token i is predicted by row i - 1, so the last token need not be read.
    for (Index known = 0, count = 0; first < std::ssize(window); first += count) {
        count = std::min(kMostWanted, std::ssize(window) - first);
        const Tensorf<2> logits = loaded.read(window.first(first - 1 + count), known, count);
        for (Index row = 0; row < count; ++row)
            sum -= logProbability(logits.slice(row), window[first + row]);
        known = first - 1 + count;
        done(count);
    }
    return sum;
}

}  // namespace

int score(const std::string& path, const Settings& settings) {
    const std::string folder = modelFolder(settings),
                      text = readText(path == "-" ? "/dev/stdin" : path, 16 << 20);
    const Tokenizer tokenizer(folder + "/tokenizer.json");
    const std::vector<Index> ids = naming(path, [&] { return tokenizer.encode(text); });
    const Index count = std::ssize(ids);
    if (count < 2)
        fail(path, ": it has ", counted(count, "token"),
             ", but the first is not scored, so it needs two");
    LoadedModel loaded(folder, settings, count, 0);
    loaded.requireKnown(ids);
    const Index context = std::min(loaded.model().size.context, count);
    if (context < 2) fail(folder, ": a context of one token predicts nothing");
    loaded.prepare(context);

    // Each later window starts with half a context that has been scored already.
    Score result{loaded.run(), path, count};
    double surprise = 0;
    const double seconds = secondsOf([&] {
        Progress progress{double(count)};
        for (Index scored = 1; scored < count; ++result.windows) {
            const Index start = scored == 1 ? 0 : scored - context / 2;
            surprise += surpriseOf(
                loaded, std::span(ids).subspan(start, std::min(context, count - start)),
                scored - start, [&](Index more) { progress.show(double(scored += more)); });
        }
    });
    result.meanSurprise = surprise / double(count - 1);
    if (!result.run.emulated) result.tokensPerSecond = double(count) / seconds;

    if (settings.json)
        std::cout << toJson(result);
    else
        std::cout << format("perplexity %.4f, over %s in %s\n", std::exp(result.meanSurprise),
                            counted(count, "token").c_str(),
                            counted(result.windows, "window").c_str());
    std::cout.flush();
    complain("scored " + whereRun(result.run) +
             (result.tokensPerSecond ? format(", %.1f tokens/s", *result.tokensPerSecond) : ""));
    return 0;
}

}  // namespace tensorf::inline linked::detail
