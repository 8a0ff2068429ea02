// tensorf eval: accuracy, confusion and speed on labelled images.
#include "bench/timing.h"
#include "commands/commands.h"
#include "commands/results.h"
#include "commands/terminal.h"
#include "io/idx.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kBatch = 5000;       // enough to fill a GPU, in 16 MB of floats for MNIST
constexpr Index kMostClasses = 256;  // a label is one byte

struct Examples {
    Tensor<std::uint8_t, 2> images;
    Tensor<std::uint8_t, 1> labels;
};

Examples loadExamples(const std::string& imagePath, const std::string& labelPath, Index limit,
                      const Mlp& net) {
    const Examples all{loadIdxImages(imagePath), loadIdxLabels(labelPath)};
    const Index count = all.images.shape(0);
    if (count == 0) fail(imagePath, ": the file holds no images");
    if (count != all.labels.size())
        fail(imagePath, " has ", count, " images, but ", labelPath, " has ", all.labels.size(),
             " labels");
    if (all.images.shape(1) != net.inputs())
        fail(imagePath, ": an image has ", all.images.shape(1), " pixels, but the model takes ",
             net.inputs());
    const Index used = std::min(count, limit);
    for (Index i = 0; i < used; ++i)
        if (all.labels[i] >= net.outputs())
            fail(labelPath, ": image ", i, " has the label ", +all.labels[i],
                 ", but the model's classes are 0 to ", net.outputs() - 1);
    return {all.images.range(0, 0, used), all.labels.range(0, 0, used)};
}

Evaluation evaluate(const Examples& examples, Model& model, const Settings& settings) {
    const Index count = examples.labels.size(), classes = model.net.outputs();
    Evaluation result{.count = count,
                      .confusion = std::vector(classes, std::vector<Index>(classes))};
    const Tensorf<2> inputs(std::min(kBatch, count), model.net.inputs());
    const Tensorf<2> outputs(inputs.shape(0), classes);
    const PixelScaling scaling = model.requirePixels();
    Tensorf<2> deviceInputs, deviceOutputs;
    Progress progress(count);
    for (Index first = 0; first < count; first += kBatch) {
        const Index rows = std::min(kBatch, count - first);
        const Tensorf<2> x = inputs.range(0, 0, rows), y = outputs.range(0, 0, rows);
        const std::uint8_t* pixels = &examples.images(first, 0);
        std::transform(pixels, pixels + x.size(), x.data(), [&](std::uint8_t pixel) {
            return float(pixel) * scaling.scale + scaling.offset;
        });
        const auto run = [&] {
            if (!result.onGpu) return model.net.forward(x, y, settings.forward);
            const Tensorf<2> in = deviceInputs.range(0, 0, rows),
                             out = deviceOutputs.range(0, 0, rows);
            in.copyFrom(x);
            model.net.forward(in, out, settings.forward);
            y.copyFrom(out);
        };
        if (first == 0 && chooseGpu(settings, model.net, x, count)) {
            result.onGpu = model.net.copyToDevice();
            deviceInputs = Tensorf<2>(inputs.shape(), Place::Device);
            deviceOutputs = Tensorf<2>(outputs.shape(), Place::Device);
            if (!gpu::emulated()) run();  // the first pass loads kernels: start-up, and not speed
        }
        result.seconds += secondsOf(run);

        requireNoOverflow(y, settings);
        const Tensor<Index, 1> predicted(rows);
        argmax(y, predicted);
        for (Index row = 0; row < rows; ++row)
            ++result.confusion[examples.labels[first + row]][predicted[row]];
        progress.show(first + rows);
    }
    for (Index label = 0; label < classes; ++label)
        result.correct += result.confusion[label][label];
    return result;
}

void printEvaluation(const Evaluation& result) {
    std::cout << format("accuracy %.2f %% (", 100.0 * double(result.correct) / double(result.count))
              << result.correct << " of " << result.count << ")\n";
    if (result.onGpu && gpu::emulated())
        std::cout << "on the emulated GPU\n";
    else
        std::cout << format("%.0f images a second on the %s\n",
                            double(result.count) / result.seconds,
                            result.onGpu ? "GPU, copies included" : "CPU");
    std::cout << "\nconfusion (rows: true label, columns: predicted)\n    ";
    const int classes = int(result.confusion.size());
    const int width = int(std::to_string(std::max<Index>(result.count, classes)).size()) + 1;
    for (int label = 0; label < classes; ++label) std::cout << format("%*d", width, label);
    for (int label = 0; label < classes; ++label) {
        std::cout << format("\n%3d:", label);
        for (const Index count : result.confusion[label])
            std::cout << format("%*.0f", width, double(count));
    }
    std::cout << '\n';
}

}  // namespace

int eval(const std::string& images, const std::string& labels, Index limit,
         const Settings& settings) {
    Model model = loadChosenModel(settings);
    if (model.net.outputs() > kMostClasses)
        fail(chosenModelPath(settings), ": the model has ", model.net.outputs(),
             " outputs, but IDX labels name at most ", kMostClasses, " classes");
    const Evaluation result =
        evaluate(loadExamples(images, labels, limit, model.net), model, settings);
    if (settings.json)
        std::cout << toJson(result);
    else
        printEvaluation(result);
    return 0;
}

}  // namespace tensorf::inline linked::detail
