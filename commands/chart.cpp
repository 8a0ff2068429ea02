// The functions of commands/chart.h, and all that the project asks of cairo.
#include "commands/chart.h"

#include <cairo/cairo.h>

#include <bit>
#include <numbers>
#include <sstream>

#include "commands/output.h"

namespace tensorf::inline linked::detail {

// ---- Colours ----

namespace {

constexpr double kFullCircle = 2 * std::numbers::pi;
constexpr Colour kGridLine{228, 228, 232}, kFaint{95, 95, 105};

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr Colour kLines[kLineColours] = {{0, 114, 178},   {213, 94, 0},  {0, 158, 115},
                                         {204, 121, 167}, {230, 159, 0}, {86, 180, 233}};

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

}  // namespace

Colour darkToLight(double share) {
    return fromOklab(0.24 + 0.70 * share, 0.09 + 0.09 * share * share * share, 0.84 - 0.54 * share);
}

Colour colourWheel(double share) {
    return fromOklab(0.71 - 0.14 * std::cos(kFullCircle * share), 0.11, share + 0.76);
}

// ---- The canvas ----

namespace {

void setColour(cairo_t* pen, Colour colour, double opacity = 1) {
    cairo_set_source_rgba(pen, colour.red / 255., colour.green / 255., colour.blue / 255., opacity);
}

void stroke(cairo_t* pen, Colour colour, double thickness) {
    setColour(pen, colour);
    cairo_set_line_width(pen, thickness);
    cairo_stroke(pen);
}

/// Showing bad UTF-8 would spoil the pen for good. Asking for its glyphs does no harm.
bool inFont(cairo_t* pen, std::string_view letter) {
    cairo_glyph_t* glyphs = nullptr;
    int count = 0;
    cairo_scaled_font_text_to_glyphs(cairo_get_scaled_font(pen), 0, 0, letter.data(),
                                     int(letter.size()), &glyphs, &count, nullptr, nullptr,
                                     nullptr);
    const bool found = count == 1 && glyphs[0].index != 0;  // 0 is a font's empty box
    cairo_glyph_free(glyphs);
    return found;
}

/// The words, with \xNN for each byte that is not part of a letter of the font.
std::string legible(cairo_t* pen, std::string_view words) {
    std::string result;
    while (!words.empty()) {
        const auto first = std::uint8_t(words[0]);  // in UTF-8, its leading ones count the bytes
        const std::string_view letter = words.substr(0, std::max(1, std::countl_one(first)));
        const bool known = inFont(pen, letter);
        result += known ? std::string(letter) : format("\\x%02x", first);
        words.remove_prefix(known ? letter.size() : 1);
    }
    return result;
}

}  // namespace

Canvas::Canvas(int width, int height, std::string_view title, std::string_view subtitle)
    : pen_(nullptr, cairo_destroy) {
    cairo_surface_t* surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    pen_.reset(cairo_create(surface));
    cairo_surface_destroy(surface);  // the pen holds it now
    cairo_t* pen = pen_.get();
    cairo_set_line_cap(pen, CAIRO_LINE_CAP_ROUND);
    cairo_set_line_join(pen, CAIRO_LINE_JOIN_ROUND);

    // Without this font the system picks another, and without any, cairo has a plain one.
    cairo_select_font_face(pen, "DejaVu Sans", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_font_options_t* options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);  // a file suits any screen
    cairo_set_font_options(pen, options);
    cairo_font_options_destroy(options);

    constexpr double kTitleSize = 27, kMargin = 30;
    std::string shown(title);
    while (!title.empty() && textWidth(shown, kTitleSize) > width - 2 * kMargin) {
        do title.remove_prefix(1);
        while (!title.empty() && (title[0] & 0xc0) == 0x80);  // the rest of a letter in UTF-8
        shown = "..." + std::string(title);
    }
    fill({0, 0, width, height}, kWhite);
    text({kMargin, 34}, shown, {.size = kTitleSize, .align = 0});
    text({kMargin, 70}, subtitle, {.align = 0, .colour = kFaint});
}

void Canvas::fill(Box box, Colour colour, double opacity) {
    setColour(pen_.get(), colour, opacity);
    cairo_rectangle(pen_.get(), box.left, box.top, box.width, box.height);
    cairo_fill(pen_.get());
}

void Canvas::circle(Point centre, double radius, Colour colour, double thickness) {
    if (!std::isfinite(centre.x + centre.y)) return;
    cairo_arc(pen_.get(), centre.x, centre.y, radius, 0, kFullCircle);
    stroke(pen_.get(), colour, thickness);
}

void Canvas::paint(Box box, const std::function<Colour(int x, int y)>& colourAt) {
    std::vector<std::uint32_t> pixels;  // (height, width), each 0x00rrggbb
    for (int y = 0; y < box.height; ++y)
        for (int x = 0; x < box.width; ++x) {
            const auto [red, green, blue] = colourAt(x, y);
            pixels.push_back(red << 16 | green << 8 | blue);
        }
    cairo_surface_t* image = cairo_image_surface_create_for_data(
        reinterpret_cast<unsigned char*>(pixels.data()), CAIRO_FORMAT_RGB24, box.width, box.height,
        4 * box.width);
    cairo_set_source_surface(pen_.get(), image, box.left, box.top);
    cairo_paint(pen_.get());
    setColour(pen_.get(), kInk);  // so that the pen lets go of the pixels
    cairo_surface_destroy(image);
}

void Canvas::line(const std::vector<Point>& points, Colour colour, double thickness) {
    cairo_t* pen = pen_.get();
    for (const auto& [x, y] : points) {
        if (!std::isfinite(x + y)) {
            cairo_new_sub_path(pen);
            continue;
        }
        if (!cairo_has_current_point(pen)) cairo_move_to(pen, x, y);
        cairo_line_to(pen, x, y);
    }
    stroke(pen, colour, thickness);
}

void Canvas::text(Point at, std::string_view words, const TextStyle& style) {
    constexpr double kCapital = 0.73;  // its height, as a share of the font's size
    if (!std::isfinite(at.x + at.y)) return;
    cairo_t* pen = pen_.get();
    cairo_translate(pen, at.x, at.y);
    if (style.upwards) cairo_rotate(pen, -kFullCircle / 4);
    cairo_move_to(pen, -style.align * textWidth(words, style.size), kCapital * style.size / 2);
    cairo_set_font_size(pen, style.size);
    setColour(pen, style.colour);
    cairo_show_text(pen, legible(pen, words).c_str());
    cairo_new_path(pen);
    cairo_identity_matrix(pen);
}

double Canvas::textWidth(std::string_view words, double size) {
    cairo_text_extents_t extents;
    cairo_set_font_size(pen_.get(), size);
    cairo_text_extents(pen_.get(), legible(pen_.get(), words).c_str(), &extents);
    return extents.x_advance;
}

void Canvas::save(const std::string& path) const {
    // No exception may pass through cairo, which is C. A stream catches its own.
    const auto append = [](void* to, const unsigned char* bytes, unsigned count) {
        return static_cast<std::ostringstream*>(to)->write(reinterpret_cast<const char*>(bytes),
                                                           count)
                   ? CAIRO_STATUS_SUCCESS
                   : CAIRO_STATUS_NO_MEMORY;
    };
    std::ostringstream png;
    cairo_status_t status = cairo_status(pen_.get());  // the first failure stays
    if (status == CAIRO_STATUS_SUCCESS)
        status = cairo_surface_write_to_png_stream(cairo_get_target(pen_.get()), append, &png);
    if (status != CAIRO_STATUS_SUCCESS)
        fail(path, ": cannot draw the picture: ", cairo_status_to_string(status));
    writeFile(path, {png.view()});
}

// ---- Charts ----

namespace {

constexpr int kTickLength = 6;

std::vector<Tick> ticksUp(const Axis& axis, Box box) { return axis.ticks(box.height / 45 + 1); }

/// As many as leave room between their labels.
std::vector<Tick> ticksAcross(Canvas& canvas, const Axis& axis, Box box) {
    double widest = 45;
    for (const Tick& tick : axis.ticks(box.width / 70 + 1))
        widest = std::max(widest, canvas.textWidth(tick.label));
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
        widest = std::max(widest, canvas.textWidth(label));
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

/// If the last three points share a column of pixels, drops the one of middle height. The line
/// looks the same, and cairo would take half a minute over 65,536 noisy channels.
void thinEnd(std::vector<Point>& points) {
    if (points.size() < 3) return;
    const auto last = points.end() - 3;
    if (std::floor(last[0].x) != std::floor(last[2].x)) return;
    for (int i = 0; i < 3; ++i)
        if ((last[i].y - last[(i + 1) % 3].y) * (last[i].y - last[(i + 2) % 3].y) <= 0) {
            points.erase(last + i);  // never beside a NaN, so the gap stays
            return;
        }
}

void drawSeries(Canvas& canvas, const Panel& panel, const Series& series, Colour colour) {
    const Index count = std::ssize(series.x);
    if (std::ssize(series.y) != count)
        fail("drawLines: '", series.name, "' has ", count, " x and ", series.y.size(), " y");
    std::vector<Point> points;
    for (Index i = 0; i < count; ++i) {
        points.push_back(inside(panel, series.x[i], series.y[i]));
        thinEnd(points);
    }
    canvas.line(points, colour, count * 4 > panel.box.width ? 1.3 : 2.2);
    if (count * 16 > panel.box.width) return;  // too close for dots
    for (const Point& point : points) canvas.line({point}, colour, 8);
}

/// The cells, of `count`, under one of so many pixels: at least one.
std::pair<Index, Index> cellsUnder(int pixel, int pixels, Index count) {
    const Index first = pixel * count / pixels;
    return {first, std::max(first + 1, (pixel + 1) * count / pixels)};
}

}  // namespace

void drawAxes(Canvas& canvas, const Panel& panel) {
    const Box box = panel.box;
    drawFrame(canvas, box);
    drawUprightAxis(canvas, box, panel.y, -1);
    for (const auto& [value, label] : ticksAcross(canvas, panel.x, box)) {
        const double x = panel.at(value, 0).x;
        canvas.fill({int(x - 0.01), box.bottom(), 1, kTickLength}, kInk);
        canvas.text({x, box.bottom() + 21.0}, label);
    }
    canvas.text({box.left + box.width / 2.0, box.bottom() + 49.0}, panel.x.label);
    canvas.text({box.left - 2.0, box.top - 22.0}, panel.title, {.size = 20, .align = 0});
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
        legend.x -= canvas.textWidth(lines[i].name) + 8;
        canvas.line({legend, {legend.x - 18, legend.y}}, colour, 4);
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
    if (values.size() > 0)
        canvas.paint(box, [&](int x, int y) {
            const auto [top, bottom] = cellsUnder(y, box.height, cells.shape[0]);
            const auto [left, right] = cellsUnder(x, box.width, cells.shape[1]);
            double sum = 0;
            for (Index row = top; row < bottom; ++row)
                for (Index column = left; column < right; ++column) sum += cells(row, column);
            return colourOf(sum / double((bottom - top) * (right - left)), range, colours);
        });
    drawAxes(canvas, panel);
    drawColourBar(canvas, box, range, colours);
}

void drawColourBar(Canvas& canvas, Box beside, const Axis& range, ColourMap colours) {
    const Box bar{beside.right() + 16, beside.top, 18, beside.height};
    canvas.paint(bar, [&](int, int y) { return colours(1 - (y + 0.5) / bar.height); });
    drawFrame(canvas, bar);
    drawUprightAxis(canvas, bar, range, 1);
}

Colour colourOf(double value, const Axis& range, ColourMap colours) {
    const double share = range.share(value);
    if (!std::isfinite(value) || std::isnan(share)) return kGrey;
    return colours(std::clamp(share, 0.0, 1.0));
}

}  // namespace tensorf::inline linked::detail

// Cairo keeps its fonts to the end. Fontconfig holds them by offsets, not pointers, so a build with
// the address sanitizer would take them for leaks.
extern "C" const char* __lsan_default_suppressions() { return "leak:libfontconfig.so"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
