// stb decodes the pixels, and libexif says which way up they are. This file asks what they do not:
// which format is this, is it too large, and is all of it there? See picture.h.

#include "io/picture.h"

#include <libexif/exif-data.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdlib>

#include "io/file.h"

// ---- stb_image, with our memory and only the formats that we accept ----

namespace {

/// stb grows its buffers for as long as a PNG's data lasts, whatever size the header gave, and it
/// does not always say when it got no memory.
struct StbMemory {
    std::size_t mostGrowth = 0;  // bytes
    bool grewTooFar = false, ranOut = false;
};

thread_local StbMemory stbMemory;

void* noted(void* memory) {
    stbMemory.ranOut |= memory == nullptr;
    return memory;
}

void* grow(void* memory, std::size_t size) {
    stbMemory.grewTooFar = size > stbMemory.mostGrowth;
    return stbMemory.grewTooFar ? nullptr : noted(std::realloc(memory, size));
}

/// Zeros, because a damaged file can leave parts of stb's buffers unwritten. And in huge pages if
/// the system has them: touching a photo's 4 kB pages one by one takes a third of the decoding.
void* allocateZeros(std::size_t size) {
    auto* memory = static_cast<char*>(noted(std::calloc(1, size)));
#ifdef MADV_HUGEPAGE
    constexpr std::size_t kHugePage = 2 << 20;
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
    if (memory != nullptr && size > 2 * kHugePage)
        madvise(memory + skipped, size - skipped, MADV_HUGEPAGE);
#endif
    return memory;
}

}  // namespace

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC  // a program that links us may have an stb of its own
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF

#define STBI_MALLOC allocateZeros
#define STBI_REALLOC grow
#define STBI_FREE std::free

#ifdef __aarch64__
#define STBI_NEON  // stb finds SSE2 by itself, but not NEON
#endif

#include <stb/stb_image.h>

namespace tensorf::inline linked::detail {

// ---- The pixels ----

namespace {

using namespace std::string_view_literals;

struct Format {
    std::string_view name;
    std::size_t offset;
    std::string_view signature;
    Index mostPixelsPerByte = 0;  // at its best compression; 0 if we cannot read the format
};

constexpr Format kFormats[] = {
    {"JPEG", 0, "\xFF\xD8", 1024},    // a bit for each block of 64, or of 128 if it is subsampled
    {"PNG", 0, "\x89PNG", 8 * 1032},  // a bit a pixel, and deflate's 258 bytes in two bits
    {"GIF", 0, "GIF8", 2731},         // 4,096 pixels in a code of 12 bits
    {"BMP", 0, "BM", 8},
    {"AVIF", 4, "ftypavi"},
    {"HEIC", 4, "ftyphe"},
    {"HEIC or AVIF", 4, "ftypmif1"},
    {"HEIC or AVIF", 4, "ftypmsf1"},
    {"WebP", 8, "WEBP"},
    {"TIFF", 0, "II*\0"sv},
    {"TIFF", 0, "MM\0*"sv},
    {"JPEG XL", 0, "\xFF\x0A"},
    {"JPEG XL", 4, "JXL "},
    {"JPEG 2000", 4, "jP  "},
    {"PDF", 0, "%PDF"},
    {"Photoshop", 0, "8BPS"},
    {"PGM", 0, "P5\n"},
    {"PPM", 0, "P6\n"},
};

bool isSvg(std::string_view file) {
    constexpr std::size_t kLongestPreamble = 1024;  // an XML declaration, a doctype and a comment
    return file.substr(0, kLongestPreamble).find("<svg") != std::string_view::npos;
}

/// Goes by the contents, because downloads and messaging apps often get the extension wrong.
Format identify(const std::string& path, std::string_view file) {
    for (const Format& format : kFormats)
        if (file.substr(std::min(format.offset, file.size())).starts_with(format.signature))
            return format;
    if (isSvg(file)) return {"SVG", 0, ""};
    fail(path, ": not a picture; expected JPEG, PNG, BMP or GIF");
}

struct Dimensions {
    std::int64_t width = 0, height = 0;
    int channels = 0;
};

std::uint32_t bigEndianAt(std::string_view file, std::size_t at) {
    return exif_get_long(reinterpret_cast<const unsigned char*>(&file[at]),
                         EXIF_BYTE_ORDER_MOTOROLA);
}

/// Read here because stb gives no size for the PNG files that it finds too large.
Dimensions pngSize(std::string_view file) {
    constexpr std::size_t kWidthAt = 16, kHeightAt = 20;
    if (file.size() < kHeightAt + 4 || file.substr(kWidthAt - 4, 4) != "IHDR") return {};
    return {bigEndianAt(file, kWidthAt), bigEndianAt(file, kHeightAt)};
}

/// The size that the header claims, or zeros if it is unreadable, which decoding will report.
Dimensions claimedSize(const Format& format, std::string_view file) {
    if (format.name == "PNG") return pngSize(file);
    int width = 0, height = 0, channels = 0;
    stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                          int(std::min<std::size_t>(file.size(), INT_MAX)), &width, &height,
                          &channels);
    return {std::llabs(width), std::llabs(height),
            channels};  // a top-down BMP has a negative height
}

[[noreturn]] void failCutShort(const std::string& path, const Format& format, std::size_t bytes) {
    fail(path, ": the ", format.name, " file is cut short, after ", bytes, " bytes; copy it again");
}

/// Markers are FF and a code. Most begin a segment that gives its length; a scan's data follows its
/// segment, and there FF is followed by 00 or by a restart marker.
/// Calls visit(code, contents) for each segment, for as long as that returns true.
void visitJpegSegments(std::string_view file, const auto& visit) {
    constexpr int kFirstRestart = 0xD0, kEndOfImage = 0xD9;
    for (std::size_t at = 0; (at = file.find('\xFF', at)) != file.npos && at + 4 <= file.size();) {
        const auto byte = [&](std::size_t i) { return std::uint8_t(file[at + i]); };
        const int code = byte(1), length = byte(2) << 8 | byte(3);  // which counts itself
        const bool bare =
            code == 0 || code == 0xFF || (code >= kFirstRestart && code < kEndOfImage);
        if (code == kEndOfImage) return;
        if (!bare && !visit(code, file.substr(at + 4, std::max(length - 2, 0)))) return;
        at += bare ? 1 : 2 + length;
    }
}

constexpr int kStartOfScan = 0xDA, kApp1 = 0xE1;

int jpegScans(std::string_view file) {
    int scans = 0;
    visitJpegSegments(file, [&](int code, std::string_view) {
        return (scans += code == kStartOfScan) <= kMaxJpegScans;
    });
    return scans;
}

/// Before stb allocates anything.
void checkSize(const std::string& path, const Format& format, std::string_view file,
               Dimensions size) {
    if (size.height > 0 && size.width > kMaxPicturePixels / size.height)
        fail(path, ": too many pixels (", size.width, " x ", size.height, "; the limit is ",
             kMaxPicturePixels / 1'000'000, " million); scale it down");
    if (size.width * size.height > format.mostPixelsPerByte * std::ssize(file))
        failCutShort(path, format, file.size());
    if (format.name == "JPEG" && jpegScans(file) > kMaxJpegScans)
        fail(path, ": the JPEG file has more than the limit of ", kMaxJpegScans,
             " scans; save it again as an ordinary JPEG or PNG");
}

/// Feeds stb and notices when it asks for more than the file holds. Left to itself, stb reads
/// zeros there, and may return a picture whose lower part is made up.
struct Source {
    std::string_view unread;
    bool ranOut = false;

