// A flood fill finds each blot, and a walk round its outline measures it. See blot.h.

#include "io/digit/blot.h"

namespace tensorf::inline linked::detail {
namespace {

constexpr Point kSides[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
constexpr Point kNeighbours[] = {{1, 0}, {-1, 0}, {0, 1},  {0, -1},
                                 {1, 1}, {1, -1}, {-1, 1}, {-1, -1}};
constexpr int kEdgeBlur = 2;  // pixels that a sharp edge takes to reach the paper's shade

/// Takes the points connected to the seed, and clears them in `unclaimed`.
std::vector<Point> floodFrom(Point seed, Plane& unclaimed, int threshold) {
    std::vector<Point> points{seed};
    unclaimed.at(seed.x, seed.y) = 0;
    for (std::size_t next = 0; next < points.size(); ++next)
        for (const Point step : kNeighbours) {
            const Point point{points[next].x + step.x, points[next].y + step.y};
            if (unclaimed.atOrZero(point.x, point.y) < threshold) continue;
            unclaimed.at(point.x, point.y) = 0;
            points.push_back(point);
        }
    return points;
}

struct Edge {
    Point inside, outwards;
};

std::vector<Edge> outlineOf(const std::vector<Point>& points, const Plane& amount, int threshold) {
    std::vector<Edge> edges;
    for (const Point point : points)
        for (const Point side : kSides)
            if (amount.atOrZero(point.x + side.x, point.y + side.y) < threshold)
                edges.push_back({point, side});
    return edges;
}

float greyBeyond(const Edge& edge, int distance, const Plane& grey) {
    return grey.at(std::clamp(edge.inside.x + distance * edge.outwards.x, 0, grey.width - 1),
                   std::clamp(edge.inside.y + distance * edge.outwards.y, 0, grey.height - 1));
}

Blot describe(std::vector<Point> points, const std::vector<Edge>& edges, const Plane& grey) {
    Blot blot{std::move(points), {grey.width, grey.height, 0, 0}, float(edges.size())};
    const int far = 2 * kEdgeBlur + int(0.75f * blot.width());
    for (const Edge& edge : edges) {
        const auto [x, y] = edge.inside;
        blot.box = blot.box.joined({x, y, x + 1, y + 1});
        if (!grey.contains(x + edge.outwards.x, y + edge.outwards.y)) {
            ++blot.onFrame;
            continue;
        }
        const float inside = std::min(greyBeyond(edge, 0, grey), greyBeyond(edge, -1, grey));
        const float step = greyBeyond(edge, kEdgeBlur, grey) - inside;
        blot.nearStep += step;
        blot.nearStepSquared += step * step;
        blot.farStep += greyBeyond(edge, far, grey) - inside;
    }
    return blot;
}

}  // namespace

void Blot::absorb(const Blot& other) {
    points.insert(points.end(), other.points.begin(), other.points.end());
    box = box.joined(other.box);
    outline += other.outline;
    onFrame += other.onFrame;
    nearStep += other.nearStep;
    nearStepSquared += other.nearStepSquared;
    farStep += other.farStep;
}

std::vector<Blot> findBlots(const Plane& amount, int threshold, const Plane& grey) {
    std::vector<Blot> blots;
    Plane unclaimed = amount;
    for (int y = 0; y < amount.height; ++y)
        for (int x = 0; x < amount.width; ++x) {
            if (unclaimed.at(x, y) < threshold) continue;
            std::vector<Point> points = floodFrom({x, y}, unclaimed, threshold);
            const std::vector<Edge> edges = outlineOf(points, amount, threshold);
            blots.push_back(describe(std::move(points), edges, grey));
        }
    return blots;
}

}  // namespace tensorf::inline linked::detail
