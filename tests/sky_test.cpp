// tensorf sky, run as a user runs it, and the pictures that it and the other radio commands draw.
#include <nlohmann/json.hpp>
#include <numbers>
#include <random>

#include "commands/chart.h"
#include "io/npy.h"
#include "io/picture.h"
#include "ops.h"
#include "tests/recordings.h"

using namespace tensorf::detail;

namespace {

using Json = nlohmann::json;

Outcome run(const std::string& arguments) {
    return shell(shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " " + arguments);
}

Json resultOf(const std::string& arguments) {
    const Outcome outcome = run("sky --json " + arguments);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return Json::parse(outcome.out);
}

double distance(const Json& place, double l, double m) {
    return std::hypot(place.at("l").get<double>() - l, place.at("m").get<double>() - m);
}

void checkRefused(const std::string& arguments, int status, const std::string& words) {
    const Outcome outcome = run("sky " + arguments);
    CHECK(outcome.status == status);
    CHECK(outcome.out == "");
    CHECK_CONTAINS(outcome.err, words);
}

/// One source over antennas on hilly ground, from the physics alone: what arrives t seconds late
/// is turned by exp(-2πi·ν·t). Input 5 is broken, and the odd inputs are of another polarisation.
struct Observation : TempFolder {
    static constexpr double kL = -0.3, kM = 0.55;
    static constexpr Index kInputs = 40;
    std::string recording = path("x.npy"), array;
    std::string frequencies = " --first-hz 80e6 --step-hz -1e4";

    explicit Observation(Index channels) {
        std::mt19937 random(3);
        const auto between = [&](int low, int high) { return low + int(random() % (high - low)); };
        const double n = std::sqrt(1 - kL * kL - kM * kM);
        std::string table = "east_m,north_m,up_m,delay_ns,pol,good\n";
        const Tensor<Cf32, 3> x(1, channels, kInputs);
        for (int i = 0; i < kInputs; ++i) {
            const int east = between(-15, 15), north = between(-15, 15), up = between(0, 8);
            const int cable = between(0, 900);
            for (const int cell : {east, north, up, cable, i % 2})
                table += std::to_string(cell) + ",";
            table += i == 5 ? "0\n" : "1\n";
            const double late = cable * 1e-9 - (kL * east + kM * north + n * up) / 299'792'458;
            for (Index f = 0; f < channels; ++f) {
                const double turns = i % 2 * 0.5 - (80e6 - 1e4 * double(f)) * late;
                x(0, f, i) =
                    i == 5 ? Cf32(NAN) : Cf32(std::polar(1., 2 * std::numbers::pi * turns));
            }
        }
        saveNpy(recording, x);
        array = " --array " + write("array.csv", table);
    }
};

/// A table with `change` applied to the cells of every row below the header.
template <class Change>
std::string altered(const std::string& table, const Change& change) {
    std::istringstream lines(table);
    std::string result;
    for (std::string line; std::getline(lines, line); result += '\n') {
        std::istringstream row(line);
        std::vector<std::string> cells;
        for (std::string cell; std::getline(row, cell, ',');) cells.push_back(cell);
        if (!result.empty()) change(cells);
        for (const std::string& cell : cells) result += cell + ",";
    }
    return result;
}

std::array<int, 3> colourAt(const Picture& picture, int x, int y) {
    const std::uint8_t* pixel = picture.pixels.get() + (y * picture.width + x) * picture.channels;
    return {pixel[0], pixel[1], pixel[2]};
}

/// The colour map runs from dark violet to yellow, and its green rises all the way.
int heatAt(const Picture& picture, int x, int y) { return colourAt(picture, x, y)[1]; }

int darkPixelsIn(const Picture& picture, Box box) {
    int dark = 0;
    for (int y = box.top; y < box.bottom(); ++y)
        for (int x = box.left; x < box.right(); ++x) dark += colourAt(picture, x, y)[0] < 150;
    return dark;
}

/// What `correlate --plot` draws of a recording of this name.
Picture plotOf(const Tensor<Cf32, 3>& x, const std::string& name) {
    const TempFolder folder;
    saveNpy(folder.path(name), x);
    const Outcome outcome =
        run("correlate " + shellWord(folder.path(name)) + " --plot " + folder.path("c.png"));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    return loadPicture(folder.path("c.png"));
}

std::string labelsOf(const Axis& axis, int most) {
    std::string labels;
    for (const Tick& tick : axis.ticks(most)) labels += (labels.empty() ? "" : " ") + tick.label;
    return labels;
}

}  // namespace

