// The functions of commands/chart.h.
#include "commands/chart.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Colour kGridLine{228, 228, 232}, kFaint{95, 95, 105};

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr Colour kLines[kLineColours] = {{0, 114, 178},   {213, 94, 0},  {0, 158, 115},
                                         {204, 121, 167}, {230, 159, 0}, {86, 180, 233}};
constexpr int kTickLength = 6;

std::vector<Tick> ticksUp(const Axis& axis, Box box) { return axis.ticks(box.height / 45 + 1); }

/// As many as leave room between their labels.
std::vector<Tick> ticksAcross(const Axis& axis, Box box) {
    double widest = 45;
    for (const Tick& tick : axis.ticks(box.width / 70 + 1))
        widest = std::max(widest, textWidth(tick.label));
    return axis.ticks(int(box.width / (widest + 25)) + 1);
}

void drawFrame(Canvas& canvas, Box box) {
    for (const int y : {box.top - 1, box.bottom()})
        canvas.fill({box.left - 1, y, box.width + 2, 1}, kInk);
    for (const int x : {box.left - 1, box.right()}) canvas.fill({x, box.top, 1, box.height}, kInk);
}

/// On the box's left if `side` is -1, and on its right if it is 1.
void drawUprightAxis(Canvas& canvas, Box box, const Axis& axis, int side) {
    const int edge = side < 0 ? box.left : box.right();
    double widest = 0;
    for (const auto& [value, label] : ticksUp(axis, box)) {
        const double y = box.bottom() - axis.share(value) * box.height;
        canvas.fill({side < 0 ? edge - kTickLength : edge, int(y - 0.01), kTickLength, 1}, kInk);
        canvas.text({edge + side * 10.0, y}, label, {.align = side < 0 ? 1.0 : 0.0});
        widest = std::max(widest, textWidth(label));
    }
    canvas.text({edge + side * (widest + 30), box.top + box.height / 2.0}, axis.label,
                {.upwards = true});
}

void drawGrid(Canvas& canvas, const Panel& panel) {
    const Box box = panel.box;
    for (const Tick& tick : ticksUp(panel.y, box))
        canvas.fill({box.left, int(panel.at(0, tick.value).y - 0.01), box.width, 1}, kGridLine);
}

/// Where a point is drawn: never outside the box.
Point inside(const Panel& panel, double x, double y) {
    const Point point = panel.at(x, y);
    return {std::clamp<double>(point.x, panel.box.left, panel.box.right()),
            std::clamp<double>(point.y, panel.box.top, panel.box.bottom())};
}

void drawSeries(Canvas& canvas, const Panel& panel, const Series& series, Colour colour) {
    const Index count = std::ssize(series.x);
    if (std::ssize(series.y) != count)
        fail("drawLines: '", series.name, "' has ", count, " x and ", series.y.size(), " y");
    const double thickness = count * 4 > panel.box.width ? 1.3 : 2.2;
    const double dotSize = count * 16 > panel.box.width ? thickness : 8;
    std::vector<Stroke> strokes;
    Point last{NAN, NAN};
    for (Index i = 0; i < count; ++i) {
        const Point point = inside(panel, series.x[i], series.y[i]);
        strokes.push_back({last, point, thickness});
        strokes.push_back({point, point, dotSize});
        last = point;
    }
    canvas.draw(strokes, colour);
}

/// The cells, of `count`, under one of so many pixels: at least one.
std::pair<Index, Index> cellsUnder(int pixel, int pixels, Index count) {
    const Index first = pixel * count / pixels;
    return {first, std::max(first + 1, (pixel + 1) * count / pixels)};
}

}  // namespace

void drawHeading(Canvas& canvas, const std::string& title, const std::string& subtitle) {
    constexpr double kSize = 22, kMargin = 30;
    constexpr std::size_t kMostBytes = 400;
    std::string shown = title.substr(title.size() - std::min(title.size(), kMostBytes));
    while (textWidth(shown, kSize) > canvas.width() - 2 * kMargin && shown.size() > 4)
        shown.replace(0, 4, "...");
    canvas.text({kMargin, 34}, shown, {.size = kSize, .align = 0});
    canvas.text({kMargin, 70}, subtitle, {.align = 0, .colour = kFaint});
}

