// Ink over a photo. There is no bare paper to measure it against, and it is darker than some parts
// and lighter than others. But it has one colour all along, which the lines of a photo do not.
#pragma once

#include <optional>
#include <vector>

#include "io/digit/mark.h"

namespace tensorf::inline linked::detail {

/// Replaces the mark that was read as ink on paper, if one of a single colour is more like writing.
void reconsiderByColour(std::optional<Mark>& best, const std::vector<Plane>& colours);

}  // namespace tensorf::inline linked::detail
