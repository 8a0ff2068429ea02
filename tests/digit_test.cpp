// Finding the digit. Most tests draw one shape, a 7, under some condition, and expect the image
// that geometry gives for it. The last ones ask the shipped network.

#include "io/digit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <random>

#include "io/digit/plane.h"
#include "io/idx.h"
#include "io/model.h"
#include "tests/support.h"

using namespace tensorf::detail;

namespace {

using Colour = std::array<float, 4>;  // red, green, blue, alpha
using Scene = std::function<Colour(float x, float y)>;

constexpr Colour kWhite{255, 255, 255, 255}, kBlack{0, 0, 0, 255}, kClear{0, 0, 0, 0};
constexpr Colour kPaper{230, 225, 210, 255}, kPen{30, 40, 120, 255}, kPencil{140, 140, 140, 255};

Picture render(int width, int height, const Scene& scene) {
    const auto bytes = std::make_shared<Bytes>();
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x)
            for (const float value : scene(float(x), float(y)))
                bytes->push_back(std::uint8_t(std::clamp(value, 0.0f, 255.0f)));
    return {width, height, 4, true, {bytes, bytes->data()}, {}};
}

/// A bar 0.6 long, and a stem from its right end to (0.2, 1), in units of the height.
struct Seven {
    float left = 70, top = 40, height = 120, pen = 4;

    float distanceTo(float x, float y) const {
        const float u = (x - left) / height, v = (y - top) / height;
        const float along = std::clamp((v - 0.4f * (u - 0.6f)) / 1.16f, 0.0f, 1.0f);
        const float toBar = std::hypot(u - std::clamp(u, 0.0f, 0.6f), v);
        return height * std::min(toBar, std::hypot(u - 0.6f + 0.4f * along, v - along));
    }
};

/// In MNIST's form: 20 high with its pen, and with its centre of mass, (0.364, 0.321), at (14, 14).
constexpr Seven kMnistSeven{14 - 0.364f * 17.5f, 14 - 0.321f * 17.5f, 17.5f, 2.5f};

Scene flat(Colour colour) {
    return [=](float, float) { return colour; };
}

Scene painted(const Scene& under, Colour colour, const std::function<bool(float, float)>& where) {
    return [=](float x, float y) { return where(x, y) ? colour : under(x, y); };
}

Scene written(const Scene& paper, Colour ink, Seven seven = {}) {
    return painted(paper, ink,
                   [=](float x, float y) { return seven.distanceTo(x, y) <= seven.pen / 2; });
}

/// A square about the middle of the picture, with a border of that width.
Scene boxed(const Scene& paper, Colour colour, float halfSide, float border) {
    return painted(paper, colour, [=](float x, float y) {
        const float inset = halfSide - std::max(std::abs(x - 100), std::abs(y - 100));
        return inset >= 0 && inset < border;
    });
}

/// An ellipse about the middle of the picture, 170 high.
Scene ringed(const Scene& paper, Colour colour, float width, float pen) {
    return painted(paper, colour, [=](float x, float y) {
        const auto within = [&](float inset) {
            return std::hypot((x - 100) / (width / 2 - inset), (y - 100) / (85 - inset)) < 1;
        };
        return within(0) && !within(pen);
    });
}

Scene squared(const Scene& paper) {
    return painted(paper, {160, 170, 190, 255}, [](float x, float y) {
        return std::fmod(y + 0.05f * x, 23.0f) < 1.5f ||
               std::fmod(x - 0.05f * y + 23, 23.0f) < 1.5f;
    });
}

Scene shadowed(const Scene& scene) {
    return [=](float x, float y) {
        Colour colour = scene(x, y);
        for (int i = 0; i < 3; ++i) colour[i] *= 0.7f + 0.3f * std::tanh((x + y - 200) / 15);
        return colour;
    };
}

Scene noisy(const Scene& scene) {
    return [=, random = std::mt19937(1)](float x, float y) mutable {
        Colour colour = scene(x, y);
        const float noise = float(random() % 41) - 20;
        for (int i = 0; i < 3; ++i) colour[i] += noise;
        return colour;
    };
}

/// Patches of earthy colours, light and dark, with sharp edges, as a photo of a forest floor has.
Scene busy() {
    return noisy([](float x, float y) {
        const auto patch = [](float along) { return std::uint32_t((along + 400) / 13); };
        std::minstd_rand random(2654435761U * (patch(x + 0.4f * y) * 97 + patch(y - 0.3f * x)));
        const auto light = float(30 + random() % 190);
        return Colour{light + float(random() % 30), light + float(random() % 30), light, 255};
    });
}

