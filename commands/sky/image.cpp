// From correlations to an image, and its peaks.
//
// Summed as it is written, an image costs pixels × pairs × channels. But a pair's term depends on
// the direction through one number only: its lead, how much nearer the source is to one antenna
// than to the other. So one matrix product sums the channels for a table of leads, and each pixel
// looks its lead up: (pixels + leads × channels) × pairs.
#include "commands/output.h"
#include "commands/sky/sky.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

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

}  // namespace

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

}  // namespace tensorf::inline linked::detail
