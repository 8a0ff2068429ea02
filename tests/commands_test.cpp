// The program, run as a user runs it.
#include <nlohmann/json.hpp>

#include "fast/cpu.h"
#include "fast/gpu.h"
#include "tests/files.h"

namespace {

using Json = nlohmann::json;

/// Runs from another folder, so the shipped files must be found from anywhere.
Outcome run(const std::string& arguments) {
    return shell("cd / && " + shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " " + arguments);
}

std::string device(Place place) {
    return place == Place::Device ? " --device cuda" : " --device cpu";
}
std::string sample(const std::string& name) {
    return " " + shellWord(sourcePath("models/samples/" + name));
}

void checkOneLineError(const std::string& arguments, const std::string& words) {
    const Outcome outcome = run(arguments);
    CHECK(outcome.status == 1);
    CHECK(outcome.out == "");
    CHECK_CONTAINS(outcome.err, words);
    CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == 1);
}

/// ModelFile's network calls (200, 0) class 0, and (0, 9) and (5, 5) class 1.
struct TinyTask : TempFolder {
    std::string model = " --model " + write("model", ModelFile().bytes());
    std::string images = " " + write("images", idxFile({3, 1, 2}, {"\xc8\0\0\x09\x05\x05", 6}));
    std::string labels = " " + write("labels", idxFile({3}, {"\0\1\0", 3}));
};

bool isEmulated(Place place) { return place == Place::Device && detail::gpu::emulated(); }

}  // namespace

TEST_ON_BOTH_SIDES("the demo reads every sample, times each way and finds the sources") {
    const Outcome demo = run(device(place));
    CHECK_MESSAGE(demo.status == 0, demo.out, demo.err);
    CHECK(!contains(demo.out, "WRONG"));
    CHECK_CONTAINS(demo.out, "9_table_edge.jpg");
    CHECK_CONTAINS(demo.out, place == Place::Device ? "On the GPU" : "On the CPU");
    CHECK(contains(demo.out, "tuned\n        matmul ") == !isEmulated(place));
    CHECK(contains(demo.err, "emulated") == isEmulated(place));
    CHECK_CONTAINS(demo.out, "planted at (+0.35, +0.50) (-0.45, +0.10) (+0.15, -0.50)");
    CHECK_CONTAINS(demo.out, "and found at (+0.35, +0.50) (-0.45, +0.10) (+0.15, -0.50)");
    CHECK_CONTAINS(demo.out, "(+0.35, +0.50) ####################\n");  // the loudest beam
}

TEST_ON_BOTH_SIDES("classify gives a label and probabilities, and one bad file stops no other") {
    const TempFolder folder;
    const std::string odd = folder.write("a \"b\"\n\xff.png", "not a picture");
    const Outcome outcome = run("classify --json" + device(place) + sample("3_ruled_paper.jpg") +
                                " " + shellWord(odd) + sample("2_transparent.png"));
    CHECK(outcome.status == 1);
    CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == (isEmulated(place) ? 2 : 1));
    const Json results = Json::parse(outcome.out);
    REQUIRE(results.size() == 3);
    CHECK(results[0].at("label") == 3);
    CHECK(results[0].at("probabilities").size() == 10);
    CHECK(results[0].at("probabilities")[3] > 0.9);
    CHECK(results[1].at("file") == folder.path("a \"b\"\n\uFFFD.png"));
    CHECK(results[1].contains("error"));
    CHECK(!results[1].contains("label"));
    CHECK(results[2].at("label") == 2);
}

TEST_CASE("classify --show draws the digit and a bar for each class, and keeps JSON clean") {
    const Outcome outcome = run("classify --show" + sample("3_ruled_paper.jpg"));
    CHECK(outcome.status == 0);
    CHECK_CONTAINS(outcome.out, "3_ruled_paper.jpg: 3 (");
    CHECK_CONTAINS(outcome.out, "@@");
    CHECK_CONTAINS(outcome.out, "|  3 ##################");
    CHECK_CONTAINS(outcome.out, "|  9    ");
    CHECK(Json::accept(run("classify --show --json" + sample("3_ruled_paper.jpg")).out));
}

TEST_ON_BOTH_SIDES("eval counts what a network worked by hand gets right") {
    const TinyTask task;
    const std::string call = "eval" + task.images + task.labels + task.model + device(place);
    const Json all = Json::parse(run(call + " --json --limit 09").out);
    CHECK(all.at("count") == 3);
    CHECK(all.at("correct") == 2);
    CHECK(all.at("accuracy") == 2 / 3.0);
    CHECK(all.at("confusion") == Json{{1, 1}, {0, 1}});
    const std::string limited = run(call + " --limit 2").out;
    CHECK_CONTAINS(limited, "accuracy 100.00 % (2 of 2)");
    CHECK(contains(limited, "images a second") == !isEmulated(place));
    CHECK(all.at("images_per_second").is_null() == isEmulated(place));
    CHECK(all.at("emulated") == isEmulated(place));
}

