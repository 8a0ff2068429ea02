// The functions of io/layer_names.h.
#include "io/layer_names.h"

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

// In the order of the enum.
constexpr std::array kLayerTypeNames{"linear", "scale", "layer_norm", "softmax", "log_softmax"};

int placeOfName(std::string_view name, std::span<const char* const> names, const char* what) {
    std::string known;
    for (int i = 0; i < std::ssize(names); ++i) {
        if (name == names[i]) return i;
        known.append(i == 0 ? "" : ", ").append(names[i]);
    }
    fail("unknown ", what, " ", inQuotes(name), "; this version has ", known);
}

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
    if (!(digits >> alpha) || !digits.eof() || !std::isfinite(alpha))
        fail("--activation: ", inQuotes(word), " needs a number after the colon, such as 0.2");
    return {{kind, alpha}};
}

}  // namespace

const char* nameOf(LayerType type) { return kLayerTypeNames.at(std::size_t(type)); }

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"  // a new kind must have a name
const char* nameOf(Activation::Kind kind) {
    switch (kind) {
        case Activation::None: return "none";
        case Activation::Relu: return "relu";
        case Activation::LeakyRelu: return "leaky_relu";
        case Activation::Elu: return "elu";
        case Activation::Gelu: return "gelu";
        case Activation::GeluTanh: return "gelu_tanh";
        case Activation::Silu: return "silu";
        case Activation::Tanh: return "tanh";
        case Activation::Sigmoid: return "sigmoid";
    }
    return nullptr;
}
#pragma GCC diagnostic pop

LayerType layerTypeNamed(std::string_view name) {
    return LayerType(placeOfName(name, kLayerTypeNames, "layer type"));
}

Activation::Kind activationNamed(std::string_view name) {
    std::vector<const char*> names;
    while (const char* next = nameOf(Activation::Kind(names.size()))) names.push_back(next);
    return Activation::Kind(placeOfName(name, names, "activation"));
}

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

}  // namespace tensorf::inline linked::detail
