// Charts: lines, bars and heat maps, with their axes, legends and colour bars. Cairo does the
// drawing, the text and the PNG.
//
//     Canvas canvas(900, 600, "Time against batch", "one core");
//     const Panel panel{{110, 140, 740, 380}, "", {"batch", 1, 1e4, Scale::Log}, {"us", 0, 50}};
//     drawLines(canvas, panel, {{"fused", batches, times}});
//     canvas.save("time.png");
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor.h"

struct _cairo;  // cairo_t, named so that only chart.cpp needs cairo's header

namespace tensorf::inline linked::detail {

// ---- An axis: where a value lies along it, and which round values get a tick ----

enum class Scale { Linear, Whole, Log };  // Whole is linear, with ticks at whole numbers only

struct Tick {
    double value;
    std::string label;
};

struct Axis {
    std::string label;
    double start = 0, end = 1;  // at the left or the bottom, and opposite; either may be the larger
    Scale scale = Scale::Linear;
    double step = 0;  // between the ticks of a linear axis; 0: a round one is chosen

    /// 0 at the start and 1 at the end.
    double share(double value) const {
        if (scale != Scale::Log) return (value - start) / (end - start);
        return std::log(value / start) / std::log(end / start);
    }

    /// No more than about `most`, in rising order.
    std::vector<Tick> ticks(int most) const {
        const double low = std::min(start, end), high = std::max(start, end);
        if (!std::isfinite(high - low) || !std::isnormal((high - low) / most)) return {};
        if (scale == Scale::Log && low <= 0) return {};
        if (scale == Scale::Log && high >= 10 * low) return logTicks(low, high, most);

        double apart = step > 0 ? step : roundStep((high - low) / most);
        if (scale == Scale::Whole) apart = std::max(apart, 1.0);
        const double first = std::ceil(low / apart - 1e-9), last = std::floor(high / apart + 1e-9);
        std::vector<Tick> result;
        for (int i = 0; i <= last - first; ++i) result.push_back(tickAt((first + i) * apart));
        return result;
    }

private:
    /// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `rough`.
    static double roundStep(double rough) {
        const double decade = std::pow(10, std::floor(std::log10(rough)));
        for (const int digit : {1, 2, 5})
            if (digit * decade >= rough * (1 - 1e-9)) return digit * decade;
        return 10 * decade;
    }

    std::vector<Tick> logTicks(double low, double high, int most) const {
        const double decades = std::log10(high) - std::log10(low);
        const int every = int(std::ceil(decades / most));
        std::vector<Tick> result;
        for (int power = int(std::floor(std::log10(low))); power <= std::log10(high) + 1e-9;
             ++power)
            for (const int digit : {1, 2, 5}) {
                const double value = digit * std::pow(10, power);
                const bool fits = digit == 1 ? power % every == 0 : 3 * decades <= most + 2;
                if (fits && value >= low * (1 - 1e-9) && value <= high * (1 + 1e-9))
                    result.push_back(tickAt(value));
            }
        return result;
    }

    /// 0.25, 40000, 1.5e6 or 2e-5. A count is never shortened.
    Tick tickAt(double value) const {
        const double size = std::abs(value);
        const bool plain = scale == Scale::Whole || size == 0 || (size > 9e-4 && size < 99'999);
        const int power = plain ? 0 : int(std::floor(std::log10(size) + 1e-9));
        char digits[32];
        std::snprintf(digits, sizeof digits, "%.10g", size == 0 ? 0 : value / std::pow(10, power));
        return {value, digits + (plain ? "" : "e" + std::to_string(power))};
    }
};

/// An axis for `count` things, numbered from `first`, each in the middle of its own cell.
inline Axis countingAxis(const std::string& label, double count, double first = 0) {
    return {label, first - 0.5, first + count - 0.5, Scale::Whole};
}

/// An axis for amounts that cannot be negative: from zero, or logarithmic if the largest is
/// over `linearUpTo` times the smallest. Zeros, NaNs and infinities do not count.
inline Axis amountAxis(const std::string& label, std::span<const double> amounts,
                       double linearUpTo = 30) {
    constexpr double kWidest = 1e6, kHeadroom = 1.05;
    double least = INFINITY, most = 0;
    for (const double amount : amounts)
        if (amount > 0 && std::isfinite(amount))
            least = std::min(least, amount), most = std::max(most, amount);
    if (most <= linearUpTo * least) return {label, 0, most > 0 ? most * kHeadroom : 1};
    return {label, std::max(least, most / kWidest) / 1.3, most * 1.3, Scale::Log};
}

// ---- The canvas ----

struct Colour {
    std::uint8_t red, green, blue;
};

constexpr Colour kWhite{255, 255, 255}, kInk{32, 33, 40}, kGrey{150, 150, 155};

/// From a share between 0 and 1 to a colour.
using ColourMap = Colour (*)(double share);
Colour darkToLight(double share);  // equal steps look equal, in grey too
Colour colourWheel(double share);  // 1 is 0 again, as for an angle

/// In pixels from the top left corner, so the first pixel's middle is (0.5, 0.5).
struct Point {
    double x, y;
};

struct Box {
    int left, top, width, height;

    int right() const { return left + width; }
    int bottom() const { return top + height; }
};

struct TextStyle {
    double size = 17;    // of the font, in pixels
    double align = 0.5;  // which part of the text is at the point: 0 its start, 1 its end
    bool upwards = false;
    Colour colour = kInk;
};

/// A white picture. What falls outside it, or is at a NaN, is not drawn.
class Canvas {
public:
    /// The heading takes the top 90 pixels. A title that is too long loses its start.
    Canvas(int width, int height, std::string_view title, std::string_view subtitle);

    void fill(Box box, Colour colour, double opacity = 1);
    void circle(Point centre, double radius, Colour colour, double thickness);

    /// Asks for the colour of each pixel, counted from the box's top left corner.
    void paint(Box box, const std::function<Colour(int x, int y)>& colourAt);

    /// With a round pen, so that one point alone is a dot. A NaN leaves a gap.
    void line(const std::vector<Point>& points, Colour colour, double thickness);

    /// One line, with its middle at the point's height. What is not UTF-8, or is not in the
    /// font, is spelt in bytes: \xff.
    void text(Point at, std::string_view words, const TextStyle& style = {});
    double textWidth(std::string_view words, double size = TextStyle().size);

    /// As a PNG file. If any drawing has failed, this is where it is thrown.
    void save(const std::string& path) const;

private:
    std::unique_ptr<_cairo, void (*)(_cairo*)> pen_;
};

// ---- Charts ----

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
