// Decoding picture files, and what is said about those that cannot be decoded.

#include "io/picture.h"

#include <filesystem>
#include <utility>

#include "tests/support.h"

using namespace tensorf::detail;
using namespace std::string_literals;

namespace {

/// A checksum of each PngSuite image as ImageMagick 6 decodes it, in the way of rgbaChecksum.
constexpr std::pair<const char*, std::uint32_t> kPngSuite[] = {
    {"basi0g01", 0xe0bb9874}, {"basi0g02", 0x3c88fe00}, {"basi0g04", 0x63b72000},
    {"basi0g08", 0x23c9f4f8}, {"basi0g16", 0x0db951aa}, {"basi2c08", 0xd81d3f00},
    {"basi2c16", 0x12ca5be8}, {"basi3p01", 0x16652400}, {"basi3p02", 0x8c7ddd00},
    {"basi3p04", 0xd4e31180}, {"basi3p08", 0xbdb4ee40}, {"basi4a08", 0x74b0a000},
    {"basi4a16", 0xfc62b590}, {"basi6a08", 0x23bc83a0}, {"basi6a16", 0x334178c0},
    {"basn0g01", 0xe0bb9874}, {"basn0g02", 0x3c88fe00}, {"basn0g04", 0x63b72000},
    {"basn0g08", 0x23c9f4f8}, {"basn0g16", 0x0db951aa}, {"basn2c08", 0xd81d3f00},
    {"basn2c16", 0x12ca5be8}, {"basn3p01", 0x16652400}, {"basn3p02", 0x8c7ddd00},
    {"basn3p04", 0xd4e31180}, {"basn3p08", 0xbdb4ee40}, {"basn4a08", 0x74b0a000},
    {"basn4a16", 0xfc62b590}, {"basn6a08", 0x23bc83a0}, {"basn6a16", 0x334178c0},
    {"tbbn0g04", 0x717d9db9}, {"tbbn2c16", 0xa0135085}, {"tbbn3p08", 0xd259bdfa},
    {"tbgn2c16", 0xa0135085}, {"tbgn3p08", 0xd259bdfa}, {"tbrn2c08", 0xa0135085},
    {"tbwn0g16", 0xc438d5b5}, {"tbwn3p08", 0xd259bdfa}, {"tbyn3p08", 0xd259bdfa}};

std::uint32_t rgbaChecksum(const Picture& picture) {
    std::uint32_t sum = 0;
    for (std::ptrdiff_t i = 0; i < std::ptrdiff_t(picture.width) * picture.height; ++i) {
        const std::uint8_t* pixel = picture.pixels.get() + i * picture.channels;
        for (int colour = 0; colour < 3; ++colour)
            sum = 31 * sum + pixel[picture.channels >= 3 ? colour : 0];
        sum = 31 * sum + (picture.hasAlpha ? pixel[picture.channels - 1] : 255);
    }
    return sum;
}

std::string sampleBytes(const std::string& name) {
    const Bytes bytes = readFile(sourcePath("models/samples/" + name));
    return {bytes.begin(), bytes.end()};
}

std::string littleEndian(int value) {
    return {char(value), char(value >> 8), char(value >> 16), char(value >> 24)};
}

/// The header of a 24-bit BMP. Rows follow from the bottom up, or down if the height is negative.
std::string bmpHeader(int width, int height) {
    return "BM" + std::string(8, '\0') + littleEndian(54) + littleEndian(40) + littleEndian(width) +
           littleEndian(height) + "\x01\0\x18\0"s + std::string(24, '\0');
}

/// One pixel, of the palette's first colour, "rgb".
std::string smallGif() {
    return "GIF89a\x01\0\x01\0\x80\0\0rgbxyz,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;"s;
}

/// One row of up to 60 values of 16 bits, stored without compression. stb ignores the checksums.
std::string deepPng(const std::vector<int>& values, int channels = 1) {
    constexpr char kColourTypes[] = {0, 4, 2, 6};  // grey, with alpha, RGB, with alpha
    const std::string checksum(4, '\0');
    std::string row(1, '\0');
    for (const int value : values) row += {char(value >> 8), char(value)};
    const auto size = char(row.size());
    return "\x89PNG\r\n\x1A\n\0\0\0\x0DIHDR\0\0\0"s + char(std::ssize(values) / channels) +
           "\0\0\0\x01\x10"s + kColourTypes[channels - 1] + "\0\0\0"s + checksum + "\0\0\0"s +
           char(size + 11) + "IDAT\x78\x01\x01" + size + '\0' + char(~size) + '\xFF' + row +
           checksum + checksum + "\0\0\0\0IEND"s + checksum;
}

std::vector<int> narrowed(const std::vector<int>& values, int channels = 1) {
    const TempFolder folder;
    const Picture picture = loadPicture(folder.write("deep.png", deepPng(values, channels)));
    return {picture.pixels.get(), picture.pixels.get() + values.size()};
}

std::string firstPixel(const Picture& picture) {
    return {picture.pixels.get(), picture.pixels.get() + 3};
}

/// Every complaint must be one line that starts with the path.
std::string complaintAbout(const std::string& contents) {
    const TempFolder folder;
    const std::string path = folder.write("picture.jpg", contents);
    std::string message = errorOf([&] { loadPicture(path); });
    CHECK_MESSAGE(message.starts_with(path + ": "), message);
    CHECK_FALSE(contains(message, "\n"));
    return message;
}

}  // namespace

