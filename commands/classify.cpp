// tensorf classify: the digit in each picture.
#include "commands/commands.h"
#include "commands/results.h"
#include "commands/terminal.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kPixels = Index{28} * 28;

Classification classifyOne(const std::string& path, const Tensorf<1>& input, const Mlp& net,
                           bool onGpu, const Settings& settings) {
    const Tensorf<2> x = input.reshape(1, -1), y(1, net.outputs());
    if (onGpu) x.copyToDevice();
    net.forward(x, y, settings.forward);
    x.copyToCpu();
    y.copyToCpu();
    requireNoOverflow(y, settings);
    const Tensor<Index, 1> label(1);
    argmax(y, label);
    softmax(y, y);
    return {path, "", label[0], std::vector<float>(y.data(), y.data() + y.size())};
}

}  // namespace

int classify(const std::vector<std::string>& pictures, bool show, const Settings& settings) {
    Model model = loadChosenModel(settings);
    if (model.net.inputs() != kPixels)
        fail(chosenModelPath(settings), ": the model takes ", model.net.inputs(),
             " inputs, but a picture gives 28 x 28 = ", kPixels);
    // Decoding a picture takes far longer than the network does, so `auto` means the CPU.
    const bool onGpu = settings.device == Device::Cuda && model.net.copyToDevice();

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
        const Classification& result =
            results.emplace_back(classifyOne(path, input, model.net, onGpu, settings));
        if (!settings.json)
            std::cout << printable(path) << ": " << result.label
                      << format(" (%.1f %%)\n", 100.0 * result.probabilities[result.label]);
        const auto bars = Tensorf<1>::wrap(result.probabilities.data(), {model.net.outputs()});
        if (show) (settings.json ? std::cerr : std::cout) << drawDigit(input, bars);
    }
    if (settings.json) std::cout << toJson(results);
    return status;
}

}  // namespace tensorf::inline linked::detail
