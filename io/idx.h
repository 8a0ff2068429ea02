// IDX, the format of MNIST: two zero bytes, a type, the number of axes, each axis's size in four
// big-endian bytes, then the values. The files may be gzipped.
#pragma once

#include <string>

#include "tensor.h"

namespace tensorf::inline linked::detail {

Tensor<std::uint8_t, 2> loadIdxImages(const std::string& path);  // (images, pixels)
Tensor<std::uint8_t, 1> loadIdxLabels(const std::string& path);

}  // namespace tensorf::inline linked::detail
