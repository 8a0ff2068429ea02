// A CSV table as a network's rows: which columns are its inputs, in which order, and which is the
// label. The header's names decide where they can; where they contradict the model, a flag must.
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

/// pixel12 is {"pixel#", {12}}, and 3x14 is {"#x#", {3, 14}}.
struct NumberedName {
    std::string pattern;
    std::vector<double> numbers;

    explicit NumberedName(std::string_view name) {
        bool within = false;
        for (const unsigned char c : name) {
            const bool digit = std::isdigit(c) != 0;
            if (digit && !within) numbers.push_back(0);
            if (digit) numbers.back() = 10 * numbers.back() + (c - '0');
            if (!digit || !within) pattern += digit ? '#' : c == '#' ? '_' : char(c);
            within = digit;
        }
    }
};

/// Whether names of one pattern are a whole run or grid, such as x0 to x9, in no order that a
/// program counts in. V14,V4,V12 are a selection, and t-2,t-1 count down.
bool areShuffled(const std::vector<NumberedName>& names) {
    double grid = 1;
    for (std::size_t axis = 0; axis < names[0].numbers.size(); ++axis) {
        std::set<double> seen;
        for (const NumberedName& name : names) seen.insert(name.numbers[axis]);
        grid *= *seen.rbegin() - *seen.begin() + 1;
    }
    const auto byLastAxis = [](const NumberedName& name) {
        return std::vector(name.numbers.rbegin(), name.numbers.rend());
    };
    const bool past = names[0].pattern.find("-#") != std::string::npos ||
                      simplified(names[0].pattern).ends_with("lag");
    return grid == double(names.size()) &&
           !std::ranges::is_sorted(names, {}, &NumberedName::numbers) &&
           !std::ranges::is_sorted(names, {}, byLastAxis) &&
           !(past && std::ranges::is_sorted(names, std::greater(), &NumberedName::numbers));
}

CsvOptions optionsFor(const RowRequest& request) {
    CsvOptions options = request.csv;
    const bool label =
        request.content == RowRequest::LabelledInputs || !request.labelColumn.empty();
    options.inputs = request.width;
    options.columns = request.width + request.skipColumns.value_or(0) + label;
    return options;
}

class CsvRows : public RowReader {
public:
    CsvRows(const std::shared_ptr<ByteStream>& file, const RowRequest& request)
        : RowReader(file),
          request_(request),
          table_(file, optionsFor(request)),
          labelled_(request.content == RowRequest::LabelledInputs) {
        first_ = request.skipColumns ? *request.skipColumns : indexColumns();
        for (Index column = first_; column < table_.columns(); ++column) inputs_.push_back(column);
        if (request.content != RowRequest::Labels) findLabel();
        std::erase(inputs_, label_);
        if (first_ == 0 && (labelled_ || label_ != 0)) table_.expectNumberFirst();
        if (!(hasRow_ = table_.next())) fail(file->name(), ": found no rows of numbers");
        if (labelled_ && label_ < 0 && std::ssize(inputs_) == request.width)
            fail(place(), ": ", request.width,
                 " values, which the model takes, and no label; for a ",
                 "file without labels, such as Kaggle's test.csv, use `tensorf run`");
        if (std::ssize(inputs_) != request.width) rejectWidth();
        startsWithZero_ = request.content == RowRequest::Labels && table_.header().empty() &&
                          table_.columns() == 1 && table_.word(0) == "0";
        if (request.content != RowRequest::Labels && request.order != ColumnOrder::AsIs)
            heedNames();

        if (first_ > 0 && !request.skipColumns)
            note("left out the first " +
                 (first_ > 1 ? std::to_string(first_) + " columns" : "column") +
                 ", whose name marks it as no input");
        if (label_ >= 0 && !labelled_ && request.labelColumn.empty())
            note("left out the column " + cited(nameOf(label_)));
    }

