// One channel of a small picture, and the textbook filters that finding a digit needs.
// A pixel is a byte, so one vector instruction filters dozens. Read ink.h next for their use.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "io/picture.h"

namespace tensorf::inline linked::detail {

struct Pixel {
    int x, y;
};

/// Columns from left and rows from top, up to but without right and bottom.
struct Rect {
    int left = 0, top = 0, right = 0, bottom = 0;

    bool operator==(const Rect&) const = default;
    int width() const { return right - left; }
    int height() const { return bottom - top; }
    int longSide() const { return std::max(width(), height()); }

    Rect grown(int by) const { return {left - by, top - by, right + by, bottom + by}; }
    Rect joined(const Rect& other) const {
        return {std::min(left, other.left), std::min(top, other.top), std::max(right, other.right),
                std::max(bottom, other.bottom)};
    }
    Rect within(const Rect& other) const {
        return {std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
                std::min(bottom, other.bottom)};
    }
};

struct Plane {
    int width = 0, height = 0;
    std::vector<std::uint8_t> pixels;  // (height, width)

    Plane() = default;
    Plane(int columns, int rows)
        : width(columns), height(rows), pixels(std::size_t(rows) * columns) {}

    std::uint8_t* row(int y) { return pixels.data() + std::ptrdiff_t(y) * width; }
    const std::uint8_t* row(int y) const { return pixels.data() + std::ptrdiff_t(y) * width; }
    std::uint8_t& at(int x, int y) { return row(y)[x]; }
    std::uint8_t at(int x, int y) const { return row(y)[x]; }

    Rect frame() const { return {0, 0, width, height}; }
    int longSide() const { return std::max(width, height); }
    bool contains(int x, int y) const { return x >= 0 && x < width && y >= 0 && y < height; }
    std::uint8_t atOrZero(int x, int y) const { return contains(x, y) ? at(x, y) : 0; }
};

/// What a filter takes to lie outside the plane.
enum class Outside { Zero, EdgeRepeated };

/// A copy of what is in the box, which may reach outside the plane.
Plane crop(const Plane& plane, const Rect& box, Outside outside = Outside::Zero);
Plane transpose(const Plane& plane);
Plane invert(Plane plane);
Plane meanOf(const std::vector<Plane>& planes);

/// Keeps the proportions. Averages where it shrinks and interpolates where it enlarges.
Plane scaleTo(const Plane& plane, int longSide);

/// The mean of each 3 x 3 square, weighted 1 2 1 both ways.
Plane blur(const Plane& plane);

/// A dark band along the edge may be a stroke that touches it, or a table that goes on beyond it.
enum class AlongEdge { Fill, Keep };

/// Paints over every dark feature narrower than 2 * radius + 1 with its surroundings, and leaves
/// wider ones exactly as they are: a morphological closing.
Plane fillDarkFeatures(const Plane& plane, int radius, AlongEdge alongEdge);

/// Moves the edge of every light shape outwards by that many pixels. The plane grows to fit.
Plane thicken(const Plane& plane, int pixels);

/// Moves the edge of every light shape inwards by that many pixels.
Plane thin(const Plane& plane, int pixels);

class Histogram {
public:
    explicit Histogram(const std::vector<std::uint8_t>& values);

    /// The value that this share of the values does not exceed.
    int quantile(float share) const;

private:
    std::array<int, 256> atMost_{};
};

/// The box around the pixels that reach the threshold; it has no width if none does.
Rect boundsOf(const Plane& plane, int threshold);

/// The mean width of the shapes that reach the threshold. A stroke of length l and width w has
/// area l * w and an outline of about 2 * l, so w is twice the area over the outline.
float strokeWidth(const Plane& plane, int threshold);

/// A small upright view of millions of stored pixels. All later steps work on it, so they cost the
/// same for any camera.
struct Preview {
    std::vector<Plane> colours;  // grey, or red, green and blue
    std::optional<Plane> alpha;  // only if some part is transparent
};

/// The whole picture, as it stands upright.
Rect uprightFrame(const Picture& picture);

/// A region of the upright picture, shrunk by the least whole factor that brings it within maxSide.
/// Transparent parts take the mean colour of the rest, so a sheet with clear margins has no edge.
Preview shrink(const Picture& picture, const Rect& region, int maxSide);

}  // namespace tensorf::inline linked::detail
