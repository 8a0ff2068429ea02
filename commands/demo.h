// The demo of main.cpp, for the commands.
#pragma once

#include "tensor.h"

int demo(const std::string& models, bool onGpu, bool withTimes);

namespace tensorf::inline linked::detail {

/// (28, 28), from 0 for paper to 255 for ink. Throws if the picture is blank.
Tensorf<2> digitIn(const std::string& path);

}  // namespace tensorf::inline linked::detail
