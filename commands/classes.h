// A model's outputs as classes.
#pragma once

#include <charconv>

#include "io/model.h"

namespace tensorf::inline linked::detail {

/// The number that stands for each output: its label, if all of those are integers, else its index.
inline std::vector<Index> classNumbers(const Model& model) {
    std::vector<Index> numbers;
    for (const std::string& label : model.labels) {
        double value = 0;
        const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
        if (error != std::errc() || end != label.data() + label.size()) break;
        if (std::abs(value) < 0x1p53 && value == std::trunc(value)) numbers.push_back(Index(value));
    }
    if (std::ssize(numbers) == model.net.outputs()) return numbers;
    numbers.resize(model.net.outputs());
    for (Index i = 0; i < std::ssize(numbers); ++i) numbers[i] = i;
    return numbers;
}

}  // namespace tensorf::inline linked::detail
