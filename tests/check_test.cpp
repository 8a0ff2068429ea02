// The checker, given CPU kernels with one fault each, and the command around it.
#include <bit>
#include <nlohmann/json.hpp>

#include "commands/check/checker.h"
#include "commands/check/error_map.h"
#include "ops.h"
#include "tests/support.h"

using namespace tensorf::detail;

namespace {

using Json = nlohmann::json;

Verdict verdictOf(KernelFunction function, Precision precision = Precision::F32) {
    return checkKernel({"planted", Side::Cpu, entryFor(function, Side::Cpu), {precision}}, 0);
}

/// The verdict as text: the case that failed, then a line for each problem.
std::string complaintOf(KernelFunction function, Precision precision = Precision::F32) {
    const Verdict verdict = verdictOf(function, precision);
    std::string words = verdict.failed() ? verdict.cases.back() : "";
    for (const emulator::Problem& problem : verdict.problems) words += "\n" + problem.message;
    return words;
}

enum class Fault {
    None,
    SkipsLastColumn,
    AddsToOutput,
    ReadsPastB,
    WritesPastC,
    WritesBeforeC,
    AddsPastC,
    ChangesA,
    DropsOneTerm,
    DropsTailOfSum,
    RoundsToTf32,
};

float toTf32(float x) {
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000) & ~0x1fffU);
}

void faultyMatmul(Fault fault, const float* a, const float* b, float* c, Index m, Index n,
                  Index k) {
    using enum Fault;
    for (Index i = 0; i < m; ++i)
        for (Index j = 0; j < (fault == SkipsLastColumn ? n - 1 : n); ++j) {
            float sum = fault == AddsToOutput ? c[i * n + j] : 0;
            for (Index p = 0; p < (fault == DropsTailOfSum ? k - k % 4 : k); ++p) {
                if (fault == DropsOneTerm && i == 2 && j == 3 && p == 520) continue;
                const float x = a[i * k + p], y = b[p * n + j];
                sum += fault == RoundsToTf32 ? toTf32(x) * toTf32(y) : x * y;
            }
            c[i * n + j] = fault == ReadsPastB ? sum + 0 * b[k * n + j] : sum;
        }
    if (fault == WritesPastC) c[m * n] = 0;
    if (fault == WritesBeforeC) c[-2] = 0;
    if (fault == AddsPastC) c[m * n + 4] += 1;
    if (fault == ChangesA) const_cast<float*>(a)[k + 2] = 0;
}

template <Fault kFault>
void matmulThat(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    faultyMatmul(kFault, a, b, c, m, n, k);
}

Outcome runCheck(const std::string& arguments) {
    return shell(shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " check " + arguments);
}

}  // namespace

// ---- Faults ----

TEST_CASE("the checker passes a right matmul") {
    const Verdict verdict = verdictOf(matmulThat<Fault::None>);
    CHECK(verdict.passed());
    CHECK(verdict.cases.back() == "(m, n, k) = (516, 260, 132)");
    CHECK(verdict.map == "");
}

TEST_CASE("the checker tells an element never written from a NaN and from a wrong value") {
    const std::string unwritten = complaintOf(matmulThat<Fault::SkipsLastColumn>);
    CHECK_CONTAINS(unwritten, "(64, 64, 32)\nnever written: c(0, 63) ");
    CHECK_CONTAINS(unwritten, "(64 of 4096 elements)");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::AddsToOutput>), "\nNaN: c(0, 0) ");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::DropsTailOfSum>),
                   "(37, 29, 67)\nwrong value: c(0, 0) ");
}

TEST_CASE("a read beyond an input spoils the result, even if it is multiplied by zero") {
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::ReadsPastB>), "\nNaN: c(0, 0) ");
}

TEST_CASE("the checker finds a write outside the output, or into an input") {
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::WritesPastC>),
                   "guard: the kernel wrote 1 element past the end of c");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::AddsPastC>), "5 elements past the end of c");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::WritesBeforeC>),
                   "2 elements before the start of c");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::ChangesA>),
                   "input changed: the kernel wrote a(1, 2)");
}

