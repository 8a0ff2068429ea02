// How much ink is at each pixel of a view, whatever the paper, its printed lines and the light.
#pragma once

#include <vector>

#include "io/digit/plane.h"

namespace tensorf::inline linked::detail {

struct Ink {
    Plane amount;    // 0 for paper, 255 for ink that takes all the light
    int grain = 0;   // the most that the paper's texture and the camera's noise pass for
    int ruling = 0;  // the most that a printed line holds, if the paper has any
};

/// Ink is whatever is darker than its surroundings and narrower than 2 * radius + 1.
Ink measureInk(const std::vector<Plane>& colours, int radius, AlongEdge alongEdge);

/// The amount in the darkest strokes. A few darker specks do not change it.
int strongestInk(const Plane& amount);

/// y = start + slope * x. A line nearer to the vertical is held with x and y exchanged.
struct RuledLine {
    float start = 0;
    float slope = 0;
    float coverage = 0;  // the share of its way across the view on which it shows
    int amount = 0;      // of ink along its middle
};

/// The printed lines of ruled and squared paper. They can be as dark as pencil and they run through
/// the digit, so they are found by what no stroke shares: they are straight and cross the page.
struct Ruling {
    std::vector<RuledLine> across, down;
    int amount = 0;  // of ink in a typical line; zero unless there are many
};

/// The ink should have been measured with a small radius, so that it holds only thin features.
Ruling findRuling(const Ink& ink);

/// Keeps the strokes that cross a line, and those that run along it and darken it.
void eraseRuling(const Ruling& ruling, Ink& ink);

}  // namespace tensorf::inline linked::detail
