// tensorf correlate and tensorf beamform, run as a user runs them.
#include <filesystem>

#include "fast/gpu.h"
#include "io/npy.h"
#include "tests/recordings.h"

namespace {

std::string program() { return shellWord(fromMake("TENSORF_BUILD") + "/tensorf"); }

std::string device(Place place) {
    return place == Place::Device ? " --device cuda" : " --device cpu";
}

Cf64 complexAt(Index time, Index channel, Index input, int bits) {
    const auto [re, im] = sampleAt(time, channel, input, bits);
    return {double(re), double(im)};
}

/// A folder with one recording for each type of sample: 23 times, 6 channels and 10 inputs.
struct Session : TempFolder {
    const std::vector<std::pair<std::string, int>> recordings{
        {"ci4", 4}, {"ci8", 8}, {"ci16", 16}, {"cf32", 8}};  // with their bits

    Session() {
        std::string frames;
        for (Index i = 0; i < 46; ++i) frames += tbxFrame(i / 2, i % 2);
        write("ci4", frames);
        write("ci8", guppiHeader("OBSNCHAN=30 NANTS=5 NPOL=2 BLOCSIZE=2760") +
                         Cube{23, 6, 5, 2}.bytes("AFTP"));
        write("ci16", dadaFile("NDIM 2\nNBIT 16\nNCHAN 6\nNANT 5\nNPOL 2\nORDER TFAP",
                               Cube{23, 6, 5, 2, 16}.bytes("TFAP")));
        write("cf32", npyFile("<c8", "23, 6, 10", asReals<float>(Cube{23, 6, 5, 2}.bytes("TFAP"))));
        write("w", npyFile("|i1", "3, 6, 10, 2", Cube{3, 6, 10, 1, 8, 100}.bytes("TFA")));
    }

    Outcome inside(const std::string& command) const {
        return shell("cd " + shellWord(path("")) + " && " + command);
    }
    Outcome run(const std::string& arguments) const { return inside(program() + " " + arguments); }

    /// What a command that must succeed writes.
    Tensor<Cf64, 3> result(const std::string& arguments) const {
        const Outcome outcome = run(arguments + " -o out");
        REQUIRE_MESSAGE(outcome.status == 0, arguments, outcome.err);
        return loadNpy<Cf64, 3>(path("out"));
    }

    void checkFails(const std::string& arguments, const std::string& words) const {
        const Outcome outcome = run(arguments);
        CHECK(outcome.status == 1);
        CHECK(outcome.out == "");
        CHECK_CONTAINS(outcome.err, words);
        CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == 1);
    }

    bool hasLeftovers() const { return contains(inside("ls -A").out, ".tensorf"); }

    /// A recording of zeros in two inputs, which take no room on the disk.
    void writeSilence(const std::string& name, Index bytes) const {
        write(name, dadaFile("NDIM 2\nNBIT 16\nNPOL 2", ""));
        std::filesystem::resize_file(path(name), 4096 + bytes);
        write("pair", npyFile("|i1", "1, 1, 2, 2", "\1\1\1\1"));
    }
};

/// The largest distance from expected(i, j, k).
double largestError(const Tensor<Cf64, 3>& found, const std::array<Index, 3>& shape,
                    const std::function<Cf64(Index, Index, Index)>& expected) {
    REQUIRE((found.shape() == shape));
    double largest = 0;
    for (Index i = 0; i < shape[0]; ++i)
        for (Index j = 0; j < shape[1]; ++j)
            for (Index k = 0; k < shape[2]; ++k)
                if (const double error = std::abs(found(i, j, k) - expected(i, j, k));
                    !(error <= largest))
                    largest = std::isnan(error) ? INFINITY : error;
    return largest;
}

}  // namespace

TEST_ON_BOTH_SIDES("correlate writes the full matrix, rounded once, however it is cut up") {
    const Session session;
    for (const auto& [name, partBits] : session.recordings) {
        const auto sum = [bits = partBits](Index channel, Index i, Index j) {
            Cf64 total = 0;
            for (Index time = 0; time < 23; ++time)
                total += std::conj(complexAt(time, channel, i, bits)) *
                         complexAt(time, channel, j, bits);
            return total;
        };
        const std::string call = "correlate " + name + device(place);
        CHECK(largestError(session.result(call + " --dtype complex128 --chunk 2"), {6, 10, 10},
                           sum) == 0);
        CHECK_CONTAINS(textOf(session.path("out")), "'<c16'");
        CHECK(largestError(session.result(call + " --channels 2:5"), {3, 10, 10},
                           [&](Index channel, Index i, Index j) {
                               const Cf64 exact = sum(2 + channel, i, j);
                               const volatile float re = float(exact.real()),
                                                    im = float(exact.imag());
                               return Cf64(re, im);
                           }) == 0);
        CHECK_CONTAINS(textOf(session.path("out")), "'<c8'");
    }
}

