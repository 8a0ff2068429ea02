// The two readers behind io/rows.h, and telling a format by its first bytes.
#include "io/rows.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "io/idx.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- .npy and IDX ----
//
// After their headers the two are alike: values of one type, of which the first axis counts the
// rows, and the other axes are flattened.

/// Converts `count` values that lie `step` bytes apart.
using Converter = void (*)(const char* from, Index step, Index count, float* to);

template <class T, bool kBigEndian>
void toFloats(const char* from, Index step, Index count, float* to) {
    for (Index i = 0; i < count; ++i, from += step) {
        std::array<char, sizeof(T)> bytes;
        std::memcpy(bytes.data(), from, sizeof(T));
        if (kBigEndian) std::reverse(bytes.begin(), bytes.end());
        if constexpr (std::is_same_v<T, bool>)
            to[i] = bytes[0] != 0 ? 1 : 0;
        else
            to[i] = float(std::bit_cast<T>(bytes));
    }
}

template <class... Types>
Converter converterAmong(const NpyHeader& header) {
    for (const auto& [type, converter] : {std::pair<NumberType, Converter>(
             numberType<Types>(),
             header.bigEndian ? &toFloats<Types, true> : &toFloats<Types, false>)...})
        if (type == header.type) return converter;
    fail("it holds ", header.type.name(), ", but a network takes real numbers");
}

class BinaryRows : public RowReader {
public:
    BinaryRows(const std::shared_ptr<ByteStream>& file, NpyHeader header, bool idx,
               const RowRequest& request)
        : RowReader(file), header_(std::move(header)), idx_(idx), width_(request.width) {
        naming(file->name(), [&] {
            convert_ = converterAmong<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                                      std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t,
                                      F16, float, double>(header_);
            std::vector<Index> strides(header_.shape.size());
            bytes_ = rowMajorStrides(header_.shape, header_.type.bytes, strides);
            rows_ = countRows(request);
        });
        if (const std::optional<Index> left = file->bytesLeft(double(bytes_))) requireSize(*left);
        if (header_.fortranOrder && header_.shape.size() > 1) {
            requireSize(file->makeSeekable(bytes_));
            findColumns();
        }
    }

    bool next(float* row) override {
        const Index size = header_.type.bytes, rowBytes = width_ * size;
        if (done_ == rows_) {
            if (!stream().peek(1).empty()) requireSize(bytes_ + 1);
            return false;
        }
        if (columns_.empty()) {
            const std::string_view bytes = stream().peek(rowBytes);
            if (std::ssize(bytes) < rowBytes) requireSize(done_ * rowBytes + std::ssize(bytes));
            convert_(&bytes.front(), size, width_, row);
            stream().skip(rowBytes);
        } else {
            if (done_ % blockRows_ == 0) readBlock();
            convert_(&block_[done_ % blockRows_ * size], blockRows_ * size, width_, row);
        }
        ++done_;
        const float* bad =
            std::find_if(row, row + width_, [](float x) { return !std::isfinite(x); });
        if (bad != row + width_)
            fail(place(), ", value ", bad - row, ": ",
                 std::isnan(*bad) ? "NaN is not a number"
                                  : "it is infinite, or too large for float32");
        return true;
    }

    std::string place() const override {
        return stream().name() + ", row " + std::to_string(done_ - 1);
    }
    std::optional<Index> rows() const override { return rows_; }
    double share() const override { return double(done_) / double(rows_); }
    bool holdsPixels() const override { return idx_ && header_.type == numberType<std::uint8_t>(); }

private:
    Index countRows(const RowRequest& request) const {
        const std::vector<Index>& shape = header_.shape;
        const bool labels = request.content == RowRequest::Labels;
        if (request.csv.skipLines > 0 || request.skipColumns > 0)
            fail("--skip-lines and --skip-columns are for CSV, but this is ",
                 idx_ ? "IDX" : ".npy");
        if (idx_ && shape.size() == 1 && width_ > 1)
            fail("this file holds labels, not images; images come first");
        if (request.content == RowRequest::LabelledInputs)
            fail("this file holds no labels; name the file of labels after it");
        if (shape.size() <= 1 && elementCount(shape) == width_) return 1;
        if (shape.empty()) fail("it holds one number, but the model takes ", width_);
        if (shape[0] == 0) fail("the file holds no rows");

        const Index found = elementCount(shape) / shape[0];
        if (found == width_) return shape[0];
        if (labels) fail("its shape is ", text(shape), ", but labels are one number a row");
        if (idx_) fail("an image has ", found, " pixels, but the model takes ", width_);
        fail("its shape is ", text(shape), ", so a row has ", shape.size() == 1 ? shape[0] : found,
             " values, but the model takes ", width_);
    }

