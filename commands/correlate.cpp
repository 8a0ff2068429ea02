// tensorf correlate: a whole recording's correlation matrix, exact for integers until one rounding.
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/pipeline.h"
#include "commands/plots.h"
#include "commands/results.h"
#include "commands/terminal.h"
#include "fast/exact_sums.h"
#include "io/npy.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

/// The lower triangles, (channels, inputs, inputs). The one that is not used is empty.
struct Sums {
    Tensor<Ci64, 3> exact;
    Tensor<Cf64, 3> floats;

    /// One channel's full Hermitian matrix, into c (1, inputs, inputs).
    template <class Out>
    void round(Index channel, Tensor<Out, 3> c) const {
        const Index inputs = c.shape(1);
        if (exact.size() > 0)
            roundSums(exact.range(0, channel, channel + 1), c);
        else
            std::transform(&floats(channel, 0, 0), &floats(channel, 0, 0) + c.size(), c.data(),
                           [](Cf64 sum) { return Out(sum); });
        const auto matrix = view(c.slice(0));
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j < i; ++j)  // 0 - x, because conj would turn a 0 into -0
                matrix(j, i) = {matrix(i, j).real(), 0 - matrix(i, j).imag()};
    }
};

/// `copies` is how many matrices of 16-byte entries the caller will hold.
Sums sumUp(Pipeline& pipeline, int copies, const Settings& settings) {
    const RadioRun& run = pipeline.facts();
    // Each chunk goes once through all the sums, which takes as long as some tens of times do.
    constexpr Index kLeastTimes = 256;
    const Index chunkTimes =
        std::max(kChunkBytes / pipeline.bytesPerTime(), std::min(kLeastTimes, run.inputs));
    const double entries = double(run.channels * run.inputs) * double(run.inputs);
    pipeline.plan({double(run.inputs + 1) / 2, chunkTimes, copies * entries * sizeof(Ci64), 0},
                  settings);

    Sums sums;
    naming(run.file, [&] {
        const std::array shape{run.channels, run.inputs, run.inputs};
        if (pipeline.sampleType() == SampleType::Cf32)
            sums.floats = Tensor<Cf64, 3>(shape, pipeline.place());
        else
            sums.exact = Tensor<Ci64, 3>(shape, pipeline.place());
    });
    const auto add = [&](const Chunk& chunk) {
        const RadioOptions adding{.beta = 1, .stream = chunk.stream};
        withSampleType(pipeline.sampleType(), [&]<class T>(T) {
            if constexpr (std::is_same_v<T, Cf32>)
                correlate(pipeline.samples<T>(chunk), sums.floats, adding);
            else
                correlate(pipeline.samples<T>(chunk), sums.exact, adding);
        });
    };
    pipeline.run([&](const Chunk& chunk) { naming(run.file, [&] { add(chunk); }); },
                 [](const Chunk&) {});
    sums.exact.copyToCpu();
    sums.floats.copyToCpu();
    return sums;
}

Integration integrationOf(const Sums& sums, const RadioRun& run) {
    return naming(run.file, [&] {
        const Tensor<Cf64, 3> matrix(run.channels, run.inputs, run.inputs);
        for (Index channel = 0; channel < run.channels; ++channel)
            sums.round(channel, matrix.range(0, channel, channel + 1));
        return Integration{matrix, run.times, run.firstChannel, run.firstHz, run.stepHz};
    });
}

/// A channel at a time, so that the matrix is never held twice.
template <class Out>
void save(const Sums& sums, const RadioRun& run, const std::string& path) {
    LongOutput file(path);
    file.append(npyHeaderText(numberType<Out>(), std::array{run.channels, run.inputs, run.inputs}));
    const Tensor<Out, 3> c(1, run.inputs, run.inputs);
    for (Index channel = 0; channel < run.channels; ++channel) {
        sums.round(channel, c);
        file.append({reinterpret_cast<const char*>(c.data()), c.size() * sizeof(Out)});
    }
    file.commit();
}

/// The coherence of a pair is |Σf C[f][i][j]| over what two identical inputs would give.
CorrelationSummary summarise(const Sums& sums, const RadioRun& run) {
    const Tensor<Cf64, 3> c(1, run.inputs, run.inputs);
    const Tensor<Cf64, 2> band(run.inputs, run.inputs);
    for (Index channel = 0; channel < run.channels; ++channel) {
        sums.round(channel, c);
        std::transform(c.data(), c.data() + c.size(), band.data(), band.data(), std::plus());
    }
    CorrelationSummary summary{.run = run};
    for (Index i = 0; i < run.inputs; ++i) {
        summary.power.push_back(band(i, i).real() / double(run.times) / double(run.channels));
        for (Index j = 0; j < i; ++j) {
            const double coherence =
                std::abs(band(i, j)) / std::sqrt(band(i, i).real() * band(j, j).real());
            if (coherence > summary.coherence) summary.coherence = coherence, summary.pair = {i, j};
        }
    }
    return summary;
}

void printSummary(const CorrelationSummary& summary) {
    const std::vector<double>& power = summary.power;
    const auto [least, most] = std::minmax_element(power.begin(), power.end());
    std::cout << describe(summary.run)
              << format("mean power: from %.6g (input %td) to %.6g (input %td)\n", *least,
                        least - power.begin(), *most, most - power.begin());
    if (summary.coherence > 0)
        std::cout << "most alike: inputs " << summary.pair[0] << " and " << summary.pair[1]
                  << format(", with a coherence of %.3f\n", summary.coherence);
}

}  // namespace

Integration integrate(const std::string& path, const ChannelRange& channels,
                      const Settings& settings) {
    Pipeline pipeline(path, channels, settings);
    const Sums sums = sumUp(pipeline, 2, settings);
    return integrationOf(sums, pipeline.facts());
}

int correlateRecording(const RadioRequest& request, const Settings& settings) {
    checkOutputs(request.output, request.plot, {request.recording});
    Pipeline pipeline(request.recording, request.channels, settings);
    const Sums sums = sumUp(pipeline, request.plot.empty() ? 1 : 2, settings);
    const RadioRun& run = pipeline.facts();
    const CorrelationSummary summary = naming(run.file, [&] { return summarise(sums, run); });
    warnUnlessFinite(run, summary.power);

    if (!request.output.empty())
        (request.complex128 ? save<Cf64> : save<Cf32>)(sums, run, request.output);
    if (!request.plot.empty())
        plotCorrelations(request.plot, integrationOf(sums, run), titleOf(run));
    if (settings.json)
        std::cout << toJson(summary);
    else if (request.output.empty())
        printSummary(summary);
    return 0;
}

}  // namespace tensorf::inline linked::detail
