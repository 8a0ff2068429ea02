// Ink over a photo. There is no bare paper to measure it against, and it is darker than some parts
// and lighter than others. But it has one colour all along, which the lines of a photo do not.
#pragma once

#include <optional>
#include <vector>

#include "io/digit/mark.h"

namespace tensorf::inline linked::detail {

/// The mark that was read as ink on paper, or one of a single colour that is more like writing.
std::optional<Mark> reconsiderByColour(std::optional<Mark> onPaper,
                                       const std::vector<Plane>& colours);

}  // namespace tensorf::inline linked::detail