    bool next(float* row) override {
        if (!std::exchange(hasRow_, false) && !table_.next()) return false;
        if (first_ > 0 && isNamed() && isSecondHeader())
            fail(place(),
                 ": this is the header of another table; remove it, or give both the same");
        if (labelled_) labelValue_ = finite(label_);
        for (const Index column : inputs_) *row++ = float(lastValue_ = finite(column));
        return true;
    }

    std::string place() const override {
        return stream().name() + ", line " + std::to_string(table_.line());
    }
    double label() const override { return labelValue_; }
    std::optional<double> otherLabel() const override {
        return labelIsUnnamed_ ? std::optional(lastValue_) : std::nullopt;
    }
    bool mayStartWithHeader() const override { return startsWithZero_; }

private:
    void note(const std::string& words) const { request_.csv.note(stream().name() + ": " + words); }
    bool isNamed() const { return !table_.header().empty(); }
    std::string_view nameOf(Index column) const {
        return isNamed() ? table_.header()[column] : std::string_view();
    }

    /// pandas' ,0,1,2 below an index.
    bool isSecondHeader() const {
        for (Index i = 0; i < std::ssize(inputs_); ++i)
            if (asNumber(table_.cell(first_ + i)) != double(i)) return false;
        return table_.cell(0).empty() && inputs_.size() > 1;
    }

    double finite(Index column) {
        const double value = table_.number(column);
        if (!std::isfinite(float(value)))
            table_.reject(column, cited(table_.word(column)) + " is not a finite float32");
        return value;
    }

    /// pandas and R give the index no name, and pandas reads that back as "Unnamed: 0".
    /// A column with a name is left out only if it is one too many.
    Index indexColumns() const {
        Index count = 0;
        for (const std::string& name : table_.header()) {
            const bool spare = table_.columns() - count > optionsFor(request_).columns;
            if (!name.empty() && !name.starts_with("Unnamed: ") && !(spare && namesIndex(name)))
                break;
            ++count;
        }
        return count;
    }

    /// The columns whose names differ only in their numbers.
    std::map<std::string, std::vector<Index>> families() const {
        std::map<std::string, std::vector<Index>> found;
        for (const Index column : inputs_)
            found[NumberedName(nameOf(column)).pattern].push_back(column);
        return found;
    }

    /// The one column beside pixel0, pixel1 and so on; -1 if there is no such one.
    Index oddColumn() const {
        const auto found = families();
        if (found.size() != 2 || inputs_.size() < 3) return -1;
        for (const auto& [pattern, columns] : found)
            if (columns.size() == 1) return columns[0];
        return -1;
    }

    Index chosenColumn(const std::string& choice) const {
        for (const Index column : inputs_)
            if (nameOf(column) == choice && !asNumber(choice)) return column;
        for (const Index column : inputs_)
            if (choice == std::to_string(column + 1) || choice == "first" ||
                (choice == "last" && column == inputs_.back()))
                return column;
        fail(stream().name(), ": --label-column ", cited(choice), " is neither the name nor the ",
             "number of a column", first_ > 0 ? " after the index" : "");
    }

    void findLabel() {
        if (!request_.labelColumn.empty()) return void(label_ = chosenColumn(request_.labelColumn));
        if (!labelled_ && std::ssize(inputs_) <= request_.width) return;
        for (const Index column : inputs_) {
            if (!namesLabel(nameOf(column))) continue;
            if (label_ >= 0)
                fail(stream().name(), ": the label may be ", cited(nameOf(label_)), " or ",
                     cited(nameOf(column)), "; give --label-column NAME");
            label_ = column;
        }
        if (label_ >= 0 || !labelled_ || std::ssize(inputs_) != request_.width + 1) return;
        label_ = oddColumn();
        if ((labelIsUnnamed_ = label_ < 0)) label_ = first_;
        if (namesIndex(nameOf(label_)))
            fail(stream().name(), ": no column is named label, and ", cited(nameOf(label_)),
                 " is an index; for a file without labels, use `tensorf run`");
        note("the label is column " + std::to_string(label_ + 1));
    }

