// stb_image's implementation, compiled once and with only the formats that picture.cpp accepts.

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

namespace {

/// Zeros, because a damaged file can leave parts of stb's buffers unwritten. And in huge pages if
/// the system has them: touching a photo's 4 kB pages one by one takes a third of the decoding.
void* allocateZeros(std::size_t size) {
    auto* memory = static_cast<char*>(std::calloc(1, size));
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
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR

#define STBI_MALLOC allocateZeros
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free

#ifdef __aarch64__
#define STBI_NEON  // stb finds SSE2 by itself, but not NEON
#endif

#include <stb_image.h>
