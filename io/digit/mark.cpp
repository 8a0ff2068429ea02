// Measures the ink, erases the paper's printed lines, splits the rest into connected blots, takes
// the one that looks most like a pen stroke, and adds those near it, unless it is a frame or an
// underline. See mark.h.

#include "io/digit/mark.h"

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

namespace {

// ---- Blots: a flood fill finds each, and a walk round its outline measures it ----

/// A connected patch of ink, with the measures that tell a pen stroke from a speck or a shadow.
struct Blot {
    std::vector<Pixel> points;
    Rect box;
    float outline = 0;  // pixel sides that face paper or the view's edge
    float onFrame = 0;  // those that face the view's edge

    // How much lighter the picture is outside the blot, summed along the outline.
    float nearStep = 0;  // just outside: small for a shadow, whose edge is soft
    float farStep = 0;   // further out: small for the paper between two strokes
    float nearStepSquared = 0;

    float width() const { return 2 * float(points.size()) / outline; }
    float elongation() const { return outline / 2 / width() - 3; }  // 1 for a square, 2 for a disc
    float frameShare() const { return onFrame / outline; }
    float contrast() const { return std::max(std::min(nearStep, farStep), 0.0f) / outline; }

    /// 1 if the step is the same all the way round, and 0.5 if half of the outline has none.
    float evenness() const {
        return nearStep * nearStep / std::max(nearStepSquared * (outline - onFrame), 1.0f);
    }