    /// Where an input is missing, an index or a label can make up the count. And a sort by name
    /// puts pixel10 before pixel2, though the model may have been trained so.
    void heedNames() {
        for (const Index column : inputs_) {
            const std::string_view name = nameOf(column);
            const bool index = namesIndex(name) && !(request_.skipColumns && column == 0);
            if (index || (label_ < 0 && namesLabel(name)))
                fail(stream().name(), ": the model takes ", request_.width,
                     " values, but one of the ", request_.width, " columns is named ", cited(name),
                     ", so an input seems to be ",
                     "missing; if the model was trained on that column too, give --columns as-is");
        }
        std::vector<Index> source(
            table_.columns());  // for each place, the column that belongs there
        for (const auto& [pattern, columns] : families()) {
            std::vector<NumberedName> names;
            std::multimap<std::vector<double>, Index> sorted;
            for (const Index column : columns)
                sorted.emplace(names.emplace_back(nameOf(column)).numbers, column);
            if (request_.order == ColumnOrder::Auto && areShuffled(names)) {
                const auto late =
                    std::ranges::is_sorted_until(names, {}, &NumberedName::numbers) - names.begin();
                fail(stream().name(), ": the column ", cited(nameOf(columns[late])),
                     " comes after ", cited(nameOf(columns[late - 1])),
                     "; give --columns by-name to put them in ",
                     "order, or --columns as-is if the model was trained on this one");
            }
            auto place = columns.begin();
            for (const auto& entry : sorted) source[*place++] = entry.second;
        }
        if (request_.order != ColumnOrder::ByName) return;
        if (!isNamed())
            fail(stream().name(), ": --columns by-name needs a header, but there is none");
        for (Index& column : inputs_) column = source[column];
    }

    /// It advises no flag that would leave out an input, or take an index for one.
    [[noreturn]] void rejectWidth() const {
        const Index found = std::ssize(inputs_),
                    spare = found - request_.width - (labelled_ && label_ < 0);
        const std::string start = place() + ": " + std::to_string(found) +
                                  (found == 1 ? " value" : " values") +
                                  (first_ > 0 ? " after column " + std::to_string(first_) : "") +
                                  (label_ >= 0 ? " beside the label" : "");
        if (request_.content == RowRequest::Labels) fail(start, ", but a label is one number");
        std::string advice;
        if (spare == 1 || spare == 2) {
            const auto all = families();
            const bool inputFirst =
                isNamed() &&
                std::any_of(inputs_.begin(), inputs_.begin() + spare, [&](Index column) {
                    return std::ssize(all.at(NumberedName(nameOf(column)).pattern)) ==
                               request_.width &&
                           request_.width > 1;
                });
            if (!inputFirst && (label_ < 0 || !labelled_ || label_ > inputs_[spare - 1]))
                advice = "; if the extra ones come first, give --skip-columns " +
                         std::to_string(inputs_[spare - 1] + 1);
            if (spare == 1 && label_ < 0 && !labelled_)
                advice += "; if the last is a label, give --label-column last";
        }
        fail(start, ", but the model takes ", request_.width,
             labelled_ && label_ < 0 ? " and a label" : "", advice);
    }

    RowRequest request_;
    CsvReader table_;
    bool labelled_;  // whether the caller wants the labels
    Index first_ = 0, label_ = -1;
    std::vector<Index> inputs_;  // columns, in the model's order
    bool hasRow_ = false;        // that next has not given yet
    bool labelIsUnnamed_ = false, startsWithZero_ = false;
    double labelValue_ = 0, lastValue_ = 0;
};

}  // namespace

std::unique_ptr<RowReader> csvRows(const std::shared_ptr<ByteStream>& file,
                                   const RowRequest& request) {
    return std::make_unique<CsvRows>(file, request);
}

}  // namespace tensorf::inline linked::detail
