// What the tests share: skipping with a reason, files, and checking an error's words.
#pragma once

// Quicker to compile. An exception inside a CHECK ends the test, as it does anywhere else.
#define DOCTEST_CONFIG_SUPER_FAST_ASSERTS
#include <doctest/doctest.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "tensor.h"

using namespace tensorf;

/// Marks the running test as skipped. The reason is printed and the test is counted as such.
void skip(const std::string& reason);

/// Whether there is a GPU. If not, the running test is marked as skipped.
bool needGpu();

/// Whether TENSORF_FULL asks for the slow tests too. If not, the running test is marked as skipped.
bool needFull();

/// The path of a file under $TENSORF_DATA. If it is absent, the running test is marked as skipped.
std::optional<std::string> needData(const std::string& name);

/// The path of a file of the source tree.
std::string sourcePath(const std::string& name);

/// One of the variables that `make test` sets: TENSORF_BUILD, TENSORF_CXX or TENSORF_LINK.
std::string fromMake(const char* name);

/// A file's bytes; none if it is missing.
std::string textOf(const std::string& path);

/// The blocks of the README and the docs that are marked with a language, without their includes.
std::vector<std::string> codeInDocs(const std::string& language);

/// A folder that lasts as long as this object.
class TempFolder {
public:
    TempFolder();
    TempFolder(const TempFolder&) = delete;
    ~TempFolder();
    std::string path(const std::string& name) const { return root_ + "/" + name; }

    /// Writes a file and returns its path.
    std::string write(const std::string& name, std::string_view content) const;
    std::string write(const std::string& name, const detail::Bytes& content) const;

private:
    std::string root_;
};

struct Outcome {
    int status;
    std::string out, err;
};

/// Runs a shell command.
Outcome shell(const std::string& command);

/// A word that the shell takes as it stands.
std::string shellWord(const std::string& word);

inline std::string repeated(const std::string& part, int times) {
    std::string all;
    while (times-- > 0) all += part;
    return all;
}

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

template <class Action>
std::string errorOf(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "(no error was thrown)";
}

void checkContains(std::string_view text, std::string_view part, const char* file, int line);

#define CHECK_CONTAINS(text, part) checkContains((text), (part), __FILE__, __LINE__)

/// Checks that the expression throws an Error whose message contains the words.
#define CHECK_FAILS(expression, words) CHECK_CONTAINS(errorOf([&] { (void)(expression); }), words)

/// Two tests from one body, which sees `place`: Place::Cpu in one, Place::Device in the other.
#define TEST_ON_BOTH_SIDES(name) TEST_ON_BOTH_SIDES_AS(name, DOCTEST_CAT(onBothSides, __LINE__))
#define TEST_ON_BOTH_SIDES_AS(name, body)          \
    static void body(Place place);                 \
    TEST_CASE(name " [CPU]") { body(Place::Cpu); } \
    TEST_CASE(name " [GPU]") {                     \
        if (needGpu()) body(Place::Device);        \
    }                                              \
    static void body(Place place)
