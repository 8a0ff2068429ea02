// A table's rows for a network: which columns are its inputs, and which is the label.
#include <cmath>
#include <utility>

#include "io/csv.h"
#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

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

std::unique_ptr<RowReader> openCsvRows(const std::shared_ptr<ByteStream>& stream,
                                       const RowRequest& request) {
    return std::make_unique<CsvRows>(stream, request);
}

}  // namespace tensorf::inline linked::detail