    void requireSize(Index found) const {
        if (found > bytes_)
            fail(stream().name(), ": the file holds more than the ", rows_,
                 " rows that it promises");
        if (found < bytes_)
            fail(stream().name(), ": the file is cut short: it promises ", rows_,
                 " rows, but holds ", found / (bytes_ / rows_));
    }

    /// In Fortran's order the file holds one whole column after another, and of a row's axes too
    /// the first is the fastest. So we read a piece of every column at a time.
    void findColumns() {
        constexpr Index kBlockBytes = 4 << 20;
        columns_ = {0};
        Index step = 1;
        for (const Index size : std::span(header_.shape).subspan(1)) {
            std::vector<Index> longer;
            for (const Index start : columns_)
                for (Index i = 0; i < size; ++i) longer.push_back(start + i * step);
            columns_ = std::move(longer), step *= size;
        }
        // An odd count, so that the values of a row do not compete for one set of the cache.
        blockRows_ = std::min(rows_, kBlockBytes / (width_ * header_.type.bytes) | 1);
        block_.resize(blockRows_ * width_ * header_.type.bytes);
    }

    void readBlock() {
        const Index size = header_.type.bytes, rows = std::min(blockRows_, rows_ - done_);
        for (Index i = 0; i < width_; ++i)
            stream().readAt((columns_[i] * rows_ + done_) * size, rows * size,
                            &block_[i * blockRows_ * size]);
    }

    NpyHeader header_;
    bool idx_;
    Converter convert_ = nullptr;
    Index width_, rows_ = 0, bytes_ = 0, done_ = 0;

    std::vector<Index> columns_;  // where in the file's order each of a row's values stands
    std::vector<char> block_;     // (width, blockRows)
    Index blockRows_ = 0;
};

NpyHeader readNpyHeader(ByteStream& stream) {
    std::string_view start = stream.peek(kNpyPrefixBytes);
    start = stream.peek(naming(stream.name(), [&] { return npyDataStart(start); }));
    NpyHeader header = naming(stream.name(), [&] { return parseNpyHeader(start); });
    stream.skip(header.dataStart);
    return header;
}

// ---- CSV: which columns are the inputs, and which is the label ----

bool namesLabel(const std::string& name) {
    const std::string word = simplified(name);
    return word == "label" || word == "labels" || word == "class" || word == "target";
}

bool namesIndex(const std::string& name) {
    const std::string word = simplified(name);
    return word == "index" || word == "id";
}

CsvOptions optionsFor(const RowRequest& request) {
    CsvOptions options = request.csv;
    options.columns = request.width + request.skipColumns.value_or(0) +
                      (request.content == RowRequest::LabelledInputs ? 1 : 0);
    return options;
}

class CsvRows : public RowReader {
public:
    CsvRows(const std::shared_ptr<ByteStream>& file, const RowRequest& request)
        : RowReader(file),
          table_(file, optionsFor(request)),
          labelled_(request.content == RowRequest::LabelledInputs) {
        const Index wanted = request.width + (labelled_ ? 1 : 0);
        first_ = request.skipColumns ? *request.skipColumns : indexColumns(wanted);
        if (!(hasRow_ = table_.next())) fail(file->name(), ": found no rows of numbers");
        const bool spareLabel = request.content == RowRequest::Inputs && namedLabel() >= 0 &&
                                table_.columns() - first_ == wanted + 1;
        if (table_.columns() - first_ != wanted && !spareLabel) rejectWidth(request, wanted);
        if (first_ > 0 && !request.skipColumns)
            request.csv.note(file->name() + ": left out the first " +
                             (first_ > 1 ? std::to_string(first_) + " columns" : "column") +
                             ", whose name marks it as no input");
        if (labelled_ || spareLabel) findLabel(request);
        if (request.content != RowRequest::Labels) warnOfOddInputs(request);
    }

