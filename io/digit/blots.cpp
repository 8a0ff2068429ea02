// A flood fill finds each blot, and a walk round its outline measures it.
#include "io/digit/blots.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Pixel kSides[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
constexpr Pixel kNeighbours[] = {{1, 0}, {-1, 0}, {0, 1},  {0, -1},
                                 {1, 1}, {1, -1}, {-1, 1}, {-1, -1}};
constexpr int kEdgeBlur = 2;  // pixels that a sharp edge takes to reach the paper's shade

/// Takes the points connected to the seed, and clears them in `unclaimed`.
std::vector<Pixel> floodFrom(Pixel seed, Plane& unclaimed, int threshold) {
    std::vector<Pixel> points{seed};
    unclaimed.at(seed.x, seed.y) = 0;
    for (std::size_t next = 0; next < points.size(); ++next)
        for (const Pixel step : kNeighbours) {
            const Pixel point{points[next].x + step.x, points[next].y + step.y};
            if (unclaimed.atOrZero(point.x, point.y) < threshold) continue;
            unclaimed.at(point.x, point.y) = 0;
            points.push_back(point);
        }
    return points;
}

struct Edge {
    Pixel inside, outwards;
};

std::vector<Edge> outlineOf(const std::vector<Pixel>& points, const Plane& amount, int threshold) {
    std::vector<Edge> edges;
    for (const Pixel point : points)
        for (const Pixel side : kSides)
            if (amount.atOrZero(point.x + side.x, point.y + side.y) < threshold)
                edges.push_back({point, side});
    return edges;
}

float greyBeyond(const Edge& edge, int distance, const Plane& grey) {
    return grey.at(std::clamp(edge.inside.x + distance * edge.outwards.x, 0, grey.width - 1),
                   std::clamp(edge.inside.y + distance * edge.outwards.y, 0, grey.height - 1));
}

Blot describe(std::vector<Pixel> points, const std::vector<Edge>& edges, const Plane& grey) {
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

/// Each row or column reaches as far as some before it and some after it do, which bridges a gap.
std::vector<Rect> bridged(const std::vector<Rect>& extents, int gap) {
    const int count = int(extents.size());
    std::vector<Rect> result;
    for (int i = 0; i < count; ++i) {
        Rect before = extents[i], after = extents[i];
        for (int step = 1; step <= gap; ++step) {
            before = before.joined(extents[std::max(i - step, 0)]);
            after = after.joined(extents[std::min(i + step, count - 1)]);
        }
        result.push_back(before.within(after));
    }
    return result;
}

}  // namespace

std::vector<Blot> findBlots(const Plane& amount, int threshold, const Plane& grey) {
    std::vector<Blot> blots;
    Plane unclaimed = amount;
    for (int y = 0; y < amount.height; ++y)
        for (int x = 0; x < amount.width; ++x) {
            if (unclaimed.at(x, y) < threshold) continue;
            std::vector<Pixel> points = floodFrom({x, y}, unclaimed, threshold);
            const std::vector<Edge> edges = outlineOf(points, amount, threshold);
            blots.push_back(describe(std::move(points), edges, grey));
        }
    return blots;
}

Plane interiorOf(const Blot& blot, const Rect& view) {
    const Rect none{view.width(), view.height(), 0, 0};
    std::vector<Rect> rows(view.height(), none), columns(view.width(), none);  // the blot's extents
    Plane own(view.width(), view.height());
    for (const auto [x, y] : blot.points) {
        rows[y] = rows[y].joined({x, y, x + 1, y + 1});
        columns[x] = columns[x].joined({x, y, x + 1, y + 1});
        own.at(x, y) = 1;
    }
    const int gap = blot.box.longSide() / 8;  // the widest opening that still counts as closed
    rows = bridged(rows, gap);
    columns = bridged(columns, gap);
    own = thicken(own, kEdgeBlur);  // with its soft rim, which would pass for faint writing

    Plane interior(view.width(), view.height());
    for (int y = 0; y < view.height(); ++y)
        for (int x = rows[y].left; x < rows[y].right; ++x)
            interior.at(x, y) = y >= columns[x].top && y < columns[x].bottom &&
                                own.at(x + kEdgeBlur, y + kEdgeBlur) == 0;
    return interior;
}

}  // namespace tensorf::inline linked::detail
