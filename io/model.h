// Loading a model file, whose format is in docs/model.md.
#pragma once

#include <string>

#include "models/mlp.h"

namespace tensorf::inline linked {

/// Loads a network, and checks it against the sample inputs and outputs that its file carries.
Mlp loadMlp(const std::string& path);

/// The same, from a file's bytes. They may be freed afterwards.
Mlp loadMlp(const void* bytes, std::size_t size);

namespace detail {

/// A network for images, with how it was trained to see pixels: input = pixel·scale + offset.
struct Model {
    Mlp net;
    float pixelScale, pixelOffset;
};

Model loadModel(const std::string& path);

}  // namespace detail
}  // namespace tensorf::inline linked
