// `tensorf info` and `tensorf embed`, run as a user runs them.
#include "io/model.h"
#include "tests/files.h"

namespace {

Outcome run(const std::string& arguments) {
    return shell(shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " " + arguments);
}

std::string fixture(const std::string& name) {
    return sourcePath("tests/fixtures/" + name + ".safetensors");
}

constexpr const char* kActivations = " --activation leaky_relu:0.2,tanh,silu,softmax";

/// ModelFile's network, with text that would end a comment or a string, or command a terminal.
/// Its first weight is the smallest float, and its third is -0.
std::string awkwardModel(const TempFolder& folder) {
    ModelFile file;
    file.replace(R"("tensorf.version")",
                 R"("tensorf.source":"\n#error */ \u202e\u001b[2J @NAME@ %s?)"
                 R"(?/\\",)"
                 R"("tensorf.labels":"[\"a\\\"\\u0000\\n1\",\"\u00e9\\\\\"]","tensorf.version")");
    file.set(0, 0x1p-149f).set(2, -0.0f).set(8, 0);
    return shellWord(folder.write("\xff\n#error \\", file.bytes()));
}

}  // namespace

TEST_CASE("info lists the layers, the parameters and the self-check") {
    const std::string shipped =
        run("info " + shellWord(sourcePath("models/digits.safetensors"))).out;
    CHECK_CONTAINS(shipped, "parameters  235,146\n");  // 785·256 + 257·128 + 129·10
    CHECK_CONTAINS(shipped, "self-check  passed on");
    CHECK_CONTAINS(shipped, "784     256  relu                 200,960  layers.0.weight");

    const std::string every = run("info --json " + shellWord(fixture("model_v1_every_layer"))).out;
    CHECK_CONTAINS(every, R"({"type":"layer_norm","inputs":7,"outputs":7,"activation":"gelu",)"
                          R"("parameters":14,"tensors":["4.weight","4.bias"],"epsilon":0.1})");
    CHECK_CONTAINS(every, R"("labels":["setosa","versicolor","virginica"],"pixels":null)");
    CHECK_CONTAINS(every, R"("self_check":{"passed":true,"samples":16,)");

    const std::string bare = "info " + shellWord(fixture("state_dict")) + kActivations;
    CHECK_CONTAINS(run(bare).out, "self-check  none: a bare state dict");
    CHECK_CONTAINS(run(bare + " --json").out, R"("self_check":null)");
}