    static int read(void* self, char* out, int wanted) {
        Source& source = *static_cast<Source*>(self);
        source.ranOut |= wanted > 0 && source.unread.empty();
        const std::size_t count = source.unread.copy(out, std::size_t(wanted));
        source.unread.remove_prefix(count);
        return int(count);
    }
    static void skip(void* self, int count) {
        std::string_view& rest = static_cast<Source*>(self)->unread;
        rest.remove_prefix(std::min(std::size_t(count), rest.size()));
    }
    static int atEnd(void* self) { return static_cast<Source*>(self)->unread.empty(); }
};

/// stb's own few words, unless they quote bytes from the file that a terminal should not get.
std::string_view stbComplaint() {
    const std::string_view reason = stbi_failure_reason() ? stbi_failure_reason() : "";
    const bool printable = std::ranges::all_of(reason, [](char c) { return c >= ' ' && c <= '~'; });
    return printable && !reason.empty() ? reason : "unknown contents";
}

/// Asking for grey would drop the alpha, and with it any ink on transparency. A colour JPEG is
/// asked for with a fourth channel, because only then does stb vectorise its colour conversion.
int channelsToAskFor(const Format& format, const Dimensions& size) {
    constexpr int kAsStored = 0;
    return format.name == "JPEG" && size.channels == 3 ? 4 : kAsStored;
}

/// How many bits the channels from `first` up to `end` use. A value counts only as far as the one
/// to its left or above it bears it out, since a sensor's stuck pixel may have all bits set.
int depthOf(const stbi_us* values, const Picture& picture, int first, int end) {
    const Index pixel = picture.channels, row = pixel * picture.width;
    stbi_us largest = 0, largestInPair = 0;
    for (Index at = 0; at < row * picture.height; at += pixel)
        for (Index i = at + first; i < at + end; ++i) {
            const stbi_us left = at >= pixel ? values[i - pixel] : 0;
            const stbi_us above = at >= row ? values[i - row] : 0;
            largest = std::max(largest, values[i]);
            largestInPair = std::max(largestInPair, std::min(values[i], std::max(left, above)));
        }
    return int(std::bit_width(largestInPair > 0 ? largestInPair : largest));
}

/// Cameras and scanners put 10, 12 or 14 bits in a 16-bit PNG without scaling them, so the high
/// byte may be nearly black. This keeps the highest 8 bits that are in use, in the same memory.
stbi_uc* narrowToBytes(stbi_us* values, const Picture& picture) {
    const int colours = picture.channels - picture.hasAlpha;
    const int colourDepth = depthOf(values, picture, 0, colours);
    const int alphaDepth = depthOf(values, picture, colours, picture.channels);

    auto* bytes = reinterpret_cast<stbi_uc*>(values);
    const Index count = Index(picture.width) * picture.height * picture.channels;
    for (Index at = 0; at < count; at += picture.channels)
        for (int channel = 0; channel < picture.channels; ++channel) {
            const int depth = channel < colours ? colourDepth : alphaDepth;
            bytes[at + channel] = stbi_uc(std::min((values[at + channel] << 8) >> depth, 255));
        }
    return bytes;
}

bool hasSixteenBits(const Format& format, std::string_view file) {
    constexpr std::size_t kDepthAt = 24;
    return format.name == "PNG" && file.size() > kDepthAt && file[kDepthAt] == 16;
}

Picture decode(const std::string& path, const Format& format, std::string_view file, int asked) {
    constexpr stbi_io_callbacks kCallbacks{Source::read, Source::skip, Source::atEnd};
    Source source{file};
    Picture picture;
    int stored = 0;
    const auto loadWith = [&](auto load) {
        auto* values = load(&kCallbacks, &source, &picture.width, &picture.height, &stored, asked);
        picture.channels = std::max(stored, asked);
        picture.hasAlpha = stored % 2 == 0;
        return values;
    };
    if (!hasSixteenBits(format, file))
        picture.pixels.reset(loadWith(stbi_load_from_callbacks), stbi_image_free);
    else if (stbi_us* values = loadWith(stbi_load_16_from_callbacks))
        picture.pixels.reset(narrowToBytes(values, picture), stbi_image_free);

    const bool endedInsidePngData = !picture.pixels && stbComplaint() == "outofdata";
    if (source.ranOut || endedInsidePngData) failCutShort(path, format, file.size());
    if (stbMemory.grewTooFar)
        fail(path, ": the PNG file is damaged: it holds far more data than its pixels need");
    if (!picture.pixels && stbMemory.ranOut)
        fail(path, ": there is not enough memory for its pixels; scale it down");
    if (!picture.pixels)
        fail(path, ": the ", format.name, " file is damaged or of a rare kind (", stbComplaint(),
             "); save it again as an ordinary JPEG or PNG");
    if (picture.width < 1 || picture.height < 1) fail(path, ": the picture has no pixels");
    return picture;
}

}  // namespace

