// A bare state dict: PyTorch's tensors under their names, and nothing about what lies between them.
// docs/model.md gives the rules by which they become a network.
#include <map>
#include <optional>

#include "io/model.h"
#include "io/quotes.h"
#include "io/safetensors.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- The activations, which the user names ----

/// What follows a linear layer: an activation, or a softmax, which is a layer of its own.
struct AfterLinear {
    Activation activation{};
    LayerType softmax = LayerType::Linear;  // Linear for none

    bool any() const { return activation.kind != Activation::None || softmax != LayerType::Linear; }
};

/// "relu", "leaky_relu:0.2" or "softmax", in either case and with any spaces around it.
AfterLinear parseAfterLinear(std::string word) {
    word.erase(0, word.find_first_not_of(' '));
    word.erase(word.find_last_not_of(' ') + 1);
    for (char& letter : word)
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (word == "softmax" || word == "log_softmax") return {.softmax = layerTypeNamed(word)};
    const std::size_t colon = word.find(':');
    const Activation::Kind kind = activationNamed(word.substr(0, colon));
    if (colon == std::string::npos) return {kind};
    if (!hasAlpha(kind)) fail("--activation: ", nameOf(kind), " takes no parameter");
    std::istringstream digits(word.substr(colon + 1));
    digits.imbue(std::locale::classic());
    float alpha = 0;
    if (!(digits >> alpha) || !digits.eof() || !isFinite(alpha))
        fail("--activation: ", inQuotes(word), " needs a number after the colon, such as 0.2");
    return {{kind, alpha}};
}

/// Reads LoadOptions::activation, and gives one entry for each of so many linear layers.
std::vector<AfterLinear> parseActivations(std::string_view option, std::size_t layers) {
    std::vector<AfterLinear> list;
    std::istringstream words{std::string(option)};
    for (std::string word; std::getline(words, word, ',');) list.push_back(parseAfterLinear(word));
    if (option.find(',') != std::string_view::npos) {
        if (list.size() != layers)
            fail("--activation lists ", list.size(), ", but the linear layers number ", layers,
                 "; give one name for each, with none where nothing follows");
        return list;
    }
    const AfterLinear one = list.empty() ? AfterLinear{} : list[0];
    // Whoever writes these means the output, and must not get something else without a word.
    if (one.softmax != LayerType::Linear ||
        (layers == 1 && one.activation.kind == Activation::Sigmoid))
        fail("--activation: one name is for every linear layer but the last; to end with it, ",
             "list one for each layer, as in \"", layers == 1 ? "" : "relu,", option,
             layers == 1 ? ",\"" : "\"");
    list.assign(layers, one);
    list.back() = {};
    return list;
}

// ---- The order of the linear layers ----

struct NamedLinear {
    std::string name;
    Index inputs, outputs;
    bool hasBias;
};

/// "fc1" (784 -> 256), "fc2" (256 -> 10)
std::string describeLayers(const std::vector<NamedLinear>& layers) {
    constexpr std::size_t kMostShown = 12;
    std::ostringstream list;
    for (std::size_t i = 0; i < std::min(layers.size(), kMostShown); ++i)
        list << (i == 0 ? "" : ", ") << inQuotes(layers[i].name) << " (" << layers[i].inputs
             << " -> " << layers[i].outputs << ")";
    if (layers.size() > kMostShown) list << " and " << layers.size() - kMostShown << " more";
    return list.str();
}

/// A name that compares in natural order. A letter stands for itself; a number becomes a mark,
/// then its length and its digits, which are raised above any letter.
using NaturalName = std::u16string;
constexpr char16_t kNumberMark = 256, kInNumber = 257;

NaturalName naturalName(std::string_view name) {
    NaturalName result;
    while (!name.empty()) {
        std::string_view digits = name.substr(0, name.find_first_not_of("0123456789"));
        result += digits.empty() ? static_cast<unsigned char>(name[0]) : kNumberMark;
        name.remove_prefix(std::max<std::size_t>(digits.size(), 1));
        if (digits.empty()) continue;
        while (digits.starts_with('0')) digits.remove_prefix(1);
        result += char16_t(kInNumber + digits.size());
        for (const char digit : digits) result += char16_t(kInNumber + digit);
    }
    return result;
}

bool firstDifferInNumber(const NaturalName& a, const NaturalName& b) {
    const auto [inA, inB] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
    return inA != a.end() && inB != b.end() && *inA >= kInNumber && *inB >= kInNumber;
}

/// Tries the orders that the numbers and the shapes allow, until it has two.
struct ChainSearch {
    std::vector<NamedLinear> layers{};              // in natural order
    std::vector<std::vector<std::size_t>> later{};  // for each, those that must come after it
    std::vector<int> waiting{};                     // for each, for how many; -1 once it is placed
    std::vector<NamedLinear> chain{};
    std::vector<std::vector<NamedLinear>> found{};
    int stepsLeft = 20 * 1000;  // a layer takes one, unless many have the same shape

