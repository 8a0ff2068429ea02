// The network has only ever seen MNIST, so a picture must be made to look like it:
//
//   plane.cpp  a small upright view of the picture
//   ink.cpp    how much ink each pixel holds, without the paper, its shadows and its printed lines
//   blots.cpp  the connected patches of that ink
//   mark.cpp   the strokes of the digit among them, without specks and borders
//   colour.cpp the same where there is no paper, for ink of one colour over a photo
//   here       those steps for dark and light, thin and thick ink, of which the best reading wins;
//              and then its strokes at MNIST's width, size and position

#include <cmath>

#include "io/digit.h"
#include "io/digit/colour.h"
#include "io/digit/mark.h"
#include "io/digit/underline.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- The search ----
//
// Every step looks for dark ink. Light ink is dark ink in the inverted view, and ink on
// transparency is the alpha channel.

constexpr int kMaxViewSide = 400;   // a ballpoint line on a whole sheet still shows
constexpr int kMinViewSide = 112;   // smaller views are enlarged, so that a stroke is a few pixels
constexpr int kCloseLookSide = 48;  // a smaller mark is worth a closer look
constexpr int kLegibleSide = 16;    // a mark that stays smaller than this is dirt

/// The widest stroke is not known beforehand, so each of these is tried. A narrow search is blind
/// to shadows and borders; only a wide one sees a marker, or a stroke along the picture's edge.
struct Search {
    int radiiPerView;  // the view's long side over half the widest stroke
    AlongEdge alongEdge;
};
constexpr Search kNarrowSearch{40, AlongEdge::Keep};
constexpr Search kWiderSearches[] = {{14, AlongEdge::Keep}, {5, AlongEdge::Fill}};

Ink searchForInk(const std::vector<Plane>& colours, Search search) {
    return measureInk(colours, colours[0].longSide() / search.radiiPerView, search.alongEdge);
}

std::optional<Mark> better(std::optional<Mark> a, std::optional<Mark> b) {
    return !a || (b && b->score > a->score) ? std::move(b) : std::move(a);
}

std::optional<Mark> findDarkMark(const std::vector<Plane>& colours) {
    const Plane grey = meanOf(colours);
    Ink thinInk = searchForInk(colours, kNarrowSearch);
    Ruling ruling = findRuling(thinInk);
    // The sides of a box and the straight strokes inside it can add up to what looks like ruling.
    if (ruling.amount > 0 && findFramedMark(thinInk, grey)) ruling = {};
    const auto markIn = [&](Ink ink) {
        eraseRuling(ruling, ink);
        return findMark(ink, grey);
    };
    std::optional<Mark> best = markIn(std::move(thinInk));
    for (Search search : kWiderSearches) {
        // A tight crop shows no ruling, and erased lines would cut a shadow into sharp pieces.
        if (ruling.amount > 0) search.alongEdge = AlongEdge::Keep;
        best = better(std::move(best), markIn(searchForInk(colours, search)));
    }
    return best;
}

/// A small sheet on a dark table looks like a very fat light 0, with the real digit for its hole.
bool isSheetAround(const Mark& light, const Mark& dark) {
    constexpr float kMuchWider = 7;
    return light.box.joined(dark.box) == light.box && dark.box.longSide() >= kLegibleSide &&
           light.strokeWidth > kMuchWider * dark.strokeWidth;
}

/// A button with a digit on it looks like a fat 0 too. But it is not narrow, it fills its box as
/// no 4 or 8 does, and its hole is much thinner than its wall.
bool isButtonAround(const Mark& button, const Mark& digit) {
    constexpr float kWider = 2, kMinSquareness = 0.75f;
    constexpr float kMinFill = 0.7f;  // a disc fills 0.79 of its box
    const auto width = float(button.box.width()), height = float(button.box.height());
    return couldBeFramedBy(digit, button.box) && width >= kMinSquareness * height &&
           button.area + digit.area >= kMinFill * width * height &&
           button.strokeWidth > kWider * digit.strokeWidth;
}

std::optional<Mark> findDarkOrLightMark(std::vector<Plane> colours) {
    std::optional<Mark> dark = findDarkMark(colours);
    for (Plane& colour : colours) colour = invert(std::move(colour));
    std::optional<Mark> light = findDarkMark(colours);
    if (dark && light) {
        if (isSheetAround(*light, *dark) || isButtonAround(*light, *dark)) return dark;
        if (isButtonAround(*dark, *light)) return light;
    }
    return better(std::move(dark), std::move(light));
}

std::optional<Mark> findMarkOnPaperOrPhoto(const std::vector<Plane>& colours) {
    std::optional<Mark> mark = findDarkOrLightMark(colours);
    reconsiderByColour(mark, colours);
    return mark;
}

/// Whether what is opaque is a sheet to write on, and not the writing itself.
bool isSheet(const Plane& alpha) {
    constexpr float kWidestStroke = 0.3f;  // of the long side; a square or a disc measures over 0.5
    const int threshold = (std::ranges::max(alpha.pixels) + 1) / 2;
    const float side = float(boundsOf(alpha, threshold).longSide());
    const bool mostlyOpaque = Histogram(alpha.pixels).quantile(0.25f) >= threshold;
    return mostlyOpaque || strokeWidth(alpha, threshold) > kWidestStroke * side;
}

std::optional<Mark> findMarkInView(const Preview& view) {
    if (!view.alpha) return findMarkOnPaperOrPhoto(view.colours);
    if (isSheet(*view.alpha))
        if (std::optional<Mark> mark = findMarkOnPaperOrPhoto(view.colours)) return mark;
    return findDarkOrLightMark({*view.alpha});
}

