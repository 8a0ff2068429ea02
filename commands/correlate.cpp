// tensorf correlate: a whole recording's correlation matrix, exact for integers until one rounding.
#include <numbers>

#include "commands/output.h"
#include "commands/radio.h"
#include "fast/exact_sums.h"
#include "io/npy.h"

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

Tensor<Cf64, 3> matrixOf(const Sums& sums, const RadioRun& run) {
    return naming(run.file, [&] {
        const Tensor<Cf64, 3> matrix(run.channels, run.inputs, run.inputs);
        for (Index channel = 0; channel < run.channels; ++channel)
            sums.round(channel, matrix.range(0, channel, channel + 1));
        return matrix;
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

// ---- The plot ----

constexpr int kMatrixSide = 400;
constexpr const char* kAmplitude = "|C| per time sample";

/// Of the finite values, so that one broken input does not hide the others.
struct Mean {
    double sum = 0, count = 0;

    void add(double x) {
        if (std::isfinite(x)) sum += x, ++count;
    }
    double value() const { return count > 0 ? sum / count : NAN; }
};

/// What the picture shows of a correlation, for one time sample.
struct Amplitudes {
    Tensor<double, 2> amplitude;  // (inputs, inputs): the mean over the channels
    Tensor<double, 2> spectra;    // (lines, channels); the last is the mean of the pairs, if any
    std::vector<std::string> names;
    Index clearest = 0;  // the channel in which the pairs are most alike
};

Amplitudes amplitudesOf(const Tensor<Cf64, 3>& c, Index times) {
    const Index channels = c.shape(0), inputs = c.shape(1);
    const bool each = inputs < kLineColours;
    std::vector<std::string> names;
    for (Index i = 0; each && i < inputs; ++i) names.push_back("input " + std::to_string(i));
    if (!each) names = {"mean input", "largest of any input"};
    if (inputs > 1) names.emplace_back(inputs == 2 ? "the pair" : "mean pair");

    Amplitudes shown{Tensor<double, 2>(inputs, inputs), Tensor<double, 2>(names.size(), channels),
                     names};
    const Tensor<double, 2>& spectra = shown.spectra;
    double mostAlike = 0;
    for (Index f = 0; f < channels; ++f) {
        Mean own, shared;
        double strongest = NAN;
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j <= i; ++j) {
                const double size = std::sqrt(std::norm(c(f, i, j))) / double(times);
                shown.amplitude(j, i) = shown.amplitude(i, j) += size / double(channels);
                (i == j ? own : shared).add(size);
                if (i == j) strongest = std::fmax(strongest, size);
                if (i == j && each) spectra(i, f) = size;
            }
        if (!each) spectra(0, f) = own.value(), spectra(1, f) = strongest;
        if (inputs > 1) spectra(spectra.shape(0) - 1, f) = shared.value();
        const double alike = shared.value() / own.value();
        if (alike > mostAlike) mostAlike = alike, shown.clearest = f;
    }
    return shown;
}

/// In degrees. Angles cannot be averaged, so a matrix with more inputs than the picture has
/// pixels is sampled. Zero has no phase.
Tensor<double, 2> phasesOf(const Tensor<Cf64, 2>& c) {
    const Index inputs = c.shape(0), side = std::min<Index>(inputs, kMatrixSide);
    const Tensor<double, 2> phases(side, side);
    for (Index i = 0; i < side; ++i)
        for (Index j = 0; j < side; ++j) {
            const Cf64 value = c(i * inputs / side, j * inputs / side);
            phases(i, j) = value == 0.0 ? NAN : std::arg(value) * 180 / std::numbers::pi;
        }
    return phases;
}

/// The amplitude and the phase of the matrix, and the inputs' spectra.
void plot(const std::string& path, const Tensor<Cf64, 3>& c, const RadioRun& run) {
    const Index channels = c.shape(0), inputs = c.shape(1);
    if (c.size() == 0) fail(path, ": there are no correlations to draw");
    const Amplitudes shown = amplitudesOf(c, run.times);

    Canvas canvas(kPlotWidth, 950, fileName(run.file),
                  counted(inputs, "input") + ", " + bandOf(channels, run.firstHz, run.stepHz) +
                      ", " + counted(run.times, "time") + noteOnGrey(valuesOf(shown.amplitude)));
    const Axis across = countingAxis("input j", double(inputs)), down = rowAxis("input i", inputs);
    const Box left{125, 140, kMatrixSide, kMatrixSide}, right{815, 140, kMatrixSide, kMatrixSide};
    const Box below{125, 660, 1090, 210};
    drawHeatMap(
        canvas,
        {left, channels > 1 ? "Amplitude, mean of the channels" : "Amplitude", across, down},
        shown.amplitude, amountAxis(kAmplitude, valuesOf(shown.amplitude), 10));
    const std::string phase =
        "Phase in channel " + std::to_string(run.firstChannel + shown.clearest);
    drawHeatMap(canvas, {right, phase, across, down}, phasesOf(c.slice(shown.clearest)),
                {"degrees", -180, 180, Scale::Linear, 90}, colourWheel);
    if (channels > 1) {
        drawRows(
            canvas,
            {below, "Spectrum", channelAxis(run), amountAxis(kAmplitude, valuesOf(shown.spectra))},
            shown.spectra, shown.names);
    } else {  // one channel makes no spectrum
        std::vector<double> power(inputs);
        for (Index i = 0; i < inputs; ++i) power[i] = shown.amplitude(i, i);
        drawPowers(canvas, below, "input", power);
    }
    canvas.save(path);
}

}  // namespace

Tensor<Cf64, 3> integrate(Pipeline& pipeline, const Settings& settings) {
    return matrixOf(sumUp(pipeline, 2, settings), pipeline.facts());
}

int correlateRecording(const RadioRequest& request, const Settings& settings) {
    checkOutputs(request.output, request.plot, {request.recording});
    Pipeline pipeline(request.recording, request.reading, settings);
    const RadioRun& run = pipeline.facts();
    requireNoRecordingAt(request.output, pipeline.recording(),
                         {run.channels, run.inputs, run.inputs});
    const Sums sums = sumUp(pipeline, request.plot.empty() ? 1 : 2, settings);
    const CorrelationSummary summary = naming(run.file, [&] { return summarise(sums, run); });
    warnUnlessFinite(run, summary.power);

    if (!request.output.empty())
        (request.complex128 ? save<Cf64> : save<Cf32>)(sums, run, request.output);
    if (!request.plot.empty()) plot(request.plot, matrixOf(sums, run), run);
    if (settings.json)
        std::cout << toJson(summary);
    else if (request.output.empty())
        printSummary(summary);
    return 0;
}

}  // namespace tensorf::inline linked::detail
