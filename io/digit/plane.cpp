// The filters of plane.h. Their inner loops run along rows, so that the compiler vectorises them.

#include "io/digit/plane.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace tensorf::inline linked::detail {

namespace {

constexpr auto lighter = [](std::uint8_t a, std::uint8_t b) { return a > b ? a : b; };
constexpr auto darker = [](std::uint8_t a, std::uint8_t b) { return a < b ? a : b; };

/// Combines each pixel with the one `distance` further on in memory: 1 is the right-hand
/// neighbour, `width` the one below. What wraps round a row's end lands in a margin, to be cropped.
void combineAhead(Plane& plane, int distance, auto combine) {
    std::uint8_t* pixels = plane.pixels.data();
    const std::ptrdiff_t count = std::ssize(plane.pixels) - distance;
    for (std::ptrdiff_t i = 0; i < count; ++i) pixels[i] = combine(pixels[i], pixels[i + distance]);
}

/// Each pixel becomes the extreme of the square of which it is the top left corner. Two runs of n
/// pixels make one of 2n, so the cost grows only with the logarithm of the side.
void pickInSquare(Plane& plane, int side, auto pick) {
    for (int covered = 1; covered < side; covered *= 2) {
        const int step = std::min(covered, side - covered);
        combineAhead(plane, step, pick);
        combineAhead(plane, step * plane.width, pick);
    }
}

/// Each pixel becomes the extreme of itself and its four neighbours, or of all eight.
Plane pickAmongNeighbours(const Plane& plane, bool diagonals, auto pick) {
    Plane across = crop(plane, plane.frame().grown(1));
    Plane down = across;
    combineAhead(across, 1, pick);
    combineAhead(across, 1, pick);
    Plane& source = diagonals ? across : down;
    combineAhead(source, source.width, pick);
    combineAhead(source, source.width, pick);
    if (diagonals) return crop(across, plane.frame());

    Plane result(plane.width, plane.height);
    for (int y = 0; y < plane.height; ++y)
        std::transform(across.row(y + 1), across.row(y + 1) + plane.width, down.row(y) + 1,
                       result.row(y), pick);
    return result;
}

/// Crosses and squares in turn add up to an octagon, which is near enough to a round pen.
Plane pickInDisc(Plane plane, int radius, auto pick) {
    for (int step = 0; step < radius; ++step) plane = pickAmongNeighbours(plane, step % 2, pick);
    return plane;
}

/// A new row is a box laid over the old rows, each weighted by its overlap. A box that is never
/// less than one old row high interpolates linearly.
Plane resizeRows(const Plane& plane, int height) {
    const float step = float(plane.height) / float(height), span = std::max(step, 1.0f);
    Plane result(plane.width, height);
    std::vector<float> sums(plane.width);
    for (int y = 0; y < height; ++y) {
        const float from = (float(y) + 0.5f) * step - span / 2, to = from + span;
        std::ranges::fill(sums, 0.5f);  // so that the conversion to bytes rounds
        for (int old = int(std::floor(from)); float(old) < to; ++old) {
            const float share = (std::min(float(old + 1), to) - std::max(float(old), from)) / span;
            const std::uint8_t* source = plane.row(std::clamp(old, 0, plane.height - 1));
            for (int x = 0; x < plane.width; ++x) sums[x] += share * float(source[x]);
        }
        std::ranges::transform(sums, result.row(y), [](float sum) { return std::uint8_t(sum); });
    }
    return result;
}

}  // namespace

Plane crop(const Plane& plane, const Rect& box, Outside outside) {
    Plane result(box.width(), box.height());
    const Rect inside = box.within(plane.frame());
    if (inside.width() <= 0 || inside.height() <= 0) return result;

    for (int y = box.top; y < box.bottom; ++y) {
        const int nearest = std::clamp(y, 0, plane.height - 1);
        if (outside == Outside::Zero && nearest != y) continue;
        std::uint8_t* row = result.row(y - box.top);
        std::uint8_t* begin = row + (inside.left - box.left);
        std::uint8_t* end = std::copy_n(plane.row(nearest) + inside.left, inside.width(), begin);
        if (outside == Outside::Zero) continue;
        std::fill(row, begin, *begin);
        std::fill(end, row + result.width, end[-1]);
    }
    return result;
}

