// tensorf run: a model's outputs for each row of a file or a pipe, a batch at a time.
#include <charconv>
#include <filesystem>

#include "commands/batches.h"
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/pixels.h"
#include "io/npy.h"
#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- Where the rows go: a .npy file, a CSV file, or standard output ----

bool isStandardOutput(const std::string& path) {
    return path.empty() || path == "-" || path == "/dev/stdout";
}

std::string endingOf(const std::string& path) {
    std::string ending = std::filesystem::path(path).extension();
    for (char& c : ending) c = char(std::tolower(std::uint8_t(c)));
    return ending;
}

/// Throws if the output is one of the inputs, or is named as a format that we do not write.
void checkRowOutput(const std::string& path, const std::vector<std::string>& inputs) {
    if (isStandardOutput(path)) {
        std::error_code error;
        for (const std::string& input : inputs)  // with >>, its rows would never end
            if (std::filesystem::is_regular_file(input, error) &&
                std::filesystem::equivalent(input, "/dev/stdout", error))
                fail(input, ": this is an input, and standard output too; choose another file");
        return;
    }
    checkOutput(path, inputs);
    const std::string ending = endingOf(path);
    if (!ending.empty() && ending != ".npy" && ending != ".csv" && ending != ".txt")
        fail(path, ": this output is a .npy or a .csv file; give it such a name");
    if (const std::optional<NpyHeader> old = npyAt(path); old && old->shape.size() > 2)
        fail(path, ": this holds ", text(old->shape), " of ", old->type.name(),
             ", such as a recording and no table, which the output would replace; choose another "
             "name, or remove the file first");
}

class RowWriter {
public:
    /// An empty path, or "-", is standard output. `rows` is how many will come, if that is known.
    RowWriter(const std::string& path, Index width, std::optional<Index> rows)
        : npy_(endingOf(path) == ".npy"), width_(width), promised_(rows.value_or(0)) {
        if (!isStandardOutput(path)) file_.emplace(path);
        if (npy_ && !rows && file_->temporaryName().empty())
            fail(path,
                 ": a .npy file starts with its count of rows, which a CSV input tells only at ",
                 "its end, so it cannot go to a pipe or a device");
        if (npy_) put(npyHeader(promised_));
    }

    bool toStandardOutput() const { return !file_; }

    /// The rows are contiguous, and on the CPU.
    void write(const Tensorf<2>& rows) {
        written_ += rows.shape(0);
        const float* values = rows.data();
        if (npy_) return put({reinterpret_cast<const char*>(values), rows.size() * sizeof(float)});

        constexpr Index kMostDigits = 16;  // -1.23456789e-38, and a comma
        std::array<char, 1 << 16> buffer;
        char* end = buffer.data();
        for (Index i = 0, size = rows.size(); i < size; ++i) {
            end =
                std::to_chars(end, end + kMostDigits, values[i]).ptr;  // the fewest that read back
            *end++ = (i + 1) % width_ == 0 ? '\n' : ',';
            if (i + 1 < size && buffer.data() + buffer.size() - end > kMostDigits) continue;
            put({buffer.data(), end});
            end = buffer.data();
        }
    }

    /// Until this, an earlier file of the name is untouched.
    void commit() {
        if (npy_ && written_ != promised_) file_->writeAt(0, npyHeader(written_));
        if (file_) file_->commit();
    }

private:
    void put(std::string_view bytes) {
        if (file_) return file_->append(bytes);
        if (!(std::cout << bytes << std::flush))
            fail("cannot write the results to standard output");
    }

    /// It is padded to 128 bytes whatever the count, so the true one can take the place of another.
    std::string npyHeader(Index rows) const {
        return npyHeaderText(numberType<float>(), std::array{rows, width_});
    }

    bool npy_;
    Index width_, promised_, written_ = 0;
    std::optional<LongOutput> file_;
};

}  // namespace

int runModel(const std::string& input, const std::string& output, RowRequest request,
             const Settings& settings) {
    checkRowOutput(output, {input == "-" ? "/dev/stdin" : input, settings.model});
    Model model = loadChosenModel(settings);
    request.width = model.net.inputs();
    const std::unique_ptr<RowReader> rows = openRows(input, request);
    PixelRows pixels(model,
                     settings.pixels       ? PixelRows::Told
                     : rows->holdsPixels() ? PixelRows::Bytes
                                           : PixelRows::Inputs,
                     rows->stream().name());
    if (rows->holdsPixels() && !settings.pixels)
        complain(rows->stream().name() +
                 format(": its bytes are scaled as the model says: --pixels %.9g,%.9g",
                        model.pixels->scale, model.pixels->offset));

    RowWriter writer(output, model.net.outputs(), rows->rows());
    BatchRunner runner(model.net, settings);
    runner.mentionKernel();
    Index answered = 0, filled = 0;  // of the batch's rows
    const auto answer = [&] {
        pixels.requireFit();
        if (answered < filled) writer.write(runner.run(answered, filled, rows->share()));
        answered = filled;
    };
    if (writer.toStandardOutput()) rows->stream().onPause = answer;

    Progress progress(1);
    while (rows->next(&runner.inputs()(filled, 0))) {
        pixels.prepare(std::span(&runner.inputs()(filled, 0), request.width));
        if (++filled < runner.inputs().shape(0)) continue;
        answer();
        answered = filled = 0;
        if (!writer.toStandardOutput()) progress.show(rows->share());
    }
    answer();
    writer.commit();
    return 0;
}

}  // namespace tensorf::inline linked::detail