TEST_CASE("PNG of every depth, palette, interlace and transparency decodes as in ImageMagick") {
    const auto folder = needData("pngsuite");
    if (!folder) return;
    for (const auto& image : kPngSuite) {
        const std::string path = *folder + "/" + image.first + ".png";
        CHECK_MESSAGE(rgbaChecksum(loadPicture(path)) == image.second, path);
    }
}

TEST_CASE("a 16-bit PNG gives the same bytes, however many of its bits are in use") {
    for (int spare = 0; spare <= 8; ++spare)
        CHECK(narrowed({30 << spare, 200 << spare, 250 << spare}) == std::vector{30, 200, 250});
    CHECK(narrowed({1, 15, 15}) == std::vector{16, 240, 240});
    CHECK(narrowed({0, 0, 0}) == std::vector{0, 0, 0});
}

TEST_CASE("a stuck pixel does not darken a 10-bit picture") {
    CHECK(narrowed({120, 1000, 1000, 65535, 800}) == std::vector{30, 250, 250, 255, 200});
}

TEST_CASE("the colours of a 16-bit PNG share one depth, and its alpha has its own") {
    CHECK(narrowed({4000, 1600, 160, 65535, 4000, 800, 16, 32768}, 4) ==
          std::vector{250, 100, 10, 255, 250, 50, 1, 128});
    CHECK(narrowed({51200, 255, 51200, 128}, 2) == std::vector{200, 255, 200, 128});
}

TEST_CASE("a colour JPEG has its size and its orientation, and is opaque") {
    const Picture picture = loadPicture(sourcePath("models/samples/7_sideways_phone.jpg"));
    CHECK(picture.width == 640);
    CHECK(picture.height == 480);
    CHECK(picture.orientation.transpose);
    CHECK_FALSE(picture.hasAlpha);
}

TEST_CASE("BMP and GIF are read by their contents, whatever the file is called") {
    const TempFolder folder;
    const std::string rows = "abc.def.";  // blue, green, red and padding
    CHECK(firstPixel(loadPicture(folder.write("up.png", bmpHeader(1, 2) + rows))) == "fed");
    CHECK(firstPixel(loadPicture(folder.write("down", bmpHeader(1, -2) + rows))) == "cba");
    CHECK(firstPixel(loadPicture(folder.write("gif.jpg", smallGif()))) == "rgb");
}

TEST_CASE("a missing picture, a folder, an empty file and plain text are each named as such") {
    const TempFolder folder;
    CHECK_FAILS(loadPicture(folder.path("absent.png")), "absent.png: cannot open");
    CHECK_FAILS(loadPicture(folder.path(".")), "folder");
    CHECK_CONTAINS(complaintAbout(""), "empty");
    CHECK_CONTAINS(complaintAbout("seven\n"), "not a picture");
}

TEST_CASE("a picture that is cut short is refused, wherever the cut falls") {
    const std::string bmp = bmpHeader(4, 20) + std::string(240, 'x');
    for (const std::string& file :
         {sampleBytes("8_tight_marker.jpg"), sampleBytes("2_transparent.png"), bmp, smallGif()})
        for (const std::size_t size : {file.size() / 5, file.size() / 2, file.size() - 2}) {
            CAPTURE(file.size());
            CAPTURE(size);
            CHECK_CONTAINS(complaintAbout(file.substr(0, size)), "cut short");
        }
}

