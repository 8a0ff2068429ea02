// A language model beside its limits: a new token beside one read of the weights, and a prompt
// beside the arithmetic's peak.
#include "commands/bench/bench.h"
#include "commands/language.h"
#include "fast/simd.h"
#include "fast/threads.h"
#include "io/language_model.h"

namespace tensorf::inline linked::detail {

namespace {

/// Reads the memory once, each thread in so many streams, and does next to nothing with it. Which
/// number is best, and how many bytes ahead to ask, depends on the processor.
template <Index kStreams, Index kAhead>
Contestant oneRead(const Tensor<std::byte, 1>& memory) {
    constexpr Index kLine = 64;
    return onWallClock("one read of the weights, in " + counted(kStreams, "stream"), [memory] {
        const Index stream = memory.size() / threadCount() / kStreams / kLine * kLine;
        parallelFor(threadCount(), threadCount(), [&](Index job, int /*thread*/) {
            std::byte* const first = memory.data() + job * kStreams * stream;
            Lanes<std::int32_t> all{};
            for (Index at = 0; at < stream; at += kLine)
                for (Index s = 0; s < kStreams; ++s) {
                    __builtin_prefetch(first + s * stream + at + kAhead);
                    for (Index i = 0; i < kLine; i += sizeof all)
                        all |= load<decltype(all)>(first + s * stream + at + i);
                }
            std::memcpy(first, &all, sizeof all);  // so that the loads are not dropped
        });
    });
}

/// Greedy tokens, at the positions up to `length` in turn. The first are from the middle.
Contestant writing(Decoder& decoder, std::span<const Index> prompt, Index length) {
    decoder.rewind(0);
    return onWallClock(
        "ours",
        [&decoder, length, id = decoder.readAndChoose(prompt.first(length * 3 / 8))]() mutable {
            if (decoder.length() == length) decoder.rewind(0);
            id = decoder.readAndChoose({&id, 1});
        });
}

/// The limits are a core's or a GPU's.
void benchModel(Bench& bench, const LanguageModel& model, const Roofs& roofs) {
    const bool onGpu = model.place == Place::Device;
    const std::string name = std::string(onGpu ? "gpu " : "cpu ") + nameOf(model.weights);
    const std::string threads = onGpu ? "" : ", " + counted(threadCount(), "thread");
    const auto report = [&](const std::string& work, const std::vector<Timing>& timings,
                            Index tokens) {
        Comparison result(name + work + threads, timings);
        result.shareOfLimit = onGpu ? result.ratio() : shareIfKnown(result.ratio());
        result.tokensPerSecond = 1e6 * double(tokens) / result.ours.microseconds;
        bench.report(result);
    };
    std::vector<Index> prompt(std::min<Index>(256, model.size.context));
    for (Index i = 0; i < std::ssize(prompt); ++i) prompt[i] = i * 7919 % model.size.vocabulary;
    const Index rows = std::ssize(prompt);
    Decoder decoder(model, rows);

    std::vector<Contestant> all{writing(decoder, prompt, rows / 2)};
    if (!onGpu) {  // in memory of the weights' kind
        const Tensorf<2> zeros(256, 1024);
        const WeightMatrix same(ceilDiv(model.bytesPerToken, 4096), 1024,
                                [&](Index, Index count) { return zeros.range(0, 0, count); }, {});
        const Tensor<std::byte, 1>& bytes = memoryOf(same);
        all.insert(all.end(),
                   {oneRead<1, 2048>(bytes), oneRead<4, 1024>(bytes), oneRead<8, 256>(bytes)});
    }
    std::vector<Timing> timings = race(all, bench.seconds);
    if (onGpu)
        timings.push_back(
            {"one read of the weights", 1e6 * double(model.bytesPerToken) / roofs.memory, 0});
    report(", a new token", timings, 1);

    const Contestant reading =
        onWallClock("ours", [&] { decoder.rewind(0), decoder.readAndChoose(prompt); });
    const Dimensions& size = model.size;
    const double products =
        double(rows) * double(model.weightsPerToken - size.vocabulary * size.width);
    const double peak = roofs.arithmetic * (onGpu ? 1 : threadCount());
    report(", a prompt of " + std::to_string(rows),
           {raceTheQuick({reading}, bench.seconds).front(),
            {"its products at the peak of f32", 2e6 * products / peak, 0}},
           rows);
}

}  // namespace

void benchGenerate(Bench& bench, const Settings& settings, Place place) {
    const Roofs roofs =
        (place == Place::Device ? gpuBench().roofs : roofsOfCore)(bench.seconds / 4);
    for (const WeightType type :
         {WeightType::Float32, WeightType::Float16, WeightType::BFloat16, WeightType::Int8}) {
        if (settings.weights.empty() ? type == WeightType::BFloat16
                                     : type != weightTypeNamed(settings.weights))
            continue;
        // GPT-2's shapes are the defaults. A run that only shows that the benchmark works gets
        // less.
        std::map<std::string, std::string> shapes;
        if (bench.seconds == 0)
            shapes = {{"n_layer", "1"}, {"n_embd", "96"}, {"vocab_size", "999"}};
        RandomCheckpoint random(shapes, {type, place});
        const auto model = settings.model.empty()
                               ? buildLanguageModel(random)
                               : loadLanguageModel(modelFolder(settings), {type, place});
        if (model->size.context < 8)
            fail("bench: a context of ", model->size.context, " is too short to time");
        benchModel(bench, *model, roofs);
    }
}

}  // namespace tensorf::inline linked::detail
