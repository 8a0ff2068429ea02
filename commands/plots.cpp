// The functions of commands/plots.h.
#include "commands/plots.h"

#include <numbers>

#include "commands/chart.h"
#include "commands/radio.h"
#include "commands/terminal.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr int kWidth = 1360;
constexpr int kMatrixSide = 400;
constexpr const char* kAmplitude = "|C| per time sample";

std::span<double> valuesOf(const Tensor<double, 2>& table) {  // which is contiguous
    return {table.data(), std::size_t(table.size())};
}

/// In MHz where the frequencies are known.
Axis channelAxis(Index channels, Index first, std::optional<double> firstHz,
                 std::optional<double> stepHz) {
    if (!firstHz || !stepHz || *firstHz + *stepHz == *firstHz)
        return countingAxis("channel", double(channels), double(first));
    return {"frequency (MHz)", (*firstHz - *stepHz / 2) / 1e6,
            (*firstHz + *stepHz * (double(channels) - 0.5)) / 1e6};
}

/// Row 0 at the top, as a matrix is written.
Axis rowAxis(const std::string& label, Index rows) {
    return {label, double(rows) - 0.5, -0.5, Scale::Whole};
}

/// A line for each row of a table whose columns divide the panel's x axis equally.
void drawRows(Canvas& canvas, const Panel& panel, const Tensor<double, 2>& table,
              const std::vector<std::string>& names) {
    std::vector<Series> lines;
    for (Index row = 0; row < table.shape(0); ++row) {
        Series& line = lines.emplace_back(Series{names[row], {}, {}});
        for (Index i = 0; i < table.shape(1); ++i) {
            const double share = (double(i) + 0.5) / double(table.shape(1));
            line.x.push_back(std::lerp(panel.x.start, panel.x.end, share));
            line.y.push_back(table(row, i));
        }
    }
    drawLines(canvas, panel, lines);
}

/// On a linear axis, since the eye compares bars by their length.
void drawPowers(Canvas& canvas, Box box, const std::string& whose,
                const std::vector<double>& power) {
    const Axis across = countingAxis(whose, double(power.size()));
    drawBars(canvas, {box, "Mean power of each " + whose, across, amountAxis("power", power, 1e30)},
             power);
}

std::string noteOnGrey(std::span<const double> values) {
    const bool finite =
        std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
    return finite ? "" : ". Grey, or a gap: NaN or infinity";
}

// ---- Correlations ----

/// Of the finite values, so that one broken input does not hide the others.
struct Mean {
    double sum = 0, count = 0;

    void add(double x) {
        if (std::isfinite(x)) sum += x, ++count;
    }
    double value() const { return count > 0 ? sum / count : NAN; }
};

/// What the picture shows of a correlation, for one time sample.
struct Summary {
    Tensor<double, 2> amplitude;  // (inputs, inputs): the mean over the channels
    Tensor<double, 2> spectra;    // (lines, channels); the last is the mean of the pairs, if any
    std::vector<std::string> names;
    Index clearest = 0;  // the channel in which the pairs are most alike
};

Summary summarise(const Integration& integration) {
    const Tensor<Cf64, 3>& c = integration.matrix;
    const Index channels = c.shape(0), inputs = c.shape(1);
    const bool each = inputs < kLineColours;
    std::vector<std::string> names;
    for (Index i = 0; each && i < inputs; ++i) names.push_back("input " + std::to_string(i));
    if (!each) names = {"mean input", "largest of any input"};
    if (inputs > 1) names.emplace_back(inputs == 2 ? "the pair" : "mean pair");

    Summary summary{Tensor<double, 2>(inputs, inputs), Tensor<double, 2>(names.size(), channels),
                    names};
    const Tensor<double, 2>& spectra = summary.spectra;
    double mostAlike = 0;
    for (Index f = 0; f < channels; ++f) {
        Mean own, shared;
        double strongest = NAN;
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j <= i; ++j) {
                const double size = std::sqrt(std::norm(c(f, i, j))) / double(integration.times);
                summary.amplitude(j, i) = summary.amplitude(i, j) += size / double(channels);
                (i == j ? own : shared).add(size);
                if (i == j) strongest = std::fmax(strongest, size);
                if (i == j && each) spectra(i, f) = size;
            }
        if (!each) spectra(0, f) = own.value(), spectra(1, f) = strongest;
        if (inputs > 1) spectra(spectra.shape(0) - 1, f) = shared.value();
        const double alike = shared.value() / own.value();
        if (alike > mostAlike) mostAlike = alike, summary.clearest = f;
    }
    return summary;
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

