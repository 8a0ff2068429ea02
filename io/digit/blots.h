// Ink, split into connected patches, among which mark.cpp chooses.
#pragma once

#include <vector>

#include "io/digit/plane.h"

namespace tensorf::inline linked::detail {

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

/// The patches in which the amount of ink reaches the threshold. `grey` is the picture itself.
std::vector<Blot> findBlots(const Plane& amount, int threshold, const Plane& grey);

/// 1 for each pixel of the view that has the blot above it, below it and on both sides, else 0.
/// The blot need not be closed: a circle drawn by hand seldom is.
Plane interiorOf(const Blot& blot, const Rect& view);

}  // namespace tensorf::inline linked::detail
