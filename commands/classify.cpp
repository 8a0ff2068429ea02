// tensorf classify: the digit in each picture.
#include "commands/batches.h"
#include "commands/commands.h"
#include "commands/demo.h"
#include "commands/output.h"
#include "commands/results.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kPixels = Index{28} * 28;

/// The digit in a picture file as the network's input: (784), scaled as the model says.
Tensorf<1> readDigit(const std::string& path, const Model& model) {
    const Tensorf<1> input = digitIn(path).reshape(-1);
    scalePixels(std::span(input.data(), input.size()), chosenPixels(model));
    return input;
}

/// A softmax would make other numbers of them. Where more layers follow the one that made them,
/// the file's samples show it.
bool givesProbabilities(const Model& model) {
    const PlannedLayer& last = model.plan.back();
    if (last.type == LayerType::Softmax || last.activation.kind == Activation::Sigmoid) return true;
    if (!model.check) return false;
    const Tensorf<2>& y = model.check->outputs;
    for (Index row = 0; row < y.shape(0); ++row) {
        double sum = 0;
        for (Index i = 0; i < y.shape(1); ++i) sum += y(row, i) >= 0 ? y(row, i) : NAN;
        if (!(std::abs(sum - 1) < 1e-4)) return false;
    }
    return true;
}

/// What the network saw, 28 × 28, with a bar for each class beside it.
///   input (784)   probabilities (classes)
std::string drawDigit(const Tensorf<1>& input, const Tensorf<1>& probabilities) {
    constexpr std::string_view kShades = " .:-=+*#%@";
    constexpr Index kSide = 28, kLines = kSide / 2;  // a character is twice as tall as it is wide
    const Tensorf<3> pixels = input.reshape(kLines, 2, kSide);
    const Index classes = probabilities.size(), top = std::max<Index>(0, (kLines - classes) / 2);
    const auto [least, most] = std::minmax_element(input.data(), input.data() + input.size());
    std::string drawing;
    for (Index line = 0; line < std::max(kLines, classes); ++line) {
        std::string cells(kSide, ' ');
        for (Index i = 0; i < kSide && line < kLines; ++i) {
            const float mean = (pixels(line, 0, i) + pixels(line, 1, i)) / 2;
            const float ink = *most > *least ? (mean - *least) / (*most - *least) : 0;
            cells[i] = kShades[std::min(std::size_t(ink * kShades.size()), kShades.size() - 1)];
        }
        drawing += "  |" + cells + "|";
        if (const Index label = line - top; label >= 0 && label < classes)
            drawing += format("  %d %s %5.1f %%", int(label), bar(probabilities[label], 20).c_str(),
                              100.0 * probabilities[label]);
        drawing += '\n';
    }
    return drawing;
}

}  // namespace

int classify(const std::vector<std::string>& pictures, bool show, const Settings& settings) {
    Model model = loadChosenModel(settings);
    if (model.net.inputs() != kPixels)
        fail(chosenModelPath(settings), ": the model takes ", model.net.inputs(),
             " inputs, but a picture gives 28 x 28 = ", kPixels);
    chosenPixels(model);  // throws once, and not for each picture
    const bool needsSoftmax = !givesProbabilities(model);
    if (needsSoftmax && model.net.outputs() == 1)
        fail(chosenModelPath(settings), ": the model has one output, which a softmax always makes ",
             "100 %; if it is a logit, end the model in a sigmoid");
    const std::vector<Index> numbers = classNumbers(model);
    BatchRunner runner(model.net, settings, 1);
    if (!settings.json) runner.mentionKernel();

    int status = 0;
    std::vector<Classification> results;
    for (const std::string& path : pictures) {
        Tensorf<1> input;
        try {
            input = readDigit(path, model);
        } catch (const Error& error) {
            complain(error.what());
            results.push_back({path, error.what(), 0, {}});
            status = 1;
            continue;
        }
        runner.inputs().slice(0).copyFrom(input);
        // Decoding a picture takes far longer than the network does, so `auto` means the CPU.
        const Tensorf<2> y = runner.run(0, 1, 1);
        const Tensor<Index, 1> best(1);
        argmax(y, best);
        if (needsSoftmax) softmax(y, y);
        results.push_back({path, "", numbers[best[0]], {y.data(), y.data() + y.size()}});
        if (!settings.json)
            std::cout << printable(path) << ": "
                      << (model.labels.empty() ? std::to_string(best[0])
                                               : printable(model.labels[best[0]]))
                      << format(" (%.1f %%)\n", 100.0 * y(0, best[0]));
        if (show) (settings.json ? std::cerr : std::cout) << drawDigit(input, y.slice(0));
    }
    if (settings.json) std::cout << toJson(results, settings.kernel);
    return status;
}

}  // namespace tensorf::inline linked::detail