TEST_CASE("bytes after the end of a JPEG, where phones keep a video, do no harm") {
    const TempFolder folder;
    const std::string file = sampleBytes("8_tight_marker.jpg") + "a short film";
    CHECK(loadPicture(folder.write("motion.jpg", file)).height == 232);
}

TEST_CASE("a damaged picture is refused without echoing its bytes") {
    std::string png = sampleBytes("2_transparent.png");
    png.replace(png.find("IDAT"), 4, "\n\n\n\n");
    CHECK_CONTAINS(complaintAbout(png), "damaged");
    CHECK_CONTAINS(complaintAbout(bmpHeader(0, 0)), "no pixels");
}

TEST_CASE("a header that claims too many pixels is refused with its size") {
    std::string png = sampleBytes("2_transparent.png"), jpeg = sampleBytes("8_tight_marker.jpg");
    png.replace(png.find("IHDR") + 4, 8, "\0\0\xEA\x60\0\0\xEA\x60"s);
    jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
    for (const std::string& file : {png, jpeg, bmpHeader(60000, -60000)})
        CHECK_CONTAINS(complaintAbout(file), "too many pixels (60000 x 60000");
}

TEST_CASE("a picture file above the limit is refused by its size") {
    const TempFolder folder;
    const std::string path = folder.write("huge.jpg", sampleBytes("8_tight_marker.jpg"));
    std::filesystem::resize_file(path, kMaxPictureBytes + 1);
    CHECK_FAILS(loadPicture(path), "limit of 256 MiB");
}

TEST_CASE("a header that claims more pixels than its file can hold is refused") {
    std::string png = sampleBytes("2_transparent.png"), jpeg = sampleBytes("8_tight_marker.jpg");
    std::string gif = smallGif();
    png.replace(png.find("IHDR") + 4, 8, "\0\0\x3A\x98\0\0\x3A\x98"s);  // 15,000 a side
    jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x3A\x98\x3A\x98");
    gif.replace(6, 4, "\x98\x3A\x98\x3A");
    for (const std::string& file : {png, jpeg, gif, bmpHeader(15000, 15000)})
        CHECK_CONTAINS(complaintAbout(file), "cut short");
}

TEST_CASE("a PNG of three pixels whose data unpacks to megabytes is refused") {
    // gzip's own 10 bytes of header give way to zlib's two.
    const std::string data = "\x78\x9C" + shell("head -c 8000000 /dev/zero | gzip").out.substr(10);
    std::string png = deepPng({1, 2, 3}), length = littleEndian(int(data.size()));
    std::reverse(length.begin(), length.end());
    png.replace(png.find("IDAT") - 4, 8 + 0x12, length + "IDAT" + data);
    CHECK_CONTAINS(complaintAbout(png), "far more data than its pixels need");
}

TEST_CASE("a JPEG with too many scans is refused, but what follows its end is not counted") {
    const std::string file = sampleBytes("8_tight_marker.jpg");
    std::string scans;
    for (int i = 0; i < 100; ++i) scans += file.substr(file.find("\xFF\xDA"), 20) + "..";
    CHECK_CONTAINS(complaintAbout(std::string(file).insert(file.size() - 2, scans)),
                   "limit of 100 scans");
    CHECK(loadPicture(TempFolder().write("motion.jpg", file + scans)).height == 232);
}

TEST_CASE("a format that cannot be read is named, with what to do") {
    const std::pair<std::string, std::string> files[] = {
        {"HEIC", "\0\0\0\x18"s + "ftypheic"},
        {"AVIF", "\0\0\0\x1C"s + "ftypavif"},
        {"WebP", "RIFF....WEBPVP8 "},
        {"TIFF", "II*\0...."s},
        {"TIFF", "MM\0*...."s},
        {"PDF", "%PDF-1.7"},
        {"SVG", "<?xml version='1.0'?>\n<svg/>"},
        {"JPEG XL", "\xFF\x0A...."},
        {"JPEG XL", "\0\0\0\x0CJXL \r\n\x87\n"s},
    };
    for (const auto& file : files)
        CHECK_CONTAINS(complaintAbout(file.second),
                       file.first + " files cannot be read; convert it to JPEG or PNG");
}
