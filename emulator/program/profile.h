// What a whole run did, for TENSORF_REPORT. profile.cpp gathers it, and page.cpp or json.cpp
// writes it down.
#pragma once

#include <map>

#include "emulator/program/time_model.h"

namespace tensorf::inline linked::detail::emulator {

/// One launch, or the sum of several. The sectors, passes and time are scaled up to all blocks.
struct Launches {
    dim3 grid, block;     // of the first
    bool varies = false;  // another has other sizes
    std::int64_t count = 0, blocks = 0, checkedBlocks = 0, sectors = 0, passes = 0;
    Time time{};
};

struct LineProfile {
    Traffic traffic;  // of the checked blocks, with the example of the most wasteful launch
    double seconds = 0, worstWaste = 0;
};

struct KernelProfile {
    std::string name;
    Launches all;
    std::vector<Launches> first;  // one by one, up to a limit
    std::map<std::pair<SourceLine, std::string>, LineProfile> lines;
};

/// Copies, or calls of a library, of one name.
struct CallProfile {
    std::int64_t count = 0, bytes = 0;
    double seconds = 0;
};

struct Profile {
    std::string program;
    std::vector<KernelProfile> kernels;  // in the order of their first launches
    std::map<std::string, CallProfile> calls;
    std::vector<Problem> problems;
    std::map<std::string, std::vector<std::string>> sources;  // no lines if it was not found
    std::vector<std::string> notes;                           // what is missing, in words
};

// A report is known by its opening, so that no other file is overwritten.
constexpr std::string_view kPageOpening = "<!doctype html><!-- a report of tensorf -->";
constexpr std::string_view kJsonOpening = "{\"tensorf_report\": 1,";

/// As the program ends, or is ended by a signal. Does nothing unless a report was asked for.
void writeReport(int signal = 0);

std::string htmlOf(const Profile& profile);
std::string jsonOf(const Profile& profile);

/// The row's example as SVG, with a caption: its lanes over sectors, or over banks.
std::string pictureOf(const Traffic& row);
Address lowestOf(const Traffic& row);  // of the example's addresses

// ---- quoting.cpp. Any bytes go in, and valid UTF-8 comes out ----

std::string asHtml(std::string_view text);
std::string asJson(std::string_view text);  // with its quotation marks

/// "1 sector", "4,096 sectors"
std::string counted(std::int64_t count, const std::string& one = "", const char* ending = "s");

}  // namespace tensorf::inline linked::detail::emulator
