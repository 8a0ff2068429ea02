// The five files on their own, and what the demo says when one of their plain loops is wrong.
#include "fast/gpu.h"
#include "tests/changed_tree.h"

namespace {

const std::string kCpuLine = "g++ -std=c++20 -I. main.cpp -lopenblas && ./a.out";
const std::string kGpuLine =
    "nvcc -std=c++20 --expt-relaxed-constexpr -I. main.cpp kernels.cu -lopenblas -lcublas && "
    "./a.out";

struct FiveFiles : TempFolder {
    FiveFiles() {
        const Outcome copied = shell(
            "cp -R --parents tensor.h ops.h models/mlp.h kernels.cu main.cpp "
            "models/digits.safetensors models/samples/28x28 " +
            shellWord(path("")));
        REQUIRE_MESSAGE(copied.status == 0, copied.err);
    }
    Outcome run(const std::string& line) const {
        return shell("cd " + shellWord(path("")) + " && " + line);
    }
};

void checkWholeDemo(const Outcome& demo, const std::string& side) {
    REQUIRE_MESSAGE(demo.status == 0, demo.out, demo.err);
    CHECK_CONTAINS(demo.out, "9_table_edge.png             9 ok");
    CHECK_CONTAINS(demo.out, "and found at (+0.35, +0.50) (-0.45, +0.10) (+0.15, -0.50)");
    CHECK_CONTAINS(demo.out, "(+0.35, +0.50) ####################\n");  // the loudest beam
    CHECK_CONTAINS(demo.out, "On the " + side + ", every way");
}

/// A student's slip in each plain loop that the demo uses.
struct Slip {
    std::string operation, right, wrong;
};
const std::vector<Slip> kSlips{
    {"matmul", "a(i, k) * b(k, j)", "a(i, k) * b(k, 0)"},
    {"bias and activation", "x(row, i) + bias(i)", "x(row, i) - bias(i)"},
    {"bias and activation", "x < 0 ? 0 : x", "x"},
    {"softmax", "std::exp(x(row, i) - largest)", "std::exp2(x(row, i) - largest)"},
    {"argmax", "x(row, i) > x(row, best)", "x(row, i) < x(row, best)"},
    {"correlate", "a.re * b.im - a.im * b.re", "a.re * b.im + a.im * b.re"},
    {"beamform", "weight.re * float(sample.im)", "-weight.re * float(sample.im)"}};

/// ops.h with all of them, so that one build serves: $SLIP says which is made, counted from 1.
std::string opsWithSlips() {
    std::string ops = "#include <cstdlib>\n" + textOf("ops.h");
    ops.insert(
        ops.find("namespace tensorf"),
        "inline const int kSlip = std::getenv(\"SLIP\") ? std::atoi(std::getenv(\"SLIP\")) : 0;\n"
        "constexpr bool slips(int n) { return !__builtin_is_constant_evaluated() && kSlip == n; "
        "}\n");
    int number = 0;
    for (const auto& [operation, right, wrong] : kSlips) {
        const std::size_t at = ops.find(right);
        if (at == ops.npos) detail::fail("ops.h no longer has ", right);
        std::ostringstream either;
        either << "(slips(" << ++number << ") ? (" << wrong << ") : (" << right << "))";
        ops.replace(at, right.size(), either.str());
    }
    return ops;
}

template <class Folder>
void checkEachSlipIsNamed(const Folder& folder, const std::string& program) {
    int number = 0;
    for (const Slip& slip : kSlips) {
        const Outcome demo = folder.run("SLIP=" + std::to_string(++number) + " " + program);
        CHECK_MESSAGE(demo.status == 1, slip.wrong);
        CHECK_CONTAINS(demo.err, slip.operation + ": output ");
    }
}

}  // namespace

TEST_SUITE_BEGIN("core");

TEST_CASE("the README and main.cpp give the lines that are tested here") {
    for (const char* file : {"README.md", "main.cpp"})
        for (const std::string& line : {kCpuLine, kGpuLine}) CHECK_CONTAINS(textOf(file), line);
}

TEST_CASE("the five files alone give the whole demo, by one line of g++") {
    const FiveFiles folder;
    checkWholeDemo(folder.run(kCpuLine), "CPU");

    const Outcome cutShort = folder.run("truncate -s 500000 models/digits.safetensors && ./a.out");
    CHECK(cutShort.status == 1);
    CHECK_CONTAINS(cutShort.err, "models/digits.safetensors: the weights are missing or damaged");
}

TEST_CASE("the five files alone give it on a GPU, by one line of nvcc") {
    if (!needGpu()) return;
    if (detail::gpu::emulated()) return skip("needs a real GPU");
    checkWholeDemo(FiveFiles().run("PATH=$PATH:/usr/local/cuda/bin && " + kGpuLine), "GPU");
}

TEST_CASE("a slip in any plain loop stops the five files' demo, which names the operation") {
    const FiveFiles folder;
    folder.write("ops.h", opsWithSlips());
    checkWholeDemo(folder.run(kCpuLine), "CPU");
    checkEachSlipIsNamed(folder, "./a.out");
}

TEST_CASE("no tuned kernel hides such a slip from make run") {
    if (!needMake()) return;
    const ChangedTree tree;
    tree.write("ops.h", opsWithSlips());
    const Outcome right = tree.run("make build/demo && build/demo");
    REQUIRE_MESSAGE(right.status == 0, right.err);
    CHECK_CONTAINS(right.out, "9_table_edge.jpg");
    checkEachSlipIsNamed(tree, "build/demo");
}

TEST_SUITE_END;
