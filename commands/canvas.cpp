// The functions of commands/canvas.h.
#include "commands/canvas.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "commands/font.h"
#include "io/png.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr double kFullCircle = 2 * std::numbers::pi;

/// From Björn Ottosson's Oklab, a space in which distance is what the eye sees, to sRGB.
Colour fromOklab(double lightness, double chroma, double hueInTurns) {
    const double a = chroma * std::cos(kFullCircle * hueInTurns);
    const double b = chroma * std::sin(kFullCircle * hueInTurns);
    const auto cube = [](double x) { return x * x * x; };
    const double l = cube(lightness + 0.39634 * a + 0.21580 * b);  // the eye's three cones
    const double m = cube(lightness - 0.10556 * a - 0.06385 * b);
    const double s = cube(lightness - 0.08948 * a - 1.29149 * b);
    const auto byte = [](double light) {
        const double x = light < 0.0031 ? 12.92 * light : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
        return std::uint8_t(std::lround(255 * std::clamp(x, 0.0, 1.0)));
    };
    return {byte(4.07674 * l - 3.30771 * m + 0.23097 * s),
            byte(-1.26844 * l + 2.60976 * m - 0.34132 * s),
            byte(-0.00420 * l - 0.70342 * m + 1.70761 * s)};
}

/// Whether a stroke joins a letter's dot to the one that lies `across` and `down` from it.
bool joined(char letter, int column, int row, int across, int down) {
    const auto at = [&](int x, int y) { return font::dot(letter, column + x, row + y); };
    const char here = at(0, 0), there = at(across, down), slash = across == down ? '\\' : '/';
    if (here == '.' || there == '.') return false;
    if (across == 0 || down == 0) return here == '#' && there == '#';
    const bool cutsCorner = at(across, 0) == '#' || at(0, down) == '#';
    return here == slash || there == slash || (here == '#' && there == '#' && !cutsCorner);
}

struct Lettering {
    std::vector<Stroke> strokes;  // in capitals' heights, from the left middle
    double width = 0;
};

void addLetter(Lettering& lettering, char letter) {
    constexpr double kAcross = 0.145, kDown = 1.0 / 6, kGap = 0.3, kSpace = 0.42;
    constexpr double kPen = 0.125, kLoneDot = 0.2;
    double origin = NAN, end = lettering.width + kSpace;
    for (int column = 0; column < font::kColumns; ++column)
        for (int row = 0; row < font::kRows; ++row) {
            if (font::dot(letter, column, row) == '.') continue;
            // Blank columns take no room, so an i is narrower than an m.
            if (std::isnan(origin)) origin = lettering.width + kGap / 2 - column * kAcross;
            const Point dot{origin + column * kAcross, row * kDown - 0.5};
            const std::size_t before = lettering.strokes.size();
            for (const int across : {-1, 0, 1})
                for (const int down : {-1, 0, 1})
                    if ((across != 0 || down != 0) && joined(letter, column, row, across, down))
                        lettering.strokes.push_back(
                            {dot, {dot.x + across * kAcross, dot.y + down * kDown}, kPen});
            if (lettering.strokes.size() == before)
                lettering.strokes.push_back({dot, dot, kLoneDot});
            end = dot.x + kGap / 2;
        }
    lettering.width = end;
}

Lettering letteringOf(std::string_view words) {
    Lettering lettering;
    for (const unsigned char byte : words)
        if (byte >> 6 != 2)  // the later bytes of a character in UTF-8 start with the bits 10
            addLetter(lettering, byte >= ' ' && byte <= '~' ? char(byte) : '?');
    return lettering;
}

/// How much of the pixel around `at` the stroke covers, judged by how far inside it `at` lies.
double coverOf(const Stroke& stroke, Point at) {
    const double dx = stroke.to.x - stroke.from.x, dy = stroke.to.y - stroke.from.y;
    const double x = at.x - stroke.from.x, y = at.y - stroke.from.y, squared = dx * dx + dy * dy;
    const double along = squared > 0 ? std::clamp((x * dx + y * dy) / squared, 0.0, 1.0) : 0;
    const double offX = x - along * dx, offY = y - along * dy;
    return std::min(1.0, stroke.thickness / 2 + 0.5 - std::sqrt(offX * offX + offY * offY));
}

}  // namespace

