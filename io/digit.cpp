// The network has only ever seen MNIST, so a picture must be made to look like it:
//
//   shrink.h   a small upright view of the picture
//   ink.h      how much ink each pixel holds, without the paper and its shadows
//   ruling.h   without the paper's printed lines
//   mark.h     the strokes of the digit, without specks and borders
//   search.h   those steps for dark and light, thin and thick ink; the best reading wins
//   here       those strokes at MNIST's width, size and position

#include "io/digit.h"

#include <cmath>

#include "io/digit/search.h"
#include "io/digit/shrink.h"

namespace tensorf::inline linked::detail {
namespace {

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
    const Plane strokes = withMnistStrokes(mark.ink);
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