/// Straight strokes of a pen, each from (x, y) to (x, y).
Scene stroked(const Scene& paper, const std::vector<std::array<float, 4>>& strokes) {
    return painted(paper, kPen, [=](float x, float y) {
        return std::ranges::any_of(strokes, [&](const std::array<float, 4>& ends) {
            const float u = x - ends[0], v = y - ends[1];
            const float du = ends[2] - ends[0], dv = ends[3] - ends[1];
            const float along = std::clamp((u * du + v * dv) / (du * du + dv * dv), 0.0f, 1.0f);
            return std::hypot(u - along * du, v - along * dv) <= 2.5f;
        });
    });
}

std::optional<Tensorf<2>> digitIn(const Scene& scene, int width = 200, int height = 200) {
    return findDigit(render(width, height, scene));
}

/// Ink all along the middle of the expected strokes, and none well away from them.
bool showsSeven(const std::optional<Tensorf<2>>& image) {
    if (!image) return false;
    for (int y = 0; y < 28; ++y)
        for (int x = 0; x < 28; ++x) {
            const float distance = kMnistSeven.distanceTo(float(x), float(y));
            if (distance < 0.3f && (*image)(y, x) < 64) return false;
            if (distance > 3 && (*image)(y, x) > 64) return false;
        }
    return true;
}

/// Ink above, below and to both sides of the centre, as far out as a 0 that is 20 high has it.
bool showsRing(const std::optional<Tensorf<2>>& image) {
    if (!image) return false;
    const auto inked = [&](int x, int y) { return (*image)(y, x) > 64; };
    const auto wall = [&](int side) {
        return inked(14 + 4 * side, 14) || inked(14 + 6 * side, 14);
    };
    return inked(14, 6) && inked(14, 22) && wall(-1) && wall(1);
}

/// -1 if there is no image.
Index shippedReadingOf(const std::optional<Tensorf<2>>& image) {
    static const Mlp kNet = loadMlp(sourcePath("models/digits.safetensors"));
    if (!image) return -1;
    Tensorf<2> x(1, 784), y(1, 10);
    std::transform(image->data(), image->data() + 784, x.data(), [](float p) { return p / 255; });
    kNet.forward(x, y);
    return std::max_element(y.data(), y.data() + 10) - y.data();
}

struct Reading {
    int pictures = 0;
    std::vector<std::string> misread;
};

/// Each picture's name starts with its digit.
Reading readPicturesIn(const std::string& folder) {
    Reading reading;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
        const std::filesystem::path& path = entry.path();
        if (path.extension() != ".png" && path.extension() != ".jpg") continue;
        ++reading.pictures;
        if ('0' + shippedReadingOf(findDigit(loadPicture(path))) != path.filename().string()[0])
            reading.misread.push_back(path);
    }
    return reading;
}

std::string joined(const std::vector<std::string>& names) {
    std::string all;
    for (const std::string& name : names) all.append(name).append(" ");
    return all;
}

}  // namespace

TEST_CASE("a thin pen and a thick marker both come out at MNIST's size, width and position") {
    CHECK(showsSeven(digitIn(written(flat(kPaper), kPen, {.pen = 2}))));
    CHECK(showsSeven(digitIn(written(flat(kPaper), kPen, {.pen = 24}))));
}

TEST_CASE("ink may be dark, light or only of another colour") {
    CHECK(showsSeven(digitIn(written(flat(kWhite), kBlack))));
    CHECK(showsSeven(digitIn(written(flat(kBlack), kWhite))));
    CHECK(showsSeven(digitIn(written(flat(kWhite), {255, 240, 60, 255}))));
    CHECK(showsSeven(digitIn(written(flat({90, 170, 90, 255}), {200, 40, 40, 255}))));
}

TEST_CASE("a shadow darker than the pencil is not ink, and neither is noise") {
    CHECK(showsSeven(digitIn(shadowed(written(flat(kPaper), kPencil)))));
    CHECK(showsSeven(digitIn(noisy(written(flat(kPaper), kPen)))));
}

TEST_CASE("the lines of squared paper are erased, and the pencil that crosses them is not") {
    CHECK(showsSeven(digitIn(written(squared(flat(kPaper)), kPencil))));
}

