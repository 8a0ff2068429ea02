#include "io/model.h"

#include <sys/stat.h>

#include <filesystem>

#include "fast/mlp/packing.h"
#include "io/quotes.h"
#include "tests/models.h"

TEST_CASE("a model file of version 1 opens whole") {
    const Mlp net = loadMlp(sourcePath("tests/fixtures/model_v1.safetensors"));
    const Tensorf<2> y(1, 2);
    const float x[] = {2, 0, 1};
    net.forward(Tensorf<2>::wrap(x, {1, 3}), y);
    CHECK(y(0, 0) == 3.25);
    CHECK(y(0, 1) == -3.625);
}

TEST_CASE("every layer type and activation of version 1 gives PyTorch's outputs") {
    const detail::Model model =
        detail::loadModel(sourcePath("tests/fixtures/model_v1_every_layer.safetensors"));
    CHECK(model.check->inputs.shape(0) == 16);
    CHECK(model.check->error < 2e-6);
    CHECK(errorOn(model.net, model.check->inputs, model.check->outputs) < 1e-5);
    CHECK(model.labels == std::vector<std::string>{"setosa", "versicolor", "virginica"});
    CHECK(model.source.starts_with("PyTorch 2."));
}

TEST_CASE("the shipped model has no weights that the GPU's fused kernels decline") {
    const std::vector<Layer> layers = loadMlp(sourcePath("models/digits.safetensors")).layers();
    for (const detail::LayerView& layer : detail::viewsOf(layers))
        CHECK(detail::gpu::mlp::weightingOf(layer) != detail::gpu::mlp::Weighting::Unfit);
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
    CHECK(!model(ModelFile().replace("pixels", "other")).pixels);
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
                "a.pt: this is a zip archive, as torch.save writes");
    CHECK_FAILS(load("\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j\xa8P\x19"), "a Python pickle");
    CHECK_FAILS(load("\x08\x08\x12\x07pytorch\x1a"), "an ONNX file");
    CHECK_FAILS(load("\x89HDF\r\n\x1a\n"), "an HDF5 file");
    CHECK_FAILS(load("\n\n<!DOCTYPE html>"), "a web page");
    CHECK_FAILS(loadMlp("/dev/zero"), "a pipe or a device");
    REQUIRE(mkfifo(folder.path("pipe").c_str(), 0600) == 0);
    CHECK_FAILS(loadMlp(folder.path("pipe")), "a pipe or a device");
    CHECK_FAILS(load("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
    CHECK_FAILS(load(ModelFile().replace("tensorf.version", "format")), "not a tensorf model");
}

TEST_CASE("a model file that is cut anywhere is refused") {
    const std::string whole = ModelFile().bytes();
    CHECK_FAILS(loadMlp(nullptr, 0), "empty");
    for (std::size_t size = 1; size < whole.size(); ++size)
        CHECK_FAILS(load(whole.substr(0, size)), size < 9 ? "not a safetensors file" : "cut short");
}

TEST_CASE("a header that does not describe a network is refused with the cause") {
    const std::string deep = std::string(20, '[') + std::string(20, ']');
    const std::vector<std::array<std::string, 3>> faults{
        {R"(version":"1")", R"(version":"2")", R"(format version "2", but this tensorf reads 1)"},
        {"linear", "conv", R"(unknown layer type "conv")"},
        {"relu", "swish", R"(unknown activation "swish")"},
        {R"("w":)", R"("v":)", R"(the tensor "w" is missing)"},
        {"F32", "I32", R"(of type "I32", not F64, F32, F16 or BF16)"},
        {R"("b":)", R"("w":)", R"(the header has the key "w" twice)"},
        {"[16,24]", "[8,16]", R"(the tensor "b" overlaps another)"},
        {R"([2,2],"data_offsets":[0,16])", R"([1,2],"data_offsets":[0,8])", "a gap before it"},
        {R"([1,2],"data_offsets":[32,40])", R"([1,1],"data_offsets":[32,36])",
         "its tensors end at"},
        {R"(\"bias\":\"b\",)", "", R"(no layer uses the tensor "b")"},
        {R"(\"weight\":\"w\",)", "", "layer 0 in tensorf.layers: the entry has no valid weight"},
        {"activation", "activaton", R"(the key "activaton" is unknown)"},
        {R"(relu\")", R"(relu\",\"alpha\":2)", R"("alpha" is unknown for a linear layer with)"},
        {R"(relu\")", R"(elu\",\"alpha\":1e39)", "no valid alpha"},
        {R"(version":"1")", R"(version":1)", "is not a string"},
        {R"("tensorf.pixels")", R"("tensorf.labels":"[1]","p")", "lists 1, but the network has 2"},
        {R"("tensorf.pixels")", R"("tensorf.labels":"[1,{}]","p")", "neither a string nor a"},
        {"[2,2]", "[4]", "is (4), but must have 2 axes"},
        {"[2,2]", "[4,1]", R"(layer 0 has 4 outputs, but its tensor "b" has 2 values)"},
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
    CHECK_FAILS(load(ModelFile().set(9, INFINITY)),
                R"("check.outputs" has a value that is not finite)");
    CHECK_FAILS(load(ModelFile().set(6, NAN)), R"("check.inputs" has a value that is not finite)");
    CHECK_FAILS(load(ModelFile().set(6, -9).set(7, -1).set(8, 0).set(9, 0)), "proves nothing");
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

TEST_CASE("a header may have space around it, as the format's own library allows") {
    ModelFile file;
    file.header = " \n" + file.header + "   ";
    CHECK(load(file).inputs() == 2);
}

TEST_CASE("what is past a limit is refused from the header alone") {
    const Shapes one{{"w", {1, 1}}, {"check.inputs", {1, 1}}, {"check.outputs", {1, 1}}};
    const std::string linear = R"({"type":"linear","weight":"w"})";
    CHECK(load(fileOf(one, "[" + repeated(linear + ",", 999) + linear + "]")).outputs() == 1);
    CHECK_FAILS(load(fileOf(one, "[" + repeated(linear + ",", 1000) + linear + "]")),
                "1001 layers, but the limit is 1000");
    CHECK_FAILS(load(fileOf(one, R"([{"type":"softmax"}])")), "no layer with weights");
    CHECK_FAILS(
        load(fileOf({{"w", {1, 1}}, {"check.inputs", {257, 1}}, {"check.outputs", {257, 1}}},
                    "[" + linear + "]")),
        "257 samples, but the limit is 256");
    CHECK_FAILS(load(fileOf({{"w", {10000, 1}}},
                            "[" + linear + repeated(R"(,{"type":"softmax"})", 999) + "]")),
                "would unfold into");
    CHECK_FAILS(load(fileOf({{"weight", {0, 3}}})), "is empty");
    CHECK_FAILS(load(fileOf({{repeated("a", 256), {1}}})), "longer than the limit");
    CHECK_FAILS(load(ModelFile{"{" + std::string(1 << 20, ' ') + "}"}), "limit of 1 MiB");

    // These files are sparse: they take no room on the disk, and must take none in memory.
    const TempFolder folder;
    const auto huge = [&](const std::string& shape, Index bytes) {
        const std::string start = ModelFile{
            R"({"weight":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":[0,)" +
                std::to_string(bytes) + "]}}",
            {}}.bytes();
        std::filesystem::resize_file(folder.write("huge", start), start.size() + bytes);
        return loadMlp(folder.path("huge"));
    };
    CHECK_FAILS(huge("[1,1048577]", 4 * Index{1048577}), "the limit for a layer's width");
    CHECK_FAILS(huge("[32768,32768]", Index{4} << 30), "but the limit is 67108864");
}

TEST_CASE("the self-check of a large network runs only as many samples as are quick") {
    std::vector<Layer> layers(40,
                              {Tensorf<2>(1, 1 << 16), Tensorf<1>(1 << 16), {}, LayerType::Scale});
    layers.back().bias.fill(1);
    const Tensorf<2> ones(3, 1 << 16);
    ones.fill(1);
    const detail::SelfCheck check = detail::runSelfCheck(layers, ones, ones);
    CHECK(check.inputs.shape(0) == 1);
    CHECK(check.inFile == 3);
}

TEST_CASE("a name from a file cannot command a terminal") {
    CHECK(
        detail::inQuotes(
            "\x1b[2J\n\xc2\x9b\xe2\x80\xae\xff\xc0\x80 é\xe2\x80") ==  // NOLINT(misc-misleading-bidirectional)
        R"("\x1b[2J\x0a\u009b\u202e\xff\xc0\x80 é\xe2\x80")");
    CHECK_FAILS(load(ModelFile().replace("relu", R"(\\u001b)")), R"(activation "\x1b")");
}
