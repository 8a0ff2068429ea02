// tensorf sky: a picture of the whole sky from a recording's correlations.
// docs/radio.md explains the mathematics.
#include <numbers>
#include <random>

#include "commands/output.h"
#include "commands/radio.h"
#include "fast/threads.h"
#include "io/array.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr double kLightSpeed = 299'792'458, kTurn = 2 * std::numbers::pi;

double upOf(Direction s) { return std::sqrt(std::max(0.0, 1 - s.l * s.l - s.m * s.m)); }

struct Telescope {
    std::vector<Input> inputs;
    double firstHz = 0, stepHz = 0;  // of the channels

    double hz(Index channel) const { return firstHz + double(channel) * stepHz; }

    /// The turn of phase that undoes this input's delay, for a wave from `towards`.
    Cf32 weight(Direction towards, Index channel, Index input) const {
        const Input& antenna = inputs.at(input);
        const double nearer =
            towards.l * antenna.east + towards.m * antenna.north + upOf(towards) * antenna.up;
        return Cf32(std::polar(1.0, kTurn * hz(channel) * (antenna.delay - nearer / kLightSpeed)));
    }
};

/// A square of pixels with the horizon inscribed. It is the sky as you see it lying on your
/// back, so north is at the top and east on the left.
struct SkyImage {
    Tensor<double, 2> sigma;  // (side, side), as in Peak; NaN below the horizon

    /// These two count pixels, from the middle of the first.
    Direction direction(double row, double column) const {
        const double radius = double(sigma.shape(0) - 1) / 2;
        return {1 - column / radius, 1 - row / radius};
    }
    double pixel(double lOrM) const { return (1 - lOrM) * double(sigma.shape(0) - 1) / 2; }

    /// Between the pixels too.
    double at(Direction towards) const {
        if (!(towards.l * towards.l + towards.m * towards.m <= 1)) return NAN;
        const double y = pixel(towards.m), x = pixel(towards.l);
        double sum = 0, weights = 0;
        for (Index row = Index(y); row <= Index(y) + 1 && row < sigma.shape(0); ++row)
            for (Index column = Index(x); column <= Index(x) + 1 && column < sigma.shape(1);
                 ++column) {
                if (std::isnan(sigma(row, column))) continue;
                const double near =
                    (1 - std::abs(y - double(row))) * (1 - std::abs(x - double(column)));
                sum += near * sigma(row, column), weights += near;
            }
        return weights > 0 ? sum / weights : NAN;
    }
};

// ---- From correlations to an image ----
// Summed as it is written, an image costs pixels × pairs × channels. But a pair's term depends on
// the direction through one number only: its lead, how much nearer the source is to one antenna
// than to the other. So one matrix product sums the channels for a table of leads, and each pixel
// looks its lead up: (pixels + leads × channels) × pairs.

constexpr double kLeadsPerWave = 32;  // a line between neighbours then errs by at most 0.5 %
constexpr double kPixelsPerWave = 12, kFewestPixels = 100, kMostPixels = 1000;  // to a side
constexpr double kWidestArray = kMostPixels / 4;         // wavelengths: two pixels to a fringe
constexpr Index kPairBlock = 256, kChannelBlock = 1024;  // they bound the tables' memory

struct Pair {
    Index i, j;
    double east, north, up;  // from antenna i to antenna j
};

std::vector<Pair> usablePairs(const std::vector<Input>& inputs) {
    std::vector<Pair> pairs;
    for (Index i = 0; i < std::ssize(inputs); ++i)
        for (Index j = 0; j < i; ++j) {
            const Input &a = inputs[i], &b = inputs[j];
            if (a.good && b.good && a.polarisation == b.polarisation)
                pairs.push_back({i, j, b.east - a.east, b.north - a.north, b.up - a.up});
        }
    if (pairs.empty()) fail("an image needs two good inputs of the same polarisation");
    return pairs;
}

/// The table's leads: `count` of them, `step` metres apart, with 0 in the middle.
struct Leads {
    Index count;
    double step;

