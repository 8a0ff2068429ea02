// Nobody says whether the ink is dark or light, thin or thick. The search reads the picture each
// way and keeps the mark that looks most like writing. Read digit.cpp next for what becomes of it.
#pragma once

#include <optional>

#include "io/digit/mark.h"
#include "io/picture.h"

namespace tensorf::inline linked::detail {

std::optional<Mark> findMarkInPicture(const Picture& picture);

}  // namespace tensorf::inline linked::detail
