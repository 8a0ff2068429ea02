// stb_image's implementation, compiled once and with only the formats that picture.cpp accepts.

#include <cstdlib>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_NO_STDIO
#define STBI_NO_LINEAR

// A damaged file can leave parts of stb's buffers unwritten: they should read as zeros.
#define STBI_MALLOC(size) std::calloc(1, size)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free

#ifdef __aarch64__
#define STBI_NEON  // stb finds SSE2 by itself, but not NEON
#endif

#include <stb_image.h>