    double middle() const { return double(count - 1) / 2; }
};

/// (2·channels, leads): the cosine and the sine of the phase that each lead makes in a channel.
Tensorf<2> phasesOf(Leads leads, const Telescope& telescope, Index first, Index channels) {
    const Tensorf<2> phases(2 * channels, leads.count);
    for (Index f = 0; f < channels; ++f)
        for (Index k = 0; k < leads.count; ++k) {
            const double seconds = (double(k) - leads.middle()) * leads.step / kLightSpeed;
            const Cf64 turn = std::polar(1.0, kTurn * telescope.hz(first + f) * seconds);
            phases(2 * f, k) = float(turn.real()), phases(2 * f + 1, k) = float(turn.imag());
        }
    return phases;
}

/// (pairs, 2·channels): the correlations, with the cables' delays taken out.
Tensorf<2> spectraOf(std::span<const Pair> pairs, const Tensor<Cf64, 3>& c, double scale,
                     const Telescope& telescope, Index first, Index channels) {
    const Tensorf<2> spectra(pairs.size(), 2 * channels);
    for (Index p = 0; p < std::ssize(pairs); ++p) {
        const Index i = pairs[p].i, j = pairs[p].j;
        const double seconds = telescope.inputs[j].delay - telescope.inputs[i].delay;
        for (Index f = 0; f < channels; ++f) {
            const double angle = kTurn * telescope.hz(first + f) * seconds;
            const Cf64 value = c(first + f, i, j) / scale * std::polar(1.0, angle);
            spectra(p, 2 * f) = float(value.real()), spectra(p, 2 * f + 1) = float(value.imag());
        }
    }
    return spectra;
}

/// Adds to each pixel what each pair's row of `sums` (pairs, leads) holds at the pixel's lead.
void addPairs(const SkyImage& image, std::span<const Pair> pairs, const Tensorf<2>& sums,
              Leads leads) {
    const Index side = image.sigma.shape(0);
    parallelFor(side, std::ssize(pairs) < kPairBlock ? 1 : threadCount(), [&](Index row, int) {
        for (Index column = 0; column < side; ++column) {
            const Direction s = image.direction(double(row), double(column));
            if (s.l * s.l + s.m * s.m > 1) continue;
            const double l = s.l / leads.step, m = s.m / leads.step, n = upOf(s) / leads.step;
            const float* table = sums.data();
            double sum = 0;
            for (const Pair& pair : pairs) {
                const double at = leads.middle() + l * pair.east + m * pair.north + n * pair.up;
                const Index k = Index(at);
                sum += table[k] + (at - double(k)) * (table[k + 1] - table[k]);
                table += leads.count;
            }
            image.sigma(row, column) += sum;
        }
    });
}

/// Dividing by this keeps the sums within a float's range.
double largestOf(const Tensor<Cf64, 3>& c, const std::vector<Pair>& pairs) {
    double largest = 0;
    for (Index f = 0; f < c.shape(0); ++f)
        for (const Pair& pair : pairs) {
            const Cf64 value = c(f, pair.i, pair.j);
            if (!std::isfinite(value.real() + value.imag()))
                fail("the correlation of inputs ", pair.j, " and ", pair.i, " is not finite; ",
                     "leave out the input (good = 0) or the channel (--channels)");
            largest = std::max({largest, std::abs(value.real()), std::abs(value.imag())});
        }
    if (largest == 0) fail("every correlation is zero, so the sky is blank");
    return largest;
}

void convertToSigma(const SkyImage& image) {
    std::vector<double*> sky;
    for (Index row = 0; row < image.sigma.shape(0); ++row)
        for (Index column = 0; column < image.sigma.shape(1); ++column) {
            const Direction s = image.direction(double(row), double(column));
            double& pixel = image.sigma(row, column);
            if (s.l * s.l + s.m * s.m > 1)
                pixel = NAN;
            else
                sky.push_back(&pixel);
        }
    double mean = 0, variance = 0;
    for (const double* pixel : sky) mean += *pixel / double(sky.size());
    for (const double* pixel : sky) variance += std::pow(*pixel - mean, 2) / double(sky.size());
    for (double* pixel : sky) *pixel = variance > 0 ? (*pixel - mean) / std::sqrt(variance) : 0;
}

