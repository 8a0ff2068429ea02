// Rows that hold pixels, and their way into the range that a model was trained on.
#pragma once

#include <algorithm>
#include <span>

#include "io/model.h"

namespace tensorf::inline linked::detail {

inline void scalePixels(std::span<float> row, PixelScaling scaling) {
    for (float& value : row) value = value * scaling.scale + scaling.offset;
}

/// Whether these are whole numbers from 0 to 255, as pixels are before they are scaled.
inline bool areBytes(std::span<const float> row) {
    return std::all_of(row.begin(), row.end(), [](float value) {
        return value >= 0 && value <= 255 && value == float(int(value));
    });
}

/// The scaling is never guessed: throws if neither the file nor --pixels gave one.
inline PixelScaling chosenPixels(const Model& model) {
    if (!model.pixels)
        fail(model.path, ": the model does not say how its pixels are scaled; give --pixels ",
             "SCALE[,OFFSET], such as --pixels 1/255 if it was trained on values from 0 to 1, or ",
             "--pixels 1 to use the values as they are");
    return *model.pixels;
}

}  // namespace tensorf::inline linked::detail
