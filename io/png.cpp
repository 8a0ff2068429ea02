// stb_image_write, with zlib in place of its own compressor, whose files are larger.
#include "io/png.h"

#include <zlib.h>

#include <cstdlib>

namespace {

unsigned char* compressForStb(unsigned char* data, int size, int* packedSize, int /*quality*/) {
    uLongf room = compressBound(size);
    auto* packed = static_cast<unsigned char*>(std::malloc(room));  // stb frees it
    if (packed != nullptr && compress(packed, &room, data, size) == Z_OK) {
        *packedSize = int(room);
        return packed;
    }
    std::free(packed);
    return nullptr;
}

}  // namespace

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#define STBIW_ZLIB_COMPRESS compressForStb
#include <stb_image_write.h>

namespace tensorf::inline linked::detail {

void writePng(const std::string& path, const Bytes& rgb, int width, int height) {
    int size = 0;
    const std::unique_ptr<unsigned char, void (*)(void*)> file(
        stbi_write_png_to_mem(rgb.data(), 3 * width, width, height, 3, &size), std::free);
    if (!file) fail(path, ": there is not enough memory to compress the picture");
    writeFile(path, {{reinterpret_cast<const char*>(file.get()), std::size_t(size)}});
}

}  // namespace tensorf::inline linked::detail