TEST_ON_BOTH_SIDES("beamform writes every beam's samples, with weights for all channels or some") {
    const Session session;
    session.write("some", npyFile("<c8", "3, 2, 10",
                                  asReals<float>(Cube{3, 2, 10, 1, 8, 100, 4}.bytes("TFA"))));
    for (const auto& [name, partBits] : session.recordings) {
        const auto beam = [bits = partBits](Index channel, Index number, Index time) {
            Cf64 total = 0;
            for (Index input = 0; input < 10; ++input)
                total += complexAt(100 + number, channel, input, 8) *
                         complexAt(time, channel, input, bits);
            return total;
        };
        const auto lastTwo = [&](Index channel, Index number, Index time) {
            return beam(4 + channel, number, time);
        };
        const double tolerance = 1e-6 * 10 * 128 * (1 << partBits);
        const std::string call = "beamform " + name + device(place) + " --weights ";
        CHECK(largestError(session.result(call + "w --chunk 2"), {6, 3, 23}, beam) < tolerance);
        CHECK(largestError(session.result(call + (partBits == 8 ? "some" : "w") + " --channels 4:"),
                           {2, 3, 23}, lastTwo) < tolerance);
    }
}

TEST_CASE("chunks that are long enough to overlap on a GPU give the CPU's results [GPU]") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("the emulator's streams do not overlap");
    const Session session;  // 33 chunks of 512 KiB, and no two alike
    const std::string samples = Cube{2081, 4, 64, 1}.bytes("TFA");
    std::string all;
    for (Index i = 0; i < 16; ++i) all += samples;
    session.write("long", npyFile("|i1", "33296, 4, 64, 2", all));
    session.write("w", npyFile("|i1", "16, 4, 64, 2", Cube{16, 4, 64, 1}.bytes("TFA")));
    for (const std::string call :
         {"correlate long --dtype complex128", "beamform long --weights w"}) {
        const Tensor<Cf64, 3> expected = session.result(call + " --device cpu");
        CHECK(largestError(session.result(call + " --device cuda --chunk 1024"), expected.shape(),
                           [&](Index i, Index j, Index k) { return expected(i, j, k); }) < 1);
    }
}

TEST_ON_BOTH_SIDES("telescopes' recordings give exactly the expected matrices") {
    const auto radio = needData("radio");
    if (!radio) return;
    const Session session;
    for (const std::string name : {"sample.dada", "sample_mkbf.dada", "sample_puppi.raw"}) {
        const auto expected =
            loadNpy<Cf64, 3>(*radio + "/" + name.substr(0, name.find('.')) + ".correlation.npy");
        const std::string call = "correlate " + shellWord(*radio + "/" + name) + device(place);
        CHECK(largestError(session.result(call + " --dtype complex128"), expected.shape(),
                           [&](Index f, Index i, Index j) { return expected(f, i, j); }) == 0);
    }
    const auto x = loadNpy<double, 4>(*radio + "/tbx.samples.npy");
    const std::string call = "correlate --channels 10:14 " + shellWord(*radio + "/tbx-test.dat");
    CHECK(largestError(session.result(call + device(place)), {4, 128, 128},
                       [&](Index f, Index i, Index j) {
                           return Cf64(x(0, 10 + f, i, 0), -x(0, 10 + f, i, 1)) *
                                  Cf64(x(0, 10 + f, j, 0), x(0, 10 + f, j, 1));
                       }) == 0);
}

