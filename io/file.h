// Reading and writing a file whole, with errors that name it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

using Bytes = std::vector<std::uint8_t>;

/// Throws "PATH: CAUSE" if the file is missing, unreadable, a folder or empty.
Bytes readFile(const std::string& path);

/// Calls read(), and puts the file's name before any error.
template <class Read>
auto naming(const std::string& name, const Read& read) try {
    return read();
} catch (const Error& error) {
    fail(name, ": ", error.what());
}

/// Writes the parts one after another, under a temporary name that becomes `path` only once all
/// is on the disk. If anything fails, an earlier file of that name is still whole.
void writeFile(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace tensorf::inline linked::detail
