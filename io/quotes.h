// Showing text that came from a file, so that it cannot break a line or command a terminal.
#pragma once

#include <string>
#include <string_view>

namespace tensorf::inline linked::detail {

/// The text, with an escape for each control character, each mark that is invisible or turns the
/// direction of writing, and each byte that is not UTF-8.
std::string withEscapes(std::string_view words);

/// For a message: escaped, in quotes, and cut short if it is very long.
std::string inQuotes(std::string_view words);

}  // namespace tensorf::inline linked::detail
