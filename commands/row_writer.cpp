// The functions of commands/row_writer.h.
#include "commands/row_writer.h"

#include <charconv>
#include <filesystem>

#include "io/npy.h"

namespace tensorf::inline linked::detail {

namespace {

bool isStandardOutput(const std::string& path) {
    return path.empty() || path == "-" || path == "/dev/stdout";
}

std::string endingOf(const std::string& path) {
    std::string ending = std::filesystem::path(path).extension();
    for (char& c : ending) c = char(std::tolower(std::uint8_t(c)));
    return ending;
}

}  // namespace

void RowWriter::check(const std::string& path, const std::vector<std::string>& inputs) {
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
}

RowWriter::RowWriter(const std::string& path, Index width, std::optional<Index> rows)
    : npy_(endingOf(path) == ".npy"), width_(width), promised_(rows.value_or(0)) {
    if (!isStandardOutput(path)) file_.emplace(path);
    if (npy_ && !rows && file_->temporaryName().empty())
        fail(path, ": a .npy file starts with its count of rows, which a CSV input tells only at ",
             "its end, so it cannot go to a pipe or a device");
    if (npy_) put(npyHeader(promised_));
}

void RowWriter::write(const Tensorf<2>& rows) {
    written_ += rows.shape(0);
    const float* values = rows.data();
    if (npy_) return put({reinterpret_cast<const char*>(values), rows.size() * sizeof(float)});

    constexpr Index kMostDigits = 16;  // -1.23456789e-38, and a comma
    std::array<char, 1 << 16> buffer;
    char* end = buffer.data();
    for (Index i = 0, size = rows.size(); i < size; ++i) {
        end = std::to_chars(end, end + kMostDigits, values[i]).ptr;  // the fewest that read back
        *end++ = (i + 1) % width_ == 0 ? '\n' : ',';
        if (i + 1 < size && buffer.data() + buffer.size() - end > kMostDigits) continue;
        put({buffer.data(), end});
        end = buffer.data();
    }
}

void RowWriter::commit() {
    if (npy_ && written_ != promised_) file_->writeAt(0, npyHeader(written_));
    if (file_) file_->commit();
}

void RowWriter::put(std::string_view bytes) {
    if (file_) return file_->append(bytes);
    if (!(std::cout << bytes << std::flush)) fail("cannot write the results to standard output");
}

/// It is padded to 128 bytes whatever the count, so the true one can take the place of another.
std::string RowWriter::npyHeader(Index rows) const {
    return npyHeaderText(numberType<float>(), std::array{rows, width_});
}

}  // namespace tensorf::inline linked::detail
