// The readers that libFuzzer feeds. docs/building.md says how to run them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fuzz {

/// The same bytes twice: in memory that ends where they do, and as a file.
struct Input {
    std::string_view bytes;
    std::string path;
};

struct Target {
    std::string_view name;
    void (*read)(const Input&);           // may throw tensorf::Error, and nothing else
    std::vector<std::string> (*seeds)();  // good files, for the fuzzer to damage
};

std::vector<Target> targets();

std::vector<std::string> modelSeeds();
std::vector<std::string> stateDictSeeds();
std::vector<std::string> exifSeeds();
std::vector<std::string> recordingSeeds();

/// For what must hold of any input. A failure is a finding.
void require(bool holds, std::string_view what);

}  // namespace fuzz
