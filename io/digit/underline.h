// An underline that touches its digit. One that stands clear never joins it: see mark.cpp.
#pragma once

#include "io/digit/plane.h"

namespace tensorf::inline linked::detail {

/// Erases a straight line along the foot of the ink, if it juts out on both sides. The base of a 2
/// and the bar of a 4 do not, since another stroke starts from their left end.
Plane withoutUnderline(Plane ink);

}  // namespace tensorf::inline linked::detail
