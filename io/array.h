// The array file: a CSV table that says where each of a telescope's inputs is. See docs/radio.md.
#pragma once

#include <string>
#include <vector>

#include "io/csv.h"

namespace tensorf::inline linked::detail {

/// One antenna and its cable.
struct Input {
    double east = 0, north = 0, up = 0;  // metres
    double delay = 0;                    // seconds in the cable
    std::string polarisation{};          // any label; only inputs with the same one are paired
    bool good = true;
};

/// In the recording's order: that of the column `input` if there is one, or else of the rows.
std::vector<Input> readArray(const std::string& path, const CsvOptions& options = {});

}  // namespace tensorf::inline linked::detail