    void extend() {
        if (chain.size() == layers.size()) found.push_back(chain);
        for (std::size_t i = 0; i < layers.size() && found.size() < 2; ++i) {
            if (waiting[i] != 0 || (!chain.empty() && chain.back().outputs != layers[i].inputs))
                continue;
            if (--stepsLeft < 0) return;
            chain.push_back(layers[i]);
            release(i, 1);
            extend();
            release(i, -1);
            chain.pop_back();
        }
    }

    void release(std::size_t i, int step) {
        waiting[i] -= step;
        for (const std::size_t other : later[i]) waiting[other] -= step;
    }
};

ChainSearch searchChains(const std::vector<NamedLinear>& layers, bool followNumbers) {
    std::multimap<NaturalName, NamedLinear> sorted;
    for (const NamedLinear& layer : layers) sorted.emplace(naturalName(layer.name), layer);
    ChainSearch search;
    std::vector<NaturalName> names;
    for (const auto& [name, layer] : sorted) {
        search.waiting.push_back(0);
        for (std::size_t earlier = 0; earlier < names.size(); ++earlier)
            if (followNumbers && firstDifferInNumber(names[earlier], name)) {
                search.later[earlier].push_back(names.size());
                ++search.waiting.back();
            }
        search.later.emplace_back();
        search.layers.push_back(layer);
        names.push_back(name);
    }
    search.extend();
    return search;
}

/// A chain that ends as wide as it starts is a ring, which may open at any joint that no number
/// holds together. An autoencoder's enc1, enc2, dec2, dec1 must not be read from dec1 on.
std::optional<std::vector<NamedLinear>> openedElsewhere(std::vector<NamedLinear> chain) {
    if (chain.front().inputs != chain.back().outputs) return std::nullopt;
    for (auto layer = chain.begin() + 1; layer < chain.end(); ++layer)
        if (!firstDifferInNumber(naturalName(layer[-1].name), naturalName(layer->name))) {
            std::rotate(chain.begin(), layer, chain.end());
            return chain;
        }
    return std::nullopt;
}

/// Where two names first differ in a number, the numbers order them: 2 before 10, and fc1 before
/// fc2. Words prove nothing, so the shapes must settle the rest. Throws unless exactly one order
/// is left in which each layer takes what the one before it gives.
std::vector<NamedLinear> orderLayers(const std::vector<NamedLinear>& layers) {
    ChainSearch search = searchChains(layers, true);
    // Numbers may count down. But weights that were stored transposed also fit backwards, and only
    // the biases show that they were not.
    const auto hasBias = [](const NamedLinear& layer) { return layer.hasBias; };
    if (search.found.empty() && search.stepsLeft >= 0 &&
        std::all_of(layers.begin(), layers.end(), hasBias))
        search = searchChains(layers, false);
    if (search.found.size() == 1)
        if (const auto other = openedElsewhere(search.found[0])) search.found.push_back(*other);

    const char* advice =
        "; start the tensors' names with numbers that give the order, as in 0.encoder.weight and "
        "1.decoder.weight, or export the live module with models/export.py";
    if (search.found.size() > 1)
        fail("the order of the layers is ambiguous: it may be ", describeLayers(search.found[0]),
             ", or ", describeLayers(search.found[1]), advice);
    if (search.stepsLeft < 0)
        fail("the order of the layers is ambiguous: too many are possible for ",
             describeLayers(search.layers), advice);
    if (search.found.empty())
        fail("the layers do not form one chain: ", describeLayers(search.layers),
             "; a weight must be (outputs, inputs), and the network must not branch");
    return search.found[0];
}

// ---- The modules, and the norms among them ----

constexpr const char* kExportInstead = "; export the live module or its ONNX with models/export.py";

/// By name: "net.0.weight" and "net.0.bias" make the module "net.0".
using Modules = std::map<std::string, PlannedLayer>;

Modules gatherModules(const Safetensors& file) {
    Modules modules;
    for (const auto& [name, entry] : file.tensors()) {
        const std::size_t dot = name.rfind('.');
        const std::string role = name.substr(dot + 1);  // npos + 1 is 0
        const std::string owner = name.substr(0, dot == std::string::npos ? 0 : dot);
        PlannedLayer& layer = modules[owner];
        std::string* slot = role == "weight"         ? &layer.weight
                            : role == "bias"         ? &layer.bias
                            : role == "running_mean" ? &layer.mean
                            : role == "running_var"  ? &layer.variance
                                                     : nullptr;
        // A BatchNorm counts its batches for training only.
        if (role == "num_batches_tracked" &&
            file.tensors().contains(name.substr(0, dot + 1) + "running_mean"))
            continue;
        if (!slot || !slot->empty() || entry.shape.size() > 2)
            fail("the tensor ", inQuotes(name), ", of shape ", text(entry.shape),
                 ", is no part of a Linear, a BatchNorm1d or a LayerNorm", kExportInstead);
        *slot = name;
    }
    return modules;
}

