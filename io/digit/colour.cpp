// The pixels of thin features vote for their colours. For each of the winners, ink is whatever is
// near that colour, and mark.cpp does the rest. See colour.h.

#include "io/digit/colour.h"

#include <cmath>

namespace tensorf::inline linked::detail {

namespace {

// ---- The ink of each colour ----

constexpr int kRadiiPerView = 14;  // the view's long side over half the widest stroke
constexpr int kLevels = 16;        // of each primary, in the vote
constexpr int kGreyVote = 32;      // added to a colour's vividness, so that black and white count
constexpr int kPenColours = 6;
constexpr float kSameColour = 30;  // distance within which two winners would find the same ink

/// The distances at which a colour stops being ink: for a paint program, and for a real pen.
constexpr int kTolerances[] = {25, 60};

using Colour = std::array<float, 3>;  // red, green, blue

Colour colourAt(const std::vector<Plane>& colours, std::size_t i) {
    const auto primary = [&](std::size_t n) {
        return float(colours[n % colours.size()].pixels[i]);
    };
    return {primary(0), primary(1), primary(2)};
}

/// Between two greys this is their difference, so scores compare with those of ink on paper.
float distance(const Colour& a, const Colour& b) {
    const float red = a[0] - b[0], green = a[1] - b[1], blue = a[2] - b[2];
    return std::sqrt((red * red + green * green + blue * blue) / 3);
}

float vividness(const Colour& colour) {
    return std::ranges::max(colour) - std::ranges::min(colour);
}

/// (height, width): by how much each pixel is darker or lighter than all around it.
std::vector<int> prominence(const std::vector<Plane>& colours) {
    std::vector<int> sums(colours[0].pixels.size());
    for (const Plane& colour : colours)
        for (const Plane& plane : {colour, invert(colour)}) {
            const Plane around =
                fillDarkFeatures(plane, plane.longSide() / kRadiiPerView, AlongEdge::Keep);
            for (std::size_t i = 0; i < sums.size(); ++i)
                sums[i] += around.pixels[i] - plane.pixels[i];
        }
    return sums;
}

struct Candidate {
    Colour colour{};  // the mean of the pixels that voted for it
    float votes = 0;
};

std::vector<Colour> penColours(const std::vector<Plane>& colours) {
    std::vector<Candidate> candidates(kLevels * kLevels * kLevels);
    const std::vector<int> prominences = prominence(colours);
    for (std::size_t i = 0; i < prominences.size(); ++i) {
        if (prominences[i] == 0) continue;
        const Colour colour = colourAt(colours, i);
        std::size_t bin = 0;
        for (const float primary : colour)
            bin = bin * kLevels + std::size_t(primary) * kLevels / 256;
        const float vote = float(prominences[i]) * (vividness(colour) + kGreyVote);

        auto& [mean, votes] = candidates[bin];
        votes += vote;
        for (std::size_t n = 0; n < 3; ++n) mean[n] += (colour[n] - mean[n]) * vote / votes;
    }

    std::vector<Colour> winners;
    std::erase_if(candidates, [](const Candidate& candidate) { return candidate.votes == 0; });
    while (!candidates.empty() && std::ssize(winners) < kPenColours) {
        winners.push_back(std::ranges::max(candidates, {}, &Candidate::votes).colour);
        std::erase_if(candidates, [&](const Candidate& candidate) {
            return distance(candidate.colour, winners.back()) < kSameColour;
        });
    }
    return winners;
}

/// A picture in which that colour is black, and all others are as light as they are unlike it.
Plane distanceFrom(const Colour& pen, const std::vector<Plane>& colours) {
    Plane result(colours[0].width, colours[0].height);
    for (std::size_t i = 0; i < result.pixels.size(); ++i)
        result.pixels[i] = std::uint8_t(distance(pen, colourAt(colours, i)));
    return result;
}

Ink inkWithin(int tolerance, Plane distances) {
    for (std::uint8_t& pixel : distances.pixels)
        pixel = std::uint8_t(std::max(255 - pixel * (255 / tolerance), 0));
    return {std::move(distances)};
}

// ---- Choosing among the readings ----

constexpr int kEdgeStep = 8;          // grey levels over two pixels: more than grain or a shadow
constexpr float kBusyShare = 0.07f;   // of the pixels
constexpr float kPhotoShare = 0.04f;  // the same, without thin lines
constexpr int kLinesPerView = 40;     // the view's long side over half the widest thin line

constexpr float kMinHeight = 0.15f;  // of the view's: smaller shapes abound in any photo
constexpr float kVivid = 60;         // the vividness that counts as twice the contrast
constexpr float kPaperBonus = 2;     // where there is paper, its reading keeps faint strokes

/// Among the pixels outside the digit's box.
float shareOfEdges(const Plane& grey, const Rect& digit) {
    int edges = 0, pixels = 0;
    for (int y = 2; y < grey.height; ++y)
        for (int x = 2; x < grey.width; ++x) {
            if (x >= digit.left && x < digit.right && y >= digit.top && y < digit.bottom) continue;
            ++pixels;
            edges += std::max(std::abs(grey.at(x, y) - grey.at(x - 2, y)),
                              std::abs(grey.at(x, y) - grey.at(x, y - 2))) >= kEdgeStep;
        }
    return float(edges) / float(std::max(pixels, 1));
}

/// Whether half of the view is of one grey.
bool isMostlyBare(Plane grey) {
    const auto middle = grey.pixels.begin() + std::ssize(grey.pixels) / 2;
    std::ranges::nth_element(grey.pixels, middle);
    const auto isLikeIt = [&](int pixel) { return std::abs(pixel - *middle) < kEdgeStep; };
    return 2 * std::ranges::count_if(grey.pixels, isLikeIt) > std::ssize(grey.pixels);
}

/// Ruled or printed paper is smooth once its lines, be they dark or light, are painted over.
bool isPhoto(const Plane& grey, const Rect& digit) {
    const auto staysBusy = [&](const Plane& plane) {
        const int radius = plane.longSide() / kLinesPerView;
        return shareOfEdges(fillDarkFeatures(plane, radius, AlongEdge::Fill), digit) > kPhotoShare;
    };
    return staysBusy(grey) && staysBusy(invert(grey));
}

/// What reaches the edge is part of the scene, or a ruled line.
bool standsFree(const Mark& mark, const Rect& view) {
    return mark.box.within(view.grown(-1)) == mark.box &&
           float(mark.box.height()) >= kMinHeight * float(view.height());
}

float square(float x) { return x * x; }

/// The lines of a photo join up into a mark whose strokes are longer than any digit's.
float scoreUnlessTangled(const Mark& mark) {
    constexpr float kLongestStrokes = 4;  // of the long side: an 8, in steps along the pixels
    const float length = mark.area / mark.strokeWidth / float(mark.box.longSide());
    return mark.score / square(std::max(length / kLongestStrokes, 1.0f));
}

/// A pen's colour is found nowhere but in the digit.
float shareOfInk(const Mark& mark, const Ink& ink) {
    const auto inked = std::ranges::count_if(ink.amount.pixels, [](int p) { return p > 255 / 3; });
    return mark.area / std::max(float(inked), mark.area);
}

}  // namespace

void reconsiderByColour(std::optional<Mark>& best, const std::vector<Plane>& colours) {
    const Plane grey = meanOf(colours);
    const Rect digit = best && standsFree(*best, grey.frame()) ? best->box.grown(4) : Rect{};
    if (shareOfEdges(grey, digit) < kBusyShare || (best && isMostlyBare(grey))) return;
    const bool photo = isPhoto(grey, digit);

    float bestScore = best ? scoreUnlessTangled(*best) * (photo ? 1 : kPaperBonus) : 0;
    for (const Colour& pen : penColours(colours)) {
        const Plane distances = distanceFrom(pen, colours);
        const float appeal = photo ? 1 + vividness(pen) / kVivid : 1;
        for (const int tolerance : kTolerances) {
            const Ink ink = inkWithin(tolerance, distances);
            std::optional<Mark> mark = findMark(ink, distances);
            if (!mark || !standsFree(*mark, grey.frame())) continue;
            const float score = scoreUnlessTangled(*mark) * square(appeal * shareOfInk(*mark, ink));
            if (score <= bestScore) continue;
            bestScore = score;
            best = std::move(mark);
        }
    }
}

}  // namespace tensorf::inline linked::detail