TEST_ON_BOTH_SIDES("the summaries give powers that were worked by hand, as text and as JSON") {
    const Session session;  // input 0 is 3 + 4i and 5; input 1 is i times as much, doubled
    session.write("x", dadaFile("NDIM 2\nNBIT 8\nNPOL 2\nFREQ 320\nBW 16",
                                {3, 4, '\xf8', 6, 5, 0, 0, 10, 1}));
    session.write("w", npyFile("|i1", "2, 1, 2, 2", {1, 0, 0, 0, 1, 0, 0, '\xff'}));
    const bool emulated = place == Place::Device && detail::gpu::emulated();
    const Outcome text = session.run("correlate x" + device(place));
    CHECK_CONTAINS(text.out, "x: PSRDADA, 2 times of 2 inputs in ci8\nchannels 0:1, from 320.0");
    CHECK_CONTAINS(text.out, "from 25 (input 0) to 100 (input 1)");
    CHECK_CONTAINS(text.out, "inputs 1 and 0, with a coherence of 1.000");
    CHECK_CONTAINS(text.err, "x: warning: the last time sample is cut short");
    CHECK(contains(text.out, " s on the ") == !emulated);
    CHECK_CONTAINS(session.run("beamform x --weights w" + device(place)).out,
                   "1  225\n     0  25\n");

    const std::string json = session.run("correlate x --json" + device(place)).out;
    CHECK_CONTAINS(json, R"("power":[25.0,100.0],"most_alike":{"inputs":[1,0],"coherence":1.0})");
    CHECK_CONTAINS(json, place == Place::Device ? R"("device":"cuda")" : R"("device":"cpu")");
    CHECK(contains(json, R"("seconds":null)") == emulated);
    CHECK_CONTAINS(session.run("beamform x --weights w --json --chunk 1" + device(place)).out,
                   R"("beams":2,"power":[25.0,225.0])");
}

TEST_CASE("selected channels have their own frequency, auto stays on the CPU, and plots are PNG") {
    const Session session;
    const std::string json = session.run("correlate ci4 --channels 4:06 --json --plot c").out;
    CHECK_CONTAINS(json, R"("first_channel":4,"channels":2,"inputs":10,"first_hz":52158203.125)");
    CHECK_CONTAINS(json, R"("device":"cpu")");
    CHECK(session.run("beamform ci4 --weights w --plot b").status == 0);
    CHECK(textOf(session.path("c")).starts_with("\x89PNG"));
    CHECK(textOf(session.path("b")).starts_with("\x89PNG"));
    session.write("nan", npyFile("<c8", "1, 1, 1", std::string(8, '\xff')));
    CHECK_CONTAINS(session.run("correlate nan").err, "nan: warning: some results are NaN");
}

TEST_CASE("the radio commands name bad input in one line, and a wrong call gets status 2") {
    const Session session;
    session.write("nan", npyFile("<c8", "1, 6, 10", std::string(480, '\xff')));
    session.write("flat", npyFile("<c8", "6, 10", std::string(480, '\0')));
    session.write("wide", npyFile("|i1", "1, 1, 2000000, 2", std::string(4'000'000, '\0')));
    session.checkFails("correlate none", "none: cannot open");
    session.checkFails("correlate wide", "wide: 1 channels of 2000000 inputs need 64000.0 GB");
    session.checkFails("correlate ci8 --channels 2:7", "ci8: --channels asks for 2:7, but");
    session.checkFails("correlate ci8 --channels 6:", "has the channels 0:6");
    session.checkFails("beamform ci8 --weights flat", "flat: it holds (6, 10) of complex64");
    session.checkFails("beamform ci8 --weights nan", "nan: a weight is NaN");
    session.checkFails("beamform w --weights wide --channels :2", "w needs (beams, 2 or 6, 10)");
    for (const char* call :
         {"correlate", "beamform ci8", "correlate ci8 --dtype int8", "correlate ci8 --channels 3",
          "correlate ci8 --channels 3:3", "correlate ci8 --channels=-2:", "correlate ci8 -o ''",
          "correlate ci8 --channels 1:2:3", "correlate ci8 --chunk 0", "sky --first-hz high"})
        CHECK_MESSAGE(session.run(call).status == 2, call);
}

TEST_CASE("an output that cannot be written, or is an input, is refused before anything is read") {
    const Session session;
    std::filesystem::create_hard_link(session.path("w"), session.path("link"));
    session.checkFails("correlate none -o nowhere/c", "nowhere/c: cannot write the file");
    session.checkFails("correlate none --plot .", ".: cannot write the file");
    session.checkFails("correlate ci8 -o ./ci8", "./ci8: this is an input");
    session.checkFails("beamform ci8 --weights w -o link", "link: this is an input");
    session.checkFails("sky ci4 --array w -o ci4", "ci4: this is an input");
    session.checkFails("correlate ci8 -o c --plot ./c", "two outputs have this name");
    session.checkFails("correlate ci8 -o c.csv", "c.csv: this output is a .npy file");
    session.checkFails("correlate ci8 --plot c.pdf", "c.pdf: this output is a .png file");
    CHECK(!session.hasLeftovers());
}

