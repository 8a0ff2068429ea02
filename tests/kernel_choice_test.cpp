// --kernel NAME: the real workloads on the kernels of the registry.
#include <filesystem>

#include "fast/registry.h"
#include "io/npy.h"
#include "tests/changed_tree.h"
#include "tests/files.h"
#include "tests/recordings.h"

using namespace tensorf::detail;

namespace {

const std::string kEveryLayer = "tests/fixtures/model_v1_every_layer.safetensors";

/// A folder with 37 rows for kEveryLayer, and recordings of 23 times, 6 channels and 10 inputs.
struct Desk : TempFolder {
    Desk() {
        std::string frames;
        for (Index i = 0; i < 46; ++i) frames += tbxFrame(i / 2, i % 2);
        write("ci4", frames);
        write("ci8", npyFile("|i1", "23, 6, 10, 2", Cube{23, 6, 5, 2}.bytes("TFAP")));
        write("ci16", npyFile("<i2", "23, 6, 10, 2", Cube{23, 6, 5, 2, 16}.bytes("TFAP")));
        write("w", npyFile("|i1", "3, 6, 10, 2",
                           Cube{3, 6, 10, 1, 4, 100}.bytes("TFA") +
                               Cube{3, 6, 10, 1, 4, 200}.bytes("TFA")));
        write("rows", npyFile("|i1", "37, 5", Cube{37, 5, 1, 1, 4}.bytes("TFAP")));
        write("model", textOf(sourcePath(kEveryLayer)));
    }

    /// `check` has found the races, and the emulator is faster if it does not look for them.
    Outcome run(const std::string& arguments) const {
        return shell("cd " + shellWord(path("")) + " && TENSORF_CHECKS=0 " +
                     shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " " + arguments);
    }

    /// What a command that must succeed prints.
    std::string printed(const std::string& arguments) const {
        const Outcome outcome = run(arguments);
        REQUIRE_MESSAGE(outcome.status == 0, arguments, ": ", outcome.err);
        return outcome.out + outcome.err;
    }

    std::string refusal(const std::string& arguments, int status) const {
        const Outcome outcome = run(arguments);
        CHECK_MESSAGE(outcome.status == status, arguments);
        CHECK(outcome.out == "");
        return outcome.err;
    }

    /// Between two files of float32 or complex64, as a share of the largest value of the first.
    template <class T, int N>
    double difference(const std::string& expected, const std::string& found) const {
        const auto a = loadNpy<T, N>(path(expected)), b = loadNpy<T, N>(path(found));
        REQUIRE((a.shape() == b.shape()));
        float worst = 0, largest = 0;
        for (Index i = 0; i < a.size(); ++i) {
            const float error = std::abs(a.data()[i] - b.data()[i]);
            if (std::isnan(error) || error > worst) worst = error;
            largest = std::max(largest, std::abs(a.data()[i]));
        }
        return worst / largest;
    }
};

/// The lessons' and the engine's kernels of these kinds that can run in a place.
template <class... Functions>
std::vector<KernelEntry> kernelsOn(Place place) {
    std::vector<KernelEntry> kernels;
    for (const KernelEntry* kernel : Registered::all())
        if ((std::holds_alternative<Functions>(kernel->function) || ...) &&
            (kernel->side == Side::Gpu) == (place == Place::Device) &&
            !contains(kernel->file, "examples/") &&  // linked into the tests alone
            (kernel->traits.whyUnavailable == nullptr || kernel->traits.whyUnavailable().empty()))
            kernels.push_back(*kernel);
    return kernels;
}

constexpr auto networkKernelsOn = kernelsOn<MatmulEntry, LayerEntry, MlpEntry>;

std::string between(const std::string& text, const std::string& before, const std::string& after) {
    const std::size_t begin = text.find(before);
    REQUIRE_MESSAGE(begin != text.npos, before, " is not in ", text);
    const std::string rest = text.substr(begin + before.size());
    return rest.substr(0, rest.find(after));
}

/// MNIST's test set as arguments, if it is here.
std::optional<std::string> needDigits() {
    const auto mnist = needData("mnist");
    if (!mnist) return std::nullopt;
    const std::string start = std::filesystem::absolute(*mnist) / "t10k-";
    return shellWord(start + "images-idx3-ubyte.gz") + " " +
           shellWord(start + "labels-idx1-ubyte.gz");
}

}  // namespace

TEST_ON_BOTH_SIDES("every lesson runs a model with every type of layer as the engine does") {
    const Desk desk;
    desk.printed("run model rows -o engine.npy --device cpu");
    for (const KernelEntry& kernel : networkKernelsOn(place)) {
        INFO(kernel.name);
        CHECK_CONTAINS(desk.printed("run model rows -o found.npy --kernel " + kernel.name),
                       "the kernel is " + kernel.name);
        const double error = desk.difference<float, 2>("engine.npy", "found.npy");
        const bool rounds = kernel.traits.precision != Precision::F32;
        CHECK(error < (rounds ? 5e-3 : 1e-5));
        if (rounds) CHECK(error > 1e-6);  // or the engine has stood in for it
    }
}

