// gzip, through zlib.
#pragma once

#include "io/file.h"

namespace tensorf::inline linked::detail {

/// The unpacked content, or the bytes themselves if they are not gzipped, up to `most` bytes of it.
/// Errors name the cause, but not the file. The checksum is compared if the end is reached.
Bytes gunzip(const Bytes& file, Index most);

}  // namespace tensorf::inline linked::detail
