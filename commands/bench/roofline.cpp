// The roofline of a matmul ladder.
//
// A kernel that does f operations for each byte that it asks for can reach no more than f times
// its memory's bytes a second, and no more than the arithmetic's peak: on logarithmic axes, a slope
// and then a flat roof.
#include "commands/bench/pages.h"
#include "commands/chart.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Colour kStep{0, 114, 178}, kPeer{213, 94, 0};

struct Label {
    Point target;
    std::string words;
    Colour colour;
};

/// Each label stands to the right of its target, or lower if a label or a target is in the way.
void drawLabels(Canvas& canvas, const std::vector<Label>& labels) {
    constexpr double kGap = 22, kHeight = 22, kSize = 16;
    struct Taken {
        double left, right, y;
    };
    std::vector<Taken> taken;
    std::multimap<double, const Label*> fromTheTop;
    for (const Label& label : labels) fromTheTop.emplace(label.target.y, &label);
    for (const auto& [height, label] : fromTheTop) {
        const auto& [target, words, colour] = *label;
        const double left = target.x + kGap, right = left + canvas.textWidth(words, kSize);
        double y = height;
        for (const Taken& other : taken)
            if (left < other.right + kGap && other.left - kGap < right)
                y = std::max(y, other.y + kHeight);
        for (const auto& [level, other] : fromTheTop)
            if (left < other->target.x && other->target.x < right && std::abs(level - y) < kSize)
                y = level + kHeight;
        taken.push_back({left, right, y});
        canvas.fill({int(left - 2), int(y - 10), int(right - left + 5), 21}, kWhite, 0.7);
        canvas.line({target, {left - 4, y}}, colour, 1);
        canvas.text({left, y}, words, {.size = kSize, .align = 0, .colour = colour});
    }
}

/// Wide enough for both corners of the roofs, and for every step with its label.
Panel panelFor(const std::vector<Point>& steps, double fastestPeer, const Roofs& roofs,
               const char* unit) {
    double left = roofs.arithmetic / roofs.cache, right = roofs.arithmetic / roofs.memory;
    double bottom = INFINITY, top = std::max(roofs.arithmetic, fastestPeer);
    for (const auto& [x, y] : steps) {
        left = std::min(left, x), right = std::max(right, 8 * x);
        bottom = std::min(bottom, y), top = std::max(top, y);
    }
    bottom = std::min(bottom, left / 2 * roofs.memory);
    return {
        {120, 120, 800, 560},
        "",
        {"operations for each byte that loads and stores ask for", left / 2, right * 2, Scale::Log},
        {unit, bottom / 2, top * 2, Scale::Log}};
}

}  // namespace

void plotRoofline(const Climb& climb, const Roofs& measured, const std::string& title,
                  const std::string& machine, const std::string& path) {
    const bool tera = measured.arithmetic > 1e12;
    const double unit = tera ? 1e12 : 1e9;
    const Roofs roofs{measured.arithmetic / unit, measured.cache / unit, measured.memory / unit};
    const auto rate = [&](const RungTime& one) {
        return climb.operations / (1e-6 * one.microseconds) / unit;
    };
    std::vector<RungTime> steps = climb.rungs;
    std::erase_if(steps,
                  [](const RungTime& one) { return one.rung.kernel->traits.flopsPerByte <= 0; });
    std::vector<Point> points;
    points.reserve(steps.size());
    for (const RungTime& step : steps)
        points.push_back({step.rung.kernel->traits.flopsPerByte, rate(step)});
    const Panel panel =
        panelFor(points, rate(std::ranges::min(climb.peers, {}, &RungTime::microseconds)), roofs,
                 tera ? "TFLOP/s" : "GFLOP/s");

    Canvas canvas(1280, 760, title, climb.trial + ", " + machine);
    drawLines(canvas, panel, {});
    std::vector<Label> labels;
    const auto level = [&](double from, double height, const std::string& name, Colour colour) {
        const Point end = panel.at(panel.x.end, height);
        canvas.line({panel.at(from, height), end}, colour, 2);
        labels.push_back({end, name + ": " + rounded(height), colour});
    };
    const double peak = roofs.arithmetic;
    level(roofs.arithmetic / roofs.cache, peak, "float arithmetic", kInk);
    for (const RungTime& peer : climb.peers)
        level(panel.x.start, rate(peer), peer.rung.title, kPeer);
    for (const auto& [name, bytes] :
         {std::pair("first-level cache", roofs.cache), std::pair("main memory", roofs.memory)}) {
        const double start = panel.x.start, corner = peak / bytes;
        canvas.line({panel.at(start, start * bytes), panel.at(corner, peak)}, kInk, 2);
        const double x = start * std::pow(corner / start, 0.08);  // near the foot of the slope
        labels.push_back({panel.at(x, x * bytes),
                          format("%s: %s %s", name, rounded(bytes).c_str(), tera ? "TB/s" : "GB/s"),
                          kInk});
    }
    for (std::size_t i = 0; i < steps.size(); ++i)
        labels.push_back({panel.at(points[i].x, points[i].y), steps[i].rung.title, kStep});
    drawLabels(canvas, labels);
    for (const auto& [x, y] : points) canvas.line({panel.at(x, y)}, kStep, 11);
    canvas.save(path);
}

}  // namespace tensorf::inline linked::detail
