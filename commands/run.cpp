// tensorf run: a model's outputs for each row of a file or a pipe, a batch at a time.
#include "commands/batch_runner.h"
#include "commands/commands.h"
#include "commands/pixels.h"
#include "commands/row_writer.h"
#include "commands/terminal.h"
#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

std::string asFlag(PixelScaling scaling) {
    return format("--pixels %.9g,%.9g", scaling.scale, scaling.offset);
}

/// IDX's bytes are pixels. Other rows are taken to be the network's inputs, unless --pixels is
/// given.
std::optional<PixelScaling> scalingFor(const RowReader& rows, const Model& model,
                                       const Settings& settings) {
    if (settings.pixels) return model.pixels;
    if (!rows.holdsPixels()) return std::nullopt;
    complain(rows.stream().name() +
             (model.pixels ? ": its bytes are scaled as the model says: " + asFlag(*model.pixels)
                           : ": its bytes are used as they are, from 0 to 255, since the model "
                             "has no scaling for pixels; --pixels gives one"));
    return model.pixels;
}

/// Whether a row is bytes, of which one is larger than a scaled pixel can be.
bool looksUnscaled(std::span<const float> row, PixelScaling scaling) {
    const float brightest = std::max(scaling.offset, 255 * scaling.scale + scaling.offset);
    return areBytes(row) && *std::max_element(row.begin(), row.end()) > brightest + 1;
}

}  // namespace

int runModel(const std::string& input, const std::string& output, RowRequest request,
             const Settings& settings) {
    RowWriter::check(output, {input == "-" ? "/dev/stdin" : input, settings.model});
    Model model = loadChosenModel(settings);
    request.width = model.net.inputs();
    const std::unique_ptr<RowReader> rows = openRows(input, request);
    const std::optional<PixelScaling> scaling = scalingFor(*rows, model, settings);
    bool watchForPixels = model.pixels && !scaling;

    RowWriter writer(output, model.net.outputs(), rows->rows());
    BatchRunner runner(model.net, settings);
    runner.mentionKernel();
    Index answered = 0, filled = 0;  // of the batch's rows
    const auto answer = [&] {
        if (answered < filled) writer.write(runner.run(answered, filled, rows->share()));
        answered = filled;
    };
    if (writer.toStandardOutput()) rows->stream().onPause = answer;

    Progress progress(1);
    while (rows->next(&runner.inputs()(filled, 0))) {
        const std::span row(&runner.inputs()(filled, 0), request.width);
        if (scaling) scalePixels(row, *scaling);
        if (watchForPixels && looksUnscaled(row, *model.pixels)) {
            complain(rows->place() + " looks like pixels from 0 to 255, but is used as it is; " +
                     asFlag(*model.pixels) + " scales them as the model says");
            watchForPixels = false;
        }
        if (++filled < runner.inputs().shape(0)) continue;
        answer();
        answered = filled = 0;
        watchForPixels = false;  // one batch has shown enough
        if (!writer.toStandardOutput()) progress.show(rows->share());
    }
    answer();
    writer.commit();
    return 0;
}

}  // namespace tensorf::inline linked::detail
