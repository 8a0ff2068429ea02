// The printed lines of ruled and squared paper. They can be as dark as pencil and they run through
// the digit, so they are found by what no stroke shares: they are straight and cross the page.
// Read blot.h next.
#pragma once

#include <vector>

#include "io/digit/ink.h"

namespace tensorf::inline linked::detail {

/// y = start + slope * x. A line nearer to the vertical is held with x and y exchanged.
struct RuledLine {
    float start = 0;
    float slope = 0;
    float coverage = 0;  // the share of its way across the view on which it shows
    int amount = 0;      // of ink along its middle
};

struct Ruling {
    std::vector<RuledLine> across, down;
    int amount = 0;  // of ink in a typical line; zero unless there are many
};

/// The ink should have been measured with a small radius, so that it holds only thin features.
Ruling findRuling(const Ink& ink);

/// Keeps the strokes that cross a line, and those that run along it and darken it.
void eraseRuling(const Ruling& ruling, Ink& ink);

}  // namespace tensorf::inline linked::detail