/// A small view is enlarged and a large one blurred: either way, noise is no longer one pixel wide.
Preview lookAt(const Picture& picture, const Rect& region) {
    const auto soften = [](Plane& plane) {
        plane = plane.longSide() < kMinViewSide ? scaleTo(plane, kMinViewSide) : blur(plane);
    };
    Preview view = shrink(picture, region, kMaxViewSide);
    std::ranges::for_each(view.colours, soften);
    if (view.alpha) soften(*view.alpha);
    return view;
}

/// The region of the picture around a box of its view, with enough paper to tell the ink by.
Rect surroundings(const Rect& box, const Plane& view, const Rect& frame) {
    const double scale = double(frame.longSide()) / view.longSide();
    const Rect wide = box.grown(box.longSide());
    const Rect region{int(wide.left * scale), int(wide.top * scale), int(wide.right * scale),
                      int(wide.bottom * scale)};
    return region.within(frame);
}

/// A second reading of a small mark, from the picture's own pixels. If it now runs on to the ends
/// of the view, it was a piece of something larger, such as a ruled line.
std::optional<Mark> lookCloser(const Picture& picture, const Rect& region, const Mark& mark) {
    const Preview view = lookAt(picture, region);
    std::optional<Mark> closer = findMarkInView(view);
    if (!closer) return mark;
    if (4 * closer->box.longSide() > 3 * view.colours[0].longSide()) return std::nullopt;
    return closer;
}

std::optional<Mark> findMarkInPicture(const Picture& picture) {
    const Rect frame = uprightFrame(picture);
    const Preview view = lookAt(picture, frame);
    std::optional<Mark> mark = findMarkInView(view);
    if (mark && mark->box.longSide() < kCloseLookSide && frame.longSide() > kMaxViewSide)
        mark = lookCloser(picture, surroundings(mark->box, view.colours[0], frame), *mark);
    if (mark && mark->box.longSide() < kLegibleSide) return std::nullopt;
    return mark;
}

// ---- MNIST's form ----

// MNIST fits each digit in a 20 x 20 box, and puts its centre of mass on pixel (14, 14).
constexpr int kImageSide = 28, kDigitSide = 20;
constexpr float kMinStrokeWidth = 2.5f, kMaxStrokeWidth = 4;  // its median, and its boldest few
constexpr int kMnistDarkestInk = 250;  // each of its digits reaches this somewhere

constexpr int kShapingSide = 100;  // strokes are reshaped at no less, in fifths of an MNIST pixel
constexpr int kHalfInk = 128;      // where a stroke's edge is taken to lie
constexpr int kVisibleInk = 80;    // lower, so that cropping keeps a faint tail

/// Shrunk as it is, a pen line would fade to a grey thread, and a marker would close its loops.
Plane withMnistStrokes(Plane ink) {
    if (ink.longSide() < kShapingSide) ink = scaleTo(ink, kShapingSide);
    const float width = strokeWidth(ink, kHalfInk);
    const auto side = float(boundsOf(ink, kHalfInk).longSide());

    // Moving the edges out by r gives a width of (width + 2r) in a side of (side + 2r).
    const auto shiftFor = [&](float target) {
        return int(std::lround((target * side - kDigitSide * width) / (2 * (kDigitSide - target))));
    };
    if (const int shift = shiftFor(kMinStrokeWidth); shift > 0) return thicken(ink, shift);
    if (const int shift = shiftFor(kMaxStrokeWidth); shift < 0) return thin(ink, -shift);
    return ink;
}

Pixel centreOfMass(const Plane& ink) {
    float mass = 0, sumX = 0, sumY = 0;
    for (int y = 0; y < ink.height; ++y)
        for (int x = 0; x < ink.width; ++x) {
            mass += ink.at(x, y);
            sumX += float(x * ink.at(x, y));
            sumY += float(y * ink.at(x, y));
        }
    mass = std::max(mass, 1.0f);
    return {int(std::lround(sumX / mass)), int(std::lround(sumY / mass))};
}

std::optional<Plane> inMnistForm(const Mark& mark) {
    const Plane strokes = withMnistStrokes(withoutUnderline(mark.ink));
    const Rect bounds = boundsOf(strokes, kVisibleInk);
    if (bounds.width() == 0) return std::nullopt;

    const Plane digit = scaleTo(crop(strokes, bounds), kDigitSide);
    const auto [x, y] = centreOfMass(digit);
    return crop(digit, Rect{x, y, x, y}.grown(kImageSide / 2));
}

/// A picture that is in MNIST's form already, in either polarity, could only lose by resampling.
std::optional<Plane> readyMade(const Picture& picture) {
    if (picture.width != kImageSide || picture.height != kImageSide) return std::nullopt;
    Plane ink = meanOf(shrink(picture, uprightFrame(picture), kImageSide).colours);
    if (ink.at(0, 0) == 255) ink = invert(std::move(ink));

    const int side = boundsOf(ink, 1).longSide();
    const auto [x, y] = centreOfMass(ink);
    const bool fits = side == kDigitSide || side == kDigitSide - 1;
    const bool centred = x == kImageSide / 2 && y == kImageSide / 2;
    if (!fits || !centred || std::ranges::max(ink.pixels) < kMnistDarkestInk) return std::nullopt;
    return ink;
}

}  // namespace

std::optional<Tensorf<2>> findDigit(const Picture& picture) {
    std::optional<Plane> digit = readyMade(picture);
    if (!digit)
        if (const std::optional<Mark> mark = findMarkInPicture(picture)) digit = inMnistForm(*mark);
    if (!digit) return std::nullopt;

    Tensorf<2> image(kImageSide, kImageSide);
    std::ranges::copy(digit->pixels, image.data());
    return image;
}

}  // namespace tensorf::inline linked::detail
