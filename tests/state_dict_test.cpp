// Bare state dicts: their types, the order of their layers, and --activation.
#include "io/npy.h"
#include "tests/models.h"

namespace {

/// The weights' names in the order in which a state dict of these tensors runs.
std::string orderOf(const Shapes& tensors, const std::string& activation = "relu") {
    const TempFolder folder;
    std::string names;
    for (const auto& layer :
         detail::loadModel(folder.write("m", fileOf(tensors).bytes()), {activation}).plan)
        names += layer.weight.substr(0, layer.weight.rfind('.')) + " ";
    return names;
}

}  // namespace

TEST_CASE("a state dict of every float type, with norms and a prefix, gives PyTorch's outputs") {
    const std::string file = " " + textOf(sourcePath("tests/fixtures/state_dict.safetensors"));
    const auto recorded = [&](const std::string& key, Index columns) {
        std::istringstream numbers(file.substr(file.find('"' + key + "\":\"") + key.size() + 4));
        const Tensorf<2> values(4, columns);
        for (float& value : std::span(values.data(), values.size())) numbers >> value;
        return values;
    };
    const Mlp net =
        loadMlp(file.data() + 1, file.size() - 1, {"leaky_relu:0.2, Tanh,silu,softmax"});
    CHECK(errorOn(net, recorded("inputs", 3), recorded("outputs", 2)) < 1e-6);
}

TEST_CASE("a state dict that dfdx wrote gives PyTorch's outputs") {
    const auto folder = needData("models/mnist_dfdx");
    if (!folder) return;
    CHECK(errorOn(loadMlp(*folder + "/mnist.safetensors", {"relu"}),
                  loadNpy<float, 2>(*folder + "/inputs.npy"),
                  loadNpy<float, 2>(*folder + "/outputs.npy")) < 1e-5);
}

TEST_CASE("a state dict's activations are never guessed") {
    const std::string two = fileOf({{"fc1.weight", {3, 5}}, {"fc2.weight", {2, 3}}}).bytes();
    CHECK_FAILS(load(two), R"(Its layers are "fc1" (5 -> 3), "fc2" (3 -> 2). Say what lies)");
    const std::vector<Layer> layers = load(two, "elu:0.5").layers();
    CHECK(layers[0].activation == Activation(Activation::Elu, 0.5f));
    CHECK(layers[1].activation == Activation::None);
    CHECK_FAILS(load(two, "swish"), R"(unknown activation "swish"; this version has none, relu)");
    CHECK_FAILS(load(two, "relu,relu,none"), "lists 3, but the linear layers number 2");
    CHECK_FAILS(load(two, "relu:2"), "relu takes no parameter");
    CHECK_FAILS(load(two, "elu:1x"), "needs a number");
    CHECK_FAILS(load(two, "softmax"), "list one for each layer");
    CHECK_FAILS(load(ModelFile().bytes(), "relu"), "records its own activations");

    const std::string one = fileOf({{"weight", {1, 5}}, {"bias", {1}}}).bytes();
    CHECK(load(one).layers()[0].activation == Activation::None);
    CHECK_FAILS(load(one, "sigmoid"), R"(as in "sigmoid,")");
    CHECK(load(one, "sigmoid,").layers()[0].activation == Activation::Sigmoid);
}

