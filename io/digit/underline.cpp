// If a line juts out on both sides, the leftmost and the rightmost ink are its ends:
//
//          ####
//         #    #        the body: whatever is above the band
//         #    #
//     ==============    the band, from end to end
//         ^----^        the feet, between which the line is part of the digit too

#include "io/digit/underline.h"

#include <cmath>

namespace tensorf::inline linked::detail {

namespace {

constexpr int kInk = 128;
constexpr float kMaxSlope = 0.3f;
constexpr float kMaxSag = 0.03f;      // of the line's length: no hand draws it straight
constexpr float kMinCoverage = 0.9f;  // of the line's length
constexpr float kMinOverhang = 0.1f;  // of the body's height, beyond the band's own width
constexpr float kMaxDescent = 0.1f;   // of the body's height: a stem may run through the line

struct Band {
    float start, slope, reach;  // y = start + slope * x, and so far above and below

    int top(int x) const { return int(std::lround(start + slope * float(x) - reach)); }
    int bottom(int x) const { return int(std::lround(start + slope * float(x) + reach)); }
};

float middleOfColumn(const Plane& ink, int x) {
    const Rect run = boundsOf(crop(ink, {x, 0, x + 1, ink.height}), kInk);
    return float(run.top + run.bottom - 1) / 2;
}

Band bandBetweenEnds(const Plane& ink, const Rect& box) {
    const float left = middleOfColumn(ink, box.left), right = middleOfColumn(ink, box.right - 1);
    const float slope = (right - left) / float(box.width());
    const float reach = strokeWidth(ink, kInk) / 2 + kMaxSag * float(box.width()) + 1;
    return {left - slope * float(box.left), slope, reach};
}

/// The boxes around the ink on either side of a band, and the number of its columns that hold ink.
struct Parts {
    Rect body, feet;
    int descent = 0, covered = 0;
};

Parts divide(const Plane& ink, const Band& band) {
    const Rect none{ink.width, ink.height, 0, 0};
    Parts parts{none, none};
    for (int x = 0; x < ink.width; ++x) {
        bool covered = false;
        for (int y = 0; y < ink.height; ++y) {
            if (ink.at(x, y) < kInk) continue;
            const Rect pixel{x, y, x + 1, y + 1};
            if (y < band.top(x)) parts.body = parts.body.joined(pixel);
            if (y == band.top(x) - 1) parts.feet = parts.feet.joined(pixel);
            covered |= y >= band.top(x) && y <= band.bottom(x);
            parts.descent = std::max(parts.descent, y - band.bottom(x));
        }
        parts.covered += covered;
    }
    return parts;
}

}  // namespace

Plane withoutUnderline(Plane ink) {
    const Rect box = boundsOf(ink, kInk);
    if (box.width() == 0) return ink;
    const Band band = bandBetweenEnds(ink, box);
    const auto [body, feet, descent, covered] = divide(ink, band);

    const auto height = float(body.height());
    const auto overhang = float(std::min(body.left - box.left, box.right - body.right));
    const bool isLine =
        std::abs(band.slope) <= kMaxSlope && float(covered) >= kMinCoverage * float(box.width());
    const bool isAtFoot = height > 4 * band.reach && float(descent) <= kMaxDescent * height;
    if (!isLine || !isAtFoot || overhang < band.reach + kMinOverhang * height) return ink;

    for (int x = 0; x < ink.width; ++x)
        if (x < feet.left || x >= feet.right)
            for (int y = std::max(band.top(x), 0); y < ink.height; ++y) ink.at(x, y) = 0;
    return ink;
}

}  // namespace tensorf::inline linked::detail
