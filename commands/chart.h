// Charts on a canvas: lines, bars and heat maps, with their axes, legends and colour bars.
//
//     Canvas canvas(900, 600);
//     drawHeading(canvas, "Time against batch", "one core");
//     const Panel panel{{110, 140, 740, 380}, "", {"batch", 1, 1e4, Scale::Log}, {"us", 0, 50}};
//     drawLines(canvas, panel, {{"fused", batches, times}});
//     canvas.save("time.png");
#pragma once

#include "commands/axis.h"
#include "commands/canvas.h"

namespace tensorf::inline linked::detail {

struct Panel {
    Box box;  // of the data. Labels need 100 pixels to its left, 70 below and 40 above
    std::string title;
    Axis x, y;

    Point at(double xValue, double yValue) const {
        return {box.left + x.share(xValue) * box.width,
                box.bottom() - y.share(yValue) * box.height};
    }
};

struct Series {
    std::string name;          // for the legend; may be empty
    std::vector<double> x, y;  // a NaN leaves a gap; a value past an axis's end is drawn there
};

constexpr int kLineColours = 6;  // after so many series, the colours repeat

/// Takes the top 90 pixels. A title that is too long loses its start, as suits a path.
void drawHeading(Canvas& canvas, const std::string& title, const std::string& subtitle);

/// The frame, ticks and labels alone. The three charts below draw them themselves.
void drawAxes(Canvas& canvas, const Panel& panel);

/// The legend stands above the panel's right end.
void drawLines(Canvas& canvas, const Panel& panel, const std::vector<Series>& lines);

/// Bar i stands at x = i.
void drawBars(Canvas& canvas, const Panel& panel, std::span<const double> heights);

/// Row 0 is at the top, and a pixel that covers several values shows their mean. What is not
/// finite is grey. The colour bar needs 130 pixels to the right.
void drawHeatMap(Canvas& canvas, const Panel& panel, const Tensor<double, 2>& values,
                 const Axis& range, ColourMap colours = darkToLight);

void drawColourBar(Canvas& canvas, Box beside, const Axis& range, ColourMap colours);
Colour colourOf(double value, const Axis& range, ColourMap colours);

}  // namespace tensorf::inline linked::detail