TEST_CASE("coloured ink is found over a busy photo") {
    for (const Colour ink : {Colour{220, 30, 30, 255}, Colour{30, 60, 230, 255}})
        CHECK(showsSeven(digitIn(written(busy(), ink, {.pen = 7}))));
}

TEST_CASE("a line under the digit is left out, whether or not the two touch") {
    const Scene seven = written(flat(kPaper), kPen);
    for (const float y : {161.0f, 170.0f})
        CHECK(showsSeven(digitIn(stroked(seven, {{45, y + 2, 165, y - 2}}))));
}

TEST_CASE("ink on transparency is found, dark or light, whatever colour the clear pixels store") {
    CHECK(showsSeven(digitIn(written(flat(kClear), kBlack))));
    CHECK(showsSeven(digitIn(written(flat(kClear), kWhite))));
    CHECK(showsSeven(digitIn(written(flat({255, 255, 255, 0}), kWhite))));
}

TEST_CASE("a sheet is not the digit, whether clear margins or a dark table surround it") {
    const auto onSheet = [](float x, float y) { return x > 25 && x < 185 && y > 12 && y < 188; };
    for (const Colour around : {kClear, Colour{60, 40, 25, 255}}) {
        const Scene sheet = painted(flat(around), kPaper, onSheet);
        CHECK(showsSeven(digitIn(written(sheet, kPen))));
        CHECK_FALSE(digitIn(sheet));
    }
}

TEST_CASE("a small drawing in the corner of a wide canvas is found") {
    CHECK(showsSeven(digitIn(written(flat(kWhite), kBlack, {1100, 20, 40, 2}), 1200, 160)));
}

TEST_CASE("a digit cropped so tightly that it touches every edge keeps all its strokes") {
    CHECK(showsSeven(digitIn(written(flat(kPaper), kPen, {5, 5, 120, 12}), 82, 130)));
}

TEST_CASE("a stroke that stands apart belongs to the digit, and a speck does not") {
    const Scene broken = painted(written(flat(kPaper), kPen), kPaper,
                                 [](float, float y) { return y > 70 && y < 76; });
    CHECK(showsSeven(digitIn(painted(broken, kBlack, [](float x, float y) {
        return std::hypot(x - 160, y - 130) < 3 || std::hypot(x - 20, y - 20) < 3;
    }))));
}

TEST_CASE("a box or a circle around the digit is left out") {
    const Scene seven = written(flat(kPaper), kPen, {75, 55, 90, 4});
    CHECK(showsSeven(digitIn(boxed(seven, kBlack, 70, 3))));
    CHECK(showsSeven(digitIn(boxed(seven, kPencil, 70, 3))));
    CHECK(showsSeven(digitIn(boxed(boxed(seven, kBlack, 65, 3), kBlack, 80, 3))));
    CHECK(showsSeven(digitIn(ringed(seven, kPen, 170, 4))));
}

TEST_CASE("a frame need not be closed, and may be much darker than the digit") {
    const Scene pencil = written(flat(kPaper), {160, 160, 160, 255}, {75, 55, 90, 4});
    const auto gap = [](float x, float y) { return x < 40 && std::abs(y - 100) < 6; };
    CHECK(showsSeven(digitIn(boxed(pencil, kBlack, 70, 3))));
    CHECK(showsSeven(digitIn(painted(ringed(pencil, kPen, 170, 4), kPaper, gap))));
}

TEST_CASE("a digit on a button is read without the button, light on dark or dark on light") {
    const Seven seven{82, 70, 60, 8};
    CHECK(showsSeven(digitIn(written(boxed(flat(kWhite), kPen, 50, 51), kWhite, seven))));
    CHECK(showsSeven(digitIn(written(boxed(flat(kBlack), kPaper, 50, 51), kBlack, seven))));
}

TEST_CASE("a 0 is no frame for a speck, a dot or a dash inside it, nor a button for its hole") {
    const Scene zero = ringed(flat(kPaper), kPen, 110, 6);
    for (const Pixel half : {Pixel{2, 2}, Pixel{12, 12}, Pixel{14, 28}, Pixel{20, 2}}) {
        const auto spot = [=](float x, float y) {
            return std::hypot((x - 100) / float(half.x), (y - 100) / float(half.y)) <= 1;
        };
        CHECK(showsRing(digitIn(painted(zero, kPen, spot))));
    }
    CHECK(showsRing(digitIn(ringed(flat(kPaper), kPen, 110, 42))));
}

