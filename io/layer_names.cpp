// The functions of io/layer_names.h.
#include "io/layer_names.h"

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

// In the order of their enums.
constexpr std::array kLayerTypeNames{"linear", "scale", "layer_norm", "softmax", "log_softmax"};
constexpr std::array kActivationNames{"none",      "relu", "leaky_relu", "elu",    "gelu",
                                      "gelu_tanh", "silu", "tanh",       "sigmoid"};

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
const char* nameOf(Activation::Kind kind) { return kActivationNames.at(kind); }

LayerType layerTypeNamed(std::string_view name) {
    return LayerType(placeOfName(name, kLayerTypeNames, "layer type"));
}

Activation::Kind activationNamed(std::string_view name) {
    return Activation::Kind(placeOfName(name, kActivationNames, "activation"));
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
