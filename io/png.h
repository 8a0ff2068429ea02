// Writing a PNG file. picture.h reads one.
#pragma once

#include "io/file.h"

namespace tensorf::inline linked::detail {

/// rgb is (height, width, 3).
void writePng(const std::string& path, const Bytes& rgb, int width, int height);

}  // namespace tensorf::inline linked::detail