    void absorb(const Blot& other) {
        points.insert(points.end(), other.points.begin(), other.points.end());
        box = box.joined(other.box);
        outline += other.outline;
        onFrame += other.onFrame;
        nearStep += other.nearStep;
        nearStepSquared += other.nearStepSquared;
        farStep += other.farStep;
    }
};

constexpr Pixel kSides[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
constexpr Pixel kNeighbours[] = {{1, 0}, {-1, 0}, {0, 1},  {0, -1},
                                 {1, 1}, {1, -1}, {-1, 1}, {-1, -1}};
constexpr int kEdgeBlur = 2;  // pixels that a sharp edge takes to reach the paper's shade

/// Takes the points connected to the seed, and clears them in `unclaimed`.
std::vector<Pixel> floodFrom(Pixel seed, Plane& unclaimed, int threshold) {
    std::vector<Pixel> points{seed};
    unclaimed.at(seed.x, seed.y) = 0;
    for (std::size_t next = 0; next < points.size(); ++next)
        for (const Pixel step : kNeighbours) {
            const Pixel point{points[next].x + step.x, points[next].y + step.y};
            if (unclaimed.atOrZero(point.x, point.y) < threshold) continue;
            unclaimed.at(point.x, point.y) = 0;
            points.push_back(point);
        }
    return points;
}

struct Edge {
    Pixel inside, outwards;
};

std::vector<Edge> outlineOf(const std::vector<Pixel>& points, const Plane& amount, int threshold) {
    std::vector<Edge> edges;
    for (const Pixel point : points)
        for (const Pixel side : kSides)
            if (amount.atOrZero(point.x + side.x, point.y + side.y) < threshold)
                edges.push_back({point, side});
    return edges;
}

float greyBeyond(const Edge& edge, int distance, const Plane& grey) {
    return grey.at(std::clamp(edge.inside.x + distance * edge.outwards.x, 0, grey.width - 1),
                   std::clamp(edge.inside.y + distance * edge.outwards.y, 0, grey.height - 1));
}

Blot describe(std::vector<Pixel> points, const std::vector<Edge>& edges, const Plane& grey) {
    Blot blot{std::move(points), {grey.width, grey.height, 0, 0}, float(edges.size())};
    const int far = 2 * kEdgeBlur + int(0.75f * blot.width());
    for (const Edge& edge : edges) {
        const auto [x, y] = edge.inside;
        blot.box = blot.box.joined({x, y, x + 1, y + 1});
        if (!grey.contains(x + edge.outwards.x, y + edge.outwards.y)) {
            ++blot.onFrame;
            continue;
        }
        const float inside = std::min(greyBeyond(edge, 0, grey), greyBeyond(edge, -1, grey));
        const float step = greyBeyond(edge, kEdgeBlur, grey) - inside;
        blot.nearStep += step;
        blot.nearStepSquared += step * step;
        blot.farStep += greyBeyond(edge, far, grey) - inside;
    }
    return blot;
}

/// Each row or column reaches as far as some before it and some after it do, which bridges a gap.
std::vector<Rect> bridged(const std::vector<Rect>& extents, int gap) {
    const int count = int(extents.size());
    std::vector<Rect> result;
    for (int i = 0; i < count; ++i) {
        Rect before = extents[i], after = extents[i];
        for (int step = 1; step <= gap; ++step) {
            before = before.joined(extents[std::max(i - step, 0)]);
            after = after.joined(extents[std::min(i + step, count - 1)]);
        }
        result.push_back(before.within(after));
    }
    return result;
}

/// The patches in which the amount of ink reaches the threshold. `grey` is the picture itself.
std::vector<Blot> findBlots(const Plane& amount, int threshold, const Plane& grey) {
    std::vector<Blot> blots;
    Plane unclaimed = amount;
    for (int y = 0; y < amount.height; ++y)
        for (int x = 0; x < amount.width; ++x) {
            if (unclaimed.at(x, y) < threshold) continue;
            std::vector<Pixel> points = floodFrom({x, y}, unclaimed, threshold);
            const std::vector<Edge> edges = outlineOf(points, amount, threshold);
            blots.push_back(describe(std::move(points), edges, grey));
        }
    return blots;
}

/// 1 for each pixel of the view that has the blot above it, below it and on both sides, else 0.
/// The blot need not be closed: a circle drawn by hand seldom is.
Plane interiorOf(const Blot& blot, const Rect& view) {
    const Rect none{view.width(), view.height(), 0, 0};
    std::vector<Rect> rows(view.height(), none), columns(view.width(), none);  // the blot's extents
    Plane own(view.width(), view.height());
    for (const auto [x, y] : blot.points) {
        rows[y] = rows[y].joined({x, y, x + 1, y + 1});
        columns[x] = columns[x].joined({x, y, x + 1, y + 1});
        own.at(x, y) = 1;
    }
    const int gap = blot.box.longSide() / 8;  // the widest opening that still counts as closed
    rows = bridged(rows, gap);
    columns = bridged(columns, gap);
    own = thicken(own, kEdgeBlur);  // with its soft rim, which would pass for faint writing

    Plane interior(view.width(), view.height());
    for (int y = 0; y < view.height(); ++y)
        for (int x = rows[y].left; x < rows[y].right; ++x)
            interior.at(x, y) = y >= columns[x].top && y < columns[x].bottom &&
                                own.at(x + kEdgeBlur, y + kEdgeBlur) == 0;
    return interior;
}

// ---- Choosing among them ----

constexpr float kStrokeEdge = 0.3f;    // of the strongest ink: low, to keep a stroke's faint end
constexpr int kFaintestInk = 10;       // of 255: below this lie JPEG's ripples and 8-bit banding
constexpr float kClearOfGrain = 1.6f;  // a clump of noise only just passes the grain

// What tells writing from other blots.
constexpr float kMinElongation = 2.7f;   // above a round speck, below a fat 1
constexpr float kFullElongation = 10;    // from here on, thinner is no more like a stroke
constexpr float kMinContrast = 6;        // grey levels across the outline
constexpr float kMinEvenness = 0.7f;     // a stroke has an edge on both sides
constexpr float kMinSharpness = 0.45f;   // the near step over the far one
constexpr float kMaxFrameShare = 0.35f;  // of the outline on the view's edge; a border has a half
constexpr int kMaxFlatness = 3;          // width over height: beyond it, a dash and not a digit
constexpr int kMinSide = 7;              // pixels in which a shape can be told

// What joins a blot to the digit. Gaps and sides are shares of the digit's long side.
constexpr float kMaxStrokeGap = 0.35f, kMinStrokeSide = 0.2f;  // such as the bar of a 5
constexpr float kMaxCrumbGap = 0.1f;                           // where the pen skipped
constexpr float kMinLikeness = 0.4f;  // of the digit's contrast, and of its stroke width

// What tells a digit in a frame from a dot, a scratch or a ruled line in the loop of a 0.
constexpr float kMaxFrameWidth = 0.12f;     // of its long side; wider, it is a button or a fat 0
constexpr float kMinFramedHeight = 0.3f;    // of the frame's
constexpr float kMinFramedElongation = 4;   // above an oval dot, below a bold 1
constexpr float kMinFramedContrast = 0.2f;  // of the frame's: pencil in a printed box

// What tells an underline from the base of a 2 where the pen skipped.
constexpr float kMinDashFlatness = 2.5f;  // width over height, which allows a slope of 20 degrees
constexpr float kMaxSkip = 0.12f;         // of the digit's height, from a stroke to its sequel

float square(float x) { return x * x; }

/// The amount of ink in the heart of the strokes: a quarter of their pixels reach it.
int fullInk(const Blot& blot, const Plane& amount) {
    std::vector<std::uint8_t> amounts;
    amounts.reserve(blot.points.size());
    for (const auto [x, y] : blot.points) amounts.push_back(amount.at(x, y));
    return Histogram(amounts).quantile(0.75f);
}

bool isBackground(const Blot& blot, const Ink& ink) {
    if (blot.frameShare() > kMaxFrameShare || blot.contrast() < kMinContrast) return true;
    const int amount = fullInk(blot, ink.amount);
    const bool borrowsItsEdge = float(2 * amount) < blot.contrast();      // from a table beside it
    const bool isStubOfRuling = blot.onFrame > 0 && amount < ink.ruling;  // as cuts a corner
    return borrowsItsEdge || isStubOfRuling;
}

/// Writing has much sharp outline, is thin, and keeps away from the edges of the picture.
float score(const Blot& blot, const Rect& frame) {
    const float thinness = std::min(blot.elongation() / kFullElongation, 1.0f);
    const float offCentre =
        std::hypot(float(blot.box.left + blot.box.right) / float(frame.width()) - 1,
                   float(blot.box.top + blot.box.bottom) / float(frame.height()) - 1);
    return blot.outline * square(blot.contrast() * blot.evenness() * thinness) /
           (1 + 2 * square(offCentre));
}

int gapBetween(const Rect& a, const Rect& b) {
    return std::max({a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom, 0});
}

bool belongsTo(const Blot& digit, const Blot& blot) {
    if (blot.contrast() < kMinLikeness * digit.contrast()) return false;
    if (blot.width() < kMinLikeness * digit.width()) return false;

    const auto side = float(digit.box.longSide());
    const bool isStroke =
        float(blot.box.longSide()) >= kMinStrokeSide * side && blot.elongation() >= kMinElongation;
    if (isStroke) return float(gapBetween(digit.box, blot.box)) <= kMaxStrokeGap * side;

    const Rect surroundings = blot.box.grown(int(kMaxCrumbGap * side));
    if (gapBetween(digit.box, surroundings) > 0) return false;
    return std::ranges::any_of(digit.points, [&](Pixel point) {
        return gapBetween(surroundings, {point.x, point.y, point.x, point.y}) == 0;
    });
}

/// The blots that could be writing, the likeliest first.
std::vector<Blot> candidatesIn(const Ink& ink, const Plane& grey) {
    constexpr std::size_t kMaxBlots = 100;  // enough for a dotted digit; bounds the time on noise
    const int threshold =
        std::max({int(kStrokeEdge * float(strongestInk(ink.amount))), ink.grain, kFaintestInk});
    std::vector<Blot> blots = findBlots(ink.amount, threshold, grey);
    std::erase_if(blots, [&](const Blot& blot) { return isBackground(blot, ink); });
    std::ranges::stable_sort(blots, std::greater{},
                             [&](const Blot& blot) { return score(blot, grey.frame()); });
    blots.resize(std::min(blots.size(), kMaxBlots));
    return blots;
}

/// Each blot that joins makes the digit larger, which may bring others within reach.
Blot gather(std::vector<Blot> blots) {
    Blot digit = std::move(blots.front());
    blots.erase(blots.begin());
    while (true) {
        const auto next = std::ranges::find_if(blots, [&](auto& b) { return belongsTo(digit, b); });
        if (next == blots.end()) return digit;
        digit.absorb(*next);
        blots.erase(next);
    }
}

bool isDash(const Blot& blot) {
    return float(blot.box.width()) >= kMinDashFlatness * float(blot.box.height());
}

/// An underline lies below the digit, and neither of its ends takes up one of the digit's strokes.
bool underlines(const Blot& line, const Blot& digit) {
    const float skip = kMaxSkip * float(digit.box.height());
    const bool isBelow = float(line.box.top + line.box.bottom) / 2 > float(digit.box.bottom) - skip;
    if (!isDash(line) || !isBelow) return false;
    if (line.box.right < digit.box.left || line.box.left > digit.box.right) return false;

    const auto [left, right] = std::ranges::minmax(line.points, {}, &Pixel::x);
    const auto isNear = [&](Pixel end) {
        return std::ranges::any_of(digit.points, [&](Pixel point) {
            return std::hypot(float(point.x - end.x), float(point.y - end.y)) < skip;
        });
    };
    return !isNear(left) && !isNear(right);
}

/// A dash may be the bar of a 5 or an underline. The other strokes show which.
Blot gatherDigit(std::vector<Blot> blots) {
    std::vector<Blot> others;
    std::ranges::remove_copy_if(blots, std::back_inserter(others), isDash);
    if (!others.empty() && others.size() < blots.size()) {
        const Blot body = gather(std::move(others));
        if (body.contrast() >= kMinLikeness * blots.front().contrast())
            std::erase_if(blots, [&](const Blot& blot) { return underlines(blot, body); });
    }
    return gather(std::move(blots));
}

bool looksWritten(const Blot& digit) {
    return digit.evenness() >= kMinEvenness && digit.nearStep >= kMinSharpness * digit.farStep &&
           digit.elongation() >= kMinElongation && digit.box.longSide() >= kMinSide &&
           digit.box.width() <= kMaxFlatness * digit.box.height();
}

/// The digit's ink alone, with the soft rim of its strokes, stretched so that `full` becomes 255.
Plane cutOut(const Blot& digit, const Plane& amount, int full) {
    constexpr int kRim = 2;  // pixels
    Plane mask(digit.box.width(), digit.box.height());
    for (const auto [x, y] : digit.points) mask.at(x - digit.box.left, y - digit.box.top) = 1;

    Plane ink = crop(amount, digit.box.grown(kRim));
    std::ranges::transform(
        ink.pixels, thicken(mask, kRim).pixels, ink.pixels.begin(),
        [&](int pixel, int keep) { return keep * std::min(255 * pixel / full, 255); });
    return ink;
}

std::optional<Mark> asMark(const Blot& digit, const Ink& ink) {
    const int full = fullInk(digit, ink.amount);
    if (!looksWritten(digit) || full < kClearOfGrain * float(ink.grain)) return std::nullopt;
    return Mark{.box = digit.box,
                .ink = cutOut(digit, ink.amount, full),
                .strokeWidth = digit.width(),
                .area = float(digit.points.size()),
                .elongation = digit.elongation(),
                .score = score(digit, ink.amount.frame())};
}

std::optional<Mark> framedMarkAmong(const std::vector<Blot>& blots, const Ink& ink,
                                    const Plane& grey);

/// The writing inside a blot, if that is a frame: a box on a form, or a circle round an answer.
std::optional<Mark> markWithin(const Blot& frame, const Ink& ink, const Plane& grey) {
    if (frame.width() > kMaxFrameWidth * float(frame.box.longSide())) return std::nullopt;
    const Plane interior = interiorOf(frame, grey.frame());
    Ink inside = ink;
    std::ranges::transform(ink.amount.pixels, interior.pixels, inside.amount.pixels.begin(),
                           std::multiplies{});

    // What runs on to the frame is a ruled line, or a faint part of the same stroke.
    const Plane clear = thin(interior, 1);
    const auto touchesFrame = [&](Pixel point) { return clear.at(point.x, point.y) == 0; };
    std::vector<Blot> blots = candidatesIn(inside, grey);
    std::erase_if(blots, [&](const Blot& blot) {
        return blot.contrast() < kMinFramedContrast * frame.contrast() ||
               fullInk(blot, ink.amount) < ink.ruling ||
               std::ranges::any_of(blot.points, touchesFrame);
    });
    if (blots.empty()) return std::nullopt;

    std::optional<Mark> mark = framedMarkAmong(blots, inside, grey);  // a frame may be double
    if (!mark) mark = asMark(gatherDigit(std::move(blots)), inside);
    if (!mark || !couldBeFramedBy(*mark, frame.box)) return std::nullopt;

    // Another reading may have kept the frame as writing, and must not win by that.
    mark->score += score(frame, grey.frame());
    return mark;
}

/// A frame is the likeliest blot itself, or lies around it.
std::optional<Mark> framedMarkAmong(const std::vector<Blot>& blots, const Ink& ink,
                                    const Plane& grey) {
    for (const Blot& blot : blots)
        if (blot.box.joined(blots.front().box) == blot.box)
            if (std::optional<Mark> mark = markWithin(blot, ink, grey)) return mark;
    return std::nullopt;
}

}  // namespace

bool couldBeFramedBy(const Mark& mark, const Rect& frame) {
    return frame.joined(mark.box) == frame && mark.elongation >= kMinFramedElongation &&
           float(mark.box.height()) >= kMinFramedHeight * float(frame.height());
}

std::optional<Mark> findFramedMark(const Ink& ink, const Plane& grey) {
    return framedMarkAmong(candidatesIn(ink, grey), ink, grey);
}

std::optional<Mark> findMark(const Ink& ink, const Plane& grey) {
    std::vector<Blot> blots = candidatesIn(ink, grey);
    if (blots.empty()) return std::nullopt;
    if (std::optional<Mark> mark = framedMarkAmong(blots, ink, grey)) return mark;
    return asMark(gatherDigit(std::move(blots)), ink);
}

}  // namespace tensorf::inline linked::detail
