// stb_image's implementation, compiled once and with only the formats that picture.cpp accepts.

#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include "io/stb.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

tensorf::detail::StbMemory& tensorf::detail::stbMemory() {
    thread_local StbMemory memory;
    return memory;
}

namespace {

using tensorf::detail::stbMemory;

void* noted(void* memory) {
    stbMemory().ranOut |= memory == nullptr;
    return memory;
}

void* grow(void* memory, std::size_t size) {
    stbMemory().grewTooFar = size > stbMemory().mostGrowth;
    return stbMemory().grewTooFar ? nullptr : noted(std::realloc(memory, size));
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
