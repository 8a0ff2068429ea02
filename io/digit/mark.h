// From a view of a picture to the strokes of a digit: how much ink is at each pixel, whatever the
// paper and the light, and which of that ink is writing.
#pragma once

#include <optional>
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

/// Strokes that belong together.
struct Mark {
    Rect box;   // in the view
    Plane ink;  // of the box: 0 for paper, 255 in the heart of a typical stroke
    float strokeWidth = 0;
    float area = 0;        // of the strokes, in pixels
    float elongation = 0;  // about the length of the strokes over their width
    float score = 0;  // how much it looks like writing; comparable between readings of one view
};

/// The mark that looks most like writing, if any does. `grey` is the picture itself.
std::optional<Mark> findMark(const Ink& ink, const Plane& grey);

/// The same, but only if the mark stands in a frame, such as a box on a form or a drawn circle.
std::optional<Mark> findFramedMark(const Ink& ink, const Plane& grey);

/// Whether the mark lies in the box, and is too tall and too thin to be a speck in a digit's loop.
bool couldBeFramedBy(const Mark& mark, const Rect& frame);

}  // namespace tensorf::inline linked::detail