LayerType typeOfModule(const std::string& name, const PlannedLayer& layer,
                       const Safetensors& file) {
    const auto refuse = [&](const char* cause) {
        fail("the module ", inQuotes(name), cause, kExportInstead);
    };
    if (layer.mean.empty() != layer.variance.empty())
        refuse(" has only one of running_mean and running_var");
    if (!layer.mean.empty()) return LayerType::Scale;
    if (layer.weight.empty()) refuse(" has a bias, but no weight");
    if (file.tensors().at(layer.weight).shape.size() < 2) {
        if (layer.bias.empty())
            refuse(" has only a vector of weights: it may be a PReLU or an RMSNorm");
        return LayerType::LayerNorm;
    }
    if (layer.bias.empty() && name.find("emb", name.rfind('.') + 1) != std::string::npos)
        refuse(" may be an Embedding, which looks rows up and is no linear layer");
    return LayerType::Linear;
}

/// The name of the module `step` places further in a Sequential: "net.3" for "net.2" and 1.
std::optional<std::string> neighbourOf(const std::string& name, int step) {
    const std::size_t start = name.rfind('.') + 1;
    const std::string digits = name.substr(start);
    if (digits.empty() || digits.size() > 9 || (digits.size() > 1 && digits[0] == '0') ||
        digits.find_first_not_of("0123456789") != std::string::npos)
        return std::nullopt;
    return name.substr(0, start) + std::to_string(std::stoi(digits) + step);
}

/// A linear layer with the norms that touch it: norm, linear, norm, activation.
struct LinearBlock {
    const PlannedLayer *before = nullptr, *linear = nullptr, *after = nullptr;
};

/// An activation leaves nothing in a state dict but a gap in a Sequential's numbers. So a norm's
/// side of it is certain only if the norm touches a linear layer on exactly one side.
void placeNorm(const std::string& name, const PlannedLayer& norm,
               const std::vector<NamedLinear>& order, const std::vector<AfterLinear>& activations,
               std::vector<LinearBlock>& blocks) {
    const auto linearAt = [&](int step) {
        const std::optional<std::string> wanted = neighbourOf(name, step);
        std::optional<std::size_t> place;
        for (std::size_t i = 0; i < order.size(); ++i)
            if (order[i].name == wanted) place = i;
        return place;
    };
    const std::optional<std::size_t> previous = linearAt(-1), next = linearAt(1);
    if (previous && (!next || !activations[*previous].any()))
        blocks[*previous].after = &norm;
    else if (next && !previous)
        blocks[*next].before = &norm;
    else
        fail("the names do not tell where the ",
             norm.type == LayerType::Scale ? "BatchNorm " : "LayerNorm ", inQuotes(name),
             " stands among the linear layers and activations; convert this file with ",
             "models/export.py and its --norm before|after, or export the live module");
}

[[noreturn]] void askForActivation(const std::vector<NamedLinear>& order) {
    std::string list = order.size() > 6 ? "relu,...," : "";
    for (std::size_t i = 1; i < order.size() && order.size() <= 6; ++i) list += "relu,";
    fail("this is a bare state dict, which does not record its activations. Its layers are ",
         describeLayers(order), ". Say what lies between them with --activation ",
         "(LoadOptions::activation in C++): one name, such as relu, tanh or none, or one for each ",
         "layer, such as ", list, "softmax");
}

}  // namespace

/*inline*/ std::vector<PlannedLayer> planStateDict(const Safetensors& file,
                                                   const std::string& activation) {
    Modules modules = gatherModules(file);
    if (std::ssize(modules) > kMostLayers)
        fail("the state dict has ", modules.size(), " layers, but the limit is ", kMostLayers);
    std::vector<NamedLinear> linears;
    for (auto& [name, layer] : modules) {
        layer.type = typeOfModule(name, layer, file);
        if (layer.type != LayerType::Linear) continue;
        const std::vector<Index>& shape = file.shape(layer.weight, 2);
        if (!layer.bias.empty() && file.shape(layer.bias, 1)[0] != shape[0])
            fail("the module ", inQuotes(name), " has a weight of ", text(shape), " and a bias of ",
                 text(file.shape(layer.bias, 1)), ", but needs (outputs, inputs) and (outputs)");
        linears.push_back({name, shape[1], shape[0], !layer.bias.empty()});
    }
    if (linears.empty()) fail("this is not a tensorf model, and holds no linear layer");
    const std::vector<NamedLinear> order = orderLayers(linears);
    if (activation.empty() && order.size() > 1) askForActivation(order);
    const std::vector<AfterLinear> activations = parseActivations(activation, order.size());

    std::vector<LinearBlock> blocks(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) blocks[i].linear = &modules.at(order[i].name);
    for (const auto& [name, layer] : modules)
        if (layer.type != LayerType::Linear) placeNorm(name, layer, order, activations, blocks);

    std::vector<PlannedLayer> plan;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        for (const PlannedLayer* layer : {blocks[i].before, blocks[i].linear, blocks[i].after})
            if (layer) plan.push_back(*layer);
        plan.back().activation = activations[i].activation;
        if (activations[i].softmax != LayerType::Linear) plan.push_back({activations[i].softmax});
    }
    return plan;
}

}  // namespace tensorf::inline linked::detail
