// Finds the EXIF block in a JPEG or PNG file, and the orientation in that block. See exif.h.

#include "io/exif.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace tensorf::inline linked::detail {
namespace {

using namespace std::string_view_literals;

/// A file's offsets cannot be trusted, so every read stops at the end of the data.
struct Reader {
    std::string_view data;
    bool bigEndian = true;

    std::string_view text(std::size_t at, std::size_t size) const {
        return data.substr(std::min(at, data.size()), size);
    }

    /// Zero where the number is not wholly there.
    std::size_t number(std::size_t at, std::size_t size) const {
        const std::string_view digits = text(at, size);
        if (digits.size() < size) return 0;
        std::size_t value = 0;
        for (std::size_t i = 0; i < size; ++i)
            value = value << 8 | static_cast<unsigned char>(digits[bigEndian ? i : size - 1 - i]);
        return value;
    }
};

/// A JPEG segment is   FF | marker | length (2 bytes, counting themselves) | contents.
std::string_view exifInJpeg(const Reader& file) {
    constexpr std::size_t kFill = 0xFF, kApp1 = 0xE1, kStartOfScan = 0xDA;
    constexpr std::string_view kLabel = "Exif\0\0"sv;  // APP1 also carries XMP, under another label

    for (std::size_t at = 2; file.number(at, 1) == kFill;) {
        const std::size_t marker = file.number(at + 1, 1), length = file.number(at + 2, 2);
        if (marker == kFill) {
            ++at;
            continue;
        }
        if (marker == kStartOfScan || length < 2) break;
        const std::string_view contents = file.text(at + 4, length - 2);
        if (marker == kApp1 && contents.starts_with(kLabel)) return contents.substr(kLabel.size());
        at += 2 + length;
    }
    return {};
}

/// After 8 bytes of signature, a PNG chunk is   length (4) | type (4) | contents | checksum (4).
std::string_view exifInPng(const Reader& file) {
    for (std::size_t at = 8; at < file.data.size(); at += 12 + file.number(at, 4))
        if (file.text(at + 4, 4) == "eXIf") return file.text(at + 8, file.number(at, 4));
    return {};
}

/// The block is a small TIFF file:   "II" or "MM" | 42 | offset of the directory (4).
/// The directory is a count (2), then entries:   tag (2) | type (2) | count (4) | value (4).
std::size_t orientationCode(std::string_view block) {
    constexpr std::size_t kOrientationTag = 0x0112, kEntrySize = 12;

    if (!block.starts_with("II*\0"sv) && !block.starts_with("MM\0*"sv)) return 0;
    const Reader tiff{block, block.starts_with("MM")};
    const std::size_t directory = tiff.number(4, 4);
    for (std::size_t i = 0; i < tiff.number(directory, 2); ++i) {
        const std::size_t entry = directory + 2 + i * kEntrySize;
        if (tiff.number(entry, 2) == kOrientationTag) return tiff.number(entry + 8, 2);
    }
    return 0;
}

constexpr std::array<Orientation, 9> kOrientationOfCode{{
    {false, false, false},  // 0: no note
    {false, false, false},  // 1: upright
    {false, true, false},   // 2: mirrored
    {false, true, true},    // 3: upside down
    {false, false, true},   // 4: upside down and mirrored
    {true, false, false},   // 5: mirrored in the main diagonal
    {true, true, false},    // 6: needs a quarter turn clockwise
    {true, true, true},     // 7: mirrored in the other diagonal
    {true, false, true},    // 8: needs a quarter turn anticlockwise
}};

}  // namespace

Orientation readOrientation(std::string_view file) {
    std::string_view block;
    if (file.starts_with("\xFF\xD8")) block = exifInJpeg({file});
    if (file.starts_with("\x89PNG")) block = exifInPng({file});
    const std::size_t code = orientationCode(block);
    return code < kOrientationOfCode.size() ? kOrientationOfCode[code] : Orientation{};
}

}  // namespace tensorf::inline linked::detail