TEST_CASE("the checker finds one term missing from one sum of 521") {
    const std::string complaint = complaintOf(matmulThat<Fault::DropsOneTerm>);
    CHECK_CONTAINS(complaint, "(3, 5, 521)\nwrong value: c(2, 3) ");
    CHECK_CONTAINS(complaint, "(1 of 15 elements)");
}

TEST_CASE("TF32 passes only if the kernel says that it uses it, and excuses no missing terms") {
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::RoundsToTf32>), "(64, 64, 32)\nwrong value");
    CHECK(complaintOf(matmulThat<Fault::RoundsToTf32>, Precision::TF32) == "");
    CHECK_CONTAINS(complaintOf(matmulThat<Fault::DropsTailOfSum>, Precision::TF32), "wrong value");
}

TEST_CASE("an error that a kernel throws becomes its problem") {
    CHECK(complaintOf([](Matrix, Matrix) { fail("too wide"); }) ==
          "(batch, classes) = (32, 64)\nerror: too wide");
}

TEST_CASE("the checker finds a layer that takes every activation for ReLU") {
    const auto alwaysRelu = [](const LayerView& layer, Matrix x, Matrix y) {
        plain::matmul(x, transposed(layer.weight), y, {});
        plain::biasAndActivate(y, layer.bias, y, Activation::Relu);
    };
    CHECK_CONTAINS(complaintOf(alwaysRelu), "no activation\nwrong value: y(");
}

TEST_CASE("the checker finds a network that forgets its first bias") {
    const auto forgetful = [](std::span<const LayerView> layers) -> Forward {
        return [layers = std::vector(layers.begin(), layers.end())](Matrix x, Matrix y) {
            std::vector<Tensorf<2>> hidden;
            for (const auto& [weight, bias, activation, type, epsilon] : layers) {
                hidden.emplace_back(x.shape[0], weight.shape[0]);
                const Matrix out = hidden.size() == layers.size() ? y : view(hidden.back());
                plain::matmul(x, transposed(weight), out, {});
                plain::biasAndActivate(out, hidden.size() == 1 ? Vector{} : bias, out, activation);
                x = out;
            }
        };
    };
    CHECK_CONTAINS(complaintOf(forgetful), "widths = (64, 32, 16)\nwrong value: y(");
}

TEST_CASE("the checker finds a softmax that does not subtract the largest score") {
    const auto overflowing = [](Matrix x, Matrix y) {
        for (Index row = 0; row < x.shape[0]; ++row) {
            float sum = 0;
            for (Index i = 0; i < x.shape[1]; ++i) sum += y(row, i) = std::exp(x(row, i));
            for (Index i = 0; i < x.shape[1]; ++i) y(row, i) /= sum;
        }
    };
    CHECK_CONTAINS(complaintOf(overflowing), "\nNaN: y(1, 0) ");
}

TEST_CASE("the checker finds an argmax that takes the last of equals, or writes nothing") {
    const auto lastOfEquals = [](Matrix x, View<Index, 1> labels) {
        for (Index row = 0; row < x.shape[0]; ++row) {
            labels(row) = plain::argmaxOf(x, row);
            for (Index i = 0; i < x.shape[1]; ++i)
                if (x(row, i) == x(row, labels(row))) labels(row) = i;
        }
    };
    CHECK_CONTAINS(complaintOf(lastOfEquals), "\nwrong value: labels(");
    CHECK_CONTAINS(complaintOf([](Matrix, View<Index, 1>) {}),
                   "never written: labels(0) should be 31 (64 of 64 elements)");
}

TEST_CASE("the checker finds a correlator that writes the upper triangle, or ignores beta") {
    const auto wholeMatrix = [](Samples<Ci8> x, const Results& c) {
        for (Index i = 0; i < x.shape[2]; ++i)
            for (Index j = 0; j < x.shape[2]; ++j) plain::correlateAt(x, c, 0, i, j);
    };
    CHECK_CONTAINS(complaintOf(wholeMatrix), "\noverwritten: c(0, 0, 1, 0) ");
    const auto noBeta = [](Samples<Ci8> x, const Results& c) {
        plain::correlate(x, {.floats = c.floats, .alpha = c.alpha});
    };
    CHECK_CONTAINS(complaintOf(noBeta), "beta = 2\nwrong value: c(0, 0, 0, 0) ");
}

