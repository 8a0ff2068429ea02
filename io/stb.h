// What we add to stb_image. See picture.cpp for its use.
#pragma once

#include <stb_image.h>

#include <cstddef>

namespace tensorf::inline linked::detail {

/// stb grows its buffers for as long as a PNG's data lasts, whatever size the header gave.
struct StbGrowth {
    std::size_t mostBytes = 0;
    bool refused = false;  // stb asked for more
};

/// That of the calling thread.
StbGrowth& stbGrowth();

}  // namespace tensorf::inline linked::detail