Plane transpose(const Plane& plane) {
    Plane result(plane.height, plane.width);
    const std::ptrdiff_t rows = plane.height, stride = plane.width;
    for (int x = 0; x < plane.width; ++x) {
        const std::uint8_t* column = plane.pixels.data() + x;
        std::uint8_t* row = result.row(x);
        for (std::ptrdiff_t y = 0; y < rows; ++y) row[y] = column[y * stride];
    }
    return result;
}

Plane invert(Plane plane) {
    for (std::uint8_t& pixel : plane.pixels) pixel = 255 - pixel;
    return plane;
}

Plane meanOf(const std::vector<Plane>& planes) {
    Plane mean(planes[0].width, planes[0].height);
    std::vector<std::uint16_t> sums(mean.pixels.size());
    for (const Plane& plane : planes)
        std::ranges::transform(sums, plane.pixels, sums.begin(), std::plus<>{});
    const auto count = float(planes.size());
    std::ranges::transform(sums, mean.pixels.begin(),
                           [count](float sum) { return std::uint8_t(sum / count); });
    return mean;
}

Plane scaleTo(const Plane& plane, int longSide) {
    const auto scaled = [&](int side) {
        return std::max(1, (side * longSide + plane.longSide() / 2) / plane.longSide());
    };
    const Plane rightHeight = resizeRows(plane, scaled(plane.height));
    return transpose(resizeRows(transpose(rightHeight), scaled(plane.width)));
}

Plane blur(const Plane& plane) {
    constexpr auto mean = [](int a, int b) { return std::uint8_t((a + b + 1) / 2); };
    Plane padded = crop(plane, plane.frame().grown(1), Outside::EdgeRepeated);
    for (const int distance : {1, 1, padded.width, padded.width})
        combineAhead(padded, distance, mean);
    return crop(padded, plane.frame());
}

Plane fillDarkFeatures(const Plane& plane, int radius, AlongEdge alongEdge) {
    // Next to a black margin a dark band is wide, and stays. To fill it, the margin is instead made
    // from the result of the first pass, in which the band is already gone.
    const int side = 2 * radius + 1;
    const int margin = alongEdge == AlongEdge::Keep ? 2 * radius : radius;
    Plane padded = crop(plane, plane.frame().grown(margin));
    pickInSquare(padded, side, lighter);
    if (alongEdge == AlongEdge::Fill)
        padded =
            crop(crop(padded, plane.frame()), plane.frame().grown(radius), Outside::EdgeRepeated);
    pickInSquare(padded, side, darker);
    return crop(padded, plane.frame());
}

Plane thicken(const Plane& plane, int pixels) {
    return pickInDisc(crop(plane, plane.frame().grown(pixels)), pixels, lighter);
}

Plane thin(const Plane& plane, int pixels) { return pickInDisc(plane, pixels, darker); }

Histogram::Histogram(const std::vector<std::uint8_t>& values) {
    for (const std::uint8_t value : values) ++atMost_[value];
    std::partial_sum(atMost_.begin(), atMost_.end(), atMost_.begin());
}

int Histogram::quantile(float share) const {
    const int rank = std::min(int(std::ceil(share * float(atMost_.back()))), atMost_.back());
    return int(std::ranges::lower_bound(atMost_, rank) - atMost_.begin());
}

Rect boundsOf(const Plane& plane, int threshold) {
    Rect bounds{plane.width, plane.height, 0, 0};
    for (int y = 0; y < plane.height; ++y)
        for (int x = 0; x < plane.width; ++x)
            if (plane.at(x, y) >= threshold) bounds = bounds.joined({x, y, x + 1, y + 1});
    return bounds.width() > 0 ? bounds : Rect{};
}

float strokeWidth(const Plane& plane, int threshold) {
    // An outline that steps from pixel to pixel is longer than the curve it follows.
    constexpr float kCurvePerStep = std::numbers::pi_v<float> / 4;

    const Plane padded = crop(plane, plane.frame().grown(1));
    int area = 0, steps = 0;
    for (int y = 1; y < padded.height; ++y)
        for (int x = 1; x < padded.width; ++x) {
            const bool inside = padded.at(x, y) >= threshold;
            area += inside;
            steps += inside != (padded.at(x - 1, y) >= threshold);
            steps += inside != (padded.at(x, y - 1) >= threshold);
        }
    return area == 0 ? 0 : 2 * float(area) / (kCurvePerStep * float(steps));
}

// ---- Shrinking: each pixel of the view is the mean of a square cell of the picture ----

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
