// The shape of the source tree, as docs/tour.md gives it.
#include <filesystem>
#include <map>
#include <set>

#include "tests/support.h"

namespace {

/// The files of the engine and its commands, from the top down. Each may include those of its own
/// row and of the rows below, and nothing else of ours.
const std::vector<std::vector<std::string>> kRows{
    {"commands/"},       {"library/"},
    {"lessons/", "io/"}, {"models/gpt2.h", "models/llama.h"},
    {"fast/"},           {"main.cpp", "kernels.cu"},
    {"models/"},         {"ops.h"},
    {"tensor.h"}};

int rowOf(const std::string& path) {
    for (int row = 0; row < int(kRows.size()); ++row)
        for (const std::string& start : kRows[row])
            if (path.starts_with(start)) return row;
    return -1;
}

std::vector<std::string> engineFiles() {
    std::vector<std::string> files;
    for (const auto& row : kRows)
        for (const std::string& start : row) {
            if (!start.ends_with('/')) {
                files.push_back(start);
                continue;
            }
            for (const auto& file : std::filesystem::recursive_directory_iterator(start))
                for (const char* ending : {".h", ".cpp", ".cuh", ".cu"})
                    if (file.path().extension() == ending) files.push_back(file.path());
        }
    return files;
}

std::vector<std::string> linesOf(const std::string& path) {
    std::vector<std::string> lines;
    std::istringstream text(textOf(path));
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
}

}  // namespace

TEST_CASE("includes point one way") {
    for (const std::string& file : engineFiles())
        for (const std::string& line : linesOf(file)) {
            if (!line.starts_with("#include")) continue;
            const std::string header = line.substr(10, line.find_first_of("\">", 10) - 10);
            if (!std::filesystem::is_regular_file(header)) continue;  // the system's
            if (header.starts_with("emulator/") || file.starts_with("lessons/labs/")) continue;
            CHECK_MESSAGE(rowOf(header) >= rowOf(file), file, " includes ", header);
        }
}

TEST_CASE("five files are the only source at the root, and they include nothing else of ours") {
    const std::set<std::string> core{"tensor.h", "ops.h", "models/mlp.h", "kernels.cu", "main.cpp"};
    for (const auto& file : std::filesystem::directory_iterator("."))
        for (const char* ending : {".h", ".cpp", ".cuh", ".cu"})
            if (file.path().extension() == ending) CHECK(core.contains(file.path().filename()));
    for (const std::string& file : core)
        for (const std::string& line : linesOf(file))
            if (line.starts_with("#include \""))
                CHECK(core.contains(line.substr(10, line.size() - 11)));
}

// The linker would take one type's functions, or those of a vector of it, for the other's.
TEST_CASE("no two headers define types of one name") {
    std::map<std::string, std::string> fileOfType;
    for (const std::string& file : engineFiles()) {
        if (!file.ends_with('h')) continue;
        std::vector<std::string> namespaces{""};
        for (const std::string& line : linesOf(file)) {
            std::string keyword, name;
            std::istringstream(line) >> keyword >> name;
            if (line.starts_with("namespace") && line.ends_with('{'))
                namespaces.push_back(namespaces.back() + line.substr(10, line.size() - 12) + "::");
            if (line.starts_with("}  // namespace")) namespaces.pop_back();
            if (!(line.starts_with("struct") || line.starts_with("class")) || !contains(line, "{"))
                continue;
            const auto known = fileOfType.emplace(namespaces.back() + name, file).first;
            CHECK_MESSAGE(known->second == file, name, " is in ", known->second, " and in ", file);
        }
    }
}
