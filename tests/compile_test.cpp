// Tests that run a compiler: the single header, every vector width, and the code in the docs.
#include "fast/simd.h"
#include "tests/support.h"

namespace {

/// Builds a program and runs it from the root of the source tree.
Outcome buildAndRun(const std::string& compile, const std::string& runner = "") {
    const TempFolder folder;
    const std::string program = shellWord(folder.path("program"));
    const Outcome built = shell(compile + " -o " + program);
    REQUIRE_MESSAGE(built.status == 0, built.err);
    return shell(runner + " " + program);
}

std::string withSingleHeader(const std::string& compiler = fromMake("TENSORF_CXX")) {
    return compiler + " -std=c++20 -Wall -Wextra -Werror -I" +
           shellWord(fromMake("TENSORF_BUILD")) + " ";
}

/// Without optimisation, unless the compiler's words ask for it: it costs more than it saves.
void checkKernels(const std::string& compiler, int lanes, const std::string& runner = "") {
    if (!needFull()) return;
    const Outcome run =
        buildAndRun(withSingleHeader(compiler) + "-I. tests/programs/kernels.cpp", runner);
    CHECK(run.out == "right with " + std::to_string(lanes) + " lanes\n");
}

/// One program from every block of the docs: each becomes a scope of main.
std::string programOfDocs(const std::string& header) {
    std::string program = "#include " + header + "\nint main() {\n";
    for (const std::string& block : codeInDocs("cpp")) program += "{\n" + block + "}\n";
    return program + "}\n";
}

void checkDocsRun(const std::string& compile) {
    const Outcome run = buildAndRun(compile);
    CHECK_MESSAGE(run.status == 0, run.err);
    CHECK_CONTAINS(run.out, "Tensor (64, 10)");
}

}  // namespace

TEST_SUITE_BEGIN("compile");

TEST_CASE("the code in the docs runs with the library") {
    const TempFolder folder;
    const std::string build = shellWord(fromMake("TENSORF_BUILD"));
    checkDocsRun(withSingleHeader() +
                 folder.write("docs.cpp", programOfDocs("<tensorf/engine.h>")) + " -I" + build +
                 "/include " + build + "/libtensorf.a " + fromMake("TENSORF_LINK"));
}

TEST_CASE("the docs' program with a language model links as they say, and continues its text") {
    const TempFolder folder;
    const std::string build = shellWord(fromMake("TENSORF_BUILD"));
    const char* gpt2 = std::getenv("TENSORF_GPT2");
    std::string code = codeInDocs("c++").at(0);
    for (std::size_t at = 0; gpt2 != nullptr && (at = code.find("\"data/gpt2")) != code.npos;)
        code.replace(at + 1, 9, gpt2);
    const std::string source = "#include <tensorf/language.h>\nint main() {\n" + code + "}\n";
    const Outcome run =
        buildAndRun(withSingleHeader() + folder.write("docs.cpp", source) + " -I" + build +
                    "/include " + build + "/libtensorf.a " + fromMake("TENSORF_LINK"));
    if (gpt2 == nullptr && run.status != 0)
        CHECK_CONTAINS(run.err, "data/gpt2");
    else
        CHECK_CONTAINS(run.out, " he was afraid of the dark.");
}

TEST_CASE("the single header runs the docs' code, and its own example beside that second unit") {
    const TempFolder folder;
    const std::string compiler = withSingleHeader() + "-march=native ";
    const std::string docs = folder.write("docs.cpp", programOfDocs("\"tensorf.h\""));
    const std::string object = shellWord(folder.path("docs.o"));
    checkDocsRun(compiler + "-c " + docs + " -o " + object + " && " + compiler + object);

    std::istringstream header(textOf(fromMake("TENSORF_BUILD") + "/tensorf.h"));
    std::string example;
    for (std::string line; std::getline(header, line) && !contains(line, "g++");)
        if (line.starts_with("//     ")) example += line.substr(7) + "\n";
    // With a second unit, the linker complains of any function that is not inline.
    const Outcome run = buildAndRun("objcopy --localize-symbol=main " + object + " && " + compiler +
                                    "-O3 " + folder.write("app.cpp", example) + " " + object);
    CHECK(run.status == 0);
    CHECK_CONTAINS(run.out, "Tensor (10)\n[");
}

TEST_CASE("the single header plugs in the tuned kernels that a program calls, and no others") {
    const TempFolder folder;
    const std::string source = folder.write("app.cpp", R"(
        #define TENSORF_NO_LOADER
        #include "tensorf.h"
        using namespace tensorf;
        int main() {
            Mlp({Layer{Tensorf<2>(2, 2)}});
            correlate(Tensor<Ci8, 3>(8, 1, 2), Tensor<Cf32, 3>(1, 2, 2));
            const detail::Entries& tuned = detail::table(false).tuned;
            std::cout << !!tuned.network << !!tuned.correlate << !!tuned.beamform;
        })");
    CHECK(buildAndRun(withSingleHeader() + source).out == "110");
}

// The other tests run on this build's own width, so here that one is left out.
constexpr const char* kOwnWidth = "this build's own vector width, which the other tests use";

TEST_CASE("the kernels are right with 16 lanes and an unsigned char, on any processor") {
    checkKernels(fromMake("TENSORF_CXX") + " -DTENSORF_LANES=16 -funsigned-char -Wno-psabi", 16);
}

#ifdef __x86_64__

TEST_CASE("the kernels are right with SSE2") {
    checkKernels(fromMake("TENSORF_CXX") + " -march=x86-64 -DEVERY_TYPE", 4);
}

TEST_CASE("the kernels are right with AVX2") {
    if (!__builtin_cpu_supports("avx2")) return skip("this processor has no AVX2");
    if (detail::kLanes == 8) return skip(kOwnWidth);
    checkKernels(fromMake("TENSORF_CXX") + " -mavx2 -mfma", 8);
}

TEST_CASE("the kernels are right with AVX-512") {
    if (!__builtin_cpu_supports("avx512f")) return skip("this processor has no AVX-512");
    if (detail::kLanes == 16) return skip(kOwnWidth);
    checkKernels(fromMake("TENSORF_CXX") + " -mavx512f", 16);
}

#endif

TEST_CASE("the kernels are right with NEON, under qemu") {
    if (shell("command -v aarch64-linux-gnu-g++ && command -v qemu-aarch64").status != 0)
        return skip("needs aarch64-linux-gnu-g++ and qemu-aarch64");
    checkKernels("aarch64-linux-gnu-g++ -static -O1 -march=armv8.2-a+dotprod", 4, "qemu-aarch64");
}

TEST_SUITE_END;
