// Painting the strokes over with their surroundings gives the bare paper, shadows and all. Ink is
// the share of the paper's light that is missing, which a shadow does not change. See ink.h.

#include "io/digit/ink.h"

namespace tensorf::inline linked::detail {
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

}  // namespace tensorf::inline linked::detail