TEST_CASE("info shows a file's names as text, and its numbered labels as numbers") {
    const TempFolder folder;
    const std::string model = awkwardModel(folder);
    const std::string shown = run("info " + model).out, json = run("info --json " + model).out;
    CHECK_CONTAINS(shown, R"(/\xff\x0a#error)");
    CHECK_CONTAINS(shown, R"(\x0a#error */ \u202e\x1b[2J)");
    CHECK_CONTAINS(json, R"(/\ufffd\n#error \\")");
    CHECK_CONTAINS(json, R"("source":"\n#error */ \u202e\u001b[2J)");

    ModelFile numbered;
    numbered.replace(R"("tensorf.pixels")", R"("tensorf.labels":"[-1,2.5]","p")");
    CHECK_CONTAINS(run("info --json " + folder.write("n", numbered.bytes())).out,
                   R"("labels":[-1,2.5])");
}

TEST_CASE("embed makes a usable name from any file's, and keeps the files that it must") {
    const TempFolder folder;
    const std::string model = folder.write("model.h", ModelFile().bytes());
    const auto embed = [&](const std::string& output, const std::string& more = "") {
        return run("embed " + model + " -o " + shellWord(folder.path(output)) + more);
    };
    for (const auto& [file, name] : {std::pair{"My--Net v2.h", "my_net_v2"},
                                     {"3layer.hpp", "model_3layer"},
                                     {"default.h", "model_default"},
                                     {"std.h", "model_std"},
                                     {"linux.h", "model_linux"},
                                     {"é.h", "model"}}) {
        CHECK(embed(file).status == 0);
        CHECK_CONTAINS(textOf(folder.path(file)),
                       "namespace tensorf::embedded::" + std::string(name) + " {");
    }
    CHECK(embed("std.h", " --name again").status == 0);
    const std::string earlier = textOf(folder.path("std.h"));
    CHECK_CONTAINS(earlier, "namespace tensorf::embedded::again {");
    folder.write("old.h", earlier), folder.write("mine.h", "\nint f();");
    CHECK_CONTAINS(embed("mine.h").err, "mine.h: embed did not write this file");
    CHECK(textOf(folder.path("mine.h")) == "\nint f();");
    CHECK_CONTAINS(embed("old.h", " --name 'a b'").err, "try a_b");
    CHECK_CONTAINS(embed("old.h", " --name class").err, "try model_class");
    CHECK(embed("old.h", " --activation relu").status == 1);
    CHECK(textOf(folder.path("old.h")) == earlier);
    CHECK_CONTAINS(embed("./model.h").err, "this is an input");
    CHECK_CONTAINS(embed("tensorf.h").err, "the engine's own header");
    CHECK_CONTAINS(embed("other.safetensors").err, "ends in .h");
    CHECK(textOf(model) == ModelFile().bytes());
}

TEST_CASE("embedded models run in a program that has no loader, with every bit as in their files" *
          doctest::test_suite("compile")) {
    const TempFolder folder;
    const auto embed = [&](const std::string& model, const char* output) {
        REQUIRE(run("embed " + model + " -o " + folder.path(output)).status == 0);
    };
    embed(shellWord(fixture("model_v1_every_layer")), "every.h");
    embed(shellWord(fixture("state_dict")) + kActivations, "main.h");
    embed(awkwardModel(folder), "awkward.h");
    // The docs' programs include these two. Here each is a function, and an argument runs them.
    embed(shellWord(fixture("model_v1_every_layer")), "digits.h");
    embed(shellWord(fixture("model_v1_every_layer")), "policy.h");
    std::string docs = "#include \"digits.h\"\n#include \"policy.h\"\n", calls;
    for (std::string block : codeInDocs("c++")) {
        if (!contains(block, "tensorf::embedded")) continue;
        const std::string name = "page" + std::to_string(docs.size());
        docs += block.replace(block.find("int main"), 8, "void " + name);
        calls += name + "(); ";
    }
    docs += "int runDocs() { " + calls + "return 0; }";
    const std::string source = folder.write("app.cpp", docs + R"(
        #include "every.h"
        #include "main.h"
        #include "awkward.h"
        using namespace tensorf::embedded;
        void dump(const tensorf::Mlp& net) {
            for (const tensorf::Layer& layer : net.layers()) {
                std::cout.write((const char*)layer.weight.data(), 4 * layer.weight.size());
                std::cout.write((const char*)layer.bias.data(), 4 * layer.bias.size());
            }
        }
        namespace bare = tensorf::embedded::main;
        int main(int argc, char**) {
            if (argc > 1) return runDocs();
            dump(every::load());
            dump(awkward::load());
            std::cout << awkward::labels[0] << awkward::labels[1] << awkward::pixelScale;
            if (every::check(every::load()) > 1e-5 || bare::check(bare::load()) > 1e-5) return 1;
            std::vector<tensorf::Layer> spoiled = every::load().layers();
            spoiled.back().bias[0] += 0.01f;
            try {
                every::check(tensorf::Mlp(spoiled));
            } catch (const tensorf::Error&) {
                return 0;
            }
            return 2;
        })");
    const Outcome program =
        shell(fromMake("TENSORF_CXX") +
              " -std=c++20 -Wall -Wextra -Wshadow -Werror -DTENSORF_NO_LOADER -I" +
              shellWord(fromMake("TENSORF_BUILD")) + " " + source + " -o " + folder.path("app") +
              " && " + folder.path("app"));
    REQUIRE_MESSAGE(program.status == 0, program.err);
    const Outcome ofDocs = shell(folder.path("app") + " docs");
    CHECK_CONTAINS(ofDocs.out, "off by ");
    CHECK_CONTAINS(ofDocs.out, "Tensor (1, ");

    std::string expected;
    const auto add = [&](const float* values, Index count) {
        expected.append(reinterpret_cast<const char*>(values), 4 * count);
    };
    for (const Layer& layer : loadMlp(fixture("model_v1_every_layer")).layers()) {
        add(layer.weight.data(), layer.weight.size());
        add(layer.bias.data(), layer.bias.size());
    }
    const float awkward[] = {0x1p-149f, -1, -0.0f, 2, 0, 1};
    add(awkward, 6);
    CHECK((program.out == expected + "a\"" + '\0' + "\n1é\\0.5"));
}