    bool next(float* row) override {
        if (!std::exchange(hasRow_, false) && !table_.next()) return false;
        for (Index column = first_; column < table_.columns(); ++column) {
            if (column == labelColumn_ && !labelled_) continue;  // it may be a word
            const double value = table_.number(column);
            if (!std::isfinite(float(value)))
                table_.reject(column, cited(table_.word(column)) + " is not a finite float32");
            if (column == labelColumn_)
                label_ = value;
            else
                *row++ = float(value);
        }
        return true;
    }

    std::string place() const override {
        return stream().name() + ", line " + std::to_string(table_.line());
    }
    double label() const override { return label_; }

private:
    /// pandas and R give the index no name, and pandas reads that back as "Unnamed: 0".
    /// A column with a name is left out only if it is one too many.
    Index indexColumns(Index wanted) const {
        Index count = 0;
        for (const std::string& name : table_.header()) {
            const bool spare = table_.columns() - count > wanted && namesIndex(name);
            if (!name.empty() && !name.starts_with("Unnamed: ") && !spare) break;
            ++count;
        }
        return count;
    }

    /// -1 if there is none.
    Index namedLabel() const {
        for (Index column = first_; column < std::ssize(table_.header()); ++column)
            if (namesLabel(table_.header()[column])) return column;
        return -1;
    }

    void findLabel(const RowRequest& request) {
        labelColumn_ = namedLabel();
        if (!labelled_)
            request.csv.note(stream().name() + ": left out the column " +
                             cited(table_.header()[labelColumn_]));
        if (labelColumn_ >= 0) return;
        labelColumn_ = first_;
        request.csv.note(stream().name() + ": no column is named label, so column " +
                         std::to_string(first_ + 1) + " is taken for it");
    }

    /// Where an input's column is missing, an index or a label can make up the count.
    void warnOfOddInputs(const RowRequest& request) const {
        for (Index column = first_; column < std::ssize(table_.header()); ++column) {
            const std::string& name = table_.header()[column];
            if (column != labelColumn_ && (namesIndex(name) || namesLabel(name)))
                return request.csv.note(stream().name() + ": the column " + cited(name) +
                                        " is used as an input, since the model needs them all");
        }
    }

    [[noreturn]] void rejectWidth(const RowRequest& request, Index wanted) const {
        const Index found = std::max<Index>(table_.columns() - first_, 0);
        const std::string start = place() + ": " + std::to_string(found) +
                                  (found == 1 ? " value" : " values") +
                                  (first_ > 0 ? " after column " + std::to_string(first_) : "");
        if (request.content == RowRequest::Labels) fail(start, ", but a label is one number");
        if (labelled_ && found == request.width && namedLabel() < 0)
            fail(start, ", which the model takes, and no label; for a file without labels, such ",
                 "as Kaggle's test.csv, use `tensorf run`");
        const Index spare = table_.columns() - wanted;
        fail(start, ", but the model takes ", request.width, labelled_ ? ", after a label" : "",
             spare < 0 || spare > 2
                 ? ""
                 : "; if the extra ones come first, give --skip-columns " + std::to_string(spare));
    }

    CsvReader table_;
    bool labelled_;  // whether the caller wants the labels
    Index first_ = 0, labelColumn_ = -1;
    bool hasRow_ = false;  // that next has not given yet
    double label_ = 0;
};

}  // namespace

std::unique_ptr<RowReader> openRows(const std::string& path, const RowRequest& request) {
    using namespace std::string_view_literals;
    const auto stream = std::make_shared<ByteStream>(path);
    // A slow pipe's first row may be shorter than a signature, so two bytes must match first.
    const auto startsWith = [&](std::string_view signature) {
        return stream->peek(2).starts_with(signature.substr(0, 2)) &&
               stream->peek(std::ssize(signature)).starts_with(signature);
    };
    if (startsWith("\x93NUMPY"))
        return std::make_unique<BinaryRows>(stream, readNpyHeader(*stream), false, request);
    if (startsWith("\0\0"sv))
        return std::make_unique<BinaryRows>(stream, readIdxHeader(*stream), true, request);
    if (startsWith("PK\3\4"))
        fail(stream->name(), ": this is a zip archive; unzip a .npz or .zip file, or save a ",
             "spreadsheet as CSV");
    if (startsWith("\x89PNG") || startsWith("\xff\xd8\xff"))
        fail(stream->name(), ": this is a picture, which `tensorf classify` reads");
    return std::make_unique<CsvRows>(stream, request);
}

}  // namespace tensorf::inline linked::detail
