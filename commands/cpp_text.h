// Spelling names, text and numbers as C++, for the header that `embed` writes.
#pragma once

#include <span>
#include <string>

namespace tensorf::inline linked::detail {

/// A string literal in printable ASCII, whatever the text is. It is also safe inside a comment.
std::string cppString(std::string_view words);

/// A literal that gives this float again exactly.
std::string cppFloat(float value);

/// The floats' bits as one U"..." literal, on lines that each start with a line break. A compiler
/// reads that about ten times as fast as a list of numbers, and in a third of the memory.
std::string cppBits(std::span<const float> values);

/// Whether a namespace can have this name.
bool isUsableIdentifier(std::string_view name);

/// Such a name from any text: "My-Net v2" gives my_net_v2, and "3layer" gives model_3layer.
std::string identifierFrom(std::string_view words);

}  // namespace tensorf::inline linked::detail
