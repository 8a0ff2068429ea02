// Takes the blot that looks most like a pen stroke, and adds those near it, unless it is a frame or
// an underline.
#include "io/digit/mark.h"

#include <cmath>
#include <iterator>

#include "io/digit/blots.h"

namespace tensorf::inline linked::detail {

namespace {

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
