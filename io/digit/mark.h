// Which of a view's ink is writing.
#pragma once

#include <optional>

#include "io/digit/ink.h"

namespace tensorf::inline linked::detail {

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
