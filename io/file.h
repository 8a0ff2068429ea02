// Reading a file whole, with errors that name it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

using Bytes = std::vector<std::uint8_t>;

/// Throws "PATH: CAUSE" if the file is missing, unreadable, a folder or empty.
Bytes readFile(const std::string& path);

}  // namespace tensorf::inline linked::detail
