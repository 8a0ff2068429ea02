#include "io/model.h"

#include "tests/files.h"

namespace {

Mlp load(const std::string& bytes) { return loadMlp(bytes.data(), bytes.size()); }
Mlp load(const ModelFile& file) { return load(file.bytes()); }

}  // namespace

TEST_CASE("a model file of version 1 opens whole") {
    const Mlp net = loadMlp(sourcePath("tests/fixtures/model_v1.safetensors"));
    const Tensorf<2> y(1, 2);
    const float x[] = {2, 0, 1};
    net.forward(Tensorf<2>::wrap(x, {1, 3}), y);
    CHECK(y(0, 0) == 3.25);
    CHECK(y(0, 1) == -3.625);
}

TEST_CASE("the shipped model is 784-256-128-10") {
    const std::vector<Layer> layers = loadMlp(sourcePath("models/digits.safetensors")).layers();
    REQUIRE(layers.size() == 3);
    CHECK(layers[0].weight.shape() == std::array<Index, 2>{256, 784});
    CHECK(layers[2].weight.shape() == std::array<Index, 2>{10, 128});
}

TEST_CASE("how pixels become inputs is read from the file, and never guessed") {
    const TempFolder folder;
    const auto model = [&](const ModelFile& file) {
        return detail::loadModel(folder.write("m", file.bytes()));
    };
    CHECK(model(ModelFile()).pixels->scale == 0.5);
    CHECK(model(ModelFile().replace(":0}", ":-1}")).pixels->offset == -1);
    CHECK_FAILS(model(ModelFile().replace("scale", "gain")),
                "m: tensorf.pixels has no valid scale");
    CHECK_FAILS(model(ModelFile().replace("pixels", "other")).requirePixels(),
                "m: the model is not for images");
}

TEST_CASE("a model loads from memory at any alignment") {
    const std::string shifted = " " + ModelFile().bytes();
    const Mlp net = loadMlp(shifted.data() + 1, shifted.size() - 1);
    const float x[] = {1, 4};
    const Tensorf<2> y(1, 2);
    net.forward(Tensorf<2>::wrap(x, {1, 2}), y);
    CHECK(y(0, 0) == 0);
    CHECK(y(0, 1) == 9);
}

TEST_CASE("a model file that is missing, empty or of another kind is refused by name") {
    const TempFolder folder;
    CHECK_FAILS(loadMlp(folder.path("none")), "none: cannot open the file: No such file");
    CHECK_FAILS(loadMlp(folder.path("")), "is a folder");
    CHECK_FAILS(loadMlp(folder.write("empty", "")), "empty: the file is empty");
    CHECK_FAILS(loadMlp(folder.write("a.pt", "PK\x03\x04 a zip archive")),
                "a.pt: this is not a safetensors file");
    CHECK_FAILS(load("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
    CHECK_FAILS(load(ModelFile().replace("tensorf.version", "format")), "not a tensorf model");
}

TEST_CASE("a model file that is cut anywhere is refused") {
    const std::string whole = ModelFile().bytes();
    for (std::size_t size = 0; size < whole.size(); ++size)
        CHECK_FAILS(load(whole.substr(0, size)), size < 9 ? "not a safetensors file" : "cut short");
}

TEST_CASE("a header that does not describe a network is refused with the cause") {
    const std::string deep = std::string(20, '[') + std::string(20, ']');
    const std::vector<std::array<std::string, 3>> faults{
        {R"(version":"1")", R"(version":"2")", R"(format version "2", but this tensorf reads 1)"},
        {"linear", "conv", R"(unknown layer type "conv")"},
        {"relu", "swish", R"(unknown activation "swish")"},
        {R"("w":)", R"("v":)", R"(the tensor "w" is missing)"},
        {"F32", "F16", R"(of type "F16", not F32)"},
        {"[2,2]", "[4]", "is (4), but must have 2 axes"},
        {"[2,2]", "[4,1]", "weights of (4, 1) and a bias of (2)"},
        {"[2,2]", "[2,3]", "takes 24 bytes, but the file gives it 16"},
        {"[2,2]", "[-2,-2]", "no valid shape"},
        {"[2,2]", "[4294967296,4294967296]", "too large"},
        {"[0,16]", "[16,0]", "no valid data_offsets"},
        {"[0,16]", deep, "nests deeper"},
        {"[1,2]", "[2,1]", "the samples are (2, 1) and (1, 2)"},
        {"}}", "}", "the header is not valid JSON"}};
    for (const auto& fault : faults)
        CHECK_FAILS(load(ModelFile().replace(fault[0], fault[1])), fault[2]);
}

TEST_CASE("weights that are not finite, or that miss the file's own samples, are refused") {
    CHECK_FAILS(load(ModelFile().set(0, NAN)), "not finite");
    CHECK_FAILS(load(ModelFile().set(4, INFINITY)), "not finite");
    CHECK_FAILS(load(ModelFile().set(3, 2.01f)),
                "give 7.03 for output 1 of sample 0, but it records 7");
    CHECK_FAILS(load(ModelFile().set(9, INFINITY)), "damaged");
    CHECK_FAILS(load(ModelFile().set(6, NAN)), "damaged");
}

TEST_CASE("no change to one byte of a model file gives anything but a network or an Error") {
    const std::string whole = ModelFile().bytes();
    int refused = 0;
    for (std::size_t at = 0; at < whole.size(); ++at)
        for (const char byte : {'\xff', '9', '"', '['}) {
            std::string changed = whole;
            changed[at] = byte;
            refused += errorOf([&] { load(changed); }).starts_with("model in memory: ");
        }
    CHECK(refused > 3 * std::ssize(whole));
}
