// Each pixel of the view is the mean of a square cell of the picture. See shrink.h.

#include "io/digit/shrink.h"

#include <numeric>

namespace tensorf::inline linked::detail {
namespace {

int divideRoundingUp(int a, int b) { return (a + b - 1) / b; }

/// Where a region of the upright picture lies among the stored pixels.
Rect storedRegion(const Picture& picture, Rect box) {
    const Rect frame = uprightFrame(picture);
    if (picture.orientation.reverseRows)
        box = {box.left, frame.bottom - box.bottom, box.right, frame.bottom - box.top};
    if (picture.orientation.reverseColumns)
        box = {frame.right - box.right, box.top, frame.right - box.left, box.bottom};
    if (picture.orientation.transpose) box = {box.top, box.left, box.bottom, box.right};
    return box;
}

Plane setUpright(Plane plane, const Orientation& orientation) {
    if (orientation.transpose) plane = transpose(plane);
    if (orientation.reverseColumns)
        for (int y = 0; y < plane.height; ++y) std::reverse(plane.row(y), plane.row(y + 1));
    if (orientation.reverseRows)
        for (int y = 0; y < plane.height / 2; ++y)
            std::swap_ranges(plane.row(y), plane.row(y + 1), plane.row(plane.height - 1 - y));
    return plane;
}

/// The only loop that sees every pixel of a photo. It ignores what the bytes mean, and vectorises.
void addRow(const std::uint8_t* row, std::vector<std::uint32_t>& sums) {
    for (std::uint32_t& sum : sums) sum += *row++;
}

/// A transparent pixel may store any colour, so each colour counts only as far as it is opaque.
void addRowWithAlpha(const std::uint8_t* row, int channels, std::vector<std::uint32_t>& sums) {
    for (std::size_t first = 0; first < sums.size(); first += channels) {
        const std::size_t alpha = first + channels - 1;
        for (std::size_t i = first; i < alpha; ++i) sums[i] += row[i] * row[alpha] / 255;
        sums[alpha] += row[alpha];
    }
}

/// (width, channels): the sum down each column of the band.
std::vector<std::uint32_t> columnSums(const Picture& picture, const Rect& band) {
    std::vector<std::uint32_t> sums(std::size_t(band.width()) * picture.channels);
    for (std::ptrdiff_t y = band.top; y < band.bottom; ++y) {
        const auto* row = picture.pixels.get() + (y * picture.width + band.left) * picture.channels;
        if (picture.hasAlpha)
            addRowWithAlpha(row, picture.channels, sums);
        else
            addRow(row, sums);
    }
    return sums;
}

/// A plane for each channel. The cells of the last row and column may be smaller than the others.
std::vector<Plane> cellMeans(const Picture& picture, const Rect& region, int cell) {
    const int width = divideRoundingUp(region.width(), cell);
    const int height = divideRoundingUp(region.height(), cell);
    const std::size_t channels = picture.channels;
    std::vector<Plane> planes(channels, Plane(width, height));

    for (int y = 0; y < height; ++y) {
        const int top = region.top + y * cell;
        const Rect band = region.within({region.left, top, region.right, top + cell});
        const std::vector<std::uint32_t> sums = columnSums(picture, band);
        for (int x = 0; x < width; ++x) {
            const int left = x * cell, right = std::min(left + cell, band.width());
            const auto count = std::uint32_t((right - left) * band.height());
            for (std::size_t channel = 0; channel < channels; ++channel) {
                std::uint32_t sum = count / 2;  // so that the division rounds
                for (int column = left; column < right; ++column)
                    sum += sums[column * channels + channel];
                planes[channel].at(x, y) = std::uint8_t(sum / count);
            }
        }
    }
    return planes;
}

double total(const Plane& plane) {
    return std::accumulate(plane.pixels.begin(), plane.pixels.end(), 0.0);
}

/// The colour arrives multiplied by alpha, so the backdrop only has to be added.
void layOverMeanColour(Plane& colour, const Plane& alpha) {
    const double backdrop = total(colour) / std::max(total(alpha), 1.0);
    for (std::size_t i = 0; i < colour.pixels.size(); ++i)
        colour.pixels[i] += std::uint8_t(backdrop * (255 - alpha.pixels[i]));
}

}  // namespace

Rect uprightFrame(const Picture& picture) {
    if (picture.orientation.transpose) return {0, 0, picture.height, picture.width};
    return {0, 0, picture.width, picture.height};
}

Preview shrink(const Picture& picture, const Rect& region, int maxSide) {
    const int cell = divideRoundingUp(region.longSide(), maxSide);
    Preview view{cellMeans(picture, storedRegion(picture, region), cell), std::nullopt};
    for (Plane& plane : view.colours) plane = setUpright(std::move(plane), picture.orientation);
    if (picture.channels % 2 == 1) return view;

    Plane alpha = std::move(view.colours.back());
    view.colours.pop_back();
    if (!picture.hasAlpha || std::ranges::min(alpha.pixels) == 255) return view;
    for (Plane& colour : view.colours) layOverMeanColour(colour, alpha);
    view.alpha = std::move(alpha);
    return view;
}

}  // namespace tensorf::inline linked::detail
