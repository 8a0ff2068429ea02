// tensorf info: what a model file holds, and how it fared in its self-check; or the tensors of any
// other safetensors file.
#include <filesystem>

#include "commands/commands.h"
#include "commands/output.h"
#include "commands/results.h"
#include "io/model.h"
#include "io/named_tensors.h"
#include "io/quotes.h"
#include "io/safetensors.h"

namespace tensorf::inline linked::detail {

namespace {

void printLayers(const std::vector<PlannedLayer>& plan) {
    const auto printRow = [](const std::array<std::string, 7>& cells) {
        std::string line = format("%5s  %-16s %7s %7s  %-16s %11s  %s", cells[0].c_str(),
                                  cells[1].c_str(), cells[2].c_str(), cells[3].c_str(),
                                  cells[4].c_str(), cells[5].c_str(), cells[6].c_str());
        std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
    };
    printRow({"layer", "type", "inputs", "outputs", "activation", "parameters", "tensors"});
    for (std::size_t i = 0; i < plan.size(); ++i) {
        const PlannedLayer& layer = plan[i];
        std::string type = nameOf(layer.type), activation = nameOf(layer.activation.kind), tensors;
        if (layer.type == LayerType::LayerNorm) type += format(":%g", layer.epsilon);
        if (hasAlpha(layer.activation.kind)) activation += format(":%g", layer.activation.alpha);
        for (const std::string& name : layer.tensors())
            tensors.append(tensors.empty() ? "" : ", ").append(withEscapes(name));
        printRow({std::to_string(i), type, std::to_string(layer.inputs),
                  std::to_string(layer.outputs), activation, withCommas(layer.parameters),
                  tensors});
    }
}

std::string describeLabels(const Model& model) {
    constexpr std::size_t kMostShown = 20;
    std::string list;
    for (std::size_t i = 0; i < std::min(model.labels.size(), kMostShown); ++i)
        list.append(i == 0 ? "" : ", ")
            .append(model.labelsAreNumbers ? model.labels[i] : inQuotes(model.labels[i]));
    if (model.labels.size() > kMostShown)
        list += format(" and %zu more", model.labels.size() - kMostShown);
    return list;
}

/// As when a sigmoid saturates, which hides most of what could be wrong with the weights.
bool rowsAreAllEqual(const Tensorf<2>& rows) {
    const float *first = rows.data(), *end = first + rows.size();
    return rows.shape(0) > 1 && std::equal(first + rows.shape(1), end, first);
}

std::string describeCheck(const Model& model) {
    if (!model.check) return "none: a bare state dict has no samples to compare with";
    const SelfCheck& check = *model.check;
    const Index rows = check.inputs.shape(0);
    std::string samples = std::to_string(rows);
    if (rows < check.inFile) samples += format(" of %d", int(check.inFile));
    return format(
        "passed on %s sample%s: off by %.1e of the largest output, where %.0e is allowed%s",
        samples.c_str(), check.inFile == 1 ? "" : "s", check.error, kSelfCheckTolerance,
        rowsAreAllEqual(check.outputs) ? "; but all give the same outputs, which proves little"
                                       : "");
}

/// A state dict that lacks only --activation is a network too, and must say so.
bool isNetwork(const std::string& path, const Settings& settings) {
    const Safetensors file = openSafetensors(path);
    if (!settings.activation.empty() || std::ranges::any_of(file.metadata(), [](const auto& note) {
            return note.first.starts_with("tensorf.");
        }))
        return true;
    try {
        return planStateDict(file, "relu"), true;
    } catch (const Error&) {
        return false;
    }
}

void listTensors(const std::string& path, bool json) {
    const std::map<std::string, NamedTensor> tensors = mapSafetensors(path);
    if (json) return void(std::cout << toJson(path, tensors));
    int longest = 6;
    Index bytes = 0;
    for (const auto& [name, tensor] : tensors)
        longest = std::max(longest, int(withEscapes(name).size())), bytes += tensor.bytes;
    const auto printRow = [&](const std::array<std::string, 4>& cells) {
        std::cout << format("%-*s  %-7s %-20s %15s\n", longest, cells[0].c_str(), cells[1].c_str(),
                            cells[2].c_str(), cells[3].c_str());
    };
    printRow({"tensor", "type", "shape", "bytes"});
    for (const auto& [name, tensor] : tensors)
        printRow({withEscapes(name), tensor.type, text(tensor.shape), withCommas(tensor.bytes)});
    printRow({counted(std::ssize(tensors), "tensor"), "", "", withCommas(bytes)});
}

}  // namespace

int info(bool onlyTensors, const Settings& settings) {
    std::error_code unknown;
    const std::string inFolder = std::filesystem::path(settings.model) / "model.safetensors";
    if (std::filesystem::exists(inFolder, unknown)) return listTensors(inFolder, settings.json), 0;
    if (onlyTensors || !isNetwork(settings.model, settings))
        return listTensors(settings.model, settings.json), 0;

    const Model model = loadChosenModel(settings);
    if (settings.json) {
        std::cout << toJson(model);
        return 0;
    }
    const auto printFact = [](const char* name, const std::string& fact) {
        if (!fact.empty()) std::cout << format("%-12s", name) << fact << '\n';
    };
    printFact("file", withEscapes(model.path));
    printFact("format", model.check ? "tensorf model, version 1" : "bare state dict");
    printFact("inputs", std::to_string(model.net.inputs()));
    printFact("outputs", std::to_string(model.net.outputs()));
    printFact("parameters", withCommas(model.parameters()));
    printFact("labels", describeLabels(model));
    if (model.pixels)
        printFact("pixels",
                  format("input = pixel * %g + %g", model.pixels->scale, model.pixels->offset));
    printFact("source", withEscapes(model.source));
    printFact("self-check", describeCheck(model));
    std::cout << '\n';
    printLayers(model.plan);
    return 0;
}

}  // namespace tensorf::inline linked::detail
