// The function of io/array.h.
#include "io/array.h"

#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <variant>

namespace tensorf::inline linked::detail {

namespace {

constexpr const char* kColumns =
    "an array file needs the columns east_m, north_m, up_m and delay_ns, and may have input, pol "
    "and good";

std::string columnName(std::string_view name) {
    const std::string word = simplified(name);
    return word == "polarisation" || word == "polarization" ? "pol" : word;
}

double finite(CsvReader& table, Index column) {
    const double value = table.number(column);
    if (!std::isfinite(value)) table.reject(column, cited(table.word(column)) + " is not finite");
    return value;
}

bool yesOrNo(CsvReader& table, Index column) {
    const std::string word = simplified(table.word(column));
    if (word == "true" || word == "yes") return true;
    if (word == "false" || word == "no") return false;
    const double value = table.number(column);
    if (value != 0 && value != 1)
        table.reject(column, cited(table.word(column)) + " is not 1 or 0");
    return value == 1;
}

/// Labels that differ stay different. But among X, Y and x, or 0, 1 and 1.0, the third is as likely
/// a slip as a polarisation of its own.
void requireOneSpelling(const std::string& path, const std::vector<Input>& inputs) {
    std::set<std::string> labels;
    for (const Input& input : inputs) labels.insert(input.polarisation);
    if (labels.size() <= 2) return;
    std::map<std::variant<double, std::string>, std::string> spellings;
    for (const std::string& label : labels) {
        std::string lower = label;
        for (char& c : lower) c = char(std::tolower(std::uint8_t(c)));
        const std::optional<double> number = asNumber(label);
        std::variant<double, std::string> meaning = lower;
        if (number && !std::isnan(*number)) meaning = *number;
        if (const auto [other, isNew] = spellings.emplace(meaning, label); !isNew)
            fail(path, ": the column pol has both ", cited(other->second), " and ", cited(label),
                 ", which may be one polarisation or two; spell them alike, or rename one");
    }
}

}  // namespace

std::vector<Input> readArray(const std::string& path, const CsvOptions& options) {
    CsvReader table(path, options);
    if (table.header().empty()) fail(path, ": found no header; ", kColumns);
    const auto find = [&](const char* name) {
        std::optional<Index> found;
        for (Index column = 0; column < table.columns(); ++column) {
            if (columnName(table.header()[column]) != simplified(name)) continue;
            if (found) fail(path, ": two columns are named ", name, "; remove or rename one");
            found = column;
        }
        return found;
    };
    const auto need = [&](const char* name) {
        if (const std::optional<Index> column = find(name)) return *column;
        fail(path, ", line ", table.headerLine(), ": no column is named ", name, "; ", kColumns,
             ". The header is the last line above the numbers");
    };
    const Index east = need("east_m"), north = need("north_m"), up = need("up_m"),
                delay = need("delay_ns");
    const std::optional<Index> number = find("input"), pol = find("pol"), good = find("good");

    std::map<double, Input> numbered;
    while (table.next()) {
        const double key = number ? finite(table, *number) : double(numbered.size());
        if (numbered.contains(key))
            table.reject(*number, std::string(table.word(*number)) + " comes twice");
        numbered[key] = {finite(table, east),
                         finite(table, north),
                         finite(table, up),
                         finite(table, delay) * 1e-9,
                         std::string(pol ? table.word(*pol) : ""),
                         !good || yesOrNo(table, *good)};
    }

    std::vector<Input> inputs;
    const Index first = numbered.contains(0) ? 0 : 1;
    for (const auto& [key, input] : numbered) {
        if (key != double(first + std::ssize(inputs)))
            fail(path, ": the column input must count up from 0 or 1, but has ", key, " where ",
                 first + std::ssize(inputs), " is due");
        inputs.push_back(input);
    }
    requireOneSpelling(path, inputs);
    return inputs;
}

}  // namespace tensorf::inline linked::detail