Colour darkToLight(double share) {
    return fromOklab(0.24 + 0.70 * share, 0.09 + 0.09 * share * share * share, 0.84 - 0.54 * share);
}

Colour colourWheel(double share) {
    return fromOklab(0.71 - 0.14 * std::cos(kFullCircle * share), 0.11, share + 0.76);
}

double textWidth(std::string_view words, double size) { return letteringOf(words).width * size; }

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), rgb_(3 * width * height, 255), inked_(width * height) {}

void Canvas::paint(int x, int y, Colour colour, double opacity) {
    if (x < 0 || x >= width_ || y < 0 || y >= height_ || !(opacity > 0)) return;
    std::uint8_t* pixel = &rgb_[3 * (y * width_ + x)];
    for (const int part : {colour.red, colour.green, colour.blue}) {
        *pixel = std::uint8_t(std::lround(*pixel + (part - *pixel) * std::min(opacity, 1.0)));
        ++pixel;
    }
}

void Canvas::fill(Box box, Colour colour, double opacity) {
    for (int y = box.top; y < box.bottom(); ++y)
        for (int x = box.left; x < box.right(); ++x) paint(x, y, colour, opacity);
}

/// Where strokes overlap, a pixel gets the most that any one covers, or every joint would swell.
void Canvas::draw(const std::vector<Stroke>& strokes, Colour colour) {
    std::vector<int> touched;
    for (const Stroke& stroke : strokes) {
        const Point from = stroke.from, to = stroke.to;
        if (!std::isfinite(from.x + from.y + to.x + to.y)) continue;
        const auto reach = [&](double a, double b, double size) {
            return std::pair{int(std::clamp(std::min(a, b) - stroke.thickness / 2 - 1, 0.0, size)),
                             int(std::clamp(std::max(a, b) + stroke.thickness / 2 + 2, 0.0, size))};
        };
        const auto [left, right] = reach(from.x, to.x, width_);
        const auto [top, bottom] = reach(from.y, to.y, height_);
        for (int y = top; y < bottom; ++y)
            for (int x = left; x < right; ++x) {
                const float cover = float(coverOf(stroke, {x + 0.5, y + 0.5}));
                float& inked = inked_[y * width_ + x];
                if (inked == 0 && cover > 0) touched.push_back(y * width_ + x);
                inked = std::max(inked, cover);
            }
    }
    for (const int i : touched) paint(i % width_, i / width_, colour, std::exchange(inked_[i], 0));
}

void Canvas::circle(Point centre, double radius, Colour colour, double thickness) {
    constexpr int kSides = 120;
    const auto corner = [&](int i) {
        return Point{centre.x + radius * std::cos(kFullCircle * i / kSides),
                     centre.y + radius * std::sin(kFullCircle * i / kSides)};
    };
    std::vector<Stroke> sides(kSides);
    for (int i = 0; i < kSides; ++i) sides[i] = {corner(i), corner(i + 1), thickness};
    draw(sides, colour);
}

void Canvas::text(Point at, std::string_view words, const TextStyle& style) {
    Lettering lettering = letteringOf(words);
    const auto place = [&](Point dot) {
        const double along = (dot.x - style.align * lettering.width) * style.size;
        const double down = dot.y * style.size;
        return style.upwards ? Point{at.x + down, at.y - along} : Point{at.x + along, at.y + down};
    };
    for (Stroke& stroke : lettering.strokes)
        stroke = {place(stroke.from), place(stroke.to), stroke.thickness * style.size};
    draw(lettering.strokes, style.colour);
}

void Canvas::save(const std::string& path) const { writePng(path, rgb_, width_, height_); }

}  // namespace tensorf::inline linked::detail
