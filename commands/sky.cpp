// tensorf sky: a picture of the whole sky from a recording's correlations.
#include "commands/sky.h"

#include <filesystem>
#include <numbers>
#include <random>

#include "commands/commands.h"
#include "commands/kernel_choice.h"
#include "commands/plots.h"
#include "commands/results.h"
#include "commands/terminal.h"
#include "io/recording.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- A made-up telescope under a made-up sky ----

// Few, so that the emulated GPU gets through them in seconds.
constexpr Index kAntennas = 32, kChannels = 2, kTimes = 32;

constexpr double kRadius = 16;  // metres: the array is about 6 wavelengths across
constexpr double kSourceVolts = 9, kNoiseVolts = 18;
constexpr double kTolerance = 0.03;  // a fifth of a beam's width

std::int8_t digitised(float volts) {
    return std::int8_t(std::lround(std::clamp(volts, -128.f, 127.f)));
}

struct Simulation {
    Telescope telescope;
    std::vector<Direction> sources;  // from north to south
    Tensor<Ci8, 3> samples;          // (times, channels, inputs)

    /// Whether there is a peak at each source, and no other.
    bool isFoundIn(const std::vector<Peak>& peaks) const;
};

Simulation simulateSky() {
    // The standard fixes this generator's numbers, but not those of its distributions.
    std::mt19937 random(1);
    const auto uniform = [&] { return (double(random()) + 0.5) / 0x1p32; };
    const auto hiss = [&](double volts) {
        const double size = volts * std::sqrt(-2 * std::log(uniform()));  // makes it Gaussian
        return Cf32(std::polar(size, 2 * std::numbers::pi * uniform()));
    };

    // Antennas stand like a sunflower's seeds, since rows would show each source several times.
    Telescope telescope{{}, 60e6, 1e6};
    for (Index i = 0; i < kAntennas; ++i) {
        const double angle = 2 * std::numbers::pi * std::numbers::phi * double(i);
        const Cf64 place = std::polar(kRadius * std::sqrt((double(i) + 0.5) / kAntennas), angle);
        telescope.inputs.push_back({place.real(), place.imag(), 0, 500e-9 * uniform()});
    }

    // A source is noise too, but every antenna hears the same noise, each at its own phase.
    const std::vector<Direction> sources{{0.35, 0.5}, {-0.45, 0.1}, {0.15, -0.5}};
    const Tensor<Ci8, 3> x(kTimes, kChannels, kAntennas);
    for (Index time = 0; time < kTimes; ++time)
        for (Index f = 0; f < kChannels; ++f) {
            std::vector<Cf32> heard(kAntennas);
            for (const Direction source : sources) {
                const Cf32 wave = hiss(kSourceVolts);
                for (Index i = 0; i < kAntennas; ++i)
                    heard[i] += wave * std::conj(telescope.weight(source, f, i));
            }
            for (Index i = 0; i < kAntennas; ++i) {
                const Cf32 volts = heard[i] + hiss(kNoiseVolts);
                x(time, f, i) = {digitised(volts.real()), digitised(volts.imag())};
            }
        }
    return {telescope, sources, x};
}

bool Simulation::isFoundIn(const std::vector<Peak>& peaks) const {
    for (const Direction source : sources) {
        const auto isThere = [&](Peak peak) {
            return std::hypot(peak.l - source.l, peak.m - source.m) < kTolerance;
        };
        if (std::none_of(peaks.begin(), peaks.end(), isThere)) return false;
    }
    return peaks.size() == sources.size();
}

// ---- The sky in a terminal ----

/// In 19 lines of ASCII, from m = 0.9 to -0.9.
std::string drawSky(const SkyImage& image) {
    constexpr std::string_view kShades = ".:-=+*#%@";
    constexpr int kHalf = 10;  // in lines; a character is half as wide as it is tall
    const double brightest = findPeaks(image).front().sigma;
    std::string drawing;
    for (int north = kHalf - 1; north > -kHalf; --north) {
        std::string line = north == 0 ? "  E" : "   ";
        for (int east = 2 * kHalf; east >= -2 * kHalf; --east) {
            const double sigma = image.at({east / (2.0 * kHalf), north / double(kHalf)});
            const double share = sigma > 0 ? std::min(sigma / brightest, 0.999) : 0;
            line += std::isnan(sigma) ? ' ' : kShades[std::size_t(share * kShades.size())];
        }
        line += north == 0 ? "W" : " ";
        drawing += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    }
    return drawing;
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

// ---- The command ----

constexpr double kNoiseSigma = 5;  // among thousands of beams, chance alone lifts one to about 4

/// Why the options do not go together; empty if they do.
std::string whatIsWrong(const SkyRequest& request) {
    const bool describesRecording = !request.array.empty() || request.firstHz || request.stepHz ||
                                    request.channels.begin > 0 || request.channels.end;
    if (request.recording.empty() && describesRecording)
        return "--array, --channels, --first-hz and --step-hz describe a recording, but none is "
               "named; without them, sky simulates one";
    if (!request.recording.empty() && request.array.empty())
        return "sky needs --array INPUTS.csv, a table with a row for each of the recording's "
               "inputs and the columns east_m, north_m, up_m and delay_ns";
    return "";
}

/// The array, with the options' frequencies or else the recording's own, for all its channels.
Telescope telescopeOf(const SkyRequest& request) {
    const std::vector<Input> inputs = readArray(request.array);
    const Recording recording = openRecording(request.recording);
    if (std::ssize(inputs) != recording.inputs)
        fail(request.array, ": ", counted(std::ssize(inputs), "row"), ", but ", request.recording,
             " has ", counted(recording.inputs, "input"),
             ". Each needs a row, even one that is not in use (good = 0)");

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

void report(const SkyRequest& request, const Settings& settings, const SkyImage& image,
            const SkyResult& result, const std::string& facts) {
    const bool simulated = request.recording.empty();
    const std::string name = std::filesystem::path(request.recording).filename();
    if (!request.output.empty())
        plotSky(request.output, image, simulated ? result.found : std::vector{result.peak},
                simulated ? "A simulated sky" : name, facts);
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
    if (const KernelEntry* kernel = chosenKernel(settings)) useKernel(*kernel);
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

int sky(const SkyRequest& request, const Settings& settings) {
    if (const std::string wrong = whatIsWrong(request); !wrong.empty()) {
        complain(wrong);
        return kWrongCall;
    }
    if (request.recording.empty()) return simulatedSky(request, settings);

    Telescope telescope = telescopeOf(request);  // first, since the next line may take minutes
    const Integration integration = integrate(request.recording, request.channels, settings);
    telescope.firstHz = telescope.hz(integration.firstChannel);
    const SkyImage image = imageSky(integration.matrix, telescope);
    const Peak peak = findPeaks(image).front();
    report(request, settings, image, {peak, {}, {}, settings.kernel},
           factsOf(telescope, integration.matrix.shape(0), integration.times));
    if (peak.sigma < kNoiseSigma) complain("warning: a peak below 5 sigma may be only noise");
    return 0;
}

}  // namespace tensorf::inline linked::detail