TEST_CASE("numbers order a state dict's layers, and shapes settle the rest") {
    const std::vector<Index> square{4, 4}, first{4, 3}, last{2, 4};
    CHECK(orderOf({{"10.weight", square}, {"2.weight", square}, {"0.0.weight", square}}) ==
          "0.0 2 10 ");
    CHECK(orderOf({{"b.1.weight", {3, 4}}, {"b.0.weight", first}}) == "b.0 b.1 ");
    CHECK(orderOf({{"fc10.weight", square}, {"fc09.weight", square}}) == "fc09 fc10 ");
    CHECK(orderOf({{"hidden.weight", square}, {"input.weight", first}, {"output.weight", last}}) ==
          "input hidden output ");
    CHECK(orderOf({{"head.weight", last}, {"net.2.weight", square}, {"net.0.weight", square}}) ==
          "net.0 net.2 head ");
    CHECK_FAILS(orderOf({{"fc1.weight", square}, {"fc_out.weight", square}}),
                R"(ambiguous: it may be "fc_out" (4 -> 4), "fc1" (4 -> 4), or "fc1")");
    CHECK_FAILS(orderOf({{"encoder.weight", {2, 4}}, {"decoder.weight", {4, 2}}}),
                "as in 0.encoder.weight and 1.decoder.weight");
    CHECK(orderOf({{"0.encoder.weight", {2, 4}}, {"1.decoder.weight", {4, 2}}}) ==
          "0.encoder 1.decoder ");
    CHECK_FAILS(orderOf({{"fc.weight", first}, {"mu.weight", last}, {"sigma.weight", last}}),
                "do not form one chain");
    CHECK_FAILS(orderOf({{"enc1.weight", {4, 8}},
                         {"enc2.weight", {2, 4}},
                         {"dec2.weight", {4, 2}},
                         {"dec1.weight", {8, 4}}}),
                R"(or "enc1" (8 -> 4), "enc2")");
    CHECK(
        orderOf(
            {{"up2.weight", first}, {"up2.bias", {4}}, {"up1.weight", last}, {"up1.bias", {2}}}) ==
        "up2 up1 ");
    // Stored as (inputs, outputs), these would fit backwards.
    CHECK_FAILS(orderOf({{"fc1.weight", {3, 4}}, {"fc2.weight", {4, 2}}}), "do not form one chain");

    Shapes many{{"stray.weight", {7, 9}}};
    for (char letter = 'a'; letter <= 'z'; ++letter)
        many.emplace_back(letter + std::string(".weight"), square);
    CHECK_FAILS(orderOf(many), "too many are possible");
}

TEST_CASE("a norm is taken only where its side of the activation is certain") {
    const auto withNorm = [](const std::string& a, const std::string& norm, const std::string& b,
                             const std::string& activation = "relu") {
        return orderOf({{a + ".weight", {4, 3}},
                        {norm + ".weight", {4}},
                        {norm + ".bias", {4}},
                        {b + ".weight", {2, 4}}},
                       activation);
    };
    CHECK(withNorm("0.0", "0.1", "1.0") == "0.0 0.1 1.0 ");
    CHECK(withNorm("0", "1", "2", "none") == "0 1 2 ");
    CHECK_FAILS(withNorm("0", "1", "2"), R"(where the LayerNorm "1" stands)");
    CHECK_FAILS(withNorm("0", "2", "4"), "models/export.py");
    CHECK_FAILS(withNorm("fc1", "norm1", "fc2"), "--norm before|after");
}

TEST_CASE("no tensor of a state dict is passed over") {
    const std::vector<std::pair<Shapes::value_type, std::string>> extras{
        {{"log_std", {2}}, R"("log_std", of shape (2), is no part of a Linear)"},
        {{"conv.weight", {1, 1, 3, 3}}, R"("conv.weight", of shape (1, 1, 3, 3))"},
        {{"0.num_batches_tracked", {}}, R"("0.num_batches_tracked")"},
        {{"1.weight", {2}}, "may be a PReLU"},
        {{"1.bias", {2}}, "a bias, but no weight"},
        {{"1.running_var", {2}}, "only one of running_mean and running_var"},
        {{"0.bias", {3}}, "a weight of (2, 3) and a bias of (3)"},
        {{"embedding.weight", {3, 9}}, "may be an Embedding"}};
    for (const auto& extra : extras)
        CHECK_FAILS(load(fileOf({{"0.weight", {2, 3}}, extra.first})), extra.second);
    CHECK_FAILS(load(fileOf({})), "holds no linear layer");
}
