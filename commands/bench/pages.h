// What the lessons' pages show of a ladder. Read ladder.h first.
#pragma once

#include "commands/bench/ladder.h"

namespace tensorf::inline linked::detail {

// ---- tables.cpp ----

/// To three digits, or to a whole number if that has more.
std::string rounded(double value);

/// The tables of a ladder, each with a line that says what was timed, and where.
std::string timesOf(const Ladder& ladder, const std::vector<Climb>& climbs,
                    const std::string& machine, const Digits* digits);

std::string countsTable(const std::vector<std::pair<Rung, Counts>>& steps);

/// The same table for a terminal: without links, and in straight columns.
std::string asColumns(const std::string& table);

/// Where a generated table stands.
struct Slot {
    std::string path, marker;

    /// Fails now, and not after the work, if the table could not be put there.
    Slot(const std::string& folder, const Ladder& ladder, std::string words);
    void fill(const std::string& table) const;
};

// ---- roofline.cpp ----

void plotRoofline(const Climb& climb, const Roofs& measured, const std::string& title,
                  const std::string& machine, const std::string& path);

}  // namespace tensorf::inline linked::detail
