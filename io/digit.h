// From a picture of one digit to the 28 x 28 image that the network knows from MNIST.
// docs/inputs.md gives its limits; digit/search.cpp runs its steps in order.
#pragma once

#include <optional>

#include "io/picture.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

/// (28, 28), from 0 for paper to 255 for ink, or nothing if the picture is blank.
std::optional<Tensorf<2>> findDigit(const Picture& picture);

}  // namespace tensorf::inline linked::detail
