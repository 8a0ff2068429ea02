// tensorf classify: the digit in each picture.
#include "commands/batch_runner.h"
#include "commands/classes.h"
#include "commands/commands.h"
#include "commands/demo.h"
#include "commands/pixels.h"
#include "commands/results.h"
#include "commands/terminal.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kPixels = Index{28} * 28;

/// Whether the outputs are probabilities already, of which a second softmax would make others.
bool endsInSoftmax(const Mlp& net) { return net.layers().back().type == LayerType::Softmax; }

/// The digit in a picture file as the network's input: (784), scaled as the model says.
Tensorf<1> readDigit(const std::string& path, const Model& model) {
    const Tensorf<1> input = digitIn(path).reshape(-1);
    scalePixels(std::span(input.data(), input.size()), chosenPixels(model));
    return input;
}

}  // namespace

int classify(const std::vector<std::string>& pictures, bool show, const Settings& settings) {
    Model model = loadChosenModel(settings);
    if (model.net.inputs() != kPixels)
        fail(chosenModelPath(settings), ": the model takes ", model.net.inputs(),
             " inputs, but a picture gives 28 x 28 = ", kPixels);
    chosenPixels(model);  // throws once, and not for each picture
    const bool givesProbabilities = endsInSoftmax(model.net);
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
        if (!givesProbabilities) softmax(y, y);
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
