// Picture files: JPEG, PNG, BMP and GIF. Read digit.h next, which finds the digit in one.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tensorf::inline linked::detail {

/// Above the 200 million of the largest phone cameras, and at most a gigabyte once decoded.
inline constexpr std::int64_t kMaxPicturePixels = 250'000'000;
inline constexpr std::int64_t kMaxPictureBytes = 256 << 20;  // such a camera's JPEG has a fifth

/// A progressive JPEG has about ten, and each takes a pass over all the pixels.
inline constexpr int kMaxJpegScans = 100;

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

/// The pixels as the file stores them. Turning millions of them upright would be slow, so the
/// orientation waits until they have been shrunk.
struct Picture {
    int width = 0;
    int height = 0;
    int channels = 0;                            // 1 of grey or 3 of RGB, and perhaps one more
    bool hasAlpha = false;                       // whether that one is alpha, and not just padding
    std::shared_ptr<const std::uint8_t> pixels;  // (height, width, channels)
    Orientation orientation;
};

/// Throws an Error that starts with the path and names the cause.
Picture loadPicture(const std::string& path);

}  // namespace tensorf::inline linked::detail
