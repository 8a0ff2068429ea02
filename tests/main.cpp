// The test runner: doctest, with skipped tests named and counted, and tests/support.h's functions.
#define DOCTEST_CONFIG_IMPLEMENT
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "fast/gpu.h"
#include "library/engine.h"
#include "tests/support.h"

namespace {

int passed = 0, failed = 0;
std::string skipReason;                                   // of the running test
std::map<std::string, std::vector<std::string>> skipped;  // names, by reason

struct Counter : doctest::IReporter {
    std::string name;

    explicit Counter(const doctest::ContextOptions&) {}
    void test_case_start(const doctest::TestCaseData& test) override {
        name = test.m_name;
        skipReason.clear();
    }
    void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
        if (stats.failure_flags != 0) {
            ++failed;
        } else if (!skipReason.empty()) {
            skipped[skipReason].push_back(name);
        } else if (stats.numAssertsCurrentTest == 0) {
            std::cout << "failed, because it checked nothing: " << name << '\n';
            ++failed;
        } else {
            ++passed;
        }
    }
    void report_query(const doctest::QueryData&) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats&) override {}
    void test_case_reenter(const doctest::TestCaseData&) override {}
    void test_case_exception(const doctest::TestCaseException&) override {}
    void subcase_start(const doctest::SubcaseSignature&) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData&) override {}
    void log_message(const doctest::MessageData&) override {}
    void test_case_skipped(const doctest::TestCaseData&) override {}
};

}  // namespace

// Clang's OpenMP runtime loses a few blocks of its own when the number of threads changes.
extern "C" const char* __lsan_default_suppressions() { return "leak:libomp.so"; }

REGISTER_LISTENER("counter", 1, Counter);

std::string textOf(const std::string& path) {
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    return content.str();
}

std::vector<std::string> codeInDocs(const std::string& language) {
    std::vector<std::string> pages{"README.md"}, blocks;
    for (const auto& file : std::filesystem::directory_iterator("docs"))
        if (file.path().extension() == ".md") pages.push_back(file.path());
    for (const std::string& page : pages) {
        std::ifstream lines(page);
        for (std::string line; std::getline(lines, line);) {
            if (line != "```" + language) continue;
            std::string& block = blocks.emplace_back();
            while (std::getline(lines, line) && line != "```")
                if (!line.starts_with("#include")) block += line + "\n";
        }
    }
    return blocks;
}

void checkContains(std::string_view text, std::string_view part, const char* file, int line) {
    if (contains(text, part))
        CHECK(true);  // counted, because a test that checks nothing fails
    else
        ADD_FAIL_CHECK_AT(file, line, "no \"", std::string(part), "\" in: ", std::string(text));
}

void skip(const std::string& reason) { skipReason = reason; }

bool needGpu() {
    if (!detail::hasGpu()) skip("no GPU: " + detail::whyNoGpu());
    return detail::hasGpu();
}

bool needFull() {
    const bool full = std::getenv("TENSORF_FULL") != nullptr;
    if (!full) skip("slow: set TENSORF_FULL=1");
    return full;
}

std::optional<std::string> needData(const std::string& name) {
    const char* root = std::getenv("TENSORF_DATA");
    std::string path = sourcePath(root != nullptr ? root : "data") + "/" + name;
    if (std::filesystem::exists(path)) return path;
    skip("no " + name + " under TENSORF_DATA");
    return std::nullopt;
}

// The tests run from the root of the source tree.
std::string sourcePath(const std::string& name) { return std::filesystem::absolute(name); }

std::string fromMake(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) detail::fail(name, " is not set: run the tests with `make test`");
    return value;
}

TempFolder::TempFolder() : root_(std::filesystem::temp_directory_path() / "tensorf-XXXXXX") {
    if (mkdtemp(root_.data()) == nullptr) detail::fail("cannot make the folder ", root_);
}

TempFolder::~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
}

std::string TempFolder::write(const std::string& name, std::string_view content) const {
    std::ofstream(path(name), std::ios::binary) << content;
    return path(name);
}

std::string TempFolder::write(const std::string& name, const detail::Bytes& content) const {
    return write(name, std::string(content.begin(), content.end()));
}

std::string shellWord(const std::string& word) {
    std::string result = "'";
    for (const char c : word) result += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return result + "'";
}

Outcome shell(const std::string& command) {
    const TempFolder folder;
    const std::string out = folder.path("out"), err = folder.path("err");
    // This also catches what the shell says of a program that aborts.
    const std::string line =
        "exec >" + shellWord(out) + " 2>" + shellWord(err) + "; (" + command + ")";
    const int status = std::system(line.c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, textOf(out), textOf(err)};
}

int main(int argc, char** argv) {
    const int status = doctest::Context(argc, argv).run();
    std::size_t skips = 0;
    for (const auto& [reason, names] : skipped) {
        std::cout << "skipped (" << reason << "):\n";
        for (const std::string& name : names) std::cout << "    " << name << '\n';
        skips += names.size();
    }
    std::cout << passed << " passed, " << failed << " failed, " << skips << " skipped\n";
    return status != 0 || failed > 0 ? 1 : 0;
}