TEST_ON_BOTH_SIDES("with no recording, sky finds the sources that it planted") {
    const Json result = resultOf(place == Place::Device ? "--device cuda" : "--device cpu");
    REQUIRE(result.at("planted").size() == 3);
    REQUIRE(result.at("found").size() == 3);
    CHECK(result.at("peak") == result.at("found")[0]);
    for (const Json& source : result.at("planted")) {
        double nearest = 2;
        for (const Json& peak : result.at("found"))
            nearest = std::min(nearest, distance(peak, source.at("l"), source.at("m")));
        CHECK(nearest < 0.03);
    }
}

TEST_CASE("sky finds a source to a third of a pixel, in all the channels or in some") {
    const Observation seen(1100);  // more than one block of channels
    const std::string all = seen.recording + seen.array + seen.frequencies;
    for (const char* some : {"", " --channels 1050:1051"})
        CHECK(distance(resultOf(all + some).at("peak"), seen.kL, seen.kM) < 0.005);
}

TEST_CASE("the sky's picture has north at the top and east on the left") {
    const Observation seen(4);
    resultOf(seen.recording + seen.array + seen.frequencies + " -o " + seen.path("sky.png"));
    const Picture picture = loadPicture(seen.path("sky.png"));
    const auto heatTowards = [&](double l, double m) {  // the horizon's middle and radius
        return heatAt(picture, int(470 - 321 * l), int(470 - 321 * m));
    };
    CHECK(heatTowards(seen.kL, seen.kM) > 220);
    CHECK(heatTowards(-seen.kL, seen.kM) < 120);
    CHECK(heatTowards(seen.kL, -seen.kM) < 120);
    CHECK(colourAt(picture, 760, 180) == std::array{255, 255, 255});  // below the horizon
}

TEST_CASE("sky finds the Sun, but not without the cables' delays or the antennas' places") {
    const auto recording = needData("radio/tbx-test.dat"),
               array = needData("radio/lwana-inputs.csv");
    if (!recording || !array) return;
    const TempFolder folder;
    const auto peakWith = [&](const std::string& table) {
        return resultOf(shellWord(*recording) + " --array " + folder.write("a.csv", table))
            .at("peak");
    };
    const Json sun = peakWith(textOf(*array));
    CHECK(distance(sun, 0.393, -0.141) < 0.03);
    CHECK(sun.at("sigma") > 7);

    const auto dropDelay = [](std::vector<std::string>& cells) { cells.at(6) = "0"; };
    const auto renumber = [](std::vector<std::string>& cells) {
        cells.at(0) = std::to_string((std::stoi(cells.at(0)) + 10) % 128);
    };
    for (const Json& control : {peakWith(altered(textOf(*array), dropDelay)),
                                peakWith(altered(textOf(*array), renumber))}) {
        CHECK(distance(control, 0.393, -0.141) > 0.1);
        CHECK(control.at("sigma") < 5);
    }
}

