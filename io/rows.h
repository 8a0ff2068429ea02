// Rows of floats for a network, one at a time, from .npy, IDX or CSV: whichever the content is.
#pragma once

#include <memory>

#include "io/csv.h"

namespace tensorf::inline linked::detail {

/// AsIs takes the columns as they stand, whatever their names. ByName puts x2 before x10.
enum class ColumnOrder { Auto, AsIs, ByName };

struct RowRequest {
    enum Content {
        Inputs,
        Labels,         // a row is one number
        LabelledInputs  // a table in which one more column has each row's label
    };
    Index width = 1;  // of a row, without a label
    Content content = Inputs;
    std::optional<Index> skipColumns{};  // of a table, from the left; by default, its index
    std::string labelColumn{};           // its name, or its number from 1; by default, as names say
    ColumnOrder order = ColumnOrder::Auto;
    CsvOptions csv{};  // all but its `columns` and `inputs`
};

class RowReader {
public:
    explicit RowReader(std::shared_ptr<ByteStream> stream) : stream_(std::move(stream)) {}
    virtual ~RowReader() = default;

    /// Writes the request's width of values, or returns false at the end. Throws, with the place,
    /// for a value that is not a finite float. There is at least one row.
    virtual bool next(float* row) = 0;

    /// Of the last row: "PATH, line 12", or "PATH, row 11" for what NumPy calls x[11].
    virtual std::string place() const = 0;
    virtual double label() const { return 0; }

    /// Where nothing says which column has the labels, label() is the first, and this the last.
    virtual std::optional<double> otherLabel() const { return std::nullopt; }
    virtual bool mayStartWithHeader() const { return false; }  // pandas' 0, above a single column

    virtual std::optional<Index> rows() const { return std::nullopt; }  // if a header says
    virtual double share() const { return stream_->share(); }           // that has been read
    virtual bool holdsPixels() const { return false; }                  // as IDX's bytes are

    ByteStream& stream() const { return *stream_; }

private:
    std::shared_ptr<ByteStream> stream_;
};

/// The reader of io/csv_rows.cpp.
std::unique_ptr<RowReader> csvRows(const std::shared_ptr<ByteStream>& file,
                                   const RowRequest& request);

/// "-" is standard input. Throws if the rows have another width.
std::unique_ptr<RowReader> openRows(const std::string& path, const RowRequest& request);

}  // namespace tensorf::inline linked::detail
