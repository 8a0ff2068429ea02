// Which way up a picture is. A camera stores pixels as its sensor saw them, and notes in an EXIF
// block how it was held; stb ignores the note. Read shrink.h next, which applies it.
#pragma once

#include <string_view>

namespace tensorf::inline linked::detail {

/// What to do to the stored pixels, in this order, to set them upright.
struct Orientation {
    bool transpose = false;
    bool reverseColumns = false;
    bool reverseRows = false;

    bool operator==(const Orientation&) const = default;
};

/// Reads the orientation from the bytes of a JPEG or PNG file. Without a usable note the answer
/// is "as stored": damaged metadata is no reason to refuse good pixels.
Orientation readOrientation(std::string_view file);

}  // namespace tensorf::inline linked::detail
