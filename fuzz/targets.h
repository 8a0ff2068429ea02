// The readers that libFuzzer feeds. docs/building.md says how to run them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

/// The same bytes twice: in memory that ends where they do, and as a file.
struct Input {
    std::string_view bytes;
    std::string path;
};

/// One way to read an input. It may throw tensorf::Error, and nothing else.
using Reading = std::function<void(const Input&)>;

struct Target {
    std::string_view name;
    std::vector<Reading> readings;        // each gets every input
    std::vector<std::string> (*seeds)();  // good files, for the fuzzer to damage
};

std::vector<Target> targets();

std::vector<std::string> modelSeeds();
std::vector<std::string> stateDictSeeds();
std::vector<std::string> npySeeds();
std::vector<std::string> idxSeeds();
std::vector<std::string> csvSeeds();
std::vector<std::string> exifSeeds();
std::vector<std::string> recordingSeeds();

/// For what must hold of any input. A failure is a finding.
void require(bool holds, std::string_view what);

}  // namespace fuzz