TEST_ON_BOTH_SIDES("every lesson reads digits as the engine does") {
    const auto digits = needDigits();
    if (!digits) return;
    const Desk desk;
    // A GPU gets a whole batch and a part of one.
    const char* limit = place == Place::Cpu ? "70" : gpu::emulated() ? "3" : "4200";
    const std::string eval = "eval --json " + *digits + " --limit " + limit;
    const std::string ofEngine = desk.printed(eval + " --device cpu");
    CHECK_CONTAINS(ofEngine, R"("kernel":null)");
    for (const KernelEntry& kernel : networkKernelsOn(place)) {
        if (!contains(kernel.file, "lessons/")) continue;
        INFO(kernel.name);
        const std::string found = desk.printed(eval + " --kernel " + kernel.name);
        CHECK(between(found, R"("kernel":")", "\"") == kernel.name);
        CHECK_CONTAINS(found, place == Place::Cpu ? R"("device":"cpu")" : R"("device":"cuda")");
        const auto correct = [](const std::string& json) {
            return std::stoi(between(json, R"("correct":)", ","));
        };
        if (kernel.traits.precision == Precision::F32)
            CHECK(between(found, "confusion", "]]") == between(ofEngine, "confusion", "]]"));
        else
            CHECK(std::abs(correct(found) - correct(ofEngine)) <= std::stoi(limit) / 2000);
    }
}

TEST_ON_BOTH_SIDES("every correlator gives the engine's very bits, for ci8 and ci4, in chunks") {
    const Desk desk;
    for (const std::string recording : {"ci8", "ci4"}) {
        const std::string correlate =
            "correlate " + recording + " --channels 1:4 --dtype complex128";
        desk.printed(correlate + " -o engine --device cpu");
        for (const KernelEntry& kernel : kernelsOn<CorrelateEntry>(place)) {
            INFO(kernel.name, " on ", recording);
            const std::string json =
                desk.printed(correlate + " -o found --json --chunk 5 --kernel " + kernel.name);
            CHECK((textOf(desk.path("found")) == textOf(desk.path("engine"))));
            CHECK(between(json, R"("kernel":")", "\"") == kernel.name);
            CHECK(between(json, R"("sample_type":")", "\"") == recording);
        }
    }
}

TEST_ON_BOTH_SIDES("beamform and sky take a kernel too") {
    const Desk desk;
    const std::string beamform = "beamform ci4 --weights w";
    desk.printed(beamform + " -o engine --device cpu");
    for (const KernelEntry& kernel : kernelsOn<BeamformEntry>(place)) {
        desk.printed(beamform + " -o found --chunk 5 --kernel " + kernel.name);
        CHECK(desk.difference<Cf32, 3>("engine", "found") < 1e-6);
    }
    const std::string plain = place == Place::Cpu ? "correlate-cpu-plain" : "correlate-gpu-plain";
    CHECK_CONTAINS(desk.printed("sky --kernel " + plain), "correlated with " + plain);
    CHECK_CONTAINS(desk.printed("correlate ci8 --kernel " + plain), "PU with " + plain);
}

TEST_CASE("a kernel that does not fit the call is refused, and none takes its place") {
    const Desk desk;
    const std::string run = "run model rows --kernel ";
    const std::string unknown = desk.refusal(run + "matmul-gpu-missing", 2);
    CHECK_CONTAINS(unknown, "'matmul-gpu-missing' is neither a kernel nor a linked file");
    CHECK_CONTAINS(unknown, "\n    matmul-cpu-ordered\n");
    CHECK(!contains(unknown, "correlate-cpu-plain"));
    CHECK(contains(unknown, "CUDA=emulated") == contains(whyNoGpu(), "has no CUDA"));

    CHECK_CONTAINS(desk.refusal(run + "softmax-cpu-plain", 2), "is for other work");
    CHECK_CONTAINS(desk.refusal("correlate ci8 --kernel fused", 2), "\n    correlate-cpu-simd\n");
    CHECK_CONTAINS(desk.refusal("beamform ci8 --weights w --kernel correlate-cpu-simd", 2),
                   "These form beams:");
    CHECK_CONTAINS(desk.refusal(run + "commands/check/engine_kernels.cpp", 2), "several kernels");
    CHECK_CONTAINS(desk.refusal(run + "''", 2), "the name is empty");
    CHECK_CONTAINS(desk.refusal(run + "mlp-cpu-fused --device cuda", 2), "runs on the CPU");
    CHECK_CONTAINS(desk.refusal(run + "layer-gpu-plain --device cpu", 2), "runs on the GPU");
    CHECK_CONTAINS(desk.refusal(run + "layer-gpu-plain --precision f16", 2), "multiplies in f32");
    CHECK_CONTAINS(desk.refusal("correlate ci16 --kernel correlate-cpu-plain", 1),
                   "ci16: its samples are ci16, but correlate-cpu-plain takes only ci8 and ci4");
    if (!hasGpu() || gpu::emulated())
        CHECK_CONTAINS(desk.refusal(run + "mlp-gpu-wgmma", 1), "emulated");

    desk.write("scale",
               ModelFile{R"({"__metadata__":{"tensorf.version":"1","tensorf.layers":)"
                         R"("[{\"type\":\"scale\",\"weight\":\"w\"}]"},)"
                         R"("w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
                         R"("check.inputs":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]},)"
                         R"("check.outputs":{"dtype":"F32","shape":[1,1],"data_offsets":[8,12]}})",
                         {2, 3, 6}}
                   .bytes());
    desk.write("one", "1\n");
    CHECK_CONTAINS(desk.refusal("run scale one --kernel mlp-cpu-fused", 1), "no linear layer");
}

