// IDX, the format of MNIST: two zero bytes, a type, the number of axes, each axis's size in four
// big-endian bytes, then the values. The files may be gzipped. io/rows.h reads them row by row.
#pragma once

#include <string>

#include "io/byte_stream.h"
#include "io/npy.h"

namespace tensorf::inline linked::detail {

/// Leaves the stream at the values, and describes them as a .npy file would.
NpyHeader readIdxHeader(ByteStream& stream);

Tensor<std::uint8_t, 2> loadIdxImages(const std::string& path);  // (images, pixels)

}  // namespace tensorf::inline linked::detail
