// tensorf eval: accuracy, confusion and speed on labelled images.
#include <map>
#include <set>

#include "commands/batches.h"
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/pixels.h"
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
        : pixels_(model, settings.pixels ? PixelRows::Told : PixelRows::Bytes,
                  images == "-" ? "standard input" : images) {
        request.width = model.net.inputs();
        request.content = labels.empty() ? RowRequest::LabelledInputs : RowRequest::Inputs;
        images_ = openRows(images, request);
        if (!labels.empty())
            labels_ = openRows(
                labels,
                {.content = RowRequest::Labels,
                 .csv = {.skipLines = 0, .hashLines = request.csv.hashLines, .note = complain}});
        if (labels_ && images_->rows() && labels_->rows() && images_->rows() != labels_->rows())
            fail(images, " has ", *images_->rows(), " images, but ", labels, " has ",
                 *labels_->rows(), " labels");
        Index output = 0;
        for (const Index number : classNumbers(model)) outputs_.emplace(double(number), output++);

        mayHaveHeader_ = labels_ && labels_->mayStartWithHeader();
        if (float header = 0; mayHaveHeader_ && !outputs_.contains(0))
            labels_->next(&header), mayHaveHeader_ = false;
    }

    /// Fills in the network's inputs, or returns false at the end.
    bool next(std::span<float> row) {
        if (!read(row)) return false;
        pixels_.prepare(row);
        return true;
    }

    /// For each image that `next` gave, the output that should win. Whether a 0 above the labels is
    /// the first of them or pandas' header, only their count tells, so then all images are read.
    std::vector<std::int16_t> truths(std::span<float> spareRow) {
        const std::size_t used = truths_.size();
        if (lastMayBeLabel_ && lastLabels_.size() > 1 && firstLabels_.size() <= lastLabels_.size())
            fail(images_->stream().name(), ": no column is named label, and the labels may be in ",
                 "the first or the last; give --label-column first or --label-column last");
        while (mayHaveHeader_ && read(spareRow)) continue;
        if (hadHeader_) {
            complain(labels_->stream().name() +
                     ": its first 0 is a header, as the count of images shows");
            truths_.erase(truths_.begin());
        }
        truths_.resize(used);
        return truths_;
    }

    const PixelRows& pixels() const { return pixels_; }
    double share() const { return images_->share(); }

private:
    bool read(std::span<float> row) {
        const bool more = images_->next(row.data());
        float label = 0;
        bool moreLabels = labels_ ? labels_->next(&label) : more;
        if (moreLabels && !more && mayHaveHeader_)
            keep(label, *labels_), hadHeader_ = true, moreLabels = labels_->next(&label);
        if (moreLabels != more)
            fail((more ? images_ : labels_)->place(), ": ",
                 (more ? labels_ : images_)->stream().name(), " has ended before this row");
        if (!more) mayHaveHeader_ = false;
        if (!more) return false;

        keep(labels_ ? label : images_->label(), labels_ ? *labels_ : *images_);
        const std::optional<double> last = images_->otherLabel();
        lastMayBeLabel_ = lastMayBeLabel_ && last && outputs_.contains(*last);
        if (lastMayBeLabel_) firstLabels_.insert(images_->label()), lastLabels_.insert(*last);
        return true;
    }

    void keep(double label, const RowReader& source) {
        const auto output = outputs_.find(label);
        if (output == outputs_.end())
            fail(source.place(), ": the label ", label, " is not among the model's ",
                 outputs_.size(), " classes, from ", outputs_.begin()->first, " to ",
                 outputs_.rbegin()->first,
                 lastMayBeLabel_ && outputs_.contains(source.otherLabel().value_or(0.5))
                     ? "; if the labels are in the last column, give --label-column last"
                     : "");
        truths_.push_back(std::int16_t(output->second));
    }

    PixelRows pixels_;
    std::unique_ptr<RowReader> images_, labels_;
    std::map<double, Index> outputs_;  // for each label
    std::vector<std::int16_t> truths_;
    bool mayHaveHeader_ = false, hadHeader_ = false;

    // A picture's corner is mostly 0, which is a class too; but labels vary more.
    bool lastMayBeLabel_ = true;
    std::set<double> firstLabels_, lastLabels_;
};

Evaluation evaluate(Examples& examples, Index limit, Mlp& net, const Settings& settings) {
    const Index classes = net.outputs();
    Evaluation result{.confusion = std::vector(classes, std::vector<Index>(classes))};
    BatchRunner runner(net, settings);
    const Tensorf<2>& x = runner.inputs();
    const auto rowOf = [&](Index row) { return std::span(&x(row, 0), net.inputs()); };
    Progress progress(1);
    std::vector<std::int16_t> predictions;
    for (bool more = true; more && result.count < limit;) {
        Index rows = 0;
        while (rows < std::min(x.shape(0), limit - result.count) &&
               (more = examples.next(rowOf(rows))))
            ++rows;
        if (rows == 0) break;
        examples.pixels().requireFit();
        result.count += rows;
        const double ofLimit = limit < INT64_MAX ? double(result.count) / double(limit) : 0;
        const double share = std::max(examples.share(), ofLimit);

        const Tensor<Index, 1> predicted(rows);
        argmax(runner.run(0, rows, share), predicted);
        for (Index row = 0; row < rows; ++row) predictions.push_back(std::int16_t(predicted[row]));
        progress.show(share);
    }
    const std::vector<std::int16_t> truths = examples.truths(rowOf(0));
    for (Index i = 0; i < result.count; ++i) ++result.confusion[truths[i]][predictions[i]];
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