TEST_CASE("a picture in MNIST's form passes through unchanged, in either polarity") {
    const auto ink = [](float x, float y) {
        return std::floor(255 * std::clamp(1.3f - kMnistSeven.distanceTo(x, y), 0.0f, 1.0f));
    };
    for (const float paper : {0.0f, 255.0f}) {
        const auto scene = [&](float x, float y) {
            const float grey = std::abs(paper - ink(x, y));
            return Colour{grey, grey, grey, 255};
        };
        const auto image = digitIn(scene, 28, 28);
        REQUIRE(image);
        int changed = 0;
        for (int y = 0; y < 28; ++y)
            for (int x = 0; x < 28; ++x) changed += (*image)(y, x) != ink(float(x), float(y));
        CHECK(changed == 0);
    }
}

TEST_CASE("a 28 x 28 picture that is off centre is brought into MNIST's form") {
    CHECK(showsSeven(digitIn(written(flat(kWhite), kBlack, {3, 3, 17, 2}), 28, 28)));
}

TEST_CASE("blank paper has no digit") {
    CHECK_FALSE(digitIn(flat(kWhite)));
    CHECK_FALSE(digitIn(flat(kBlack)));
    CHECK_FALSE(digitIn(flat(kClear)));
    CHECK_FALSE(digitIn(noisy(flat(kPaper))));
    CHECK_FALSE(digitIn(shadowed(flat(kPaper))));
    CHECK_FALSE(digitIn(shadowed(squared(flat(kPaper)))));
}

TEST_CASE("a picture one pixel wide or high has no digit") {
    CHECK_FALSE(digitIn(flat(kPaper), 1, 1));
    CHECK_FALSE(digitIn(noisy(flat(kPaper)), 900, 1));
    CHECK_FALSE(digitIn(noisy(flat(kPaper)), 1, 900));
}

TEST_CASE("a 4 may be shaped like a flag, and the foot of a 1 or a 2 is no underline") {
    const auto read = [](const std::vector<std::array<float, 4>>& strokes) {
        return shippedReadingOf(digitIn(stroked(flat(kPaper), strokes)));
    };
    CHECK(read({{125, 165, 128, 35}, {128, 35, 62, 100}, {62, 100, 126, 102}}) == 4);
    CHECK(read({{75, 65, 102, 38}, {102, 38, 100, 162}, {65, 162, 135, 162}}) == 1);
    CHECK(read({{65, 62, 98, 38}, {98, 38, 130, 65}, {130, 65, 62, 162}, {62, 162, 150, 160}}) ==
          2);
}

TEST_CASE("MNIST's broad digits are read alike on plain paper, on grainy paper and over a photo") {
    const auto mnist = needData("mnist");
    if (!mnist) return;
    const auto images = loadIdxImages(*mnist + "/t10k-images-idx3-ubyte.gz");
    constexpr int kLabels[]{7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 6, 9, 0, 1, 5, 9, 7, 3, 4};
    const std::pair<Scene, Colour> cases[]{
        {flat(kWhite), kBlack}, {noisy(flat(kPaper)), kBlack}, {busy(), {220, 30, 30, 255}}};
    for (const auto& [paper, pen] : cases) {
        int right = 0;
        for (Index i = 0; i < std::ssize(kLabels); ++i) {
            const Scene scene = [&, &under = paper, &ink = pen](float x, float y) {
                const float amount = float(images(i, Index(y) / 4 * 28 + Index(x) / 4)) / 255;
                Colour colour = under(x, y);
                for (int n = 0; n < 3; ++n) colour[n] = std::lerp(colour[n], ink[n], amount);
                return colour;
            };
            right += shippedReadingOf(digitIn(scene, 112, 112)) == kLabels[i];
        }
        CHECK(right >= 19);
    }
}

TEST_CASE("the shipped network reads all ten sample pictures, and their small copies") {
    const Reading reading = readPicturesIn(sourcePath("models/samples"));
    CHECK(reading.pictures == 20);
    CHECK_MESSAGE(reading.misread.empty(), joined(reading.misread));
}

TEST_CASE("the shipped network reads at least 45 of 47 digits that other people wrote") {
    const auto folder = needData("photos");
    if (!folder) return;
    const Reading reading = readPicturesIn(*folder);
    CHECK(reading.pictures == 47);
    CHECK_MESSAGE(reading.misread.size() <= 2, joined(reading.misread));
}