TEST_CASE("sky says which option is missing or does not fit") {
    const Observation seen(4);
    const std::string both = seen.recording + seen.array;
    checkRefused(seen.recording, 2, "sky needs --array");
    checkRefused(seen.array, 2, "describe a recording, but none is named");
    checkRefused(both, 1, "sky needs --first-hz (of channel 0) and --step-hz");
    checkRefused(both + " --first-hz 80e6", 1, "sky needs --step-hz");
    checkRefused(both + " --first-hz 80 --step-hz 1", 1, "Are the units metres and Hz?");
    checkRefused(both + " --first-hz 80e9 --step-hz 1", 1, "Are the units metres and Hz?");
    checkRefused(both + " --first-hz 80e6 --step-hz -40e6", 1, "from 8e+07 to -4e+07 Hz");
    checkRefused(both + seen.frequencies + " -o " + seen.path("no/sky.png"), 1, "cannot write");

    const std::string table = textOf(seen.path("array.csv")), all = both + seen.frequencies;
    seen.write("array.csv", table + "1,2,3,4,0,1\n");
    checkRefused(all, 1, "41 rows, but " + seen.recording + " has 40 inputs");
    seen.write("array.csv", altered(table, [](auto& cells) { cells.at(5) = "0"; }));
    checkRefused(all, 1, "needs two good inputs");
    seen.write("array.csv", altered(table, [](auto& cells) { cells.at(5) = "1"; }));
    checkRefused(all, 1, "inputs 1 and 5 is not finite");
    saveNpy(seen.recording, Tensor<Cf32, 3>(1, 4, seen.kInputs));
    checkRefused(all, 1, "every correlation is zero");
}

TEST_CASE("polarisations whose labels differ stay apart, and a doubtful spelling is refused") {
    const Observation seen(4);
    const std::string table = textOf(seen.path("array.csv"));
    const std::string all = seen.recording + seen.array + seen.frequencies;
    const Json expected = resultOf(all);
    for (const auto& labels : {std::array{"+45", "-45"}, {"α", "β"}, {"1.5", "15"}, {"a", "A"}}) {
        seen.write("array.csv",
                   altered(table, [&](auto& cells) { cells.at(4) = labels.at(cells[4] == "1"); }));
        CHECK_MESSAGE(resultOf(all) == expected, labels[0]);
    }
    seen.write("array.csv", table + "1,2,3,4,1.0,1\n");
    checkRefused(all, 1, "may be one polarisation or two");
}

TEST_CASE("sky takes no frequencies from a header that contradicts itself") {
    const TempFolder folder;
    const std::string cards = "OBSNCHAN=2 NPOL=4 BLOCSIZE=8 OBSFREQ=60 CHAN_BW=1 OBSBW=-2";
    const std::string both = folder.write("x", guppiHeader(cards) + "abcdefgh") + " --array " +
                             folder.write("a", "east_m,north_m,up_m,delay_ns\n0,0,0,0\n7,3,0,20\n");
    checkRefused(both, 1, "CHAN_BW is 1, but OBSBW is -2 for 2 channels; give --first-hz and");
    CHECK(resultOf(both + " --first-hz 60.5e6 --step-hz -1e6") ==
          resultOf(both + " --header CHAN_BW=-1"));
}

TEST_CASE("a correlation's picture shows each amplitude in its place, and NaN in grey") {
    const Tensor<Cf32, 3> x(1, 2, 3);
    for (const int f : {0, 1}) x(0, f, 0) = 1, x(0, f, 1) = Cf32(0, 3), x(0, f, 2) = NAN;
    const Picture picture = plotOf(x, "odd \xff%s\n\u00e9" + std::string(200, 'W'));
    const auto amplitude = [&](int i, int j) {
        return heatAt(picture, 190 + 133 * j, 205 + 133 * i);
    };
    const auto phase = [&](int i, int j) {
        return colourAt(picture, 880 + 133 * j, 205 + 133 * i);
    };
    CHECK(amplitude(0, 0) < amplitude(1, 0));
    CHECK(amplitude(1, 0) == amplitude(0, 1));
    CHECK(amplitude(1, 0) < amplitude(1, 1));
    CHECK(phase(0, 0) == phase(1, 1));
    CHECK(phase(1, 0) != phase(0, 1));
    CHECK(phase(2, 0) == std::array{150, 150, 155});
}

