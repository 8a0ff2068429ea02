// The functions of io/layer_order.h.
#include "io/layer_order.h"

#include <map>
#include <optional>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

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

}  // namespace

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

std::string describeLayers(const std::vector<NamedLinear>& layers) {
    constexpr std::size_t kMostShown = 12;
    std::ostringstream list;
    for (std::size_t i = 0; i < std::min(layers.size(), kMostShown); ++i)
        list << (i == 0 ? "" : ", ") << inQuotes(layers[i].name) << " (" << layers[i].inputs
             << " -> " << layers[i].outputs << ")";
    if (layers.size() > kMostShown) list << " and " << layers.size() - kMostShown << " more";
    return list.str();
}

}  // namespace tensorf::inline linked::detail