/// Where a parabola through three neighbours has its top, from the middle one.
double topOf(double before, double here, double after) {
    const double bend = before - 2 * here + after;
    return bend < 0 ? (before - after) / (2 * bend) : 0;  // not if one is below the horizon
}

/// The power of a beam in every direction, less what each input adds by itself:
///   I(s) = Σf Σ(i ≠ j, both good, same polarisation) conj(w_i) · c[f][i][j] · w_j
/// Reads the lower triangles of c (channels, inputs, inputs). Throws if there is nothing to see.
SkyImage imageSky(const Tensor<Cf64, 3>& c, const Telescope& telescope) {
    const Index channels = c.shape(0);
    const std::vector<Pair> pairs = usablePairs(telescope.inputs);
    const double scale = largestOf(c, pairs);
    double metres = 0;
    for (const Pair& pair : pairs)
        metres = std::max(metres, std::hypot(std::hypot(pair.east, pair.north), pair.up));
    const double highestHz = std::max(telescope.hz(0), telescope.hz(channels - 1));
    const double waves = metres * highestHz / kLightSpeed;
    if (!(waves >= 0.5 && waves <= kWidestArray))
        fail(
            format("the array is %.3g m across, which at %.6g Hz is %.3g wavelengths, but an "
                   "image of the whole sky needs 0.5 to %.0f. Are the units metres and Hz?",
                   metres, highestHz, waves, kWidestArray));

    const Index side = Index(std::clamp(kPixelsPerWave * waves, kFewestPixels, kMostPixels)) | 1;
    const SkyImage image{Tensor<double, 2>(side, side)};
    const Leads leads{2 * Index(waves * kLeadsPerWave + 2) + 1, metres / waves / kLeadsPerWave};
    Progress progress(channels * std::ssize(pairs));
    for (Index first = 0; first < channels; first += kChannelBlock) {
        const Index count = std::min(kChannelBlock, channels - first);
        const Tensorf<2> phases = phasesOf(leads, telescope, first, count);
        for (Index p = 0; p < std::ssize(pairs); p += kPairBlock) {
            const auto some =
                std::span(pairs).subspan(p, std::min(kPairBlock, std::ssize(pairs) - p));
            // A pair and its mirror image add up to a real number: re·cos + im·sin.
            const Tensorf<2> sums(some.size(), leads.count);
            matmul(spectraOf(some, c, scale, telescope, first, count), phases, sums);
            addPairs(image, some, sums, leads);
            progress.show(first * std::ssize(pairs) + count * p);
        }
    }
    convertToSigma(image);
    return image;
}

/// The highest point, then every other summit that stands at least 3 sigma high, the higher first.
std::vector<Peak> findPeaks(const SkyImage& image) {
    constexpr double kLeastSigma = 3;
    const Index side = image.sigma.shape(0);
    std::vector<Peak> peaks;
    for (Index row = 0; row < side; ++row)
        for (Index column = 0; column < side; ++column) {
            const auto near = [&](Index down, Index across) {
                const Index y = row + down, x = column + across;
                return y >= 0 && y < side && x >= 0 && x < side ? image.sigma(y, x) : NAN;
            };
            const double here = near(0, 0);
            bool summit = !std::isnan(here);
            for (int i = 0; i < 9 && summit; ++i) summit = !(near(i / 3 - 1, i % 3 - 1) > here);
            if (!summit) continue;
            const Direction s =
                image.direction(double(row) + topOf(near(-1, 0), here, near(1, 0)),
                                double(column) + topOf(near(0, -1), here, near(0, 1)));
            peaks.push_back({s.l, s.m, here});
        }
    std::sort(peaks.begin(), peaks.end(), [](Peak a, Peak b) { return a.sigma > b.sigma; });
    while (peaks.size() > 1 && peaks.back().sigma < kLeastSigma) peaks.pop_back();
    return peaks;
}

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
    bool isFoundIn(const std::vector<Peak>& peaks) const {
        for (const Direction source : sources) {
            const auto isThere = [&](Peak peak) {
                return std::hypot(peak.l - source.l, peak.m - source.m) < kTolerance;
            };
            if (std::none_of(peaks.begin(), peaks.end(), isThere)) return false;
        }
        return peaks.size() == sources.size();
    }
};

