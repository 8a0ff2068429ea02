// tensorf bench lessons, on its small cases. No test here looks at how long anything took.
#include <filesystem>
#include <sstream>

#include "emulator/inspection.h"
#include "fast/registry.h"
#include "tests/support.h"

namespace {

using Cells = std::vector<std::string>;

Outcome benchLessons(const std::string& arguments) {
    return shell(shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " bench lessons --seconds 0 " +
                 arguments);
}

Outcome rewriteForCpu(const TempFolder& pages) {
    return benchLessons("--device cpu --threads 2 --pages " + shellWord(pages.path("")));
}

/// The cells of the first table row that names the kernel; none if there is no such row.
Cells cellsFor(const std::string& page, const std::string& kernel) {
    std::istringstream lines(page);
    Cells cells;
    for (std::string line; cells.empty() && std::getline(lines, line);) {
        if (!contains(line, "| `" + kernel + "` |")) continue;
        std::istringstream row(line.substr(1));
        for (std::string cell; std::getline(row, cell, '|');) cells.push_back(cell);
    }
    return cells;
}

double numberIn(std::string cell) {
    std::erase(cell, ',');
    return std::stod(cell);
}

constexpr const char* kMatmulPage = "<!-- times cpu_matmul cpu -->\n<!-- end -->\n";
constexpr const char* kMlpPage = "<!-- times mlp cpu -->\n<!-- end -->\n";

}  // namespace

TEST_CASE("bench lessons rewrites its own tables in a page, and nothing else") {
    const TempFolder pages;
    const std::string others = "between\n<!-- times mlp gpu -->\n| kept |\n<!-- end -->\nlast";
    pages.write("mlp.md", "first\n<!-- times mlp cpu -->\n| stale |\n<!-- end -->\n" + others);
    pages.write("cpu_matmul.md", "\xef\xbb\xbf<!-- times cpu_matmul cpu --> \r\n<!-- end -->\r\n");
    const Outcome outcome = rewriteForCpu(pages);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);

    const std::string mlp = textOf(pages.path("mlp.md"));
    CHECK(mlp.starts_with("first\n<!-- times mlp cpu -->\n\n| step | kernel |"));
    CHECK(mlp.ends_with("\n<!-- end -->\n" + others));
    CHECK(!contains(mlp, "stale"));
    CHECK_CONTAINS(mlp, "| [3. skipping zeros](../../lessons/mlp/3_skipping_zeros.cpp) |");

    const std::string matmul = textOf(pages.path("cpu_matmul.md"));
    CHECK(std::ranges::count(matmul, '\r') == std::ranges::count(matmul, '\n'));
    std::size_t at = 0;
    for (const char* step : {"plain", "ordered", "simd", "registers", "packed", "threads", "blas"})
        CHECK((at = matmul.find(std::string("`matmul-cpu-") + step, at)) != matmul.npos);
    CHECK_CONTAINS(matmul, "| BLAS (2 threads) |");
    CHECK(textOf(pages.path("roofline_cpu.png")).starts_with("\x89PNG"));
    CHECK(!std::filesystem::exists(pages.path("roofline_gpu.png")));

    // The columns agree with each other, to their three digits.
    const Cells plain = cellsFor(matmul, "matmul-cpu-plain"),
                ordered = cellsFor(matmul, "matmul-cpu-ordered");
    REQUIRE(ordered.size() >= 6);
    const double milliseconds = numberIn(ordered[2]), operations = 2 * 128 * 256 * 64;
    CHECK(numberIn(ordered[3]) / (operations / milliseconds / 1e6) ==
          doctest::Approx(1).epsilon(0.02));
    CHECK(numberIn(ordered[4]) / (numberIn(plain[2]) / milliseconds) ==
          doctest::Approx(1).epsilon(0.02));
}

TEST_CASE("a page without its markers is named before anything is timed or written") {
    const std::pair<const char*, const char*> faults[]{
        {"prose\n", "mlp.md: there is no line <!-- times mlp cpu -->"},
        {"\n<!-- times mlp cpu -->\nprose", "mlp.md, line 2: <!-- times mlp cpu --> is not closed"},
        {"<!-- times mlp cpu -->\nprose\n<!-- counts mlp -->\n<!-- end -->\n", "mlp.md, line 1: "}};
    for (const auto& [page, words] : faults) {
        const TempFolder pages;
        pages.write("cpu_matmul.md", kMatmulPage);
        pages.write("mlp.md", page);
        const Outcome outcome = rewriteForCpu(pages);
        CHECK(outcome.status == 1);
        CHECK(outcome.out == "");
        CHECK_CONTAINS(outcome.err, words);
        CHECK(textOf(pages.path("cpu_matmul.md")) == kMatmulPage);
        CHECK(textOf(pages.path("mlp.md")) == page);
    }
    const TempFolder pages;
    pages.write("mlp.md", kMlpPage);
    CHECK_CONTAINS(rewriteForCpu(pages).err, "cpu_matmul.md: ");
}