TEST_CASE("a recording is not replaced by a result, even if both are .npy files") {
    const Session session;
    session.write("second", textOf(session.path("cf32")));
    for (const std::string name : {"ci4", "ci8", "ci16", "cf32", "w"}) {
        const std::string before = textOf(session.path(name));
        for (const char* call : {"correlate second -o ", "correlate second --plot ", "sky -o "})
            session.checkFails(call + name, name + ": this ");
        CHECK((textOf(session.path(name)) == before));
    }
    session.checkFails("beamform second --weights w -o cf32", "as a recording does");
    for (const char* call : {"correlate second", "beamform second --weights w", "correlate second"})
        CHECK(session.result(call).shape(0) == 6);
}

TEST_CASE(
    "a result in a pipe, or after what a file holds already, has the bytes of one in a file") {
    const Session session;
    for (const std::string call :
         {"correlate ci8 --json -o ", "correlate ci8 --plot ", "sky -o ",
          "beamform ci8 --weights w --chunk 5 -o ", "beamform ci8 --weights w --plot "}) {
        REQUIRE(session.run(call + "file").status == 0);
        const std::string bytes = textOf(session.path("file"));
        std::filesystem::remove(session.path("file"));
        CHECK_MESSAGE((session.run(call + "/dev/stdout | cat").out == bytes), call);
        session.write("log", "kept");
        CHECK(session.run(call + "/dev/fd/1 >>log").status == 0);
        CHECK_MESSAGE((textOf(session.path("log")) == "kept" + bytes), call);
    }
    const Outcome both = session.run("correlate ci8 -o /dev/stdout --plot /dev/fd/1 | cat");
    CHECK(both.out == "");
    CHECK_CONTAINS(both.err, "two outputs");
    CHECK(session.run("correlate ci8 -o /dev/null --plot /dev/null").status == 0);
}

TEST_CASE("--header and --repeats settle what a recording leaves open") {
    const Session session;
    session.write("x", guppiHeader("OBSNCHAN=2 NPOL=2 BLOCSIZE=24") + std::string(24, '\1'));
    session.checkFails("correlate x", "--header NPOL=1 or --header NPOL=2");
    CHECK_CONTAINS(session.run("correlate --header NPOL=1 x").out, "6 times of 1 input");
    CHECK_CONTAINS(session.run("correlate x --header NPOL=2 --header NBITS=4").out,
                   "6 times of 2 inputs");
    session.write("y", tbxFrame(0, 0) + tbxFrame(0, 0).replace(28, 30, 30, '\x30'));
    session.checkFails("correlate y", "--repeats first or --repeats last");
    CHECK(session.result("correlate y --repeats last")(0, 0, 0) == Cf64(9));
    for (const char* wrong : {"NPOL", "=1", "NPOL=", "NPOL=1 --header NPOL=2"})
        CHECK_MESSAGE(session.run(std::string("correlate x --header ") + wrong).status == 2, wrong);
}

TEST_CASE("a full disk or a signal leaves the earlier output whole, and nothing beside it") {
    const Session session;
    session.writeSilence("long", Index{1} << 33);
    session.write("out.npy", "earlier");
    for (const char* call : {" correlate ci8 -o out.npy", " beamform ci8 --weights w -o out.npy"}) {
        const Outcome full = session.inside("ulimit -f 3; " + program() + call);
        CHECK(full.status == 1);
        CHECK_CONTAINS(full.err, "out.npy: cannot write the file: File too large");
    }
    const Outcome ended = session.inside(
        "{ " + program() +
        " beamform long --weights pair --device cpu --chunk 1000 -o out.npy & }; " +
        "for try in $(seq 2000); do test -s .tensorf-* && break; sleep 0.01; done; kill $!; wait "
        "$!");
    CHECK(ended.status == 128 + 15);
    CHECK(textOf(session.path("out.npy")) == "earlier");
    CHECK(!session.hasLeftovers());
}

TEST_CASE("a recording that is 144 MiB longer takes no more memory") {
    if (!std::filesystem::exists("/proc/self/status")) return skip("needs /proc");
    const Session session;
    session.writeSilence("long", 192 << 20);
    session.writeSilence("short", 48 << 20);
    for (const char* call : {" correlate", " beamform --weights pair"}) {
        // Not getrusage: a child's peak there starts at that of this large process.
        const auto kibibytesFor = [&](const char* name) {
            const Outcome watched =
                session.inside("{ " + program() + call + name +
                               " --device cpu --threads 1 --chunk 100000 -o /dev/null & }; " +
                               "while grep VmHWM /proc/$!/status; do :; done; wait $!");
            REQUIRE(watched.status == 0);
            return std::stol(watched.out.substr(watched.out.rfind(':') + 1));
        };
        CHECK(kibibytesFor(" long") - kibibytesFor(" short") < 24 << 10);
    }
}
