// From millions of stored pixels to a small upright view, in one pass. All later steps work on the
// view, so they cost the same for any camera. Read ink.h next.
#pragma once

#include <optional>
#include <vector>

#include "io/digit/plane.h"
#include "io/picture.h"

namespace tensorf::inline linked::detail {

struct Preview {
    std::vector<Plane> colours;  // grey, or red, green and blue
    std::optional<Plane> alpha;  // only if some part is transparent
};

/// The whole picture, as it stands upright.
Rect uprightFrame(const Picture& picture);

/// A region of the upright picture, shrunk by the least whole factor that brings it within maxSide.
/// Transparent parts take the mean colour of the rest, so a sheet with clear margins has no edge.
Preview shrink(const Picture& picture, const Rect& region, int maxSide);

}  // namespace tensorf::inline linked::detail
