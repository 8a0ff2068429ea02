// See ink.h.
#include "io/digit/ink.h"

#include <cmath>
#include <iterator>

namespace tensorf::inline linked::detail {

// ---- Ink ----
//
// Painting the strokes over with their surroundings gives the bare paper, shadows and all. Ink is
// the share of the paper's light that is missing, which a shadow does not change.

namespace {

/// Added to the paper's light, so that noise in a nearly black area is not a large share of it.
constexpr int kLightFloor = 32;

/// Grain is measured on the emptiest pixels, as ink may cover over half of a tight crop. In normal
/// noise these two quantiles are about one standard deviation apart.
constexpr float kEmptiestShare = 0.05f, kBareShare = 0.25f;
constexpr int kGrainDeviations = 5;

Plane missingLight(const std::vector<Plane>& colours, int radius, AlongEdge alongEdge) {
    Plane result(colours[0].width, colours[0].height);
    const std::size_t count = result.pixels.size();
    std::vector<std::uint16_t> missing(count), light(count);
    for (const Plane& colour : colours) {
        const Plane paper = fillDarkFeatures(colour, radius, alongEdge);
        for (std::size_t i = 0; i < count; ++i) {
            missing[i] += paper.pixels[i] - colour.pixels[i];
            light[i] += paper.pixels[i] + kLightFloor;
        }
    }
    std::ranges::transform(missing, light, result.pixels.begin(), [](float part, float whole) {
        return std::uint8_t(255 * part / whole);
    });
    return result;
}

}  // namespace

Ink measureInk(const std::vector<Plane>& colours, int radius, AlongEdge alongEdge) {
    Plane amount = missingLight(colours, radius, alongEdge);

    // The painted paper is as light as its lightest grain, so bare paper seems to hold some ink.
    const Histogram histogram(amount.pixels);
    const int bare = histogram.quantile(kBareShare);
    const int deviation = std::max(1, bare - histogram.quantile(kEmptiestShare));
    for (std::uint8_t& pixel : amount.pixels) pixel = std::uint8_t(std::max(pixel - bare, 0));
    return {std::move(amount), kGrainDeviations * deviation};
}

int strongestInk(const Plane& amount) {
    const float shortStroke = float(amount.longSide()) / 8;  // in pixels
    return Histogram(amount.pixels).quantile(1 - shortStroke / float(amount.pixels.size()));
}

// ---- Ruled lines ----
//
// A Hough transform: in a few evenly spaced columns, each thin ridge of ink votes for every line
// that could pass through it. Each line has its own slope, which allows for perspective.
// Lines that run down the page are found the same way in the transposed view.

namespace {

constexpr int kVotingColumns = 40;      // enough that grain and curves do not line up by chance
constexpr int kRidgesPerColumn = 64;    // finer ruling blurs into a tint; also bounds the time
constexpr float kTolerance = 1.5f;      // pixels between a ridge and its line: paper is never flat
constexpr float kMinSpacing = 3;        // pixels: nearer ridges are parts of one rough stroke
constexpr float kMinCoverage = 0.4f;    // a sheet may fill only part of the view
constexpr float kFullCoverage = 0.85f;  // less than 1, as the digit hides some of a line
constexpr float kMaxConvergence = 0.15f;  // in slope, of parallel lines in perspective
constexpr float kHarmlessInk = 0.15f;     // of the strongest: too faint to be taken for writing

// A tightly cropped digit has long straight strokes too, but fewer than these.
constexpr std::size_t kMinParallelLines = 4, kMinFullLines = 3;

constexpr float kFaintLine = 0.7f;    // of the strongest ink: fainter than a stroke would be
constexpr float kDarkLine = 1.3f;     // of the usual line: a straight stroke among ruled lines
constexpr float kWrittenOver = 1.5f;  // of the line's own ink: darker than the line alone gets

struct Ridge {
    int x, y, amount;
};

std::vector<Ridge> findRidges(const Plane& amount, int floor) {
    std::vector<Ridge> ridges;
    for (int column = 0; column < kVotingColumns; ++column) {
        const int x = (2 * column + 1) * amount.width / (2 * kVotingColumns);
        std::vector<Ridge> found;
        for (int y = 0; y < amount.height; ++y) {
            const int here = amount.at(x, y);
            const int above = std::max(amount.atOrZero(x, y - 1), amount.atOrZero(x, y - 2));
            const int below = std::max(amount.atOrZero(x, y + 1), amount.atOrZero(x, y + 2));
            if (here > floor && here > above && here >= below) found.push_back({x, y, here});
        }
        std::ranges::stable_sort(found, std::greater{}, &Ridge::amount);
        const auto kept = std::min<std::ptrdiff_t>(std::ssize(found), kRidgesPerColumn);
        ridges.insert(ridges.end(), found.begin(), found.begin() + kept);
    }
    return ridges;
}

/// Every line of up to 45 degrees that enough ridges vote for, the best supported first.
std::vector<RuledLine> proposeLines(const std::vector<Ridge>& ridges, const Rect& frame,
                                    float needed) {
    const int slopes = frame.width() / 2;  // each way; neighbours differ by a pixel at the ends
    const int margin = frame.width() + 1;  // a slanted line may start above or below the view
    std::vector<RuledLine> lines;
    std::vector<int> votes(frame.height() + 2 * margin);
    for (int step = -slopes; step <= slopes; ++step) {
        const float slope = float(step) / float(std::max(slopes, 1));
        std::ranges::fill(votes, 0);
        for (const Ridge& ridge : ridges)
            ++votes[std::size_t(float(ridge.y + margin) + 0.5f - slope * float(ridge.x))];
        for (int row = 1; row + 1 < std::ssize(votes); ++row) {
            const int near = votes[row - 1] + votes[row] + votes[row + 1];
            if (near < int(needed * kVotingColumns)) continue;
            const int weighted = near + votes[row];  // of two lines, prefer the one dead on
            lines.push_back({float(row - margin), slope, float(weighted) / (2 * kVotingColumns)});
        }
    }
    std::ranges::stable_sort(lines, std::greater{}, &RuledLine::coverage);
    return lines;
}

float medianOf(const auto& items, auto member) {
    std::vector<float> values;
    values.reserve(items.size());
    for (const auto& item : items) values.push_back(float(item.*member));
    std::ranges::sort(values);
    return values[values.size() / 2];
}

float heightAt(const RuledLine& line, int x) { return line.start + line.slope * float(x); }

float distance(const RuledLine& line, const Ridge& ridge) {
    return std::abs(heightAt(line, ridge.x) - float(ridge.y));
}

/// On rough paper ridges are so many that some line up anywhere. A line must beat that by five
/// standard deviations, as it is the best of some hundred thousand.
float coverageNeeded(const std::vector<Ridge>& ridges, int height) {
    const float perPixel = float(ridges.size()) / float(kVotingColumns * height);
    const float chance = std::min(2 * kTolerance * perPixel, 1.0f);
    return std::max(kMinCoverage, chance + 5 * std::sqrt(chance * (1 - chance) / kVotingColumns));
}

/// A line that is taken uses up the ridges around it, which drops its near copies.
std::vector<RuledLine> findLines(const Plane& amount, int floor) {
    std::vector<Ridge> ridges = findRidges(amount, floor);
    const float needed = coverageNeeded(ridges, amount.height);
    std::vector<RuledLine> lines;
    for (RuledLine line : proposeLines(ridges, amount.frame(), needed)) {
        const auto isOn = [&](const Ridge& ridge) { return distance(line, ridge) <= kTolerance; };
        line.coverage = float(std::ranges::count_if(ridges, isOn)) / kVotingColumns;
        if (line.coverage < needed) continue;

        std::vector<Ridge> support;
        std::ranges::copy_if(ridges, std::back_inserter(support), isOn);
        line.amount = int(medianOf(support, &Ridge::amount));
        lines.push_back(line);
        std::erase_if(ridges,
                      [&](const Ridge& ridge) { return distance(line, ridge) < kMinSpacing; });
    }
    return lines;
}

bool isFull(const RuledLine& line) { return line.coverage >= kFullCoverage; }

/// Drops the lines that stop short and do not run the way most do.
void dropCrooked(std::vector<RuledLine>& lines) {
    if (lines.empty()) return;
    const float usual = medianOf(lines, &RuledLine::slope);
    std::erase_if(lines, [&](const RuledLine& line) {
        return !isFull(line) && std::abs(line.slope - usual) > kMaxConvergence;
    });
}

/// How far the line's ink reaches from its middle along most of its length.
int halfWidth(const RuledLine& line, const Plane& amount) {
    const int widest = amount.longSide() / 32;
    for (int reach = 2; reach < widest; ++reach) {
        int inked = 0;
        for (int x = 0; x < amount.width; ++x) {
            const int y = int(std::lround(heightAt(line, x)));
            const int edge = std::max(amount.atOrZero(x, y - reach), amount.atOrZero(x, y + reach));
            inked += 3 * edge > line.amount;
        }
        if (inked < amount.width / 4) return reach;
    }
    return widest;
}

void eraseLine(const RuledLine& line, Plane& amount) {
    const int reach = halfWidth(line, amount) + 1;
    for (int x = 0; x < amount.width; ++x) {
        const int middle = int(std::lround(heightAt(line, x)));
        const auto crossing =
            std::min(amount.atOrZero(x, middle - reach), amount.atOrZero(x, middle + reach));
        for (int y = middle - reach + 1; y < middle + reach; ++y)
            if (amount.contains(x, y) && amount.at(x, y) < kWrittenOver * float(line.amount))
                amount.at(x, y) = std::min(amount.at(x, y), crossing);
    }
}

}  // namespace

Ruling findRuling(const Ink& ink) {
    const auto strongest = float(strongestInk(ink.amount));
    const int floor = std::max(ink.grain, int(kHarmlessInk * strongest));
    Ruling ruling{findLines(ink.amount, floor), findLines(transpose(ink.amount), floor)};

    const std::size_t fullLines =
        std::ranges::count_if(ruling.across, isFull) + std::ranges::count_if(ruling.down, isFull);
    const auto mayBeStroke = [&](const RuledLine& line) {
        const bool dark = float(line.amount) > kFaintLine * strongest;
        return !isFull(line) || (dark && fullLines < kMinFullLines);
    };
    for (std::vector<RuledLine>* lines : {&ruling.across, &ruling.down}) {
        dropCrooked(*lines);
        if (lines->size() < kMinParallelLines) {
            std::erase_if(*lines, mayBeStroke);
            continue;
        }
        const float usual = medianOf(*lines, &RuledLine::amount);
        std::erase_if(*lines, [&](const RuledLine& line) {
            return !isFull(line) && float(line.amount) > kDarkLine * usual;
        });
        ruling.amount = std::max(ruling.amount, int(usual));
    }
    return ruling;
}

void eraseRuling(const Ruling& ruling, Ink& ink) {
    ink.ruling = int(kWrittenOver * float(ruling.amount));
    for (const RuledLine& line : ruling.across) eraseLine(line, ink.amount);
    if (ruling.down.empty()) return;
    Plane transposed = transpose(ink.amount);
    for (const RuledLine& line : ruling.down) eraseLine(line, transposed);
    ink.amount = transpose(transposed);
}

}  // namespace tensorf::inline linked::detail