// ---- Beams ----

/// A line for each beam while they can be told apart, and then a heat map.
void drawBeams(Canvas& canvas, Box box, const std::string& title, const Axis& across,
               const Tensor<double, 2>& power) {
    const Index beams = power.shape(0);
    const Axis range = amountAxis("power", valuesOf(power.clone()));
    if (beams > kLineColours)
        return drawHeatMap(canvas, {box, title, across, rowAxis("beam", beams)}, power, range);
    std::vector<std::string> names(beams);
    for (Index b = 0; beams > 1 && b < beams; ++b) names[b] = "beam " + std::to_string(b);
    drawRows(canvas, {box, title, across, range}, power, names);
}

// ---- The sky ----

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

}  // namespace

void plotCorrelations(const std::string& path, const Integration& integration,
                      const std::string& title) {
    const auto& [c, times, firstChannel, firstHz, stepHz] = integration;
    const Index channels = c.shape(0), inputs = c.shape(1);
    if (c.size() == 0) fail(path, ": there are no correlations to draw");
    const Summary summary = summarise(integration);

    Canvas canvas(kWidth, 950, title,
                  counted(inputs, "input") + ", " + bandOf(channels, firstHz, stepHz) + ", " +
                      counted(times, "time") + noteOnGrey(valuesOf(summary.amplitude)));
    const Axis across = countingAxis("input j", double(inputs)), down = rowAxis("input i", inputs);
    const Box left{125, 140, kMatrixSide, kMatrixSide}, right{815, 140, kMatrixSide, kMatrixSide};
    const Box below{125, 660, 1090, 210};
    drawHeatMap(
        canvas,
        {left, channels > 1 ? "Amplitude, mean of the channels" : "Amplitude", across, down},
        summary.amplitude, amountAxis(kAmplitude, valuesOf(summary.amplitude), 10));
    const std::string shown = "Phase in channel " + std::to_string(firstChannel + summary.clearest);
    drawHeatMap(canvas, {right, shown, across, down}, phasesOf(c.slice(summary.clearest)),
                {"degrees", -180, 180, Scale::Linear, 90}, colourWheel);
    if (channels > 1) {
        const Axis band = channelAxis(channels, firstChannel, firstHz, stepHz);
        drawRows(canvas,
                 {below, "Spectrum", band, amountAxis(kAmplitude, valuesOf(summary.spectra))},
                 summary.spectra, summary.names);
    } else {  // one channel makes no spectrum
        std::vector<double> power(inputs);
        for (Index i = 0; i < inputs; ++i) power[i] = summary.amplitude(i, i);
        drawPowers(canvas, below, "input", power);
    }
    canvas.save(path);
}

void plotBeams(const std::string& path, const BeamPower& power, const std::string& title) {
    const Index beams = power.byChannel.shape(0), channels = power.byChannel.shape(1);
    if (power.byChannel.size() == 0) fail(path, ": there are no beams to draw");
    std::vector<double> means(beams);
    for (Index b = 0; b < beams; ++b)
        for (Index f = 0; f < channels; ++f) means[b] += power.byChannel(b, f) / double(channels);

    Canvas canvas(kWidth, 1070, title,
                  counted(beams, "beam") + ", " + bandOf(channels, power.firstHz, power.stepHz) +
                      noteOnGrey(means));
    drawPowers(canvas, {125, 140, 1090, 200}, "beam", means);
    drawBeams(canvas, {125, 465, 1090, 200}, "By channel",
              channelAxis(channels, power.firstChannel, power.firstHz, power.stepHz),
              power.byChannel);
    const double times = double(power.byTime.shape(1)) * double(power.timesPerBin);
    drawBeams(canvas, {125, 790, 1090, 200}, "By time", countingAxis("time (samples)", times),
              power.byTime);
    canvas.save(path);
}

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

std::string counted(Index count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string bandOf(Index channels, std::optional<double> firstHz, std::optional<double> stepHz) {
    std::string words = counted(channels, "channel");
    if (firstHz && channels == 1) words += format(" at %.6g MHz", *firstHz / 1e6);
    if (firstHz && stepHz && channels > 1)
        words += format(" from %.6g to %.6g MHz", *firstHz / 1e6,
                        (*firstHz + *stepHz * double(channels - 1)) / 1e6);
    return words;
}

}  // namespace tensorf::inline linked::detail