TEST_CASE("the checker finds a correlator that keeps a long sum in a float") {
    const auto inFloat = [](Samples<Ci8> x, const Results& c) {
        Samples<Ci8> one = x;
        one.shape[0] = 1;
        if (c.beta != 0) return plain::correlate(x, c);
        for (Index time = 0; time < x.shape[0]; ++time, one.data += x.stride[0])
            plain::correlate(one, {.floats = c.floats, .beta = time == 0 ? 0.0 : 1.0});
    };
    CHECK_CONTAINS(complaintOf(inFloat), "(4099, 1, 2), alpha = 1, beta = 0\nwrong value");
}

TEST_CASE("the checker finds a beamformer that stops at 16 beams") {
    const auto sixteen = [](const Weights& w, Samples<Ci8> x, const Results& y) {
        Weights first = w;
        first.beams = std::min<Index>(w.beams, 16);
        plain::beamform(first, x, y);
    };
    CHECK_CONTAINS(complaintOf(sixteen), "\nnever written: y(0, 16, 0, 0) ");
}

// ---- The map, the seed and the registry ----

TEST_CASE("the map shows each kind of error in its place, and shrinks a large output") {
    using checking::Mark;
    std::vector<Mark> marks(20 * 5, Mark::Right);
    marks[0 * 5 + 1] = Mark::Nan;
    marks[7 * 5 + 4] = Mark::WrongValue;
    marks[19 * 5 + 0] = Mark::NeverWritten;
    CHECK(checking::drawErrorMap(marks, 5) ==
          "20 x 5 elements, 2 x 1 to a character:   . right   N NaN   x wrong value   ? never "
          "written\n"
          "   0 .N...\n   2 .....\n   4 .....\n   6 ....x\n   8 .....\n"
          "  10 .....\n  12 .....\n  14 .....\n  16 .....\n  18 ?....\n");
    CHECK_CONTAINS(verdictOf(matmulThat<Fault::SkipsLastColumn>).map,
                   "\n  60 " + std::string(63, '.') + "?\n");
}

TEST_CASE("the seed decides the inputs") {
    const auto firstInput = [](unsigned seed) {
        const KernelEntry tell{"tell", Side::Cpu,
                               entryFor([](Matrix x, Matrix) { fail(x(0, 0)); }, Side::Cpu)};
        return checkKernel(tell, seed).problems.at(0).message;
    };
    CHECK(firstInput(1) == firstInput(1));
    CHECK(firstInput(1) != firstInput(2));
}

TEST_CASE("a kernel that cannot run here is skipped, not called and not passed") {
    const KernelEntry entry{"never",
                            Side::Cpu,
                            entryFor([](Matrix, Matrix) { fail("called"); }, Side::Cpu),
                            {.whyUnavailable = [] { return std::string("no such unit"); }}};
    const Verdict verdict = checkKernel(entry, 0);
    CHECK(verdict.whySkipped == "no such unit");
    CHECK(!verdict.passed());
    CHECK(!verdict.failed());
}

TEST_CASE("the registry knows a kernel's file, and refuses a name used twice") {
    const Registered mine("0-first", Side::Cpu, matmulThat<Fault::None>);
    CHECK(Registered::all().front()->name == "0-first");
    CHECK(Registered::all().front()->file == __FILE__);
    const Registered twin("matmul-cpu-blas", Side::Cpu, matmulThat<Fault::None>);
    CHECK_FAILS(Registered::all(), "two kernels are named matmul-cpu-blas, in commands/check/");
}

// ---- The command ----