TEST_ON_BOTH_SIDES("the shipped model reads 99.2 % of MNIST's test set with every kernel") {
    const auto mnist = needData("mnist");
    if (!mnist) return;
    const std::string call = "eval --json " + shellWord(*mnist + "/t10k-images-idx3-ubyte.gz") +
                             " " + shellWord(*mnist + "/t10k-labels-idx1-ubyte.gz");
    if (isEmulated(place)) {  // a part of it, which must give the very answers of the CPU
        const Json part = Json::parse(run(call + " --limit 500 --device cuda").out);
        CHECK(part.at("correct") >= 490);
        CHECK(part.at("confusion") ==
              Json::parse(run(call + " --limit 500 --device cpu").out).at("confusion"));
        return;
    }
    for (const char* options :
         {" --kernel layers", " --kernel fused", " --precision tf32 --threads 1"}) {
        const Json result = Json::parse(run(call + device(place) + options).out);
        CHECK(result.at("count") == 10'000);
        CHECK(result.at("correct") >= 9920);
        CHECK(result.at("device") == (place == Place::Device ? "cuda" : "cpu"));
    }
    const auto correct = [&](const char* options) {
        return Json::parse(run(call + device(place) + options).out).at("correct").get<int>();
    };
    CHECK(std::abs(correct(" --precision f16") - correct("")) <= 5);  // 0.05 points
}

TEST_CASE("bad input gets one line that names the file and the cause, and status 1") {
    const TinyTask task;
    const std::string picture = sample("3_ruled_paper.jpg");
    const auto eval = [&](const std::string& labels) {
        return "eval" + task.images + task.model + " " + task.write("other", labels);
    };
    checkOneLineError("classify /none.png", "/none.png: cannot open");
    checkOneLineError("classify --model /none" + picture, "/none: cannot open");
    checkOneLineError("classify" + task.model + picture, "model: the model takes 2 inputs");
    checkOneLineError("eval" + task.images + task.labels,
                      "images: an image has 2 pixels, but the model takes 784");
    checkOneLineError("eval" + task.labels + task.images,
                      "labels: this file holds labels, not images");
    checkOneLineError(eval(idxFile({1}, "\1")), "other has 1 labels");
    checkOneLineError(eval(idxFile({3}, "\1\2\1")), "other, row 1: the label 2 is not among");
    checkOneLineError("classify" + picture + " >/dev/full", "cannot write the results");
    const std::string huge = task.write("huge", ModelFile().set(0, 3e37f).set(8, 1.5e38f).bytes());
    checkOneLineError("eval" + task.images + task.labels + " --model " + huge,
                      "huge: the network's outputs overflow");
    checkOneLineError("eval --check-finite" + task.images + task.labels + " --model " + huge,
                      "the output of layer 0 is not finite at (0, 0)");
}

TEST_CASE("without a GPU, --device cuda is an error and auto runs on the CPU") {
    const std::string hidden =
        "CUDA_VISIBLE_DEVICES= " + shellWord(fromMake("TENSORF_BUILD") + "/tensorf");
    const Outcome forced = shell(hidden + " classify --device cuda" + sample("3_ruled_paper.jpg"));
    CHECK(forced.status == 1);
    CHECK(forced.err.starts_with("tensorf: --device cuda: "));
    CHECK(std::count(forced.err.begin(), forced.err.end(), '\n') == 1);
    CHECK(shell(hidden + " classify" + sample("3_ruled_paper.jpg")).status == 0);
}

TEST_CASE("a wrong call gets status 2, and --help and --version get 0") {
    for (const char* call : {"frobnicate", "classify", "eval", "run model", "embed model", "info",
                             "run a b --pixels 1,2,3", "--device tpu", "--threads 0",
                             "classify a --kernel x", "eval a b --limit 0", "bench other"}) {
        CAPTURE(call);
        const Outcome outcome = run(call);
        CHECK(outcome.status == 2);
        CHECK(outcome.out == "");
    }
    for (const char* call : {"--help", "eval --help", "--version", "classify --version"}) {
        const Outcome outcome = run(call);
        CHECK(outcome.status == 0);
        CHECK_CONTAINS(outcome.out, "tensorf");
    }
}

TEST_SUITE_BEGIN("bench");

TEST_ON_BOTH_SIDES("bench checks its contestants and reports the peer's time over ours") {
    const Outcome outcome = run("bench --json --seconds 0" + device(place));
    if (isEmulated(place)) {
        CHECK_CONTAINS(outcome.err, "an emulated GPU has no speed to measure");
        return;
    }
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    const Json report = Json::parse(outcome.out);
    CHECK(report.at("machine").contains(place == Place::Device ? "gpu" : "cpu"));
    CHECK(report.at("results").size() >= 20);
    for (const Json& result : report.at("results")) {
        CHECK(result.at("case").is_string());
        CHECK(result.at("peer").is_string());
        CHECK(result.at("ratio") == double(result.at("peer_us")) / double(result.at("ours_us")));
    }
}

TEST_CASE("bench gives OpenBLAS its best kernels, even if the environment holds it to old ones") {
    const std::string held =
        "OPENBLAS_CORETYPE=Prescott " + shellWord(fromMake("TENSORF_BUILD") + "/tensorf");
    if (detail::cpuKernels.vectorBits < 256 || !contains(shell(held).out, "kernels for Prescott"))
        return skip("needs AVX2, and an OpenBLAS with kernels for several processors");
    const Outcome outcome = shell(held + " bench beamform --device cpu --seconds 0");
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    CHECK_CONTAINS(outcome.out, detail::cpuKernels.vectorBits == 512 ? "SkylakeX" : "Haswell");
}

TEST_SUITE_END;

TEST_CASE("make mnist keeps a download only if its sum is right") {
    if (shell("command -v curl").status != 0) return skip("needs curl");
    const TempFolder mirror, target;
    mirror.write("t10k-images-idx3-ubyte.gz", "an error page");
    const std::string script = " MNIST_DIR=" + target.path("") + " scripts/mnist.sh";
    const Outcome wrong = shell("MNIST_URL=file://" + mirror.path("") + script);
    CHECK(wrong.status == 1);
    CHECK_CONTAINS(wrong.err, "its SHA-256 sum is not MNIST's");
    CHECK(shell("ls " + target.path("")).out == "");
    if (const auto mnist = needData("mnist")) {
        CHECK(shell("MNIST_URL=file://" + shellWord(*mnist) + script).status == 0);
        CHECK(shell("diff -r " + shellWord(*mnist) + " " + target.path("")).status == 0);
    }
}
