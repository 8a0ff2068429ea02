// tensorf sky: the image of a recording, or of a simulation.
#include "commands/output.h"
#include "commands/radio.h"
#include "commands/sky/sky.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr double kNoiseSigma = 5;  // among thousands of beams, chance alone lifts one to about 4

/// Why the options do not go together; empty if they do.
std::string whatIsWrong(const SkyRequest& request) {
    const bool describesRecording = !request.array.empty() || request.firstHz || request.stepHz ||
                                    request.reading.channels.begin > 0 ||
                                    request.reading.channels.end ||
                                    !request.reading.options.header.empty() ||
                                    request.reading.options.repeats != Repeats::Refuse;
    if (request.recording.empty() && describesRecording)
        return "--header, --repeats, --array, --channels, --first-hz and --step-hz describe a "
               "recording, but none is named; without them, sky simulates one";
    if (!request.recording.empty() && request.array.empty())
        return "sky needs --array INPUTS.csv, a table with a row for each of the recording's "
               "inputs and the columns east_m, north_m, up_m and delay_ns";
    return "";
}

/// The array, with the options' frequencies or else the recording's own, for all its channels.
Telescope telescopeOf(const SkyRequest& request, const std::vector<Input>& inputs,
                      const Recording& recording) {
    if (std::ssize(inputs) != recording.inputs)
        fail(request.array, ": ", counted(std::ssize(inputs), "row"), ", but ", request.recording,
             " has ", counted(recording.inputs, "input"),
             ". Each needs a row, even one that is not in use (good = 0)");

    if (!recording.bandInDoubt.empty() && !(request.firstHz && request.stepHz))
        fail(request.recording, ": ", recording.bandInDoubt, "; give --first-hz and --step-hz");
    const std::optional<double> first = request.firstHz ? request.firstHz : recording.firstHz;
    const std::optional<double> step = request.stepHz ? request.stepHz : recording.stepHz;
    const bool lacksStep = recording.channels > 1 && !step;
    if (!first || lacksStep)
        fail(request.recording, ": the file gives no frequencies, so sky needs ",
             first ? "" : "--first-hz (of channel 0)", !first && lacksStep ? " and " : "",
             lacksStep ? "--step-hz (from one channel to the next)" : "");

    Telescope telescope{inputs, *first, step.value_or(0)};
    const double last = telescope.hz(recording.channels - 1);
    if (!(*first >= 0 && last >= 0 && std::isfinite(*first + last)))
        fail("the channels would run from ", *first, " to ", last,
             " Hz, which cannot be; see --first-hz and --step-hz");
    return telescope;
}

std::string factsOf(const Telescope& telescope, Index channels, Index times) {
    Index good = 0;
    for (const Input& input : telescope.inputs) good += input.good;
    return format("%ld of ", long(good)) + counted(std::ssize(telescope.inputs), "input") + ", " +
           bandOf(channels, telescope.firstHz, telescope.stepHz) + ", " + counted(times, "time");
}

/// "(+0.35, +0.50) (-0.45, +0.10)", from north to south.
std::string listed(std::vector<Direction> places) {
    std::sort(places.begin(), places.end(), [](Direction a, Direction b) { return a.m > b.m; });
    std::string list;
    for (const Direction place : places)
        list += format("%s(%+.2f, %+.2f)", list.empty() ? "" : " ", place.l, place.m);
    return list;
}

std::string listed(const std::vector<Peak>& peaks) {
    std::vector<Direction> places;
    places.reserve(peaks.size());
    for (const Peak& peak : peaks) places.push_back({peak.l, peak.m});
    return listed(places);
}

void report(const SkyRequest& request, const Settings& settings, const SkyImage& image,
            const SkyResult& result, const std::string& facts) {
    const bool simulated = request.recording.empty();
    if (!request.output.empty())
        plotSky(request.output, image, simulated ? result.found : std::vector{result.peak},
                simulated ? "A simulated sky" : fileName(request.recording), facts);
    if (settings.json) {
        std::cout << toJson(result);
        return;
    }
    std::cout << facts << (result.kernel.empty() ? "" : ", correlated") << withKernel(result.kernel)
              << '\n'
              << (request.output.empty() ? drawSky(image) : "");
    if (simulated)
        std::cout << "Planted: " << listed(result.planted) << "\nFound:   " << listed(result.found)
                  << '\n';
    std::cout << format("The peak is at l = %+.3f (east), m = %+.3f (north), %.1f sigma high.\n",
                        result.peak.l, result.peak.m, result.peak.sigma);
}

int simulatedSky(const SkyRequest& request, const Settings& settings) {
    const Simulation simulation = simulateSky();
    const Tensor<Ci8, 3>& x = simulation.samples;
    const Tensor<Cf64, 3> c(x.shape(1), x.shape(2), x.shape(2));
    if (settings.device == Device::Cuda && x.copyToDevice()) c.copyToDevice();
    if (const KernelEntry* kernel = kernelNamed(settings.kernel)) useKernel(*kernel);
    correlate(x, c);
    c.copyToCpu();

    const SkyImage image = imageSky(c, simulation.telescope);
    const std::vector<Peak> found = findPeaks(image);
    report(request, settings, image, {found.front(), simulation.sources, found, settings.kernel},
           factsOf(simulation.telescope, x.shape(1), x.shape(0)));
    if (simulation.isFoundIn(found)) return 0;
    complain("the peaks are not where the sources were planted");
    return 1;
}

}  // namespace

int sky(const SkyRequest& request, const CsvOptions& table, const Settings& settings) {
    checkOutputs("", request.output, {request.recording, request.array});
    if (const std::string wrong = whatIsWrong(request); !wrong.empty()) {
        complain(wrong);
        return kWrongCall;
    }
    if (request.recording.empty()) return simulatedSky(request, settings);

    const std::vector<Input> inputs = readArray(request.array, table);
    Pipeline pipeline(request.recording, request.reading, settings);
    const RadioRun& run = pipeline.facts();
    Telescope telescope = telescopeOf(request, inputs, pipeline.recording());
    telescope.firstHz = telescope.hz(run.firstChannel);
    const SkyImage image = imageSky(integrate(pipeline, settings), telescope);
    const Peak peak = findPeaks(image).front();
    report(request, settings, image, {peak, {}, {}, settings.kernel},
           factsOf(telescope, run.channels, run.times));
    if (peak.sigma < kNoiseSigma) complain("warning: a peak below 5 sigma may be only noise");
    return 0;
}

}  // namespace tensorf::inline linked::detail