TEST_CASE("a source file names its kernel, and options that agree with it are welcome") {
    const Desk desk;
    const std::string run = "run model rows --kernel ";
    CHECK_CONTAINS(desk.printed(run + "lessons/cpu_matmul/2_simd.cpp --device cpu --precision f32"),
                   "the kernel is matmul-cpu-simd");
}

TEST_CASE("the kernel that is named does the work, and a wrong one gives wrong results") {
    if (!needMake()) return;
    const ChangedTree tree;
    tree.write("lessons/planted.cpp", textOf(sourcePath("tests/programs/planted.cpp")));
    const Outcome built = tree.run("make build/tensorf");
    REQUIRE_MESSAGE(built.status == 0, built.err);
    const Desk desk;
    const auto run = [&](const std::string& arguments) {
        return tree.run("program=$PWD/build/tensorf; cd " + shellWord(desk.path("")) +
                        "; \"$program\" " + arguments);
    };

    // The model's linear layers are 5-9-7, 7-6-6, 6-6 and 6-3, with others between them.
    CHECK_CONTAINS(run("run model rows --kernel idle-matmul").err,
                   "(37, 9, 5) (37, 7, 9) (37, 6, 7) (37, 6, 6) (37, 6, 6) (37, 3, 6) ");
    CHECK_CONTAINS(run("run model rows --kernel idle-layer").err, "5-9 9-7 7-6 6-6 6-6 6-3 ");
    CHECK_CONTAINS(run("correlate ci4 --kernel idle-correlator --chunk 10").err,
                   "(10, 6, 10) (10, 6, 10) (3, 6, 10) ");
    CHECK_CONTAINS(run("correlate ci4 --kernel idle-correlator").out, "mean power: from 0 ");
    CHECK_CONTAINS(run("beamform ci4 --weights w --kernel idle-beamformer").out, "     0  0\n");
    CHECK(run("sky --kernel idle-correlator").status == 1);

    // Over two batches, a network of linear layers is prepared once. Others go layer by layer.
    desk.write("many", npyFile("|i1", "4097, 784", std::string(4097 * 784, 1)));
    CHECK(run("run " + shellWord(sourcePath("models/digits.safetensors")) +
              " many -o y.npy --kernel idle-mlp")
              .err == "run of 3, tensorf: the kernel is idle-mlp\n");
    CHECK_CONTAINS(run("run model rows -o y.npy --kernel idle-mlp").err,
                   "run of 1, run of 1, run of 1, run of 1, run of 1, run of 1, ");

    const std::string three = shellWord(sourcePath("models/samples/3_ruled_paper.jpg"));
    CHECK_CONTAINS(run("classify --json --kernel matmul-cpu-simd " + three).out, R"("label":3,)");
    CHECK_CONTAINS(run("classify --json --kernel idle-layer " + three).out, R"("label":0,)");

    const Outcome spoiled = run("run model rows --kernel nan-mlp");
    CHECK(spoiled.status == 1);
    CHECK_CONTAINS(spoiled.err, "`tensorf check nan-mlp`");
    CHECK_CONTAINS(run("run model rows --kernel nan-mlp --check-finite").err,
                   "nan-mlp: forward: the output of layer 2 is not finite at (0, 0)");

    REQUIRE(tree.run("rm lessons/planted.cpp && make build/tensorf").status == 0);
    CHECK(run("run model rows --kernel idle-matmul").status == 2);  // it is gone with its file
}

TEST_CASE("the recipe's new kernel is found by the build, checked, run on digits and timed") {
    const auto digits = needData("mnist");
    if (!digits || !needMake()) return;
    const std::string recipe =
        between(textOf(sourcePath("docs/recipes.md")), "\n## A new kernel\n", "\n## ");
    const ChangedTree tree;
    tree.write(between(recipe, "this as `", "`"), between(recipe, "```c++\n", "```"));
    std::filesystem::create_directory(tree.path("data"));
    std::filesystem::create_symlink(std::filesystem::absolute(*digits), tree.path("data/mnist"));

    const Outcome outcome = tree.run(between(recipe, "```sh\n", "\n```") + " --seconds 0");
    REQUIRE_MESSAGE(outcome.status == 0, outcome.out, outcome.err);
    CHECK_CONTAINS(outcome.out, "\n1 passed, 0 failed, 0 skipped\n");
    CHECK(std::stod(between(outcome.out, "accuracy ", " %")) >= 99.2);
    CHECK_CONTAINS(between(outcome.out, "on the CPU with skip-zeros\n", "\f"), "skip-zeros");
}