void drawAxes(Canvas& canvas, const Panel& panel) {
    const Box box = panel.box;
    drawFrame(canvas, box);
    drawUprightAxis(canvas, box, panel.y, -1);
    for (const auto& [value, label] : ticksAcross(panel.x, box)) {
        const double x = panel.at(value, 0).x;
        canvas.fill({int(x - 0.01), box.bottom(), 1, kTickLength}, kInk);
        canvas.text({x, box.bottom() + 21.0}, label);
    }
    canvas.text({box.left + box.width / 2.0, box.bottom() + 49.0}, panel.x.label);
    canvas.text({box.left - 2.0, box.top - 22.0}, panel.title, {.size = 16, .align = 0});
}

void drawLines(Canvas& canvas, const Panel& panel, const std::vector<Series>& lines) {
    drawGrid(canvas, panel);
    drawAxes(canvas, panel);
    Point legend{double(panel.box.right()), panel.box.top - 21.0};
    for (Index i = std::ssize(lines) - 1; i >= 0; --i) {  // so that the first lies on top
        const Colour colour = kLines[i % kLineColours];
        drawSeries(canvas, panel, lines[i], colour);
        if (lines[i].name.empty()) continue;
        canvas.text(legend, lines[i].name, {.align = 1});
        legend.x -= textWidth(lines[i].name) + 8;
        canvas.draw({{legend, {legend.x - 18, legend.y}, 4}}, colour);
        legend.x -= 40;
    }
}

void drawBars(Canvas& canvas, const Panel& panel, std::span<const double> heights) {
    drawGrid(canvas, panel);
    const double room = panel.box.width / double(heights.size());
    const int width = int(std::clamp(0.8 * room, 1.0, 120.0));
    for (Index i = 0; i < std::ssize(heights); ++i) {
        const bool known = std::isfinite(heights[i]) && heights[i] >= 0;
        const Point top = inside(panel, double(i), known ? heights[i] : panel.y.end);
        canvas.fill({int(top.x - width / 2.0), int(top.y), width, panel.box.bottom() - int(top.y)},
                    known ? kLines[0] : kGrey);
    }
    drawAxes(canvas, panel);
}

void drawHeatMap(Canvas& canvas, const Panel& panel, const Tensor<double, 2>& values,
                 const Axis& range, ColourMap colours) {
    const Box box = panel.box;
    const View<double, 2> cells = view(values);
    for (int y = 0; y < box.height && values.size() > 0; ++y)
        for (int x = 0; x < box.width; ++x) {
            const auto [top, bottom] = cellsUnder(y, box.height, cells.shape[0]);
            const auto [left, right] = cellsUnder(x, box.width, cells.shape[1]);
            double sum = 0;
            for (Index row = top; row < bottom; ++row)
                for (Index column = left; column < right; ++column) sum += cells(row, column);
            const double mean = sum / double((bottom - top) * (right - left));
            canvas.paint(box.left + x, box.top + y, colourOf(mean, range, colours));
        }
    drawAxes(canvas, panel);
    drawColourBar(canvas, box, range, colours);
}

void drawColourBar(Canvas& canvas, Box beside, const Axis& range, ColourMap colours) {
    const Box bar{beside.right() + 16, beside.top, 18, beside.height};
    for (int y = 0; y < bar.height; ++y)
        canvas.fill({bar.left, bar.top + y, bar.width, 1}, colours(1 - (y + 0.5) / bar.height));
    drawFrame(canvas, bar);
    drawUprightAxis(canvas, bar, range, 1);
}

Colour colourOf(double value, const Axis& range, ColourMap colours) {
    const double share = range.share(value);
    if (!std::isfinite(value) || std::isnan(share)) return kGrey;
    return colours(std::clamp(share, 0.0, 1.0));
}

}  // namespace tensorf::inline linked::detail
