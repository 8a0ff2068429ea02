// How much ink is at each pixel, whatever the colour of the paper and however it is lit.
// Read ruling.h next.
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

}  // namespace tensorf::inline linked::detail
