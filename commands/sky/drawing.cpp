// The sky in a terminal, and as a picture.
#include "commands/output.h"
#include "commands/radio.h"
#include "commands/sky/sky.h"

namespace tensorf::inline linked::detail {

namespace {

/// A ring, and a caption on a dark ground that stands on the side towards the middle.
void markPeak(Canvas& canvas, const Panel& panel, const Peak& peak) {
    constexpr double kRing = 26;
    const Point at = panel.at(peak.l, peak.m);
    canvas.circle(at, kRing, kWhite, 2);
    const std::string caption = format("(%.2f, %.2f)  %.1f sigma", peak.l, peak.m, peak.sigma);
    const int width = int(canvas.textWidth(caption)) + 16;
    const Box ground{
        int(std::clamp<double>(at.x - width / 2.0, panel.box.left, panel.box.right() - width)),
        int(at.y + (peak.m > 0 ? 1 : -1) * (kRing + 22) - 14), width, 28};
    canvas.fill(ground, kInk, 0.7);
    canvas.text({ground.left + width / 2.0, ground.top + 14.0}, caption, {.colour = kWhite});
}

}  // namespace

std::string drawSky(const SkyImage& image) {
    constexpr std::string_view kShades = ".:-=+*#%@";
    constexpr int kHalf = 10;  // in lines; a character is half as wide as it is tall
    const double brightest = findPeaks(image).front().sigma;
    std::string drawing;
    for (int north = kHalf - 1; north > -kHalf; --north) {
        std::string line = north == 0 ? "  E" : "   ";
        for (int east = 2 * kHalf; east >= -2 * kHalf; --east) {
            const double sigma = image.at({east / (2.0 * kHalf), north / double(kHalf)});
            const double share = sigma > 0 ? std::min(sigma / brightest, 0.999) : 0;
            line += std::isnan(sigma) ? ' ' : kShades[std::size_t(share * kShades.size())];
        }
        line += north == 0 ? "W" : " ";
        drawing += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    }
    return drawing;
}

void plotSky(const std::string& path, const SkyImage& image, const std::vector<Peak>& peaks,
             const std::string& title, const std::string& subtitle) {
    constexpr double kEdge = 1.12;  // leaves room for the compass
    const Panel panel{{110, 110, 720, 720},
                      "",
                      {"l (towards the east)", kEdge, -kEdge, Scale::Linear, 0.5},
                      {"m (towards the north)", -kEdge, kEdge, Scale::Linear, 0.5}};
    const Box box = panel.box;
    Axis range{"brightness (standard deviations)", -1, 1};
    for (const double sigma : valuesOf(image.sigma))
        range.start = std::fmin(range.start, sigma), range.end = std::fmax(range.end, sigma);

    Canvas canvas(950, 905, title, subtitle);
    canvas.paint(box, [&](int x, int y) {
        const double sigma = image.at(
            {kEdge * (1 - (2.0 * x + 1) / box.width), kEdge * (1 - (2.0 * y + 1) / box.height)});
        return std::isnan(sigma) ? kWhite : colourOf(sigma, range, darkToLight);
    });
    canvas.circle(panel.at(0, 0), box.width / 2.0 / kEdge, kInk, 3);
    canvas.text(panel.at(0.82, -0.82), "horizon");
    const double out = (1 + kEdge) / 2;
    canvas.text(panel.at(0, out), "N", {.size = 23});
    canvas.text(panel.at(out, 0), "E", {.size = 23});
    canvas.text(panel.at(0, -out), "S", {.size = 23});
    canvas.text(panel.at(-out, 0), "W", {.size = 23});
    for (const Peak& peak : peaks) markPeak(canvas, panel, peak);
    drawAxes(canvas, panel);
    drawColourBar(canvas, box, range, darkToLight);
    canvas.save(path);
}

}  // namespace tensorf::inline linked::detail
