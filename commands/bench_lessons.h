// tensorf bench lessons, which bench.cpp calls: the ladders of bench/ladder.h, and their pages.
#pragma once

#include "bench/ladder.h"
#include "commands/settings.h"

namespace tensorf::inline linked::detail {

// ---- bench_lessons.cpp ----

/// What --device and --kernel choose, of what can run here. An emulated build has the GPU's
/// ladders, unless the CPU is asked for. None, and a complaint, for a wrong call.
std::vector<Ladder> chosenLadders(const Settings& settings);

Digits sampleDigits(const Model& model);

/// Both rewrite the pages in the folder, unless its name is empty.
void timeLessons(Bench& bench, const std::vector<Ladder>& ladders, const std::string& folder,
                 const std::function<Digits()>& loadDigits);
void countLessons(const std::vector<Ladder>& ladders, const std::string& folder,
                  const Settings& settings);

// ---- bench_tables.cpp: Markdown ----

/// To three digits, or to a whole number if that has more.
std::string rounded(double value);

std::string timesTable(const Ladder& ladder, const Climb& climb);
std::string networkTable(const std::vector<Climb>& batches);
std::string countsTable(const std::vector<std::pair<Rung, Counts>>& steps);

/// The same table for a terminal: without links, and in straight columns.
std::string asColumns(const std::string& table);

/// The page's text, with `content` between each line <!-- MARKER --> and the next <!-- end -->.
std::string pageWith(const std::string& path, const std::string& marker,
                     const std::string& content);

// ---- bench_plots.cpp ----

void plotRoofline(const Climb& climb, const Roofs& roofs, const std::string& title,
                  const std::string& machine, const std::string& path);

}  // namespace tensorf::inline linked::detail
