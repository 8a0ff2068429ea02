// tensorf eval: accuracy, confusion and speed on labelled images.
#include <map>

#include "commands/batches.h"
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/results.h"
#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostClasses = 1000;  // the confusion matrix has its square

/// Images with their labels, from one table or from two files.
class Examples {
public:
    Examples(const std::string& images, const std::string& labels, RowRequest request,
             const Model& model, const Settings& settings)
        : scaling_(chosenPixels(model)), expectBytes_(!settings.pixels) {
        request.width = model.net.inputs();
        request.content = labels.empty() ? RowRequest::LabelledInputs : RowRequest::Inputs;
        images_ = openRows(images, request);
        expectBytes_ = expectBytes_ && !images_->holdsPixels();
        if (!labels.empty())
            labels_ = openRows(
                labels, {.content = RowRequest::Labels, .csv = {.skipLines = 0, .note = complain}});
        if (labels_ && images_->rows() && labels_->rows() && images_->rows() != labels_->rows())
            fail(images, " has ", *images_->rows(), " images, but ", labels, " has ",
                 *labels_->rows(), " labels");
        Index output = 0;
        for (const Index number : classNumbers(model)) outputs_.emplace(double(number), output++);
    }

    /// Fills in the network's inputs, and returns the output that should win; none at the end.
    std::optional<Index> next(std::span<float> row) {
        const bool more = images_->next(row.data());
        const RowReader& labelled = labels_ ? *labels_ : *images_;
        float separate = 0;
        if (labels_ && labels_->next(&separate) != more)
            fail((more ? images_ : labels_)->place(), ": ",
                 (more ? labels_ : images_)->stream().name(), " has ended before this row");
        if (!more) return std::nullopt;

        if (expectBytes_ && !areBytes(row))
            fail(images_->place(), ": the model's scaling is for whole pixels from 0 to 255; if ",
                 "these values are scaled already, give --pixels 1");
        scalePixels(row, scaling_);
        const double label = labels_ ? separate : images_->label();
        const auto output = outputs_.find(label);
        if (output == outputs_.end())
            fail(labelled.place(), ": the label ", label, " is not among the model's ",
                 outputs_.size(), " classes, from ", outputs_.begin()->first, " to ",
                 outputs_.rbegin()->first);
        return output->second;
    }

    double share() const { return images_->share(); }

private:
    std::unique_ptr<RowReader> images_, labels_;
    PixelScaling scaling_;
    bool expectBytes_;
    std::map<double, Index> outputs_;  // for each label
};

Evaluation evaluate(Examples& examples, Index limit, Mlp& net, const Settings& settings) {
    const Index classes = net.outputs();
    Evaluation result{.confusion = std::vector(classes, std::vector<Index>(classes))};
    BatchRunner runner(net, settings);
    const Tensorf<2>& x = runner.inputs();
    Progress progress(1);
    for (bool more = true; more && result.count < limit;) {
        std::vector<Index> truths;
        while (more && std::ssize(truths) < std::min(x.shape(0), limit - result.count)) {
            const auto truth = examples.next(std::span(&x(std::ssize(truths), 0), net.inputs()));
            if ((more = truth.has_value())) truths.push_back(*truth);
        }
        const Index rows = std::ssize(truths);
        if (rows == 0) break;
        result.count += rows;
        const double ofLimit = limit < INT64_MAX ? double(result.count) / double(limit) : 0;
        const double share = std::max(examples.share(), ofLimit);

        const Tensor<Index, 1> predicted(rows);
        argmax(runner.run(0, rows, share), predicted);
        for (Index row = 0; row < rows; ++row) ++result.confusion[truths[row]][predicted[row]];
        progress.show(share);
    }
    for (Index label = 0; label < classes; ++label)
        result.correct += result.confusion[label][label];
    result.seconds = runner.seconds(), result.onGpu = runner.onGpu(),
    result.kernel = settings.kernel;
    return result;
}

void printEvaluation(const Evaluation& result, const std::vector<Index>& numbers) {
    std::cout << format("accuracy %.2f %% (", 100.0 * double(result.correct) / double(result.count))
              << result.correct << " of " << result.count << ")\n";
    if (result.onGpu && gpu::emulated())
        std::cout << "on the emulated GPU" << withKernel(result.kernel) << '\n';
    else
        std::cout << format("%.0f images a second on the %s%s%s\n",
                            double(result.count) / result.seconds, result.onGpu ? "GPU" : "CPU",
                            withKernel(result.kernel).c_str(),
                            result.onGpu ? ", copies included" : "");
    std::cout << "\nconfusion (rows: true label, columns: predicted)\n    ";
    int width = int(std::to_string(result.count).size()) + 1;
    for (const Index number : numbers)
        width = std::max(width, int(std::to_string(number).size()) + 1);
    for (const Index number : numbers) std::cout << format("%*.0f", width, double(number));
    for (std::size_t label = 0; label < numbers.size(); ++label) {
        std::cout << format("\n%3.0f:", double(numbers[label]));
        for (const Index count : result.confusion[label])
            std::cout << format("%*.0f", width, double(count));
    }
    std::cout << '\n';
}

}  // namespace

int eval(const std::string& images, const std::string& labels, Index limit, RowRequest request,
         const Settings& settings) {
    Model model = loadChosenModel(settings);
    if (model.net.outputs() > kMostClasses)
        fail(model.path, ": the model has ", model.net.outputs(),
             " outputs, but eval counts at most ", kMostClasses, " classes");
    if (images == "-" && labels == "-") fail("standard input cannot be both images and labels");
    Examples examples(images, labels, std::move(request), model, settings);
    const Evaluation result = evaluate(examples, limit, model.net, settings);
    if (settings.json)
        std::cout << toJson(result);
    else
        printEvaluation(result, classNumbers(model));
    return 0;
}

}  // namespace tensorf::inline linked::detail