TEST_CASE("a title shows any file's name, in bytes if it must, and stays inside the picture") {
    const Tensor<Cf32, 3> x(1, 1, 1);
    const auto inkOf = [&](const std::string& name) {
        return darkPixelsIn(plotOf(x, name), {0, 0, 1360, 55});
    };
    CHECK(inkOf("\xff\n\xef\xbf\xbf\xe2") == inkOf(R"(\xff\x0a\xef\xbf\xbf\xe2)"));
    CHECK(inkOf("\xff") > inkOf("x"));

    const Picture picture = plotOf(x, std::string(250, 'W'));
    CHECK(darkPixelsIn(picture, {1200, 0, 100, 55}) > 0);
    CHECK(darkPixelsIn(picture, {1335, 0, 25, 55}) == 0);
}

TEST_CASE("a spectrum with more channels than pixels keeps one loud channel, and its gaps") {
    const Tensor<Cf32, 3> x(1, 10900, 1);  // ten channels to a pixel, from 125 on
    for (int f = 0; f < x.shape(1); ++f) x(0, f, 0) = f >= 8000 && f < 8100 ? NAN : 1;
    x(0, 5005, 0) = 4;
    const Picture picture = plotOf(x, "x.npy");
    CHECK(darkPixelsIn(picture, {623, 670, 5, 30}) > 0);
    CHECK(darkPixelsIn(picture, {630, 665, 500, 150}) == 0);
    CHECK(darkPixelsIn(picture, {915, 665, 6, 200}) > 0);
    CHECK(darkPixelsIn(picture, {927, 665, 6, 200}) == 0);
}

TEST_CASE("in the picture of the beams, only the one that hears something has a bar") {
    const TempFolder folder;
    const Tensor<Cf32, 3> x(5, 2, 1);
    x.fill(1);
    saveNpy(folder.path("x.npy"), x);
    for (const int beams : {2, 128}) {  // lines, and heat maps
        const Tensor<Cf32, 3> w(beams, 2, 1);
        w.slice(1).fill(2);
        saveNpy(folder.path("w.npy"), w);
        REQUIRE(run("beamform " + folder.path("x.npy") + " --weights " + folder.path("w.npy") +
                    " --plot " + folder.path("b.png"))
                    .status == 0);
        const Picture picture = loadPicture(folder.path("b.png"));
        for (int beam = 0; beam < beams; ++beam) {
            const int red = colourAt(picture, 125 + 1090 * (2 * beam + 1) / (2 * beams), 170)[0];
            CHECK((red < 100) == (beam == 1));
        }
    }
}

TEST_CASE("an axis has round ticks, whatever its range") {
    CHECK(labelsOf({"", 0, 1}, 5) == "0 0.2 0.4 0.6 0.8 1");
    CHECK(labelsOf({"", 1.12, -1.12}, 5) == "-1 -0.5 0 0.5 1");
    CHECK(labelsOf({"", 0, 1.6e7}, 4) == "0 5e6 1e7 1.5e7");
    CHECK(labelsOf({"", 1420.0001, 1420.0003}, 3) == "1420.0001 1420.0002 1420.0003");
    CHECK(labelsOf({"", -180, 180, Scale::Linear, 90}, 9) == "-180 -90 0 90 180");
    CHECK(labelsOf(countingAxis("", 2), 9) == "0 1");
    CHECK(labelsOf({"", 1, 100, Scale::Log}, 6) == "1 2 5 10 20 50 100");
    CHECK(labelsOf({"", 1e-6, 1e6, Scale::Log}, 4) == "1e-6 0.001 1 1000 1e6");
    for (const double end : {0., 1e-320, double(NAN), double(INFINITY)})
        CHECK(labelsOf({"", 0, end}, 5) == "");
    CHECK(Axis{"", 1, 100, Scale::Log}.share(10) == doctest::Approx(0.5));
}

TEST_CASE("amounts get a logarithmic axis only if they differ widely") {
    CHECK(amountAxis("", std::vector<double>{0, 2, 9, NAN, INFINITY}).end == doctest::Approx(9.45));
    CHECK(amountAxis("", std::vector<double>{0, 2, 9000}).scale == Scale::Log);
    CHECK(amountAxis("", std::vector<double>{0, NAN}).end == 1);
}