Picture loadPicture(const std::string& path) {
    const Bytes bytes = readFile(path, kMaxPictureBytes);
    const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());

    const Format format = identify(path, file);
    if (format.mostPixelsPerByte == 0)
        fail(path, ": ", format.name, " files cannot be read; convert it to JPEG or PNG");
    const Dimensions size = claimedSize(format, file);
    checkSize(path, format, file, size);

    // stb doubles a buffer, for the packed data or for rows of up to 8 bytes a pixel.
    constexpr Index kSpareBytes = 1 << 20;
    const Index rows = 8 * (size.width + 1) * size.height;
    stbMemory = {.mostGrowth = std::size_t(2 * std::max(std::ssize(file), rows) + kSpareBytes)};

    Picture picture = decode(path, format, file, channelsToAskFor(format, size));
    picture.orientation = readOrientation(file);
    return picture;
}

// ---- The orientation ----
//
// A camera stores pixels as its sensor saw them, and notes in an EXIF block how it was held.

namespace {

constexpr std::string_view kExifLabel = "Exif\0\0"sv;  // APP1 also carries XMP, under another label

/// libexif's own search gives up at a comment or a table before the block.
std::string exifInJpeg(std::string_view file) {
    std::string block;
    visitJpegSegments(file, [&](int code, std::string_view contents) {
        if (code == kApp1 && contents.starts_with(kExifLabel)) block = contents;
        return block.empty() && code != kStartOfScan;
    });
    return block;
}

/// After 8 bytes of signature, a PNG chunk is   length (4) | type (4) | contents | checksum (4).
std::string exifInPng(std::string_view file) {
    constexpr std::size_t kMostBytes = 1 << 16;  // libexif reads no more
    for (std::size_t at = 8; at + 8 <= file.size(); at += std::size_t{12} + bigEndianAt(file, at))
        if (file.substr(at + 4, 4) == "eXIf")
            return std::string(kExifLabel)
                .append(
                    file.substr(at + 8, std::min<std::size_t>(bigEndianAt(file, at), kMostBytes)));
    return "";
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
    const std::string block = file.starts_with("\x89PNG")    ? exifInPng(file)
                              : file.starts_with("\xFF\xD8") ? exifInJpeg(file)
                                                             : "";
    const auto* bytes = reinterpret_cast<const unsigned char*>(block.data());
    const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
        exif_data_new_from_data(bytes, unsigned(block.size())), exif_data_unref);
    const ExifEntry* entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
    if (entry == nullptr || entry->size < sizeof(ExifShort)) return {};
    const std::size_t code = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
    return code < kOrientationOfCode.size() ? kOrientationOfCode[code] : Orientation{};
}

}  // namespace tensorf::inline linked::detail