TEST_CASE("bench lessons --kernel times one kernel beside the peer for its work") {
    const std::pair<const char*, const char*> pairs[]{
        {"matmul-cpu-simd", "matmul-cpu-blas"},
        {"lessons/mlp/3_skipping_zeros.cpp", "mlp-cpu-fused"},
        {"correlate-cpu-plain", "correlate-cpu-simd"}};
    for (const auto& [kernel, peer] : pairs) {
        const Outcome outcome = benchLessons(std::string("--json --kernel ") + kernel);
        REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
        CHECK_CONTAINS(outcome.out, std::string("\"peer\":\"") + peer + "\"");
        CHECK(outcome.out.find("\"case\"") == outcome.out.rfind("\"case\""));
    }
    for (const char* call :
         {"--kernel nothing", "--kernel softmax-cpu-plain", "--kernel matmul-cpu-simd --pages x",
          "--kernel matmul-gpu-plain --device cpu", "--model x"}) {
        CAPTURE(call);
        const Outcome outcome = benchLessons(call);
        CHECK(outcome.status == 2);
        CHECK(outcome.out == "");
    }
}

TEST_CASE("bench lessons climbs the GPU's ladders") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("needs a real GPU");
    const Outcome outcome = benchLessons("--device cuda");
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    for (const char* kernel :
         {"matmul-gpu-naive", "mlp-gpu-layers", "correlate-gpu-pairs", "generate-gpu-graph"})
        CHECK_CONTAINS(outcome.out, kernel);
}

TEST_CASE("the emulator's counts are those in the pages") {
    if (!detail::gpu::emulated()) return skip("needs CUDA=emulated");
    const TempFolder pages;
    const Cells names{"gpu_matmul.md", "mlp.md", "correlator.md", "language.md"};
    for (const std::string& name : names)
        pages.write(name, textOf(sourcePath("docs/lessons/" + name)));
    const Outcome outcome = benchLessons("--pages " + shellWord(pages.path("")));
    REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
    CHECK_CONTAINS(outcome.out, " 2. coalescing ");
    CHECK(!contains(outcome.out, "](../"));
    for (const std::string& name : names)
        CHECK_MESSAGE(
            textOf(pages.path(name)) == textOf(sourcePath("docs/lessons/" + name)), name,
            " is out of date; run this build's `tensorf bench lessons --pages docs/lessons`");
}

TEST_CASE("the emulator bears out each GPU matmul step's flopsPerByte") {
    using namespace detail;
    if (!gpu::emulated()) return skip("needs CUDA=emulated");
    constexpr Index kM = 256, kN = 256, kLongest = 128;  // whole tiles
    const Tensorf<2> a({kM, kLongest}, Place::Device), b({kLongest, kN}, Place::Device),
        c({kM, kN}, Place::Device);
    Index steps = 0;
    for (const KernelEntry* kernel : Registered::all()) {
        const auto* product = std::get_if<MatmulEntry>(&kernel->function);
        if (product == nullptr || kernel->side != Side::Gpu || kernel->traits.flopsPerByte == 0)
            continue;
        CAPTURE(kernel->name);
        // In a large product neither the stores count, nor the pass that rounds the operands. That
        // pass loads single floats. The tensor cores' loop loads 16 bytes, and fetches beyond its
        // end.
        const bool packs = kernel->traits.precision != Precision::F32;
        const auto bytesAt = [&](Index k) {
            const auto call = [&] {
                (*product)(contiguous(a.data(), kM, k), contiguous(b.data(), k, kN), view(c), {});
            };
            double bytes = 0;
            for (const emulator::Traffic& line : emulator::inspect(call).traffic)
                if (line.what == "global load" && (!packs || line.least == 16 * line.requests))
                    bytes += 32 * double(line.cost);
            return bytes;
        };
        const double bytesForEachK = packs ? (bytesAt(128) - bytesAt(64)) / 64 : bytesAt(32) / 32;
        CHECK(kernel->traits.flopsPerByte == doctest::Approx(2 * kM * kN / bytesForEachK));
        ++steps;
    }
    CHECK(steps >= 8);
}

TEST_CASE("skipping zeros on the CPU skips no NaN") {
    using namespace detail;
    const auto entry = std::ranges::find(Registered::all(), "mlp-cpu-sparse", &KernelEntry::name);
    REQUIRE(entry != Registered::all().end());
    const Tensorf<2> weight(4, 4), x(2, 4), y(2, 4);
    const Tensorf<1> bias(4);
    weight.fill(2), bias.fill(1);
    x(0, 1) = NAN, x(1, 3) = 5;
    const LayerView layer{view(weight), view(bias), Activation::Relu};
    prepared(std::get<MlpEntry>((*entry)->function), {&layer, 1})(view(x), view(y));
    CHECK(std::isnan(y(0, 2)));
    CHECK(y(1, 2) == 11);
}
