// A picture to draw on, with smooth lines and text. chart.h builds plots from it.
#pragma once

#include <string_view>

#include "io/file.h"

namespace tensorf::inline linked::detail {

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

/// The track of a round pen. One that goes nowhere is a dot.
struct Stroke {
    Point from, to;
    double thickness;
};

struct Box {
    int left, top, width, height;

    int right() const { return left + width; }
    int bottom() const { return top + height; }
};

struct TextStyle {
    double size = 14;    // the height of a capital
    double align = 0.5;  // which part of the text is at the point: 0 its start, 1 its end
    bool upwards = false;
    Colour colour = kInk;
};

double textWidth(std::string_view words, double size = TextStyle().size);

/// Starts white. What falls outside it, or is at a NaN, is not drawn.
class Canvas {
public:
    Canvas(int width, int height);

    int width() const { return width_; }
    void paint(int x, int y, Colour colour, double opacity = 1);
    void fill(Box box, Colour colour, double opacity = 1);
    void draw(const std::vector<Stroke>& strokes, Colour colour);
    void circle(Point centre, double radius, Colour colour, double thickness);

    /// One line, with its middle at the point's height. What is not ASCII becomes '?'.
    void text(Point at, std::string_view words, const TextStyle& style = {});

    void save(const std::string& path) const;

private:
    int width_, height_;
    Bytes rgb_;                 // (height, width, 3)
    std::vector<float> inked_;  // (height, width): how much of a pixel this draw() has covered
};

}  // namespace tensorf::inline linked::detail