TEST_ON_BOTH_SIDES("every kernel of the engine passes the check") {
    const std::string device = place == Place::Device ? "cuda" : "cpu";
    const Outcome outcome = runCheck("--json --seed 7 --device " + device);
    CHECK_MESSAGE(outcome.status == 0, outcome.out, outcome.err);
    const Json results = Json::parse(outcome.out);
    CHECK(results.size() >= 8);
    for (const Json& result : results) {
        CAPTURE(result.dump());
        const std::string name = result.at("kernel");
        const bool optional =
            name == "mlp-gpu-wgmma" || (name == "layer-gpu-cublaslt" && gpu::emulated());
        const bool tooOld = place == Place::Device && gpu::entries().compiledFor() < 80 &&
                            result.dump().find("sm_80 or later") != std::string::npos;
        if (tooOld) continue;  // a T4
        if (optional && (gpu::emulated() || result.at("passed").is_null())) {
            CHECK(result.at("why_skipped").is_string());
            continue;
        }
        CHECK(result.at("passed") == true);
        CHECK(result.at("problems") == Json::array());
        CHECK(result.at("device") == device);
        CHECK(result.at("emulated") == (place == Place::Device && gpu::emulated()));
    }
}

TEST_CASE("check takes kernels by name or by file, and lists them if it knows neither") {
    const Outcome named = runCheck("softmax-cpu-plain argmax-cpu-plain softmax-cpu-plain");
    CHECK(named.status == 0);
    CHECK_CONTAINS(named.out, "\n2 passed, 0 failed, 0 skipped\n");

    const Outcome file =
        runCheck("--device cpu " + shellWord(sourcePath("commands/check/engine_kernels.cpp")));
    CHECK(file.status == 0);
    CHECK_CONTAINS(file.out, "mlp-cpu-fused");

    const Outcome unknown = runCheck("softmax-cpu-plain softmax");
    CHECK(unknown.status == 2);
    CHECK(unknown.out == "");
    CHECK_CONTAINS(unknown.err, "'softmax'");
    CHECK_CONTAINS(unknown.err, "    softmax-gpu-plain\n");
    for (const char* seed : {"-1", "4294967296", "many"})
        CHECK(runCheck(std::string("--seed ") + seed).status == 2);
}

TEST_CASE("a kernel that was asked for and skipped is no success") {
    const Outcome outcome = runCheck("--json --device cpu softmax-gpu-plain");
    CHECK(outcome.status == 1);
    CHECK(Json::parse(outcome.out).at(0).at("passed").is_null());
    CHECK_CONTAINS(outcome.err, "softmax-gpu-plain was asked for");
    if (!hasGpu()) CHECK_CONTAINS(runCheck("softmax-gpu-plain").out, "make CUDA=emulated");
}

TEST_CASE("a wrong kernel gets status 1, with its case, first error and map as text or JSON") {
    const TempFolder folder;
    const std::string source = folder.write("idle.cpp", R"(
        #include "commands/commands.h"
        #include "fast/registry.h"
        using namespace tensorf::detail;
        const Registered kEntry("idle", Side::Cpu, [](Matrix, Matrix) {});
        int main(int argc, char**) { return check({__FILE__}, 0, {.json = argc > 1}); })");
    const std::string build = shellWord(fromMake("TENSORF_BUILD")), program = folder.path("idle");
    std::string command = fromMake("TENSORF_CXX") + " -std=c++20 -I. " + source + " -o " + program;
    for (const char* name :
         {"check", "settings", "output", "check/checker", "check/rig", "cli/json"})
        command += " " + build + "/objects/commands/" + name + ".cpp.o";
    const Outcome built =
        shell(command + " " + build + "/libtensorf.a " + fromMake("TENSORF_LINK"));
    REQUIRE_MESSAGE(built.status == 0, built.err);

    const Outcome text = shell(program);
    CHECK(text.status == 1);
    CHECK_CONTAINS(text.out, "FAILED at (batch, classes) = (32, 64)\n    never written: y(0, 0) ");
    CHECK_CONTAINS(text.out, "  30 " + std::string(64, '?') + "\n0 passed, 1 failed, 0 skipped\n");

    const Outcome json = shell(program + " --json");
    CHECK(json.status == 1);
    const Json result = Json::parse(json.out).at(0);
    CHECK(result.at("kernel") == "idle");
    CHECK(result.at("passed") == false);
    CHECK(result.at("problems").at(0).at("kind") == "never written");
    CHECK(result.at("problems").at(0).at("case") == "(batch, classes) = (32, 64)");
}
