// Reading the orientation, from blocks built here byte by byte and from real files.

#include "io/picture.h"

#include <cstdlib>

#include "io/digit/plane.h"
#include "tests/exif_blocks.h"
#include "tests/support.h"

using namespace tensorf::detail;

namespace {

constexpr Orientation kQuarterTurn{.transpose = true, .reverseColumns = true};  // code 6

/// The picture 1 2 3 over 4 5 6 as it stands upright, or a region of that, with / between rows.
std::string upright(char code, std::optional<Rect> region = {}) {
    static constexpr std::uint8_t kPixels[] = {'1', '2', '3', '4', '5', '6'};
    const Picture picture{3,
                          2,
                          1,
                          false,
                          {kPixels, [](const std::uint8_t*) {}},
                          readOrientation(jpegWith(bigEndianBlock(code)))};
    const Plane plane = shrink(picture, region.value_or(uprightFrame(picture)), 3).colours[0];
    std::string rows;
    for (int y = 0; y < plane.height; ++y)
        rows.append(y > 0 ? "/" : "").append(plane.row(y), plane.row(y + 1));
    return rows;
}

}  // namespace

TEST_CASE("the orientation is read from JPEG and PNG, in both byte orders") {
    for (const std::string& block : {bigEndianBlock(6), littleEndianBlock(6)}) {
        CHECK(readOrientation(jpegWith(block)) == kQuarterTurn);
        CHECK(readOrientation(pngWith(block)) == kQuarterTurn);
    }
}

TEST_CASE("the EXIF block is found behind other segments and fill bytes") {
    const std::string before =
        "\xFF\xD8\xFF\xFE\0\x0B"s + "a comment" + app1("XMP and no EXIF") + "\xFF\xFF";
    CHECK(readOrientation(before + app1("Exif\0\0"s + bigEndianBlock(6))) == kQuarterTurn);
}

TEST_CASE("each orientation code puts the stored first row and column where EXIF says") {
    CHECK(upright(1) == "123/456");   // first row at the top, first column on the left
    CHECK(upright(2) == "321/654");   // top, right
    CHECK(upright(3) == "654/321");   // bottom, right
    CHECK(upright(4) == "456/123");   // bottom, left
    CHECK(upright(5) == "14/25/36");  // left, top
    CHECK(upright(6) == "41/52/63");  // right, top
    CHECK(upright(7) == "63/52/41");  // right, bottom
    CHECK(upright(8) == "36/25/14");  // left, bottom
}

TEST_CASE("a region is chosen in the upright picture") {
    for (char code = 1; code <= 8; ++code)
        CHECK(upright(code, Rect{0, 0, 2, 1}) == upright(code).substr(0, 2));
}

TEST_CASE("an unknown code, or an offset beyond the block, leaves the picture as stored") {
    CHECK(readOrientation(jpegWith(bigEndianBlock(9))) == Orientation{});
    CHECK(readOrientation(jpegWith(bigEndianBlock(6).replace(4, 4, "\xFF\xFF\xFF\xFF"))) ==
          Orientation{});
}

TEST_CASE("a file cut anywhere before the orientation's value leaves the picture as stored") {
    for (const std::string& file : {jpegWith(bigEndianBlock(6)), pngWith(bigEndianBlock(6))})
        for (std::size_t size = 0; size <= file.rfind('\x06'); ++size)
            CHECK(readOrientation(std::string_view(file).substr(0, size)) == Orientation{});
}

TEST_CASE("one scene stored in eight orientations comes out the same way up") {
    const auto folder = needData("exif");
    if (!folder) return;
    const auto thumbnail = [&](char code) {
        const Picture picture = loadPicture(*folder + "/Landscape_" + code + ".jpg");
        return shrink(picture, uprightFrame(picture), 60).colours[0];
    };
    const Plane expected = thumbnail('1');
    for (char code = '2'; code <= '8'; ++code) {
        CAPTURE(code);
        const Plane found = thumbnail(code);
        REQUIRE(found.frame() == expected.frame());
        int difference = 0;
        for (std::size_t i = 0; i < found.pixels.size(); ++i)
            difference += std::abs(found.pixels[i] - expected.pixels[i]);
        CHECK(difference < 2 * std::ssize(found.pixels));  // only the numeral drawn in it differs
    }
}