Simulation simulateSky() {
    // The standard fixes this generator's numbers, but not those of its distributions.
    std::mt19937 random(1);
    const auto uniform = [&] { return (double(random()) + 0.5) / 0x1p32; };
    const auto hiss = [&](double volts) {
        const double size = volts * std::sqrt(-2 * std::log(uniform()));  // makes it Gaussian
        return Cf32(std::polar(size, kTurn * uniform()));
    };

    // Antennas stand like a sunflower's seeds, since rows would show each source several times.
    Telescope telescope{{}, 60e6, 1e6};
    for (Index i = 0; i < kAntennas; ++i) {
        const double angle = kTurn * std::numbers::phi * double(i);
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

// ---- The sky as a picture ----

/// A ring, and a caption on a dark ground that stands on the side towards the middle.
void markPeak(Canvas& canvas, const Panel& panel, const Peak& peak) {
    constexpr double kRing = 26;
    const Point at = panel.at(peak.l, peak.m);
    canvas.circle(at, kRing, kWhite, 2);
    const std::string caption = format("(%.2f, %.2f)  %.1f sigma", peak.l, peak.m, peak.sigma);
    const int width = int(canvas.textWidth(caption)) + 16;
    const Box ground{
        int(std::clamp<double>(at.x - width / 2.0, panel.box.left, panel.box.right() - width)),
        int(at.y + (peak.m > 0 ? 1 : -1) * (kRing + 22) - 14), width, 28};
    canvas.fill(ground, kInk, 0.7);
    canvas.text({ground.left + width / 2.0, ground.top + 14.0}, caption, {.colour = kWhite});
}

/// With its horizon, and a ring around each of the peaks.
void plotSky(const std::string& path, const SkyImage& image, const std::vector<Peak>& peaks,
             const std::string& title, const std::string& subtitle) {
    constexpr double kEdge = 1.12;  // leaves room for the compass
    const Panel panel{{110, 110, 720, 720},
                      "",
                      {"l (towards the east)", kEdge, -kEdge, Scale::Linear, 0.5},
                      {"m (towards the north)", -kEdge, kEdge, Scale::Linear, 0.5}};
    const Box box = panel.box;
    Axis range{"brightness (standard deviations)", -1, 1};
    for (const double sigma : valuesOf(image.sigma))
        range.start = std::fmin(range.start, sigma), range.end = std::fmax(range.end, sigma);

    Canvas canvas(950, 905, title, subtitle);
    canvas.paint(box, [&](int x, int y) {
        const double sigma = image.at(
            {kEdge * (1 - (2.0 * x + 1) / box.width), kEdge * (1 - (2.0 * y + 1) / box.height)});
        return std::isnan(sigma) ? kWhite : colourOf(sigma, range, darkToLight);
    });
    canvas.circle(panel.at(0, 0), box.width / 2.0 / kEdge, kInk, 3);
    canvas.text(panel.at(0.82, -0.82), "horizon");
    const double out = (1 + kEdge) / 2;
    canvas.text(panel.at(0, out), "N", {.size = 23});
    canvas.text(panel.at(out, 0), "E", {.size = 23});
    canvas.text(panel.at(0, -out), "S", {.size = 23});
    canvas.text(panel.at(-out, 0), "W", {.size = 23});
    for (const Peak& peak : peaks) markPeak(canvas, panel, peak);
    drawAxes(canvas, panel);
    drawColourBar(canvas, box, range, darkToLight);
    canvas.save(path);
}

// ---- The command ----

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
