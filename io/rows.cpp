// Rows from .npy and IDX, and telling a format by its first bytes. See io/rows.h.
#include "io/rows.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "io/idx.h"

namespace tensorf::inline linked::detail {

namespace {

// After their headers .npy and IDX are alike: values of one type, of which the first axis counts
// the rows, and the other axes are flattened.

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
        if (!request.labelColumn.empty())
            fail("--label-column is for CSV, but this is ", idx_ ? "IDX" : ".npy");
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
    return csvRows(stream, request);
}

}  // namespace tensorf::inline linked::detail
