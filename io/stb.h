// What we add to stb_image. See picture.cpp for its use.
#pragma once

#include <stb/stb_image.h>

#include <cstddef>

namespace tensorf::inline linked::detail {

/// stb grows its buffers for as long as a PNG's data lasts, whatever size the header gave, and it
/// does not always say when it got no memory.
struct StbMemory {
    std::size_t mostGrowth = 0;  // bytes
    bool grewTooFar = false, ranOut = false;
};

/// That of the calling thread.
StbMemory& stbMemory();

}  // namespace tensorf::inline linked::detail
